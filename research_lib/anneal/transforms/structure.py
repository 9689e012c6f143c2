"""Finds the constraints that moves can keep: one-hot groups, cardinalities and permutations."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ..model.constrained import QuadraticProgram
from ..model.problem import Bits, Values


@dataclass(frozen=True)
class Structure:
    """Groups share no variable. Group g is ``members[starts[g] : starts[g + 1]]``."""

    members: Values
    starts: Values
    counts: Values  # how many members of each group are 1
    may_be_empty: Bits  # whether a group asks for at most one, and not for exactly one
    # Each row is a group, and each column has at most one 1. A square grid is a permutation.
    grids: list[Values]
    is_kept: Bits  # by constraint: whether all that implies it


def find_structure(problem: QuadraticProgram) -> Structure:
    matrix, n = problem.constraints.matrix, problem.n
    least, most = _counted(problem)
    lengths = np.diff(matrix.indptr)
    is_exact = (least == most) & (most > 0) & (most < lengths)
    is_one_hot, is_optional = is_exact & (most == 1), (least == 0) & (most == 1) & (lengths > 2)
    # A pair that may not both be 1 is quicker to weigh than to keep.
    wanted = is_one_hot, is_exact & (most > 1), is_optional
    rows = _disjoint(matrix, np.concatenate([np.flatnonzero(kind) for kind in wanted]))
    groups = matrix[rows]
    members, starts = groups.indices.astype(np.int64), groups.indptr.astype(np.int64)
    is_kept = np.isin(np.arange(len(lengths)), rows)

    group_of = np.full(n, -1)
    group_of[members] = np.repeat(
        np.where(is_one_hot[rows], np.arange(len(rows)), -1), np.diff(starts)
    )
    is_inside = abs(matrix[:, :n]) @ (group_of < 0) == 0
    crossing = [np.flatnonzero(kind & is_inside & ~is_kept) for kind in (is_one_hot, is_optional)]
    crossing_rows = _disjoint(matrix, np.concatenate(crossing))
    grids = []
    for own, across, grid in _grids(matrix[crossing_rows], group_of, np.diff(starts)):
        is_optional_throughout = is_optional[crossing_rows[across]].all()
        if len(own) == len(across) or (len(own) < len(across) and is_optional_throughout):
            grids.append(grid)
            members[starts[own, None] + np.arange(len(across))] = grid
            is_kept[crossing_rows[across]] = True
    return Structure(members, starts, most[rows], is_optional[rows], grids, is_kept)


def _counted(problem: QuadraticProgram) -> tuple[Values, Values]:
    """For each hard row of equal coefficients on bits, how many may be 1. For others, -1."""
    constraints = problem.constraints
    matrix, lengths = constraints.matrix, np.diff(constraints.matrix.indptr)
    row = np.repeat(np.arange(len(lengths)), lengths)
    is_bit = np.zeros(matrix.shape[1], bool)
    is_bit[: problem.n] = (problem.low == 0) & (problem.high == 1)
    a = np.ones(len(lengths))
    a[row] = matrix.data
    is_count = constraints.is_hard.copy()
    is_count[row[(matrix.data != a[row]) | ~is_bit[matrix.indices]]] = False
    margin = problem.tolerances / 2
    ends = np.sort([(constraints.low - margin) / a, (constraints.high + margin) / a], axis=0)
    least, most = np.clip(
        [np.ceil(ends[0]), np.floor(ends[1])], [[0], [-1]], [lengths + 1, lengths]
    )
    return np.where(is_count, least, -1).astype(int), np.where(is_count, most, -1).astype(int)


def _disjoint(matrix: Any, rows: Values) -> Values:
    """Those of the rows, taken in order, that share no variable with one taken before."""
    part = matrix[rows]
    starts, variables = part.indptr.tolist(), part.indices.tolist()
    used: set[int] = set()
    taken = []
    for k in range(len(rows)):
        if used.isdisjoint(own := variables[starts[k] : starts[k + 1]]):
            used.update(own)
            taken.append(k)
    return rows[taken]


def _grids(crossing: Any, group_of: Values, sizes: Values) -> list[tuple[Values, Values, Values]]:
    """Sets of groups and of crossing rows that meet in one variable a pair, and have no other."""
    across, variable = crossing.tocoo().coords
    own, count = group_of[variable], len(sizes)
    if not len(own):
        return []
    total = count + crossing.shape[0]
    links = sparse.coo_array((np.ones(len(own)), (own, count + across)), (total, total))
    part = connected_components(links, directed=False)[1][own]
    order = np.lexsort((across, own, part))
    found = []
    for at in np.split(order, np.flatnonzero(np.diff(part[order])) + 1):
        rows, columns = np.unique(own[at]), np.unique(across[at])
        is_full = (sizes[rows] == len(columns)).all() and len(at) == len(rows) * len(columns)
        if is_full and (across[at].reshape(len(rows), -1) == columns).all():
            found.append((rows, columns, variable[at].reshape(len(rows), -1)))
    return found
