"""The evaluation function."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from . import kppt
from .backends import need
from .features import FEATURES, PAIRS, SCALE
from .records import Game
from .records.game import Replay
from .search import Variations, search, state_of

KKP_SHAPE, KPP_SHAPE = (81, 81, FEATURES), (81, PAIRS)


class Variation(NamedTuple):
    """A move and the captures that follow it, as `Tables.analyse` returns them.

    Attributes
    ----------
    moves : list of str
        In USI notation. The first is the move that was analysed.
    value : float
        The value of the position at the end, in points, for the side that plays the first move. A
        pawn is 100.

    Examples
    --------
    >>> from research_lib import shogi
    >>> shogi.Tables().analyse("k8/9/9/9/4p4/9/9/4R4/8K b - 1")[0]
    Variation(moves=['5h5e'], value=830.0)
    """

    moves: list[str]
    value: float  # in points, for the side that plays the first move


@dataclass(frozen=True, eq=False)
class Tables:
    """An evaluation of positions: material, plus Bonanza's KKP and KPP tables.

    `learn` and `load` give learned ones. ``Tables()`` is all zeros, and so knows only material.
    An entry counts 1/32 of a point, and a pawn is 100 points.

    Parameters
    ----------
    kkp : numpy.ndarray of int16, shape (81, 81, 1476), optional
        Indexed by the own king's square, the other king's square and a feature: a piece on a
        square or in a hand.
    kpp : numpy.ndarray of int16, shape (81, 1090026), optional
        Indexed by the own king's square and a pair of features, ``i * (i + 1) // 2 + j`` with
        ``j <= i``.

    Examples
    --------
    >>> from research_lib import shogi
    >>> tables, rook_and_pawn = shogi.Tables(), "k8/9/9/9/4p4/9/9/4R4/8K b - 1"
    >>> tables.evaluate(rook_and_pawn)
    630.0
    >>> tables.analyse(rook_and_pawn)[0].moves
    ['5h5e']
    """

    kkp: NDArray[np.int16] = field(default_factory=lambda: np.zeros(KKP_SHAPE, np.int16))
    kpp: NDArray[np.int16] = field(default_factory=lambda: np.zeros(KPP_SHAPE, np.int16))

    def __post_init__(self) -> None:
        for name, shape in ("kkp", KKP_SHAPE), ("kpp", KPP_SHAPE):
            table = getattr(self, name)
            if not isinstance(table, np.ndarray) or (table.dtype, table.shape) != ("i2", shape):
                raise ValueError(f"{name} must be an int16 array of shape {shape}")

    def evaluate(self, sfen: str) -> float:
        """Return a position's value, without any search.

        Parameters
        ----------
        sfen : str
            The position. It needs both kings.

        Returns
        -------
        float
            In points, for the side to move.
        """
        from . import kernels

        board = _board(sfen)
        value = kernels.evaluate(self.kkp, self.kpp, state_of(board)) / SCALE
        return -value if board.turn else value

    def analyse(self, sfen: str) -> list[Variation]:
        """Value every legal move, once the captures that follow it have run out.

        Parameters
        ----------
        sfen : str
            The position. It needs both kings.

        Returns
        -------
        list of Variation
            The best first. It is empty if there is no legal move.
        """
        board, to_usi = _board(sfen), need("cshogi").move_to_usi
        any_move = [to_usi(move) for move in board.legal_moves][:1]
        found = search(self.kkp, self.kpp, Game(board.sfen(), any_move), window=2**29)
        variations = [
            Variation([to_usi(move) for move in line if move], value / SCALE)
            for line, value in zip(found.lines.tolist(), found.values.tolist(), strict=True)
        ]
        return sorted(variations, key=lambda variation: -variation.value)

    def agreement(self, games: Iterable[Game]) -> float:
        """Return the share of positions where the best move is the played one.

        Parameters
        ----------
        games : iterable of Game
            They are searched in this process. Repeated games count once.

        Returns
        -------
        float
            From 0 to 1. A move that ties with others for the best gets its share.
        """
        return mean_credit([credit(self, game) for game in usable(games)])

    def save_kppt(self, folder: str | os.PathLike[str]) -> None:
        """Write the files with which YaneuraOu's KPPT engine evaluates as these tables do.

        Parameters
        ----------
        folder : str or path
            The engine's ``EvalDir``. It gets ``KK_``, ``KKP_`` and ``KPP_synthesized.bin``, 858 MB.
        """
        kppt.save(self.kkp, self.kpp, folder)

    @classmethod
    def load_kppt(cls, folder: str | os.PathLike[str]) -> Self:
        """Read what `save_kppt` wrote. Every position has its old value, from other entries.

        Parameters
        ----------
        folder : str or path
            With the three files. Those with terms that `Tables` lacks, such as a bonus for the
            side to move, raise ValueError.
        """
        return cls(*kppt.load(folder))

    def __repr__(self) -> str:
        return f"<Tables: KKP {self.kkp.nbytes / 1e6:.0f} MB, KPP {self.kpp.nbytes / 1e6:.0f} MB>"


def variations(tables: Tables, game: Game) -> Variations:
    return search(tables.kkp, tables.kpp, game)


def credit(tables: Tables, game: Game) -> NDArray[Any]:
    """For each position: 1 if the played move ranks first, 1/n if it ties with n - 1, else 0."""
    return search(tables.kkp, tables.kpp, game, window=1).credit


def mean_credit(credits: list[NDArray[Any]]) -> float:
    return float(np.concatenate(credits).mean())


def usable(games: Iterable[Game], name: str = "games") -> list[Game]:
    """The distinct games that have moves and both kings.

    Each is replayed, as a Game made by hand may be illegal, and the compiled search does not check.
    """
    if isinstance(games, str) or not isinstance(games, Iterable):
        raise ValueError(f"{name} must be a list of games, as shogi.read returns")
    distinct: dict[tuple[str, ...], Game] = {}
    for number, game in enumerate(games):
        if not isinstance(game, Game):
            raise ValueError(f"{name}[{number}] is a {type(game).__name__}, not a shogi.Game")
        if not isinstance(game.moves, list | tuple):
            raise ValueError(f"{name}[{number}]: moves must be a list of USI strings")
        try:
            replay = Replay(str(game.start))
            for move in game.moves:
                replay.play(move)
        except ValueError as error:
            raise ValueError(f"{name}[{number}]: {error}") from error
        if replay.moves and "K" in replay.start and "k" in replay.start:
            distinct[replay.start, *replay.moves] = Game(replay.start, replay.moves)
    if not distinct:
        raise ValueError(f"{name} holds no game with moves and both kings")
    return list(distinct.values())


def _board(sfen: str) -> Any:
    if not isinstance(sfen, str):
        raise ValueError(f"expected an SFEN string, not {type(sfen).__name__}")
    return Replay(sfen.strip().removeprefix("sfen ")).board
