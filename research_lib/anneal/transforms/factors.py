"""Recognises a tour or a quadratic assignment in an objective over a square grid of bits.

With one bit set in each row and column, bits (i, p) and (j, q) are an assignment's if their
coupling is ``flow[i, j] * distance[p, q] + flow[j, i] * distance[q, p]``. It is a tour if one of
the two matrices only links each position to the next.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import depth_first_order

from ..model.constraints import Reals
from ..model.permutations import Assignment, PermutationProblem, Tour
from ..model.problem import Bits, Values

Found = tuple[PermutationProblem, Callable[[Values], Bits], Callable[[Any], Values]]


def as_permutation_problem(linear: Reals, couplings: Any, grid: Values) -> Found | None:
    """Restate the minimum of ``linear @ x + x @ couplings @ x``, where `grid` numbers all of x.

    Returns the problem, and functions from its states to bits and back, which take rows of states.
    The two values agree but for rounding. It returns None if there is no such problem.
    """
    found = None
    for cells in grid.T, grid:
        if (factors := _factors(couplings, cells)) is None:
            continue
        flow, distance = factors
        if (order := _chain(flow)) is not None:
            a, b, last = order[[0, 1, -1]]
            lengths = flow[a, b] * distance + flow[b, a] * distance.T
            is_closed = bool(flow[a, last] or flow[last, a])
            if tour := _tour(lengths, linear[cells[order]], is_closed):
                return _with_conversions(tour, cells[order])
        stated = _stated(len(grid), 0.0)
        problem = Assignment("qap", *stated, flow=flow, distance=distance, costs=linear[cells])
        found = _with_conversions(problem, cells)
    return found


def _tour(lengths: Reals, costs: Reals, is_closed: bool) -> Tour | None:
    """`costs` are by position and city. An open path is closed through one more city, the last.

    That is the city which a model fixes as the first, and leaves out of its grid.
    """
    m, inner = len(costs), costs if is_closed else costs[1:-1]
    # Costs that depend on the position plus the city come to the same sum in every state.
    if not np.allclose(inner + inner[0, 0], inner[:, :1] + inner[0], rtol=1e-15, atol=0):
        return None
    offset = float(inner[0].sum() + (inner[:, 0] - inner[0, 0]).sum())
    if not is_closed:
        lengths = np.pad(lengths, (0, 1))
        lengths[m, :m], lengths[:m, m] = costs[[0, -1]] - inner[0]
    return Tour("tsp", *_stated(len(lengths), offset), distance=lengths)


def _stated(n: int, offset: float) -> tuple[Any, ...]:
    return "min", np.zeros(n), sparse.csr_array((n, n)), offset, range(n)


def _with_conversions(problem: PermutationProblem, cells: Values) -> Found:
    m = len(cells)

    def to_bits(states: Values) -> Bits:
        if problem.n > m:  # the path begins after the added city
            places = states.argmax(axis=-1, keepdims=True) + 1 + np.arange(m)
            states = np.take_along_axis(states, places % problem.n, axis=-1)
        bits = np.zeros((*states.shape[:-1], cells.size), bool)
        np.put_along_axis(bits, cells[np.arange(m), states], True, axis=-1)
        return bits

    def from_bits(bits: Any) -> Values:
        states = bits[..., cells].argmax(axis=-1)
        return np.insert(states, m, m, axis=-1) if problem.n > m else states

    return problem, to_bits, from_bits


def _factors(couplings: Any, grid: Values) -> tuple[Reals, Reals] | None:
    """The flow between the grid's rows, and the distance between its columns."""
    m = len(grid)
    terms = sparse.coo_array(couplings)
    row_of, column_of = np.divmod(np.argsort(grid, axis=None), m)
    i, j, p, q = row_of[terms.row], row_of[terms.col], column_of[terms.row], column_of[terms.col]
    # Two rows and two columns meet in two couplings. One complex entry holds both.
    values = terms.data * np.where((i < j) == (p < q), 1, 1j) * ((i != j) & (p != q))
    places = np.minimum(i, j) * m + np.maximum(i, j), np.minimum(p, q) * m + np.maximum(p, q)
    pairs = sparse.csr_array((values, places), (m * m, m * m))
    pairs.eliminate_zeros()
    if not pairs.nnz:
        return np.zeros((m, m)), np.zeros((m, m))
    rows, columns = pairs.tocoo().coords
    straight, crossed = pairs.data.real, pairs.data.imag

    # Their sum is the product of the matrices' symmetric parts, and their difference of the rest.
    flow, distance = np.zeros((m, m)), np.zeros((m, m))
    for sign in 1, -1:
        part = straight + sign * crossed
        k = abs(part).argmax()
        left = np.bincount(rows, part * (columns == columns[k]), m * m) / (part[k] or 1)
        right = np.bincount(columns, part * (rows == rows[k]), m * m) / 4
        implied = np.count_nonzero(left) * np.count_nonzero(right)
        if implied != np.count_nonzero((left[rows] != 0) & (right[columns] != 0)):
            return None  # the product has terms that the objective lacks
        flow += left.reshape(m, m) + sign * left.reshape(m, m).T
        distance += right.reshape(m, m) + sign * right.reshape(m, m).T

    onward, back = flow.take(rows), flow.T.take(rows)
    there, again = distance.take(columns), distance.T.take(columns)
    stated = np.concatenate([straight, crossed])
    found = np.concatenate([onward * there + back * again, onward * again + back * there])
    rounding = 1e-8 * abs(stated[stated != 0]).min()
    return (flow, distance) if np.allclose(found, stated, rtol=1e-13, atol=rounding) else None


def _chain(links: Reals) -> Values | None:
    """The order of positions, if each is linked to the next alone, and all in the same way.

    The last may be linked to the first, or not.
    """
    is_linked = (links != 0) | (links.T != 0)
    degrees = is_linked.sum(axis=1)
    order = depth_first_order(is_linked, degrees.argmin(), return_predecessors=False)
    if len(order) < max(len(links), 3):
        return None
    count = len(order) - (degrees.min() == 1)
    chain, own, following = np.zeros_like(links), order[:count], np.roll(order, -1)[:count]
    chain[own, following] = links[order[0], order[1]]
    chain[following, own] = links[order[1], order[0]]
    return order if (chain == links).all() else None
