"""The range of each integer variable: as stated, or else as the constraints imply."""

from collections.abc import Hashable, Sequence

import numpy as np
from scipy import sparse

from .constraints import Constraints, Reals
from .limits import MAX_INTEGER
from .problem import Values

_MOST_ROUNDS = 20  # each passes a bound on through one more constraint


def whole_bounds(
    labels: Sequence[Hashable], low: Reals, high: Reals, constraints: Constraints
) -> tuple[Values, Values]:
    """A bound past the size limit counts as none: dimod and file formats write "none" that way."""
    low, high = np.ceil(low), np.floor(high)
    for i in np.flatnonzero(~(low <= high))[:1].tolist():
        raise ValueError(f"the bounds of variable {labels[i]!r} leave it no whole value")
    for _ in range(_MOST_ROUNDS):
        is_open = np.array([low < -MAX_INTEGER, high > MAX_INTEGER])
        if not is_open.any():
            break
        known = np.where(is_open, [[-np.inf], [np.inf]], [low, high])
        least, most = _implied(known[0], known[1], constraints)
        # If the bounds cross, nothing is feasible, and the search will say by how much.
        low = np.where(is_open[0], np.clip(least, low, high), low)
        high = np.where(is_open[1], np.clip(most, low, high), high)
    for i in np.flatnonzero(np.maximum(-low, high) > MAX_INTEGER)[:1].tolist():
        raise ValueError(
            f"integer variable {labels[i]!r} needs bounds within ±{MAX_INTEGER:,}: "
            "neither it nor the linear constraints give any"
        )
    return low.astype(np.int64), high.astype(np.int64)


def _implied(low: Reals, high: Reals, constraints: Constraints) -> tuple[Reals, Reals]:
    """What each hard linear row leaves a variable when all its other terms are at their least."""
    n, matrix = len(low), constraints.matrix
    usable = constraints.is_hard & (np.diff(matrix[:, n:].indptr) == 0)
    rows = matrix[usable][:, :n]
    entries = sparse.vstack([rows, -rows], format="coo")
    limits = np.concatenate([constraints.high[usable], -constraints.low[usable]])
    (row, column), a = entries.coords, entries.data
    terms = a * np.where(a > 0, low[column], high[column])
    is_open = np.isinf(terms)
    terms[is_open] = 0
    room = limits[row] - np.bincount(row, terms, len(limits))[row] + terms
    room[np.bincount(row, is_open, len(limits))[row] > is_open] = np.inf
    steps = np.floor(room / abs(a) + 1e-6)  # rounding must not cut off a value
    least, most = np.full(n, -np.inf), np.full(n, np.inf)
    np.minimum.at(most, column[a > 0], steps[a > 0])
    np.maximum.at(least, column[a < 0], -steps[a < 0])
    return least, most
