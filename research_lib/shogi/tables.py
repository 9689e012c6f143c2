"""The evaluation function."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .backends import need
from .features import FEATURES, PAIRS, SCALE
from .records import Game
from .records.game import Replay
from .search import Variations, search, state_of

KKP_SHAPE, KPP_SHAPE = (81, 81, FEATURES), (81, PAIRS)


class Variation(NamedTuple):
    moves: list[str]
    value: float  # in points, for the side that plays the first move


@dataclass(frozen=True, eq=False)
class Tables:
    """`kkp[own king, other king, feature]` and `kpp[own king, pair]`. `Tables()` is all zeros."""

    kkp: NDArray[np.int16] = field(default_factory=lambda: np.zeros(KKP_SHAPE, np.int16))
    kpp: NDArray[np.int16] = field(default_factory=lambda: np.zeros(KPP_SHAPE, np.int16))

    def __post_init__(self) -> None:
        for name, shape in ("kkp", KKP_SHAPE), ("kpp", KPP_SHAPE):
            table = getattr(self, name)
            if not isinstance(table, np.ndarray) or (table.dtype, table.shape) != ("i2", shape):
                raise ValueError(f"{name} must be an int16 array of shape {shape}")

    def evaluate(self, sfen: str) -> float:
        """The position's value in points for the side to move, without any search."""
        from . import kernels

        board = _board(sfen)
        value = kernels.evaluate(self.kkp, self.kpp, state_of(board)) / SCALE
        return -value if board.turn else value

    def analyse(self, sfen: str) -> list[Variation]:
        """Every legal move with the captures that follow it, best first."""
        board, to_usi = _board(sfen), need("cshogi").move_to_usi
        any_move = [to_usi(move) for move in board.legal_moves][:1]
        found = search(self.kkp, self.kpp, Game(board.sfen(), any_move), window=2**29)
        variations = [
            Variation([to_usi(move) for move in line if move], value / SCALE)
            for line, value in zip(found.lines.tolist(), found.values.tolist(), strict=True)
        ]
        return sorted(variations, key=lambda variation: -variation.value)

    def agreement(self, games: Iterable[Game]) -> float:
        """The share of positions where the best move is the played one. Ties share the credit."""
        return mean_credit([credit(self, game) for game in usable(games)])

    def __repr__(self) -> str:
        return f"<Tables: KKP {self.kkp.nbytes / 1e6:.0f} MB, KPP {self.kpp.nbytes / 1e6:.0f} MB>"


def variations(tables: Tables, game: Game) -> Variations:
    return search(tables.kkp, tables.kpp, game)


def credit(tables: Tables, game: Game) -> NDArray[Any]:
    return search(tables.kkp, tables.kpp, game, window=1).credit


def mean_credit(credits: list[NDArray[Any]]) -> float:
    return float(np.concatenate(credits).mean())


def usable(games: Iterable[Game], name: str = "games") -> list[Game]:
    """The distinct games that have moves and both kings, replayed, as anyone can make a Game."""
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
