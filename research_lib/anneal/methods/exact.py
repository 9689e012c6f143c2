"""Tries every state of a small problem."""

import math
from collections.abc import Iterator
from itertools import islice, permutations
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._support.progress import progress_bar
from ..model.constrained import ConstrainedProblem, QuadraticProgram
from ..model.objective import Objective
from ..model.permutations import Tour
from ..model.problem import Problem, Values, check_problem
from ..model.result import Result
from ..model.scores import lowest, numbers_per_state, scores

MAX_EXACT = 30
MAX_CONSTRAINED_STATES = 2**22
_BLOCK_BITS = 12
_BLOCK_NUMBERS = 2**21


def solve_exact(problem: Problem) -> Result:
    """Find the optimum of a small problem, by trying every state in float64.

    Parameters
    ----------
    problem : Problem
        Of at most 30 variables. With constraints, integers or permutations, of at most 4,194,304
        states: 22 binary variables, 10 facilities or 11 cities.

    Returns
    -------
    Result
        Its ``stop_reason`` is "exhausted". If it is not ``feasible``, no state is, and this one
        breaks the constraints by the least in total.

    Examples
    --------
    >>> from research_lib import anneal
    >>> anneal.solve_exact(anneal.maxcut({("a", "b"): 1, ("b", "c"): 2, ("a", "c"): 4})).value
    6.0
    """
    check_problem(problem)
    began = perf_counter()
    state, count = (
        _by_scores(problem) if isinstance(problem, ConstrainedProblem) else _by_bits(problem)
    )
    value, seconds = problem.value(state), perf_counter() - began
    width: Any = np.int8 if problem.kind in ("qubo", "ising", "maxcut") else np.int64
    states = state[None].astype(width)
    return Result(
        problem=problem,
        state=state,
        value=value,
        states=states,
        final_states=states,
        stop_reason="exhausted",
        history=np.array([[seconds, value]]),
        timings={"search": seconds},
        device="numpy",
        method=f"all {count:,} states",
        algorithm="exact",
    )


def _by_bits(problem: Problem) -> tuple[NDArray[Any], int]:
    """The best state, and the number of states."""
    n = problem.n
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
    least, best = np.inf, 0
    for first in range(0, 2 ** (n - low), 256):
        highs = np.arange(first, min(first + 256, 2 ** (n - low))) << low
        shifts = values(highs[:, None] + probes) - own_probes
        totals = own + shifts[:, :1] + (shifts[:, 1:] - shifts[:, :1]) @ lows.T
        row, column = np.unravel_index(totals.argmin(), totals.shape)
        if totals[row, column] < least:
            least, best = totals[row, column], int(highs[row] + column)
    return objective.convention.states(best >> np.arange(n) & 1 == 1), 2**n


def _by_scores(problem: ConstrainedProblem) -> tuple[NDArray[Any], int]:
    """The best state, and the number of states."""
    size = max(1, _BLOCK_NUMBERS // numbers_per_state(problem))
    if isinstance(problem, QuadraticProgram):
        choices = np.where(problem.is_spin, 2, problem.high - problem.low + 1)
        blocks = _combinations(problem, choices, size)
    else:
        # A round trip may as well start at city 0.
        choices = np.arange(1, problem.n + (not isinstance(problem, Tour)))
        blocks = _orders(problem.n, choices, size)
    if np.log2(choices).sum() > math.log2(MAX_CONSTRAINED_STATES):
        raise ValueError(
            f"solve_exact takes at most {MAX_CONSTRAINED_STATES:,} states, and this problem "
            "has more: use solve"
        )
    count = int(choices.prod())
    with progress_bar("trying every state", blocks, total=math.ceil(count / size)) as bar:
        winners = [block[lowest(scores(problem, block))].copy() for block in bar]
    return min(winners, key=problem.score), count


def _combinations(problem: QuadraticProgram, choices: Values, size: int) -> Iterator[Values]:
    """State k is the digits of k, where each variable has its own base."""
    count, units = int(choices.prod()), (np.cumprod(choices) // choices).astype(np.int32)
    for first in range(0, count, size):
        numbers = np.arange(first, min(first + size, count), dtype=np.int32)[:, None]
        yield problem.low + numbers // units % choices.astype(np.int32) * (1 + problem.is_spin)


def _orders(n: int, choices: Values, size: int) -> Iterator[Values]:
    """In lexical order, in which those that start with 0 come first."""
    orders = islice(permutations(range(n)), int(choices.prod()))
    while block := list(islice(orders, size)):
        yield np.array(block, np.int64)
