"""A game, and the replay that proves it legal."""

import datetime
import re
import sys
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any

from ..backends import need
from .position import START, Position, Square, usi_square

USI_MOVE = re.compile(r"[1-9][a-i][1-9][a-i]\+?|[RBGSNLP]\*[1-9][a-i]")

# In the order of cshogi's piece types.
_KINDS = ("", "P", "L", "N", "S", "B", "R", "G", "K", "+P", "+L", "+N", "+S", "+B", "+R")


@dataclass(frozen=True)
class Game:
    """One game: a start position and the moves played from it.

    `read` gives only legal games. One that is made by hand is not checked until it is used.

    Parameters
    ----------
    start : str
        The start position, as an SFEN.
    moves : list of str
        The moves in USI notation, such as ``"7g7f"``, ``"8h2b+"`` or ``"B*4e"``.
    source : str, default ""
        Where it was read: the file's name, with the game's line if the file holds several.
        Games with the same start and moves are equal, whatever this and the rest say.
    players : (str, str), default ("", "")
        The names of Black and White, or of the receiver and the giver of a handicap.
    date : datetime.date, optional
        The day on which it began.
    ratings : (float or None, float or None), default (None, None)
        Those of the two players, where the record gives them.

    See Also
    --------
    read : Read games from files.
    learn : Learn evaluation tables from games.

    Examples
    --------
    >>> from research_lib import shogi
    >>> start = "lnsgkgsnl/1r5b1/ppppppppp/9/9/9/PPPPPPPPP/1B5R1/LNSGKGSNL b - 1"
    >>> shogi.Game(start, ["7g7f", "3c3d"], "my notes")
    <Game of 2 moves from my notes>
    """

    start: str
    moves: list[str]
    source: str = field(default="", compare=False)
    players: tuple[str, str] = field(default=("", ""), compare=False)
    date: datetime.date | None = field(default=None, compare=False)
    ratings: tuple[float | None, float | None] = field(default=(None, None), compare=False)

    def __repr__(self) -> str:
        return f"<Game of {len(self.moves)} moves{self.source and ' from '}{self.source}>"


class IllegalMoveError(ValueError):
    pass


def excused(is_foul: bool) -> AbstractContextManager[None]:
    """Drops an illegal move if the record says that the game was lost by this foul."""
    return suppress(IllegalMoveError) if is_foul else nullcontext()


class Replay:
    """Plays moves on a cshogi board, if they are among those that it lists as legal."""

    def __init__(self, start: Position | str) -> None:
        if isinstance(start, str) and start != START:
            start = Position.from_sfen(start)
        self.start = start if isinstance(start, str) else start.sfen()
        self.board: Any = need("cshogi").Board(self.start)
        self.moves: list[str] = []

    @property
    def black_to_move(self) -> bool:
        return not self.board.turn

    def kind_at(self, square: Square) -> str:
        return _KINDS[self.board.piece_type(9 * square[0] + square[1] - 10)]

    def origins(self, kind: str, target: Square) -> list[Square]:
        """The squares from which a piece of this kind can legally move to `target`."""
        cshogi, index = need("cshogi"), 9 * target[0] + target[1] - 10
        moves = (move for move in self.board.legal_moves if cshogi.move_to(move) == index)
        indices = {cshogi.move_from(move) for move in moves if not cshogi.move_is_drop(move)}
        squares = sorted((index // 9 + 1, index % 9 + 1) for index in indices)
        return [square for square in squares if self.kind_at(square) == kind]

    def play(self, usi: str) -> None:
        if not isinstance(usi, str) or not USI_MOVE.fullmatch(usi):
            raise ValueError(f"move {len(self.moves) + 1}, {str(usi)[:20]!r}, is not a USI move")
        move = self.board.move_from_usi(usi)
        if move not in self.board.legal_moves:
            raise self.illegal(usi)
        self.board.push(move)
        self.moves.append(sys.intern(str(usi)))  # a collection repeats a few thousand strings

    def move(self, kind: str, origin: Square | None, target: Square, promote: bool) -> None:
        """Plays a move that names its piece. Without an origin it is a drop."""
        if origin is None:
            usi = f"{kind}*{usi_square(target)}"
        else:
            usi = usi_square(origin) + usi_square(target) + "+" * promote
            if self.kind_at(origin) != kind:
                raise self.illegal(usi, ": the piece that it names is not there")
        if not USI_MOVE.fullmatch(usi):
            raise self.illegal(usi)
        self.play(usi)

    def illegal(self, move: str, why: str = "") -> IllegalMoveError:
        return IllegalMoveError(f"move {len(self.moves) + 1}, {move}, is illegal{why}")
