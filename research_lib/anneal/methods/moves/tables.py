"""A quadratic program and its structure, as the tables of kernels/moves_model.h."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ...._support.memory import check_memory
from ... import tuning
from ...model.constrained import QuadraticProgram
from ...model.constraints import Reals
from ...model.problem import Bits, Values
from ...transforms.structure import Structure


def record(reals: str, integers: str) -> np.dtype[Any]:
    """A struct of the kernel: its doubles, and then its ints."""
    fields = [(name, "f8") for name in reals.split()] + [(name, "i4") for name in integers.split()]
    return np.dtype(fields, align=True)


VARIABLE = record(
    "low high linear square", "group place column is_pair is_simple couplings entries"
)
GROUP = record("", "first size slots count")
ROW = record("low high margin weight", "power entries")
ENTRY = record("coefficient", "index partner")
CLASH = record("", "other twin")


class Tables:
    """The variables are the problem's, then one for "none" in each group that may be empty."""

    def __init__(self, problem: QuadraticProgram, structure: Structure) -> None:
        self.n = problem.n + int(structure.may_be_empty.sum())
        # The last one only ends the lists. Its value is 1, as the partner of every linear entry.
        self.variables = np.zeros(self.n + 1, VARIABLE)
        self._add_variables(problem)
        self._add_groups(problem.n, structure)
        self._add_couplings(problem)
        is_weighed = ~structure.is_kept & _can_break(problem)
        is_clash = self._add_clashes(problem, is_weighed)
        self._add_rows(problem, np.flatnonzero(is_weighed & ~is_clash))
        self._mark_simple()
        self.objective_sizes = self._objective_sizes()

    def _add_variables(self, problem: QuadraticProgram) -> None:
        own, all_ = self.variables[: problem.n], self.variables
        all_["high"] = 1
        own["low"], own["high"] = problem.low, problem.high
        own["linear"], own["square"] = problem.sign * problem.linear, problem.sign * problem.squares
        all_["is_pair"] = all_["high"] - all_["low"] == 1
        own["is_pair"] |= problem.is_spin
        self.movable = np.flatnonzero((all_["low"] < all_["high"])[:-1]).astype(np.int32)

    def _add_groups(self, n: int, structure: Structure) -> None:
        ends = structure.starts[1:][structure.may_be_empty]
        self.members = np.insert(structure.members, ends, np.arange(n, self.n)).astype(np.int32)
        sizes = np.diff(structure.starts) + structure.may_be_empty
        self.groups = groups = np.zeros(len(sizes), GROUP)
        groups["size"], groups["count"] = sizes, structure.counts
        groups["first"] = np.cumsum(sizes) - sizes
        groups["slots"] = np.cumsum(structure.counts) - structure.counts
        group = np.repeat(np.arange(len(sizes)), sizes)
        self.variables["group"] = self.variables["column"] = -1
        self.variables["group"][self.members] = group
        self.variables["place"][self.members] = np.arange(len(group)) - groups["first"][group]
        for grid in structure.grids:
            self.variables["column"][grid] = grid[0]  # a column goes by its first variable

    def _add_couplings(self, problem: QuadraticProgram) -> None:
        """As lists, and as a whole table if that is small, or quicker to add up than the lists."""
        couplings, n = problem.couplings, self.n
        # Two members of a one-hot group are never both 1, so their coupling is left out.
        group = self.variables["group"][:n]
        is_one_hot = np.append(self.groups["count"] == 1, False)[group]
        group = np.where(is_one_hot, group, -1 - np.arange(n))
        count = couplings.nnz if problem.is_sparse else np.count_nonzero(couplings)
        self.is_dense = 2 * count > tuning.DENSE_SHARE_OF_MOVES * n * n
        self.has_table = self.is_dense or (count > 0 and n <= tuning.LARGEST_TABLE)
        check_memory(16 * n * n if self.has_table else 64 * int(count), "the search's couplings")
        self.table = np.zeros((n, n) if self.has_table else 0)
        if self.has_table:
            part = self.table[: problem.n, : problem.n]
            part += couplings.toarray() if problem.is_sparse else couplings
            part += part.T
            part *= problem.sign
            self.table[group[:, None] == group] = 0
        lists = sparse.csr_array((n, n) if self.is_dense else couplings, dtype=np.float64)
        lists = problem.sign * (lists + lists.T).tocsr()
        lists.resize(n, n)
        lists.data[np.repeat(group, np.diff(lists.indptr)) == group[lists.indices]] = 0
        lists.eliminate_zeros()
        lists.sort_indices()
        self.variables["couplings"] = lists.indptr
        self.neighbours, self.couplings = lists.indices.astype(np.int32), lists.data

    def _add_clashes(self, problem: QuadraticProgram, is_weighed: Bits) -> Bits:
        """A row that rules out one of the four states of two bits is a clash of two literals.

        Literal ``2 * v + b`` holds while bit v is b. Returns which rows these are.
        """
        constraints, matrix = problem.constraints, problem.constraints.matrix
        is_short = is_weighed & constraints.is_hard & (np.diff(matrix.indptr) == 2)
        rows = np.flatnonzero(is_short & (problem.tolerances == 0))
        pairs = matrix[rows]
        ends, a = pairs.indices.reshape(-1, 2), pairs.data.reshape(-1, 2)
        is_bit = np.append((problem.low == 0) & (problem.high == 1), False)
        known = np.minimum(ends, problem.n)  # products are not bits
        sums = a @ np.array([[0, 1, 0, 1], [0, 0, 1, 1]])
        excess = np.maximum(constraints.low[rows, None] - sums, sums - constraints.high[rows, None])
        group = self.variables["group"][known]
        is_clash = is_bit[known].all(axis=1) & (excess.clip(0).sum(axis=1) == 1)
        is_clash &= (group[:, 0] != group[:, 1]) | (group[:, 0] < 0)
        state = excess[is_clash].argmax(axis=1)
        literals = (2 * ends[is_clash] + (state[:, None] >> np.arange(2) & 1)).ravel()
        order, self.clash_starts = _by_key(literals, 2 * self.n)
        place = np.empty_like(order)
        place[order] = np.arange(len(order))
        self.clashes = np.empty(len(order), CLASH)
        self.clashes["other"], self.clashes["twin"] = literals[order ^ 1], place[order ^ 1]
        return np.isin(np.arange(len(constraints)), rows[is_clash])

    def _add_rows(self, problem: QuadraticProgram, chosen: Values) -> None:
        """Each entry is listed by row and by variable. A product has one for each factor."""
        constraints, m = problem.constraints, len(chosen)
        matrix = constraints.matrix[chosen]
        self.rows = np.zeros(m + 1, ROW)
        rows = self.rows[:m]
        rows["low"], rows["high"] = constraints.low[chosen], constraints.high[chosen]
        rows["margin"] = problem.tolerances[chosen] / 2
        # At first, a row weighs 1 for missing by as much as one of its variables can change it.
        lengths = np.diff(matrix.indptr)
        rows["weight"] = np.maximum(lengths, 1) / np.where(lengths, abs(matrix).sum(axis=1), 1)
        soft = np.flatnonzero(~constraints.is_hard[chosen])
        stated = np.reshape([constraints.soft[row] for row in chosen[soft].tolist()], (-1, 2))
        rows["weight"][soft], rows["power"][soft] = stated.T

        row, term = matrix.tocoo().coords
        alone = np.column_stack([np.arange(problem.n), np.full(problem.n, self.n)])
        variable, partner = np.concatenate([alone, constraints.products])[term].T
        twice = np.flatnonzero((partner != self.n) & (partner != variable))
        row, a = np.append(row, row[twice]), np.append(matrix.data, matrix.data[twice])
        variable, partner = np.append(variable, partner[twice]), np.append(partner, variable[twice])

        def listed(key: Values, count: int, index: Values) -> tuple[NDArray[Any], NDArray[Any]]:
            order, starts = _by_key(key, count)
            entries = np.empty(len(order), ENTRY)
            entries["coefficient"], entries["partner"] = a[order], partner[order]
            entries["index"] = index[order]
            return entries, starts

        self.by_row, self.rows["entries"] = listed(row, m, variable)
        self.by_variable, self.variables["entries"] = listed(variable, self.n, row)

    def _mark_simple(self) -> None:
        own = self.variables[:-1]
        is_simple = (own["low"] == 0) & (own["high"] == 1) & (own["square"] == 0)
        is_simple &= (np.diff(self.variables["entries"]) == 0) & (own["column"] < 0)
        is_group_simple = self.groups["count"] == 1
        is_group_simple[own["group"][~is_simple & (own["group"] >= 0)]] = False
        own["is_simple"] = is_simple & np.append(is_group_simple, True)[own["group"]]

    def _objective_sizes(self) -> Reals:
        """For each variable, about how much a step of it changes the objective."""
        own, n = self.variables[:-1], self.n
        if self.is_dense:
            coupled = np.einsum("ij,ij->i", self.table, self.table)
        else:
            owners = np.repeat(np.arange(n), np.diff(self.variables["couplings"]))
            coupled = np.bincount(owners, self.couplings**2, n)
        rows = self.rows[self.by_variable["index"]]
        costs = rows["weight"] * abs(self.by_variable["coefficient"]) ** rows["power"]
        owners = np.repeat(np.arange(n), np.diff(self.variables["entries"]))
        soft = np.bincount(owners, costs * (rows["power"] > 0), n)
        # If a wide integer's parabola is lowest within its range, its linear term only says where.
        first, last = own["linear"] + 2 * own["square"] * np.array([own["low"], own["high"]])
        linear = np.where((first < 0) & (last > 0) & (own["is_pair"] == 0), 0, own["linear"])
        return abs(linear) + abs(own["square"]) + np.sqrt(coupled) + soft


def _by_key(keys: Values, count: int) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """The places of each key in turn, and where each key's begin. SciPy sorts them by counting."""
    places = np.arange(len(keys), dtype=np.int32)
    table = sparse.csr_array((np.ones(len(keys), bool), (keys, places)), (count, len(keys)))
    return table.indices.astype(np.int32), table.indptr.astype(np.int32)


def _can_break(problem: QuadraticProgram) -> Bits:
    constraints, products = problem.constraints, problem.constraints.products
    matrix, ends = constraints.matrix, np.array([problem.low, problem.high], np.float64)
    largest = abs(ends).max(axis=0)[products].prod(axis=1)
    low, high = np.append(ends[0], -largest), np.append(ends[1], largest)
    up, down = matrix.maximum(0), matrix.minimum(0)
    is_rounded = problem.row_sizes >= 2**53
    least, most = up @ low + down @ high, up @ high + down @ low
    return (least < constraints.low) | (most > constraints.high) | is_rounded
