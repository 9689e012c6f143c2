"""A worker's task: search every legal move of every position in a game, or in packed records."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .backends import need
from .features import KING, SCALE, WHITE
from .packed import Scored
from .records import Game

Array = NDArray[Any]

# Moves further than this from the played one, in points, teach little and cost much.
WINDOW = 256
POINTS_PER_LOGIT = 600  # the usual scale between a shogi score and the chance of winning


class Variations(NamedTuple):
    """Position p has the rows from ends[p - 1] to ends[p]. The played move's comes first."""

    roots: Array  # the positions, from `state_of`
    ends: Array
    lines: Array  # the moves of each variation, padded with 0
    values: Array  # for the side to move
    credit: Array  # for each position, the chance that the played move is the one ranked first
    targets: Array | None = None  # for each position, the chance that its side to move wins


def state_of(board: Any) -> Array:
    """A cshogi board, as the compiled loops keep it."""
    from . import kernels

    pieces = board.pieces
    if KING not in pieces or KING + WHITE not in pieces:
        raise ValueError("the evaluation needs both kings on the board")
    black, white = board.pieces_in_hand
    state = np.zeros(kernels.ROW, np.int16)
    kernels.set_up(state, np.array(pieces + black + white, np.int16), board.turn * WHITE)
    return state


def winning_chance(points: Any) -> Any:
    return (1 + np.tanh(points / (2 * POINTS_PER_LOGIT))) / 2


def search(kkp: Array, kpp: Array, game: Game, window: int = WINDOW * SCALE) -> Variations:
    """The game must be legal: compiled code does not check."""
    board, roots, moves = need("cshogi").Board(game.start), [], []
    for usi in game.moves:
        roots.append(state_of(board))
        moves.append(_played_first(board, played := board.move_from_usi(usi)))
        board.push(played)
    return _search(kkp, kpp, roots, moves, window)


def search_scored(
    kkp: Array,
    kpp: Array,
    positions: Iterable[tuple[Any, Scored]],
    window: int,
    result_weight: float,
) -> Variations:
    roots, moves, teachers = [], [], []
    for board, scored in positions:
        roots.append(state_of(board))
        moves.append(_played_first(board, scored.move))
        teachers.append(scored)
    _, scores, results = np.array(teachers).reshape(-1, 3).T
    targets = (1 - result_weight) * winning_chance(scores) + result_weight * results
    return _search(kkp, kpp, roots, moves, window)._replace(targets=targets)


def _played_first(board: Any, played: int) -> Array:
    """The legal moves. If the played one is not among them, a 0 stands for the position itself."""
    legal = np.fromiter(board.legal_moves, np.int64).astype(np.uint16)
    others = legal[legal != played & 0xFFFF]
    if len(others) == len(legal):
        return np.zeros(1, np.uint16)
    legal[0], legal[1:] = played & 0xFFFF, others
    return legal


def _search(
    kkp: Array, kpp: Array, states: list[Array], legal: list[Array], window: int
) -> Variations:
    from . import kernels

    roots = np.array(states, np.int16).reshape(-1, kernels.ROW)
    moves = np.concatenate([np.empty(0, np.uint16), *legal])
    ends, credit = np.cumsum([len(each) for each in legal], dtype=np.int32), np.empty(len(roots))
    lines, values = np.empty((len(moves), kernels.LINE), np.uint16), np.empty(len(moves), np.int32)
    work = kernels.workspace()
    kernels.search_positions(kkp, kpp, work, roots, moves, ends, window, lines, values, credit)
    kept = ends.max(initial=0)
    return Variations(roots, ends, lines[:kept].copy(), values[:kept].copy(), credit)
