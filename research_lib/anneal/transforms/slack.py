"""Turns an equality with slack variables back into the inequality that it stands for."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..model.constrained import QuadraticProgram
from ..model.constraints import LARGEST_EXACT
from ..model.problem import Values

_MOST_SLACK = 1000  # variables in a row, as each takes a step to fill in


def remove_slack(problem: QuadraticProgram) -> tuple[QuadraticProgram, Callable[[Values], Values]]:
    """The problem with its slack fixed at 0, and a function that fills it in, in rows of states.

    Variables are slack if one equality alone has them, they add up to every whole number of a
    range, and they cost in proportion to what they add.
    """
    constraints, n = problem.constraints, problem.n
    row, column, a = _candidates(problem)
    size, span = abs(a), (problem.high - problem.low)[column]
    first = np.searchsorted(row, row)  # each row's entries are in order of size
    before = np.cumsum(size * span) - size * span
    cost = problem.linear[column] / a
    rank = np.arange(len(row)) - first
    is_wrong = (size > 1 + before - before[first]) | (cost != cost[first]) | (rank >= _MOST_SLACK)
    is_slack = ~np.isin(row, row[is_wrong])
    if not is_slack.any() or before[-1] >= LARGEST_EXACT:
        return problem, lambda states: states
    row, column, span = row[is_slack], column[is_slack], span[is_slack]
    a, cost, rank = a[is_slack], cost[is_slack], rank[is_slack]

    m, lowest = len(constraints), np.where(a > 0, problem.low[column], problem.high[column])
    high = constraints.high - np.bincount(row, a * lowest, m)
    low = constraints.low - np.bincount(row, a * lowest + abs(a) * span, m)
    is_kept = ~np.isin(np.arange(constraints.matrix.shape[1]), column)
    matrix = sparse.csr_array(constraints.matrix * is_kept)
    rows, costs = row[rank == 0], cost[rank == 0]
    others = matrix[rows][:, :n]
    simpler = replace(
        problem,
        linear=problem.linear * is_kept[:n] - costs @ others,
        offset=problem.offset + float(costs @ constraints.high[rows]),
        constraints=replace(constraints, matrix=matrix, low=low, high=high),
        low=problem.low * is_kept[:n],
        high=problem.high * is_kept[:n],
    )
    by_rank = np.split(np.argsort(rank), np.bincount(rank).cumsum()[:-1])

    def fill(states: Values) -> Values:
        states, left = states.copy(), high[rows] - (others @ states.T).T
        for at in reversed(by_rank):  # the largest first
            places = np.searchsorted(rows, row[at])
            taken = np.clip(left[:, places] // abs(a[at]), 0, span[at])
            left[:, places] -= taken * abs(a[at])
            states[:, column[at]] = lowest[at] + np.sign(a[at]) * taken
        return states

    return simpler, fill


def _candidates(problem: QuadraticProgram) -> tuple[Values, Values, NDArray[np.float64]]:
    """The entries of variables that are only in one whole, linear equality, by row and size."""
    constraints, n = problem.constraints, problem.n
    entries = constraints.matrix.tocoo()
    (row, column), a = entries.coords, entries.data
    is_equality = (constraints.low == constraints.high) & constraints.is_hard
    is_equality &= (problem.tolerances == 0) & (problem.row_sizes < LARGEST_EXACT)
    is_equality[row[column >= n]] = False
    is_alone = np.bincount(column, minlength=entries.shape[1]) == 1
    at = np.flatnonzero(is_equality[row] & is_alone[column])
    if len(at):
        is_coupled = problem.couplings != 0
        is_plain = is_coupled.sum(axis=0) + is_coupled.sum(axis=1) + abs(problem.squares) == 0
        is_plain &= ~problem.is_spin & (problem.low < problem.high)
        is_plain[constraints.products.ravel()] = False
        at = at[is_plain[column[at]]]
    at = at[np.lexsort((abs(a[at]), row[at]))]
    return row[at], column[at], a[at]
