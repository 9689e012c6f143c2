"""The stages of one solve with constraints, in order: choose a method, search, result."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..compute import Device
from ..compute.choose import cpu_first
from .encoding.schedule import Levels
from .methods.choose import choose_method
from .methods.exact import solve_exact
from .model.constrained import ConstrainedProblem
from .model.problem import Values
from .model.result import Result
from .model.scores import lowest
from .search.budget import Access, Budget
from .search.cycles import count_replicas, run_cycles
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
    method, way_back, way_in = choose_method(problem, chosen, start, budget)
    best = BestFeasible(problem, lambda: way_back(method.best_states()))

    def best_state() -> Values:
        return way_back(method.best_states()[[lowest(method.best_scores())]])[0]

    def adopt(state: Values, finder: str) -> None:
        if not problem.score(state)[0]:  # or it might break what the moves keep
            method.adopt(way_in(state.astype(np.int64)))

    def search() -> Result:
        access = Access(best_state, adopt, way_back)
        reason = budget.spend(
            partial(run_cycles, method, schedule), method.best_scores, best, access
        )
        states = way_back(method.best_states())
        state, value = best.pick(states, start.given)
        width: Any = np.int8 if problem.kind == "qubo" else np.int64
        start.note_end(final_states := way_back(method.states()).astype(width))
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
            algorithm="moves",
            schedule=np.empty(0) if schedule is None else schedule,
        )

    result = budget.interrupt.around(search)
    return replace(result, stop_reason="interrupted") if budget.interrupt.pending else result
