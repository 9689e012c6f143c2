"""Bonanza's 1,476 features: a piece on a square, or the n-th piece of a kind in a hand.

Squares and pieces are numbered as in cshogi: square = 9 × file + rank, from 0; pawn 1, lance 2,
knight 3, silver 4, bishop 5, rook 6, gold 7, king 8; 8 more if promoted; 16 more if White's.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

PAWN, LANCE, KNIGHT, SILVER, BISHOP, ROOK, GOLD, KING = range(1, 9)
PROMOTED, WHITE = 8, 16

FEATURES = 1476
# The two kings follow the features, for the weights that treat a king as any other piece.
WITH_KINGS = FEATURES + 2 * 81
PAIRS = FEATURES * (FEATURES + 1) // 2
SCALE = 32  # table entries count 1/32 of a point, and a pawn is 100 points

# In the order of cshogi's hands.
MOST_IN_HAND = {PAWN: 18, LANCE: 4, KNIGHT: 4, SILVER: 4, GOLD: 4, BISHOP: 2, ROOK: 2}
KINDS_ON_BOARD = (PAWN, LANCE, KNIGHT, SILVER, GOLD, BISHOP, BISHOP + 8, ROOK, ROOK + 8, KING)
_RANKS_BARRED = {PAWN: 1, LANCE: 1, KNIGHT: 2}  # the last ranks, from which it could not move
# By kind. A promoted pawn, lance, knight or silver counts as a gold.
_POINTS = np.array([0, 100, 260, 290, 420, 650, 730, 510, 0, 510, 510, 510, 510, 950, 1080, 0])


def _number_features() -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    in_hand, on_board = np.zeros((32, 19), np.int16), np.zeros((32, 81), np.int16)
    described: list[tuple[int, int, int]] = []
    for kind, most in MOST_IN_HAND.items():
        for piece in kind, kind + WHITE:
            for count in range(most + 1):  # Bonanza has one for "none", which is never active here
                in_hand[piece, count] = len(described)
                described.append((piece, -1, count))
    for kind in KINDS_ON_BOARD:
        for piece in kind, kind + WHITE:
            for square in range(81):
                ranks_ahead = square % 9 if piece < WHITE else 8 - square % 9
                if ranks_ahead >= _RANKS_BARRED.get(kind, 0):
                    on_board[piece, square] = len(described)
                    described.append((piece, square, 0))
    for colour in 0, WHITE:
        on_board[colour + PROMOTED + PAWN : colour + PROMOTED + BISHOP] = on_board[colour + GOLD]
    return in_hand, on_board, np.array(described).T


# IN_HAND[piece, n] and ON_BOARD[piece, square] are features. PIECE, SQUARE and NTH describe them.
IN_HAND, ON_BOARD, (PIECE, SQUARE, NTH) = _number_features()

# The same feature as the other player sees it, and in a mirror.
FLIPPED = np.where(
    SQUARE < 0, IN_HAND[PIECE ^ WHITE, NTH], ON_BOARD[PIECE ^ WHITE, 80 - SQUARE % 81]
)
MIRRORED = np.where(
    SQUARE < 0, IN_HAND[PIECE, NTH], ON_BOARD[PIECE, 72 - SQUARE % 81 + 2 * (SQUARE % 9)]
)
MATERIAL = SCALE * np.where(PIECE < WHITE, 1, -1) * _POINTS[PIECE % WHITE]
WORTH = np.tile(_POINTS, 2)


def pair_index(i: Any, j: Any) -> Any:
    """Where the pair of features lies in a triangle stored row by row."""
    high = np.maximum(i, j, dtype=np.int64)
    return high * (high + 1) // 2 + np.minimum(i, j)
