"""Start positions. cshogi can crash on an impossible one, so none reaches it unchecked."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Self

from ..backends import need

START = "lnsgkgsnl/1r5b1/ppppppppp/9/9/9/PPPPPPPPP/1B5R1/LNSGKGSNL b - 1"
FULL_SET = {"R": 2, "B": 2, "G": 4, "S": 4, "N": 4, "L": 4, "P": 18}

Square = tuple[int, int]  # file and rank, from 1

_NAMES = dict(
    zip("RBGSNLP", ("rook", "bishop", "gold", "silver", "knight", "lance", "pawn"), strict=True)
)
# Ranks from which a piece could never move.
_STUCK_RANKS = {"P": (1,), "L": (1,), "N": (1, 2), "p": (9,), "l": (9,), "n": (8, 9)}
_SFEN = re.compile(r"([\w+/]+) ([bw]) (-|(?:\d{0,2}[RBGSNLPrbgsnlp])+)(?: \d+)?", re.ASCII)
_CELL = re.compile(r"\+[RBSNLPrbsnlp]|[KRBGSNLPkrbgsnlp]|[1-9]")


@dataclass
class Position:
    """Pieces are spelled as in SFEN: capitals for Black, and + for promoted."""

    board: dict[Square, str] = field(default_factory=dict)
    hands: Counter[str] = field(default_factory=Counter)
    black_to_move: bool = True

    @classmethod
    def from_sfen(cls, sfen: str) -> Self:
        match = _SFEN.fullmatch(" ".join(sfen.split()))
        if not match or len(rows := match[1].split("/")) != 9:
            raise ValueError(f"{sfen[:100]!r} is not an SFEN of a 9 × 9 board, a side and hands")
        position = cls(black_to_move=match[2] == "b")
        for rank, row in enumerate(rows, 1):
            cells, file = _CELL.findall(row), 9
            for cell in cells:
                if not cell.isdigit():
                    position.board[file, rank] = cell
                file -= int(cell) if cell.isdigit() else 1
            if file or "".join(cells) != row:
                raise ValueError(f"rank {rank} of the SFEN, {row[:30]!r}, is not nine squares")
        for count, piece in re.findall(r"(\d*)([A-Za-z])", match[3]):
            position.hands[piece] += int(count or 1)
        return position

    def unused(self) -> dict[str, int]:
        """How many of each kind are neither on the board nor in a hand."""
        used = Counter(piece[-1].upper() for piece in self.board.values())
        return {
            kind: total - used[kind] - self.hands[kind] - self.hands[kind.lower()]
            for kind, total in FULL_SET.items()
        }

    def sfen(self) -> str:
        """Raises ValueError if the rules do not allow the position."""
        self._check_pieces()
        rows = (
            "".join(self.board.get((file, rank), ".") for file in range(9, 0, -1))
            for rank in range(1, 10)
        )
        board = re.sub(r"\.+", lambda run: str(len(run[0])), "/".join(rows))
        held = [(self.hands[piece], piece) for piece in "RBGSNLPrbgsnlp" if self.hands[piece]]
        hands = "".join(f"{count if count > 1 else ''}{piece}" for count, piece in held) or "-"
        mover, waiter = "bw" if self.black_to_move else "wb"
        waiter_has_king = "Kk"[self.black_to_move] in self.board.values()
        if waiter_has_king and need("cshogi").Board(f"{board} {waiter} {hands} 1").is_check():
            raise ValueError("in the start position the side to move could take the king")
        return f"{board} {mover} {hands} 1"

    def _check_pieces(self) -> None:
        pieces = Counter(self.board.values())
        if max(pieces["K"], pieces["k"]) != 1:
            raise ValueError("the start position needs a king, and at most one a side")
        for kind, left in self.unused().items():
            if left < 0:
                raise ValueError(f"the start position has {FULL_SET[kind] - left} {_NAMES[kind]}s")
        pawns = set()
        for (file, rank), piece in self.board.items():
            if rank in _STUCK_RANKS.get(piece, ()):
                raise ValueError(f"the {_NAMES[piece.upper()]} at {file}{rank} could never move")
            if piece in ("P", "p"):
                if (piece, file) in pawns:
                    raise ValueError(f"one side starts with two pawns on file {file}")
                pawns.add((piece, file))


def owned(piece: str, by_black: bool) -> str:
    """The piece in its owner's case: a capital for Black."""
    return piece if by_black else piece.lower()


def square_of(digits: str) -> Square | None:
    """Such as (7, 6) for "76". A drop's origin, written as "00" or not at all, gives None."""
    return (int(digits[0]), int(digits[1])) if digits and digits != "00" else None


def usi_square(square: Square) -> str:
    return f"{square[0]}{'abcdefghi'[square[1] - 1]}"
