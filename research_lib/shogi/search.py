"""A worker's task: search every legal move of every position in a game."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .backends import need
from .features import FLIPPED, IN_HAND, KING, MOST_IN_HAND, ON_BOARD, SCALE, WHITE
from .records import Game

Array = NDArray[Any]

# Moves further than this from the played one, in points, teach little and cost much.
WINDOW = 256


class Variations(NamedTuple):
    """Position p has the rows from ends[p - 1] to ends[p]. The played move's comes first."""

    start: Array  # the game's first position, from `state_of`
    ends: Array
    lines: Array  # the moves of each variation, padded with 0
    values: Array  # for the side to move
    credit: Array  # for each position, the chance that the played move is the one ranked first


def state_of(board: Any) -> Array:
    """A cshogi board, as the compiled loops keep it."""
    from . import kernels

    pieces = board.pieces
    if KING not in pieces or KING + WHITE not in pieces:
        raise ValueError("the evaluation needs both kings on the board")
    state = np.zeros(kernels.ROW, np.int16)
    kings = [pieces.index(KING), pieces.index(KING + WHITE)]
    others = [square for square, piece in enumerate(pieces) if piece and square not in kings]
    features = [ON_BOARD[pieces[square], square] for square in kings + others]
    for colour, hand in zip((0, WHITE), board.pieces_in_hand, strict=True):
        for kind, count in zip(MOST_IN_HAND, hand, strict=True):
            state[kernels.HANDS + colour + kind] = count
            features += list(IN_HAND[colour + kind, 1 : count + 1])
    state[:81] = pieces
    state[kernels.TURN], state[kernels.COUNT] = board.turn * WHITE, len(features)
    lists = state[kernels.LISTS :].reshape(2, kernels.SLOTS)
    lists[:, : len(features)] = features, FLIPPED[features]
    return state


def search(kkp: Array, kpp: Array, game: Game, window: int = WINDOW * SCALE) -> Variations:
    """The game must be legal: compiled code does not check."""
    from . import kernels

    board = need("cshogi").Board(game.start)
    start, moves, stops = state_of(board), [], []
    for usi in game.moves:
        played, legal = board.move_from_usi(usi), list(board.legal_moves)
        legal.remove(played)
        moves += [played, *legal]
        stops.append(len(moves))
        board.push(played)
    work, ends, credit = kernels.workspace(), np.array(stops, np.int32), np.empty(len(stops))
    work[0][0] = start
    lines, values = np.empty((len(moves), kernels.LINE), np.uint16), np.empty(len(moves), np.int32)
    packed = np.array(moves, np.int64).astype(np.uint16)
    kernels.search_game(kkp, kpp, work, packed, ends, window, lines, values, credit)
    kept = ends.max(initial=0)
    return Variations(start, ends, lines[:kept].copy(), values[:kept].copy(), credit)
