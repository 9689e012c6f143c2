"""The master's half of an epoch: from variations to better tables.

The tables have 98 million entries, and a few hundred games touch few of them twice. So an entry is
the sum of weights that it shares with similar entries, and of a correction of its own.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .features import (
    FEATURES,
    FLIPPED,
    MIRRORED,
    PAIRS,
    PIECE,
    SCALE,
    SQUARE,
    WITH_KINGS,
    pair_index,
)
from .search import POINTS_PER_LOGIT, Variations
from .tables import KKP_SHAPE, KPP_SHAPE, Tables

Array = NDArray[Any]

_KKP_ENTRIES = int(np.prod(KKP_SHAPE))
ENTRIES = _KKP_ENTRIES + int(np.prod(KPP_SHAPE))

SHARING_BYTES = 2**27  # what `sharing` takes while it builds its matrix
TABLES_BYTES = 2 * ENTRIES
LEARNING_BYTES = TABLES_BYTES + 4 * ENTRIES + SHARING_BYTES  # with the gradient

TEMPERATURE = 64.0  # of the softmax over a position's moves, in points
_GAMES_IN_A_STEP = 8
_RATE = 1.0  # AdaGrad's largest step, in points
_FIRST_SQUARES = 10.0  # AdaGrad's sums start here, so a rarely seen weight takes small steps
# An entry's correction grows while its gradient exceeds the penalty, and otherwise shrinks.
# A move changes some 150 entries at once, so larger steps make the agreement oscillate.
_PENALTY, _CORRECTION_STEP = 2.0, 1
_SCORE_WEIGHT = 4.0  # of a position's score, beside its move
_MOST_LEGAL_MOVES = 593


class Weights(NamedTuple):
    shared: Array
    squares: Array  # AdaGrad's sums of squared gradients
    entries: Array  # those with a correction, counted through KKP and then KPP
    corrections: Array


def material_only() -> Weights:
    count = sharing().shape[1]
    squares = np.full(count, _FIRST_SQUARES, np.float32)
    return Weights(
        np.zeros(count, np.float32), squares, np.zeros(0, np.int32), np.zeros(0, np.int16)
    )


def _key_by_squares(i: Array, j: Array) -> Array:
    return i * WITH_KINGS + j


def _key_by_offset(i: Array, j: Array) -> Array:
    """Two kinds and the offset between them. Beside a piece in hand, only the kind counts."""
    kind = np.where(SQUARE < 0, 32 + np.arange(WITH_KINGS), PIECE).astype(np.int32)
    place = (17 * (SQUARE // 9) + SQUARE % 9).astype(np.int32)
    offset = np.where((kind[i] < 32) & (kind[j] < 32), place[i] - place[j], 0)
    return (kind[i] * 128 + kind[j]) * 17**2 + offset + 17**2 // 2


@cache
def sharing() -> Any:
    """The matrix that turns shared weights into a value for each pair of pieces.

    Kings count as pieces here. A pair shares with its mirror image, and, with the sign turned, with
    the same pair of the other colour.
    """
    i, j = (index.astype(np.int32) for index in np.tril_indices(WITH_KINGS))
    mirrored, flipped = pair_index(MIRRORED[i], MIRRORED[j]), pair_index(FLIPPED[i], FLIPPED[j])
    blocks = []
    for key in _key_by_squares, _key_by_offset:
        keys = np.minimum(key(i, j), key(j, i))
        keys = np.minimum(keys, keys[mirrored])
        signs = np.sign(keys[flipped] - keys).astype(np.float32)
        signs[j >= FEATURES] = 0  # the tables have no entry for kings alone
        keys = np.minimum(keys, keys[flipped])
        columns = np.cumsum(np.bincount(keys) > 0, dtype=np.int32)[keys] - 1
        blocks.append(sparse.csr_array((signs, columns, np.arange(len(i) + 1, dtype=np.int32))))
    return sparse.hstack(blocks, format="csr")


def expand(weights: Weights) -> Tables:
    """The tables that these weights stand for."""
    # Half, because each pair is counted from both kings' sides.
    halves = sharing() @ weights.shared * (SCALE / 2)
    halves = halves.round().clip(-(2**13), 2**13).astype(np.int16)
    with_king = halves[pair_index(np.arange(FEATURES, WITH_KINGS)[:, None], np.arange(FEATURES))]
    kkp, kpp = with_king[:81, None] + with_king[None, 81:], np.tile(halves[:PAIRS], (81, 1))
    in_kkp = weights.entries < _KKP_ENTRIES
    kkp.ravel()[weights.entries[in_kkp]] += weights.corrections[in_kkp]
    kpp.ravel()[weights.entries[~in_kkp] - _KKP_ENTRIES] += weights.corrections[~in_kkp]
    return Tables(kkp, kpp)


def improve(weights: Weights, games: Sequence[Variations], rng: np.random.Generator) -> Weights:
    """Moves the weights so that the played moves' variations end better than the others, and
    near their targets if they have any."""
    from . import kernels

    matrix = sharing()
    shared, squares = weights.shared.copy(), weights.squares.copy()
    leaves = np.empty((_MOST_LEGAL_MOVES, kernels.ROW), np.int16)
    slopes = [np.empty(len(game.values), np.float32) for game in games]
    # A task of packed positions is as large as a step's games.
    size = sum(1 if game.targets is None else _GAMES_IN_A_STEP for game in games)
    for batch in np.array_split(rng.permutation(len(games)), -(-size // _GAMES_IN_A_STEP)):
        moved = matrix @ (shared - weights.shared)
        by_pair = np.zeros_like(moved)
        for k in batch:
            roots, ends, lines, values, _, targets = games[k]
            found = ends, lines, values
            kernels.pair_gradient(roots, leaves, *found, moved, TEMPERATURE, slopes[k], by_pair)
            if targets is not None:
                loss = POINTS_PER_LOGIT, _SCORE_WEIGHT
                kernels.score_gradient(roots, leaves[0], *found, targets, moved, *loss, by_pair)
        gradient = matrix.T @ by_pair
        squares += gradient**2
        shared -= _RATE * gradient / np.sqrt(squares)

    by_entry = np.zeros(ENTRIES, np.float32)
    kkp = by_entry[:_KKP_ENTRIES].reshape(KKP_SHAPE)
    kpp = by_entry[_KKP_ENTRIES:].reshape(KPP_SHAPE)
    for game, slope in zip(games, slopes, strict=True):
        kernels.entry_gradient(game.roots, leaves[0], game.ends, game.lines, slope, kkp, kpp)
    return Weights(shared, squares, *_correct(weights, by_entry))


def _correct(weights: Weights, gradient: Array) -> tuple[Array, Array]:
    """Bonanza's rule: a fixed step against the sign of the gradient, under an L1 penalty."""
    piece = 2**16  # fits the cache
    steep = [
        start + np.flatnonzero(np.abs(gradient[start : start + piece]) > _PENALTY)
        for start in range(0, ENTRIES, piece)
    ]
    entries = np.union1d(weights.entries, np.concatenate(steep)).astype(np.int32)
    values = np.zeros(len(entries), np.int16)
    values[np.searchsorted(entries, weights.entries)] = weights.corrections
    slope = gradient[entries] + _PENALTY * np.sign(values)
    values = (values - _CORRECTION_STEP * np.sign(slope)).clip(-(2**13), 2**13).astype(np.int16)
    return entries[values != 0], values[values != 0]
