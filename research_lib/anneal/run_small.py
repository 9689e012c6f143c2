"""Short searches of a small problem, which skip the stages of run.py."""

from dataclasses import replace

import numpy as np

from ..compute import Device
from ..compute.opencl import OpenCLDevice
from . import tuning
from .methods.metropolis.small import SmallAnneal, Terms, cpu_for
from .model.objective import Convention
from .model.problem import Problem
from .model.result import Result
from .search.budget import Budget
from .search.start import Start

_MOST_DENSE_VARIABLES = 256  # past this, finding the couplings that are not 0 takes too long


def run_small(
    problem: Problem, budget: Budget, start: Start, device: str | Device
) -> Result | None:
    """A run of `budget.sweeps`. None if it is not small, or needs a clock, a target or a bar."""
    if budget.sweeps is None or not budget.is_plain or start.given is not None:
        return None
    if (pairs := _count_pairs(problem)) is None:
        return None
    # By default the replicas of a sparse problem help each other, which they cannot do here.
    if start.replicas is None and 2 * pairs < tuning.DENSE_SHARE_IF_FEW * problem.n**2:
        return None
    anneal = SmallAnneal(start.replicas or tuning.FEW_REPLICAS, budget.sweeps, start.seed)
    if not anneal.is_short(problem.n, pairs) or not (cpu := cpu_for(problem.n, device, budget)):
        return None
    return _run(problem, anneal, budget, start, cpu)


def try_for_target(
    problem: Problem, budget: Budget, start: Start, device: str | Device
) -> Result | None:
    """None unless the target is easy, and is met in about the time that preparing a race takes."""
    if budget.target is None or budget.watcher or start.given is not None or start.replicas:
        return None
    if (
        budget.time_limit < tuning.FIRST_TRY_FROM_SECONDS
        or (pairs := _count_pairs(problem)) is None
    ):
        return None
    terms = 8 * problem.n + 2 * pairs
    if terms > tuning.FIRST_TRY_TERMS or not (cpu := cpu_for(problem.n, device, budget)):
        return None
    sign = Convention.of(problem).sign
    # Where no edge is cut, the energy of the spins is not 0.
    shift = -sign * problem.couplings.sum(dtype=float) / 2 if problem.kind == "maxcut" else 0
    target = sign * (budget.target - problem.offset) + shift
    anneal = SmallAnneal(cpu.compute_units, tuning.FIRST_TRY_SWEEPS, start.seed, target=target)
    result = _run(problem, anneal, budget, start, cpu)
    if result is None or sign * (result.value - budget.target) > 0:
        return None
    best = result.state[None].astype(np.int8)  # the other groups were stopped part way
    result = replace(result, states=best, final_states=best.copy())
    return replace(result, stop_reason="target", method="sparse, in one launch")


def _count_pairs(problem: Problem) -> int | None:
    if problem.is_sparse:
        return problem.couplings.nnz
    return int(np.count_nonzero(problem.couplings)) if problem.n <= _MOST_DENSE_VARIABLES else None


def _terms(problem: Problem, convention: Convention) -> Terms:
    couplings = problem.couplings
    if problem.is_sparse:
        rows = np.repeat(np.arange(problem.n), np.diff(couplings.indptr))
        values, columns = couplings.data, couplings.indices
    else:
        rows, columns = np.nonzero(couplings)
        values = couplings[rows, columns].astype(np.float64)
    # A cut changes by half as much as the Ising energy with the same weights.
    factor = convention.term_sign * convention.step / convention.weight
    return Terms(factor * problem.linear, factor * values, rows, columns, 1 - convention.weight)


def _run(
    problem: Problem, anneal: SmallAnneal, budget: Budget, start: Start, cpu: OpenCLDevice
) -> Result | None:
    convention = Convention.of(problem)
    if not (found := anneal.run(_terms(problem, convention), cpu, budget)):
        return None
    states, final_states = (convention.states(rows > 0) for rows in found.states)
    state = states[found.energies[0].argmin()]
    value = problem.value(state)
    start.note_end(final_states)
    budget.end_phase("evaluate")
    return Result(
        problem=problem,
        state=state,
        value=value,
        states=states,
        final_states=final_states,
        stop_reason="sweeps",
        history=np.array([[budget.now(), value]] * 2),
        timings=budget.timings,
        device=str(cpu),
        method="sparse, float64 couplings, float64 fields, exact",
        sweeps=found.sweeps,
        seed=start.seed,
        schedule=found.levels,
    )
