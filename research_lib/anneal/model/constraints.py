"""Constraints as one sparse table, and by how much a state breaks each."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..._support.memory import check_memory
from .numbers import ALLOWED, as_real, first_bad
from .problem import Values

Reals: TypeAlias = NDArray[np.float64]

LARGEST_EXACT = 2**53  # float64 holds every whole number up to this
_MOST_CANCELLED = 1e-6  # the rounding error allowed to terms that are far larger than their limit


@dataclass(frozen=True, eq=False)
class Constraints:
    """Each row asks for ``low <= matrix @ terms <= high``, where either limit may be infinite.

    The terms are the variables, and after them the product of each pair in `products`.
    """

    matrix: Any  # a SciPy CSR array of float64
    low: Reals
    high: Reals
    names: Sequence[Hashable]
    products: Values = field(default_factory=lambda: np.empty((0, 2), np.int64))
    # By soft row: it adds weight * violation ** power to the value, for a power of 1 or 2.
    soft: dict[int, tuple[float, int]] = field(default_factory=dict)
    constants: Any = 0.0  # by row: what has been taken off its limits, which rounds them

    def __post_init__(self) -> None:
        self.matrix.sum_duplicates()
        self.matrix.eliminate_zeros()
        if (bad := first_bad(self.matrix.data)) is not None:
            name = self.names[int(np.searchsorted(self.matrix.indptr, bad, "right")) - 1]
            raise ValueError(f"constraint {name!r} holds {self.matrix.data[bad]}: {ALLOWED}")
        is_wrong = ~((self.low <= self.high) & (self.low < np.inf) & (self.high > -np.inf))
        for row in np.flatnonzero(is_wrong)[:1].tolist():
            limits = f"{self.low[row]:g} and {self.high[row]:g}"
            raise ValueError(
                f"no number is between {limits}, as constraint {self.names[row]!r} asks"
            )
        for row, (weight, _) in self.soft.items():
            if weight <= 0 or first_bad(np.array([weight])) is not None:
                raise ValueError(f"constraint {self.names[row]!r} has the weight {weight}")

    def __len__(self) -> int:
        return len(self.low)

    @cached_property
    def is_hard(self) -> NDArray[np.bool_]:
        is_hard = ~np.isin(np.arange(len(self)), list(self.soft))
        is_hard.flags.writeable = False  # every caller gets this same array
        return is_hard

    def terms(self, state: NDArray[Any]) -> NDArray[Any]:
        return np.concatenate([state, state[..., self.products].prod(axis=-1)], axis=-1)

    def sizes(self, largest: Reals) -> Reals:
        """The most that each row's terms add up to, given each variable's largest size."""
        return abs(self.matrix) @ self.terms(largest)

    def tolerances(self, sizes: Reals) -> Reals:
        """What rounding can add to each row, so that 0.1 + 0.2 meets 0.3. 0 for whole numbers."""
        fractions = self.matrix.copy()
        fractions.data = (fractions.data % 1 != 0).astype(np.float64)
        limits = np.nan_to_num([self.low, self.high], posinf=0, neginf=0)
        is_whole = (fractions.sum(axis=1) == 0) & (limits % 1 == 0).all(axis=0)
        share = (np.diff(self.matrix.indptr) + 4) * 2.0**-51
        # Without a cap, x = 1 and y = 0 would meet 0.5 * x - 1e15 * y <= 0.
        cap = _MOST_CANCELLED + share * abs(limits).max(axis=0)
        return np.where(is_whole, 0, np.minimum(share * (sizes + abs(self.constants)), cap))

    def excess(self, state: NDArray[Any], sizes: Reals, tolerances: Reals) -> Reals:
        """How far each row is outside its limits, in one state or in each of a table of states."""
        sums = (self.matrix @ self.terms(state.astype(np.float64)).T).T
        excess = np.maximum(self.low - sums, sums - self.high)
        too_large = np.flatnonzero((sizes >= LARGEST_EXACT) & (tolerances == 0))
        if len(too_large):
            rows = self.matrix[too_large]
            parts = self.terms(state.astype(object))[..., rows.indices] * _exact(rows.data)
            sums = np.add.reduceat(parts, rows.indptr[:-1], axis=-1)
            low, high = _exact(self.low[too_large]), _exact(self.high[too_large])
            excess[..., too_large] = np.maximum(low - sums, sums - high)
        return np.where(excess > tolerances, excess, 0.0)


def _exact(whole: Reals) -> NDArray[Any]:
    """As Python's integers, which never round."""
    return np.array([x if math.isinf(x) else int(x) for x in whole.tolist()], object)


def from_scipy(given: Any, n: int) -> Constraints:
    """From a LinearConstraint, or a list of them."""
    parts = list(given) if isinstance(given, list | tuple) else [given]
    matrices, lows, highs = [sparse.csr_array((0, n))], [np.empty(0)], [np.empty(0)]
    for k, part in enumerate(parts):
        name = f"constraints[{k}]" if len(parts) > 1 else "constraints"
        if not all(hasattr(part, attribute) for attribute in ("A", "lb", "ub")):
            raise ValueError(
                "constraints must be a scipy.optimize.LinearConstraint or a list of them, "
                f"not {type(part).__name__}"
            )
        matrix: Any = part.A if sparse.issparse(part.A) else as_real(part.A, name)
        matrix = matrix.reshape(1, -1) if matrix.ndim == 1 else matrix
        if matrix.ndim != 2 or matrix.shape[1] != n:
            raise ValueError(f"{name} has {matrix.shape[-1]:,} columns, and Q has {n:,} variables")
        entries = matrix.nnz if sparse.issparse(matrix) else np.count_nonzero(matrix)
        check_memory(32 * (entries + matrix.shape[0]), f"a copy of {name}")
        matrix = sparse.csr_array(matrix)
        as_real(matrix.data, name)
        matrices.append(matrix)
        for limits, limit in (lows, part.lb), (highs, part.ub):
            limits.append(np.broadcast_to(as_real(limit, name), matrix.shape[0]))
    matrix = sparse.vstack(matrices, format="csr", dtype=np.float64)
    return Constraints(matrix, np.concatenate(lows), np.concatenate(highs), range(matrix.shape[0]))
