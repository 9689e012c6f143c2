"""The positions that engines write for training: hcpe, and YaneuraOu's PackedSfenValue."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .backends import need
from .features import GOLD, KING, MOST_IN_HAND, ON_BOARD, WHITE

Array = NDArray[Any]

HCPE, PSV = "hcpe", "PackedSfenValue"
# cshogi has these too, but under other field names for each.
_START = [("position", "u1", 32), ("score", "<i2"), ("move", "<u2")]
DTYPES = {
    HCPE: np.dtype([*_START, ("result", "i1"), ("unused", "u1")]),
    PSV: np.dtype([*_START, ("ply", "<u2"), ("result", "i1"), ("unused", "u1")]),
}
HEAD_BYTES = 640
_SUFFIXES = {".hcpe": HCPE, ".psv": PSV}
_FULL_SET = np.array([MOST_IN_HAND[kind] for kind in range(1, GOLD + 1)])


class Scored(NamedTuple):
    """A position's teacher, for the side to move."""

    move: int  # cshogi's 16 bits, which may not be legal
    score: int  # in points
    result: float  # 1 for a win, 0.5 for a draw


def format_of(head: bytes, suffix: str) -> str | None:
    """By a file's first bytes, or else by its suffix."""
    for name, dtype in DTYPES.items():
        records = np.frombuffer(head, dtype, len(head) // dtype.itemsize)
        is_whole = len(head) == HEAD_BYTES or len(head) == records.nbytes
        # A few may be damaged, and some of any other bytes look well formed.
        if b"\0" in head and is_whole and _are_well_formed(records["position"]).mean() > 0.8:
            return name
    return _SUFFIXES.get(suffix)


def _are_well_formed(positions: Array) -> Array:
    """Whether each has two kings, and codes that end at its last bit.

    cshogi's decoder does not check this, and runs over its buffer otherwise. In both formats a
    code's first bits tell its length.
    """
    padded = np.zeros((len(positions), 96), np.int64)  # enough for the longest codes throughout
    padded[:, :32] = positions
    rows, at = np.arange(len(positions)), np.full(len(positions), 15)

    def bits(at: Any) -> Array:
        return (padded[rows, at // 8] | padded[rows, at // 8 + 1] << 8) >> at % 8

    kings = bits(1) % 128, bits(8) % 128
    for _ in range(79):
        code = bits(at)
        at += np.select([code % 2 == 0, code % 4 == 1, code % 32 == 31], [1, 4, 8], 6)
    while (at < 256).any():
        code = bits(at)
        at += (at < 256) * np.select([code % 2 == 0, code % 16 == 15], [3, 7], 5)
    return (at == 256) & (np.maximum(*kings) < 81) & (kings[0] != kings[1])


def decode(kind: str, records: Array) -> Iterator[tuple[Any, Scored]]:
    """One board, set to each position in turn. Records that are damaged are left out."""
    cshogi = need("cshogi")
    board, records = cshogi.Board(), records[_are_well_formed(records["position"])]
    place = board.set_hcp if kind == HCPE else board.set_psfen
    fields = (records[name].tolist() for name in ("move", "score", "result"))
    for position, move, score, result in zip(records["position"], *fields, strict=True):
        try:
            place(position)
        except RuntimeError:
            continue
        if not _is_possible(board):
            continue
        if kind == HCPE:  # its low bits name the winner: nobody, Black or White
            result = {1: 1, 2: -1}.get(result & 3, 0) * (-1 if board.turn else 1)
        else:
            move = cshogi.move16_from_psv(move)
        yield board, Scored(move, score, (np.sign(result) + 1) / 2)


def _is_possible(board: Any) -> bool:
    """The compiled search trusts that no piece is in excess or stuck, and no king can be taken."""
    pieces = np.array(board.pieces)
    squares = np.flatnonzero(pieces)
    counts = np.bincount(pieces[squares] % KING, minlength=KING)[1:]
    for hand in board.pieces_in_hand:
        counts[np.array([*MOST_IN_HAND]) - 1] += hand
    if (counts > _FULL_SET).any() or not ON_BOARD[pieces[squares], squares].all():
        return False
    from . import kernels

    return not kernels.is_attacked(pieces, board.king_square(1 - board.turn), board.turn * WHITE)
