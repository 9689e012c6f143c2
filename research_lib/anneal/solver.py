"""Simulated annealing of a problem, from the user's arguments to the result."""

import math
import numbers
import secrets
from dataclasses import replace
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..compute import Device, get_device
from .chains import Bits
from .exact import solve_exact
from .limits import check_counts, check_memory
from .prepare import Prepared, prepare, random_states
from .problem import Problem, States, check_problem
from .recombine import Population
from .result import Result, StopReason
from .schedule import check_schedule, in_steps
from .search import Search
from .tempering import Ladder, Tempering, count_rungs, rung_temperatures
from .tracker import Tracker, progress_bar

DEFAULT_TIME_LIMIT = 2.0
_NO_SWEEPS = np.empty(0, np.float32)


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
    target: stop once the value is this good.
    sweeps: make one anneal of this many sweeps. The same seed then gives the same answer.
    seed: None draws a fresh one, which the result records.
    device: "auto", "cuda", "opencl", "numpy", or a card such as "cuda:1".
    replicas: chains run side by side. By default they fill the device, or with `sweeps` number 64
        (16 on a dense or a very large problem).
    schedule: a temperature, a pair (hot, cold) or a list, in the units of the problem's value.
        By default it is derived from the problem.
    initial: the state that all replicas start from, or a row for each. The result is never worse.
        To refine it rather than melt it, also give a cool schedule.
    independent: True keeps each replica a plain Metropolis chain. Otherwise replicas of a sparse
        problem copy and recombine good states. The default is True only if `schedule` is given.
    tempering: True, or a number of temperatures, for parallel tempering in place of annealing.
        `schedule` then gives the two ends of the ladder, or all its temperatures.
    progress: show a bar. By default one appears after a second, in terminals and notebooks.
    """
    began = perf_counter()
    check_problem(problem)
    if time_limit is None:
        time_limit = DEFAULT_TIME_LIMIT if sweeps is None else math.inf
    _check_limits(time_limit, target)
    check_counts(sweeps=sweeps, seed=seed, replicas=replicas)
    # NumPy's narrow scalars would make the clock and the counts narrow too.
    time_limit, target = float(time_limit), None if target is None else float(target)
    sweeps, replicas = sweeps and int(sweeps), replicas and int(replicas)
    seed = secrets.randbits(64) if seed is None else int(seed)
    levels = None if schedule is None else check_schedule(schedule)
    independent = schedule is not None if independent is None else independent
    starts = None if initial is None else _check_initial(problem, initial, replicas)
    if starts is not None and starts.ndim == 2:
        replicas = len(starts)
    rungs = count_rungs(tempering, problem.n, schedule, replicas)
    chosen = get_device(device)
    if problem.n == 0:
        empty = np.empty((replicas or 1, 0), np.int8)
        return replace(solve_exact(problem), states=empty, final_states=empty)
    device_seconds = perf_counter() - began

    prepared = prepare(problem, chosen)
    encoding, unit = prepared.encoding, prepared.encoding.unit
    compile_seconds = device_seconds + prepared.compile_seconds
    if rungs > 1:
        levels = rung_temperatures(rungs, schedule, prepared.schedule)
    elif levels is None:
        levels = prepared.schedule
    if replicas is None:
        replicas = -(-_default_replicas(problem, prepared, sweeps is not None) // rungs) * rungs
    _start(problem, prepared, starts, replicas, seed)
    population = Population(prepared.chains, encoding, replicas)
    tracker = Tracker(problem, encoding, population, target, began)
    already_there = tracker.update(population.run(_NO_SWEEPS))

    ready = perf_counter()
    prepare_seconds = ready - began - compile_seconds
    # Reading the replicas back and valuing the best takes up to a quarter as long as preparing.
    deadline = began + time_limit - min(prepare_seconds, time_limit) / 4
    # A first compilation must not leave the search with no time at all.
    deadline = max(deadline, min(ready + time_limit / 4, deadline + compile_seconds))
    with progress_bar(progress) as bar:

        def report(energies: NDArray[np.int64]) -> bool:
            reached = tracker.update(energies)
            by_clock = (perf_counter() - ready) / max(deadline - ready, 1e-9)
            share = min(1.0, max(by_clock, search.sweeps_done / (sweeps or math.inf)))
            bar.set_postfix_str(f"best {tracker.estimate:.10g}", refresh=False)
            bar.update(share - bar.n)
            return reached

        temperatures, sweep_seconds = in_steps(levels, unit), prepared.sweep_seconds(replicas)
        search: Search | Tempering
        if rungs > 1:
            ladder = Ladder(temperatures, replicas, seed)
            search = Tempering(population, ladder, report, sweep_seconds)
        else:
            search = Search(population, temperatures, report, sweep_seconds, independent)
        reason: StopReason = "target"
        try:
            if not already_there and sweeps is not None:
                reason = search.for_sweeps(sweeps, deadline)
            elif not already_there:
                # Small steps meet a target sooner; large ones leave more for the last anneal.
                reason = search.until(deadline, growth=4 if target is None else 2)
        except KeyboardInterrupt:
            reason = "interrupted"
            # The launch that was under way has moved the replicas on.
            tracker.update(population.run(_NO_SWEEPS))

    searched = perf_counter()
    states, final_states = population.states(best=True), population.states(best=False)
    state, value = tracker.best(states, starts)
    swap_rates = np.empty(0)
    if isinstance(search, Tempering):
        final_states = final_states if search.samples is None else search.samples
        states, final_states = states[ladder.order], final_states[ladder.order]
        swap_rates = ladder.swap_rates
    return Result(
        problem=problem,
        state=state,
        value=value,
        states=problem._from_bits(states),
        final_states=problem._from_bits(final_states),
        stop_reason=reason,
        history=tracker.history(value),
        timings={
            "compile": compile_seconds,
            "prepare": prepare_seconds,
            "anneal": searched - ready,
            "evaluate": perf_counter() - searched,
        },
        device=str(chosen),
        method=str(encoding),
        sweeps=search.sweeps_done,
        seed=seed,
        schedule=levels,
        swap_rates=swap_rates,
    )


def _default_replicas(problem: Problem, prepared: Prepared, repeatable: bool) -> int:
    if repeatable:  # the answer must not depend on the number of cores, so this may not
        return 16 if prepared.encoding.is_dense or problem.n > 2**17 else 64
    return prepared.chains.natural_replicas()


def _start(
    problem: Problem, prepared: Prepared, starts: Bits | None, replicas: int, seed: int
) -> None:
    encoding = prepared.encoding
    size = replicas * (problem.n + 32) * (6 + encoding.bias.itemsize * encoding.is_dense)
    check_memory(size, f"{replicas:,} replicas of {problem.n:,} variables")
    if starts is None:
        starts = random_states(replicas, problem.n, seed)
    prepared.chains.start(np.broadcast_to(starts, (replicas, problem.n)), seed)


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


def _check_limits(time_limit: Any, target: Any) -> None:
    if not _is_real(time_limit) or time_limit <= 0:
        raise ValueError(f"time_limit must be a positive number of seconds, not {time_limit!r}")
    if target is not None and not (_is_real(target) and math.isfinite(target)):
        raise ValueError(f"target must be a finite number, not {target!r}")
