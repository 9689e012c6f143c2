"""One short anneal of a small problem, which skips the stages of run.py."""

import numpy as np

from ..compute import Device
from .encoding.schedule import LEVELS
from .methods.metropolis.small import anneal_small, small_device
from .methods.metropolis.temperatures import Schedule
from .model.objective import Convention
from .model.problem import Problem
from .model.result import Result
from .search.budget import Budget
from .search.start import Start


def run_small(
    problem: Problem, schedule: Schedule, budget: Budget, start: Start, device: str | Device
) -> Result | None:
    """None if the problem or the search is not small."""
    if start.replicas is None or start.given is not None:
        return None
    if (chosen := small_device(problem.n, start.replicas, budget, device)) is None:
        return None
    convention = Convention.of(problem)
    couplings = problem.couplings.toarray() if problem.is_sparse else problem.couplings
    # A cut changes by half as much as the Ising energy with the same weights.
    factor = convention.term_sign * convention.step / convention.weight
    terms = factor * problem.linear, factor * couplings
    levels = ("derived", LEVELS) if schedule.given is None else schedule.levels(schedule.given)
    found = anneal_small(
        chosen, budget, terms, 1 - convention.weight, start.replicas, start.seed, levels
    )
    if found is None:
        return None
    states, final_states = convention.states(found.states > 0)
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
        history=np.array([[budget.now(), value]]),
        timings=budget.timings,
        device=str(chosen),
        method="dense, float64 couplings, float64 fields, exact",
        sweeps=budget.sweeps or 0,
        seed=start.seed,
        schedule=found.levels,
    )
