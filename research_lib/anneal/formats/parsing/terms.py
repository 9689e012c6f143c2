"""Linear and quadratic terms as the files of optimisation models list them."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ...model.constrained import quadratic_program
from ...model.constraints import Constraints, Reals
from ...model.problem import Problem

OBJECTIVE = -1  # in place of a constraint's row
NO_VARIABLE = -1  # the second factor of a linear term


class Terms(NamedTuple):
    """Each adds ``value * x[first] * x[second]`` to its row. One number serves for all terms."""

    rows: Any
    firsts: NDArray[Any]
    seconds: Any
    values: Reals


def from_terms(
    parts: Sequence[Terms],
    *,
    sense: str,
    offset: float,
    labels: Sequence[Hashable],
    bounds: Sequence[Reals],
    names: Sequence[Hashable],
    limits: Sequence[Reals],
) -> Problem:
    """`bounds` are the lowest and highest values of the variables, and `limits` those of rows."""
    n, fields = len(labels), zip(*(np.broadcast_arrays(*part) for part in parts), strict=True)
    rows, firsts, seconds, values = map(np.concatenate, fields)
    is_product, in_objective = seconds != NO_VARIABLE, rows == OBJECTIVE

    chosen = in_objective & ~is_product
    linear = np.bincount(firsts[chosen], values[chosen], n).astype(np.float64)
    chosen = in_objective & is_product
    quadratic = sparse.coo_array((values[chosen], (firsts[chosen], seconds[chosen])), (n, n))

    # Each pair that a constraint multiplies gets one column, after those of the variables.
    chosen, columns = ~in_objective & is_product, firsts.astype(np.int64)
    lower, upper = np.sort([columns[chosen], seconds[chosen]], axis=0)
    pairs, places = np.unique(lower * n + upper, return_inverse=True)
    columns[chosen] = n + places
    entries = values[~in_objective], (rows[~in_objective], columns[~in_objective])
    matrix = sparse.csr_array(entries, (len(names), n + len(pairs)))
    products = np.column_stack(np.divmod(pairs, n))
    constraints = Constraints(matrix, limits[0], limits[1], _distinct(names), products)
    low, high = bounds
    return quadratic_program(labels, linear, quadratic, offset, sense, constraints, low, high)


def check_whole(labels: Sequence[Hashable], is_whole: NDArray[Any], bounds: list[Reals]) -> None:
    """Refuses continuous variables, but for fixed ones: some writers state constants that way."""
    low, high = bounds
    continuous = np.flatnonzero(~is_whole & ((low != high) | (low != np.floor(low))))
    if len(continuous):
        others = f", as are {len(continuous) - 1:,} more" if len(continuous) > 1 else ""
        raise ValueError(
            f"variable {labels[continuous[0]]!r} is continuous{others}: "
            "only binary and integer variables can be solved for"
        )


def _distinct(names: Sequence[Hashable]) -> Sequence[Hashable]:
    """Violations are reported by name, so rows that share one must be told apart."""
    if isinstance(names, range):
        return names
    uses = Counter(names)
    return [name if uses[name] == 1 else (name, row) for row, name in enumerate(names)]
