"""Lowers "big M" terms, such as 1e20, which would leave no bits for the other coefficients.

A cap still outweighs all possible gain. So a state that pays one stays worse than all zeros, and no
other state changes its value.
"""

import math
from typing import TypeAlias

import numpy as np

from ..model.objective import Convention, Objective, largest
from ..model.spans import spread_sample

Bounds: TypeAlias = tuple[float, float]

# A barrier of this many times the temperature is never crossed: e**-50 is 2e-22.
_NEVER_CROSSED = 50
# Fields that span less than this fit 32 bits as they are.
_WIDE_RANGE = 1e9


def penalty_bounds(convention: Convention, gain: float, worst: float) -> Bounds | None:
    """Where to clip, if the `worst` penalty dwarfs the `gain` of all rewards together."""
    # A term on spins is never a pure penalty: it rewards the opposite spins by as much.
    if convention.weight != 1 or not 0 < 1000 * gain < worst:
        return None
    cap = 2.0 ** math.ceil(math.log2(2 * gain))
    return (-math.inf, cap) if convention.sign == 1 else (-cap, math.inf)


def cap_penalties(objective: Objective, hottest: float = 0.0) -> Objective:
    """A capped penalty also stays out of reach at the `hottest` temperature."""
    convention, couplings = objective.convention, objective.couplings
    if convention.weight != 1 or not _is_wide(objective):  # saves two passes over the couplings
        return objective
    rows = [objective.linear, *([couplings.data] if objective.is_sparse else couplings)]
    gain = -sum(float(np.minimum(convention.sign * row, 0).sum(dtype=np.float64)) for row in rows)
    worst = max(float((convention.sign * row).max(initial=0)) for row in rows)
    if gain == 0:  # all zeros is best, so any cap will do that leaves the other terms their bits
        gain = (
            min(float(np.abs(row[row != 0]).min(initial=math.inf)) for row in rows)
            * _WIDE_RANGE
            / 1e3
        )
    if (bounds := penalty_bounds(convention, gain + _NEVER_CROSSED * hottest, worst)) is None:
        return objective
    capped = couplings.copy()
    values = capped.data if objective.is_sparse else capped
    values.clip(*bounds, out=values)
    return objective.with_terms(objective.linear.clip(*bounds), capped)


def _is_wide(objective: Objective) -> bool:
    """Whether a field could dwarf the smallest of a sample of the terms."""
    couplings, terms = objective.couplings, objective.n
    if objective.is_sparse:
        some, terms = couplings.data, np.diff(couplings.indptr).max()
    else:
        rows = spread_sample(couplings, 16)
        # A few rows of an array that is nearly all zeros may miss all its small terms.
        rows = rows if np.count_nonzero(rows) > rows.size / 100 else couplings
        some = rows[rows != 0]
    sizes = np.abs(np.concatenate([spread_sample(some), spread_sample(objective.linear)]))
    field = largest(objective.linear) + 2 * int(terms) * objective.largest_coupling
    return field > _WIDE_RANGE * float(sizes[sizes > 0].min(initial=math.inf))
