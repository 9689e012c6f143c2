"""The stages of one solve, in order: model, transform, encode, search, result."""

from dataclasses import replace

import numpy as np

from ..compute import Device, get_device
from ..compute.choose import first_with_room
from .encoding.arrays import Encoding
from .encoding.encode import encodings
from .methods.exact import solve_exact
from .model.objective import Objective
from .model.problem import Problem
from .model.result import Result
from .search.best import BestSoFar
from .search.budget import Access, Budget
from .search.method import Method
from .search.start import Start
from .transforms.penalties import cap_penalties


def run(
    problem: Problem, method: Method, budget: Budget, start: Start, device: str | Device = "auto"
) -> Result:
    budget.end_phase("prepare")
    get_device(device)  # the first call tests it, which is part of compiling
    budget.end_phase("compile")
    if problem.n == 0:
        empty = np.empty((start.replicas or 1, 0), np.int8)
        return replace(solve_exact(problem), states=empty, final_states=empty)

    objective = Objective(problem)

    def prepare(on: Device) -> Encoding:
        simpler = cap_penalties(objective, method.hottest)  # a copy, which the search does not keep
        return method.prepare(encodings(simpler, method.dense), on, start, budget)

    chosen, encoding = first_with_room(device, prepare)
    best = BestSoFar(objective, encoding, method.best_states)
    in_users_terms = objective.convention.states
    access = Access(
        best=lambda: in_users_terms(best.pick(method.best_states())[0]),
        adopt=lambda state, finder: method.adopt(state == 1, finder),
        in_users_terms=in_users_terms,
    )

    def search() -> Result:
        reason = budget.spend(method.search, method.best_energies, best, access)
        states, outcome = method.best_states(), method.outcome()
        state, value = best.pick(states, start.given)
        order = slice(None) if outcome.order is None else outcome.order
        start.note_end(final_states := in_users_terms(outcome.final_states[order]))
        budget.end_phase("evaluate")
        return Result(
            problem=problem,
            state=in_users_terms(state),
            value=value,
            states=in_users_terms(states[order]),
            final_states=final_states,
            stop_reason=reason,
            history=best.history(budget.now(), value),
            timings=budget.timings,
            device=str(chosen) + (f" and {outcome.helped_by}" if outcome.helped_by else ""),
            method=str(encoding),
            sweeps=budget.sweeps_done,
            seed=start.seed,
            schedule=outcome.schedule,
            swap_rates=outcome.swap_rates,
            independent=outcome.independent,
            algorithm=outcome.algorithm,
        )

    result = budget.interrupt.around(search)
    return replace(result, stop_reason="interrupted") if budget.interrupt.pending else result
