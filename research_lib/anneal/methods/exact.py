"""Tries every state of a small problem."""

from time import perf_counter

import numpy as np

from ..model.objective import Objective
from ..model.problem import Problem, check_problem
from ..model.result import Result

MAX_EXACT = 30
_BLOCK_BITS = 12


def solve_exact(problem: Problem) -> Result:
    """Find the optimum of a small problem, by trying every state in float64.

    Parameters
    ----------
    problem : Problem
        Of at most 30 variables.

    Returns
    -------
    Result
        Its ``stop_reason`` is "exhausted".

    Examples
    --------
    >>> from research_lib import anneal
    >>> anneal.solve_exact(anneal.maxcut({("a", "b"): 1, ("b", "c"): 2, ("a", "c"): 4})).value
    6.0
    """
    check_problem(problem)
    n, began = problem.n, perf_counter()
    if n > MAX_EXACT:
        raise ValueError(f"solve_exact takes at most {MAX_EXACT} variables, not {n:,}: use solve")
    # The value is quadratic, so once the high variables are fixed it is the low variables' own
    # value, plus a constant, plus one linear term for each of them.
    low = min(n, _BLOCK_BITS)
    lows = (np.arange(2**low)[:, None] >> np.arange(low) & 1).astype(np.float64)
    objective = Objective(problem)

    def values(numbers: np.typing.ArrayLike) -> np.typing.NDArray[np.float64]:
        bits = np.asarray(numbers)[..., None] >> np.arange(n) & 1 == 1
        flat = objective.value(bits.reshape(np.size(numbers), n))
        return objective.convention.sign * flat.reshape(bits.shape[:-1])

    probes = np.append(0, 1 << np.arange(low))
    own, own_probes = values(np.arange(2**low)), values(probes)
    lowest, best = np.inf, 0
    for first in range(0, 2 ** (n - low), 256):
        highs = np.arange(first, min(first + 256, 2 ** (n - low))) << low
        shifts = values(highs[:, None] + probes) - own_probes
        totals = own + shifts[:, :1] + (shifts[:, 1:] - shifts[:, :1]) @ lows.T
        row, column = np.unravel_index(totals.argmin(), totals.shape)
        if totals[row, column] < lowest:
            lowest, best = totals[row, column], int(highs[row] + column)

    state = objective.convention.states(best >> np.arange(n) & 1 == 1)
    value, seconds = problem.value(state), perf_counter() - began
    return Result(
        problem=problem,
        state=state,
        value=value,
        states=state[None],
        final_states=state[None],
        stop_reason="exhausted",
        history=np.array([[seconds, value]]),
        timings={"search": seconds},
        device="numpy",
        method=f"all {2**n:,} states",
    )
