"""States to start from, which keep every group and grid."""

import numpy as np

from ...model.problem import Values
from .tables import Tables


def first_states(
    tables: Tables,
    grids: list[Values],
    count: int,
    random: np.random.Generator,
    given: Values | None,
) -> Values:
    """Random ones, or those that are nearest to the `given`."""
    variables = tables.variables[:-1]
    low, high = variables["low"], variables["high"]
    drawn = np.where(random.random((count, tables.n)) < 0.5, low, high)
    states = np.where(variables["is_pair"], drawn, np.clip(0, low, high))
    if given is not None:
        states[:, given.shape[-1] :] = 0.5  # "none" comes after members at 1, and before those at 0
        states[:, : given.shape[-1]] = given
        states = np.clip(states, low, high)
    wishes = states + random.random(states.shape) / 4
    members, groups = tables.members, tables.groups
    group = variables["group"][members]
    is_first = variables["place"][members] < groups["count"][group]
    for state, wish in zip(states, wishes, strict=True):
        state[members[np.lexsort((-wish[members], group))]] = is_first
        for grid in grids:
            from scipy.optimize import linear_sum_assignment  # slow to import

            state[grid] = 0
            state[grid[linear_sum_assignment(wish[grid], maximize=True)]] = 1
    return states.astype(np.int64)
