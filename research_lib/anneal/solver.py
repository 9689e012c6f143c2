"""`solve`, and the checks of its arguments."""

import math
import numbers
import secrets
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..compute import Device
from .chains import Bits
from .model.limits import check_counts
from .model.problem import Problem, States, check_problem
from .model.result import Result
from .run import Levels, Plan, run
from .schedule import check_schedule
from .streams import origin_of
from .tempering import count_rungs, rung_temperatures
from .thresholds import Rule

DEFAULT_TIME_LIMIT = 2.0


def solve(
    problem: Problem,
    time_limit: float | None = None,
    target: float | None = None,
    sweeps: int | None = None,
    seed: int | None = 0,
    device: str | Device = "auto",
    *,
    replicas: int | None = None,
    schedule: ArrayLike | None = None,
    initial: States | None = None,
    independent: bool | None = None,
    tempering: bool | int = False,
    progress: bool | None = None,
) -> Result:
    """Search for the best state. Ctrl-C returns the best so far.

    time_limit: seconds for the whole call. The default is 2, or no limit if `sweeps` is given.
    target: stop once the value is this good, or short of it by rounding alone.
    sweeps: make one anneal of this many sweeps. The same seed then gives the same answer.
    seed: None draws a fresh one, which the result records.
    device: "auto", "cuda", "opencl", "numpy", or a card such as "cuda:1".
    replicas: chains run side by side. By default they fill the device, or with `sweeps` number 64
        (16 on a dense or a very large problem).
    schedule: a temperature, a pair (hot, cold) or a list, in the units of the problem's value.
        By default it is derived from the problem.
    initial: the state that all replicas start from, or a row for each. The result is never worse.
        To refine it rather than melt it, also give a cool schedule. The random numbers depend
        on it as well as on `seed`, so a call can go on from another's `final_states`.
    independent: True keeps each replica a plain Metropolis chain. Otherwise replicas of a sparse
        problem copy and recombine good states. The default is True only if `schedule` is given.
        The result's `independent` says which happened.
    tempering: True, or a number of temperatures, for parallel tempering in place of annealing.
        `schedule` then gives the two ends of the ladder, or all its temperatures.
    progress: show a bar. By default one appears after a second, in terminals and notebooks.
    """
    began = perf_counter()
    check_problem(problem)
    if time_limit is None:
        time_limit = DEFAULT_TIME_LIMIT if sweeps is None else math.inf
    time_limit, target = check_limits(time_limit, target)
    check_counts(sweeps=sweeps, seed=seed, replicas=replicas)
    # NumPy's narrow scalars would make the counts narrow too.
    sweeps, replicas = sweeps and int(sweeps), replicas and int(replicas)
    seed = secrets.randbits(64) if seed is None else int(seed)
    given = None if schedule is None else check_schedule(schedule)
    independent = schedule is not None if independent is None else independent
    starts = None if initial is None else _check_initial(problem, initial, replicas)
    if starts is not None and starts.ndim == 2:
        replicas = len(starts)
    rungs = count_rungs(tempering, problem.n, schedule, replicas)
    # A schedule that stays at its last temperature is there to give samples.
    is_held = given is not None and given[-1] > 0 and bool(np.ptp(given[-2:]) == 0)

    def levels(derived: Levels) -> Levels:
        if rungs > 1:
            return rung_temperatures(rungs, schedule, derived)
        return derived if given is None else given

    plan = Plan(
        time_limit=time_limit,
        target=target,
        sweeps=sweeps,
        seed=seed,
        device=device,
        replicas=replicas,
        starts=starts,
        levels=levels,
        hottest=0.0 if given is None else float(given.max()),
        independent=independent,
        rule=Rule(exact_sparse=given is not None or rungs > 1, exact_dense=is_held or rungs > 1),
        rungs=rungs,
        progress=progress,
        origin=origin_of(initial),
    )
    return run(problem, plan, began)


def _check_initial(problem: Problem, initial: States, replicas: int | None) -> Bits:
    try:
        starts = problem._to_bits(initial)
    except ValueError as error:
        raise ValueError(f"initial: {error}") from None
    if starts.ndim == 2 and (len(starts) == 0 or replicas not in (None, len(starts))):
        raise ValueError(f"initial has {len(starts)} rows, and needs one for each of the replicas")
    return starts


def _is_real(value: object) -> bool:
    try:
        return isinstance(value, numbers.Real) and not math.isnan(value)
    except OverflowError:
        return False


def check_limits(time_limit: Any, target: Any) -> tuple[float, float | None]:
    if not _is_real(time_limit) or time_limit <= 0:
        raise ValueError(f"time_limit must be a positive number of seconds, not {time_limit!r}")
    if target is not None and not (_is_real(target) and math.isfinite(target)):
        raise ValueError(f"target must be a finite number, not {target!r}")
    return float(time_limit), None if target is None else float(target)
