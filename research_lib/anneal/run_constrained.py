"""The stages of one solve with constraints, in order: choose a method, search, result."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..compute import Device, KernelDevice
from ..compute.choose import cpu_first
from .encoding.schedule import Levels
from .methods.exact import solve_exact
from .methods.moves.method import KeptStructure
from .methods.permutation.assignment import AssignmentSearch
from .methods.permutation.tour import TourSearch
from .methods.whole_states import WholeStates
from .model.constrained import ConstrainedProblem, QuadraticProgram
from .model.permutations import Assignment, Tour
from .model.result import Result
from .search.budget import Budget
from .search.cycles import CyclicMethod, count_replicas, run_cycles
from .search.feasible import BestFeasible
from .search.start import Start


def run_constrained(
    problem: ConstrainedProblem,
    schedule: Levels | None,
    budget: Budget,
    start: Start,
    device: str | Device = "auto",
) -> Result:
    budget.end_phase("prepare")
    chosen = cpu_first(device)
    budget.end_phase("compile")
    if problem.n == 0:
        return solve_exact(problem)
    start = replace(start, replicas=count_replicas(chosen, start, budget))
    method = _method(problem, chosen, start, budget)
    best = BestFeasible(problem, method.best_states)

    def search() -> Result:
        reason = budget.spend(partial(run_cycles, method, schedule), method.best_scores, best)
        states = method.best_states()
        state, value = best.pick(states, start.given)
        width: Any = np.int8 if problem.kind == "qubo" else np.int64
        start.note_end(final_states := method.states().astype(width))
        budget.end_phase("evaluate")
        return Result(
            problem=problem,
            state=state,
            value=value,
            states=states.astype(width),
            final_states=final_states,
            stop_reason=reason,
            history=best.history(budget.now(), value),
            timings=budget.timings,
            device=str(chosen),
            method=method.description,
            sweeps=budget.sweeps_done,
            seed=start.seed,
            schedule=np.empty(0) if schedule is None else schedule,
        )

    result = budget.interrupt.around(search)
    return replace(result, stop_reason="interrupted") if budget.interrupt.pending else result


def _method(
    problem: ConstrainedProblem, device: Device, start: Start, budget: Budget
) -> CyclicMethod:
    if not isinstance(device, KernelDevice):
        return WholeStates(problem, start)
    if isinstance(problem, Tour):
        return TourSearch(problem, device, start, budget)
    if isinstance(problem, Assignment):
        return AssignmentSearch(problem, device, start, budget)
    assert isinstance(problem, QuadraticProgram)
    return KeptStructure(problem, device, start, budget)
