"""One solve, from its checked arguments to its result."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from time import perf_counter

import numpy as np
from numpy.typing import NDArray

from .._support.interrupts import StopRequest as Interrupt
from ..compute import Device, get_device
from ..compute.choose import first_with_room
from .chains import Bits
from .exact import solve_exact
from .model.limits import check_memory
from .model.problem import Problem
from .model.result import Result, StopReason
from .prepare import Prepared, prepare, random_states
from .recombine import Population
from .schedule import in_steps
from .search import Search
from .streams import note_origin, stream
from .tempering import Ladder, Tempering
from .thresholds import Rule
from .tracker import Tracker, progress_bar

Levels = NDArray[np.float64]
_NO_SWEEPS = np.empty(0, np.float32)


@dataclass(frozen=True)
class Plan:
    """What `solve` or `Sampler` was asked for."""

    time_limit: float
    target: float | None
    sweeps: int | None
    seed: int
    device: str | Device
    replicas: int | None
    starts: Bits | None
    levels: Callable[[Levels], Levels]  # the temperatures to use, given the derived ones
    hottest: float  # of the temperatures that the user gave, or 0
    independent: bool
    rule: Rule
    rungs: int = 1
    progress: bool | None = None
    origin: int | None = None  # the stream of the call that ended at `starts`


def run(problem: Problem, plan: Plan, began: float) -> Result:
    get_device(plan.device)  # the first call tests it, which is part of compiling
    opening_seconds = perf_counter() - began
    if problem.n == 0:
        empty = np.empty((plan.replicas or 1, 0), np.int8)
        return replace(solve_exact(problem), states=empty, final_states=empty)
    _, prepared = first_with_room(
        plan.device, lambda device: prepare(problem, device, plan.rule, plan.hottest)
    )
    prepared = replace(prepared, compile_seconds=prepared.compile_seconds + opening_seconds)
    interrupt = Interrupt()
    interrupt.raises = True
    result = interrupt.around(lambda: _search(problem, plan, prepared, began, interrupt))
    return replace(result, stop_reason="interrupted") if interrupt.pending else result


def _search(
    problem: Problem, plan: Plan, prepared: Prepared, began: float, interrupt: Interrupt
) -> Result:
    encoding, sweeps, time_limit = prepared.encoding, plan.sweeps, plan.time_limit
    levels, seed = plan.levels(prepared.schedule), stream(plan.seed, plan.starts, plan.origin)
    replicas = plan.replicas or _default_replicas(problem, prepared, plan)
    _start(problem, prepared, plan.starts, replicas, seed)
    population = Population(prepared.chains, encoding, replicas)
    tracker = Tracker(problem, encoding, population, plan.target, began)
    already_there = tracker.update(population.run(_NO_SWEEPS))

    ready, compile_seconds = perf_counter(), prepared.compile_seconds
    prepare_seconds = ready - began - compile_seconds
    # Reading the replicas back and valuing the best takes up to a quarter as long as preparing.
    deadline = began + time_limit - min(prepare_seconds, time_limit) / 4
    # A first compilation must not leave the search with no time at all.
    deadline = max(deadline, min(ready + time_limit / 4, deadline + compile_seconds))
    with progress_bar(plan.progress) as bar:

        def report(energies: NDArray[np.int64]) -> bool:
            if interrupt.pending:  # it was raised in a destructor, which swallowed it
                raise KeyboardInterrupt
            reached = tracker.update(energies)
            by_clock = (perf_counter() - ready) / max(deadline - ready, 1e-9)
            share = min(1.0, max(by_clock, search.sweeps_done / (sweeps or math.inf)))
            bar.set_postfix_str(f"best {tracker.estimate:.10g}", refresh=False)
            bar.update(share - bar.n)
            return reached

        temperatures = in_steps(levels, encoding.unit)
        sweep_seconds = prepared.sweep_seconds(replicas)
        search: Search | Tempering
        if plan.rungs > 1:
            ladder = Ladder(temperatures, replicas, seed)
            search = Tempering(population, ladder, report, sweep_seconds)
        else:
            search = Search(population, temperatures, report, sweep_seconds, plan.independent)
        reason: StopReason = "target" if already_there else "sweeps"
        try:
            if not already_there and sweeps is None:
                # Small steps meet a target sooner; large ones leave more for the last anneal.
                reason = search.until(deadline, growth=4 if plan.target is None else 2)
            elif not already_there and sweeps:
                reason = search.for_sweeps(sweeps, deadline)
            interrupt.raises = False
        except KeyboardInterrupt:
            interrupt.pending, interrupt.raises = True, False
            # The launch that was under way has moved the replicas on.
            tracker.update(population.run(_NO_SWEEPS))

    searched = perf_counter()
    states, final_states = population.states(best=True), population.states(best=False)
    state, value = tracker.best(states, plan.starts)
    swap_rates = np.empty(0)
    if isinstance(search, Tempering):
        final_states = final_states if search.samples is None else search.samples
        states, final_states = states[ladder.order], final_states[ladder.order]
        swap_rates = ladder.swap_rates
    note_origin(final := problem._from_bits(final_states), seed)
    return Result(
        problem=problem,
        state=state,
        value=value,
        states=problem._from_bits(states),
        final_states=final,
        stop_reason=reason,
        history=tracker.history(value),
        timings={
            "compile": compile_seconds,
            "prepare": prepare_seconds,
            "anneal": searched - ready,
            "evaluate": perf_counter() - searched,
        },
        device=str(prepared.device),
        method=str(encoding),
        sweeps=search.sweeps_done,
        seed=plan.seed,
        schedule=levels,
        swap_rates=swap_rates,
        independent=isinstance(search, Search) and not search.cooperates,
    )


def _default_replicas(problem: Problem, prepared: Prepared, plan: Plan) -> int:
    if plan.sweeps is None:
        replicas = prepared.chains.natural_replicas()
    else:  # the answer must not depend on the number of cores, so this may not
        replicas = 16 if prepared.encoding.is_dense or problem.n > 2**17 else 64
    return -(-replicas // plan.rungs) * plan.rungs


def _start(
    problem: Problem, prepared: Prepared, starts: Bits | None, replicas: int, seed: int
) -> None:
    encoding = prepared.encoding
    size = replicas * (problem.n + 32) * (6 + encoding.bias.itemsize * encoding.is_dense)
    check_memory(size, f"{replicas:,} replicas of {problem.n:,} variables")
    if starts is None:
        starts = random_states(replicas, problem.n, seed)
    prepared.chains.start(np.broadcast_to(starts, (replicas, problem.n)), seed)
