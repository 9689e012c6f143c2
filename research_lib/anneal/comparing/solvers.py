"""Each kind of solver that `compare` takes, as one kind of function."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
from scipy import sparse

from ..._support.extras import need
from ..model.constrained import ConstrainedProblem
from ..model.constraints import Reals
from ..model.problem import Problem, to_array
from ..model.result import Result
from ..search.best import PRINTING_ERROR
from ..search.solutions import score, sign_of
from ..solver import solve

_SLOW_COMPILING = 0.05  # seconds; a run that met it is made again


@dataclass(frozen=True)
class Run:
    seconds: float
    history: Reals  # rows of (seconds, best feasible value so far), perhaps none


# Takes the time limit, the seed and perhaps a target, and makes one run.
Runner = Callable[[float, int, float | None], Run]


def reaches(problem: Problem, values: Any, target: float) -> Any:
    return sign_of(problem) * (values - target) <= 20 * PRINTING_ERROR * abs(target)


def check_solver(
    name: str, solver: Any, problems: Mapping[Any, Problem]
) -> Callable[[Problem], Runner]:
    """The function that it returns makes the solver ready for a problem, off the clock."""
    is_pair = isinstance(solver, tuple) and len(solver) == 2 and isinstance(solver[1], Mapping)
    sampler, options = solver if is_pair else (solver, {})
    if isinstance(sampler, type):
        raise ValueError(f"solver {name!r} is a class: pass {sampler.__name__}()")
    if hasattr(sampler, "sample"):
        for key, problem in problems.items():
            if problem.is_constrained:
                raise ValueError(
                    f"solver {name!r} is a sampler, and problem {key!r} has constraints, integers "
                    "or a permutation: pass a function that solves it"
                )
        return lambda problem: partial(_run_sampler, sampler, options, problem, _to_dimod(problem))
    if isinstance(solver, Mapping):
        if unknown := set(solver) - set(inspect.signature(solve).parameters):
            raise ValueError(f"solver {name!r}: solve has no argument {unknown.pop()!r}")
        solver = partial(solve, **solver)
    if not callable(solver):
        raise ValueError(
            f"solver {name!r} must be a dict of arguments for solve, a dimod sampler, a pair of "
            f"one and its arguments, or a function, not a {type(solver).__name__}"
        )
    if fixed := {"seed", "target"} & set(preset := getattr(solver, "keywords", {})):
        raise ValueError(f"solver {name!r} sets {fixed.pop()}, which compare gives each run")
    taken = inspect.signature(solver).parameters
    takes_all = any(each.kind == each.VAR_KEYWORD for each in taken.values())
    names = {n for n in ("time_limit", "seed", "target") if takes_all or n in taken} - set(preset)
    quiet = {"progress": False} if "progress" in taken and "progress" not in preset else {}
    return lambda problem: partial(_run_function, partial(solver, problem, **quiet), names, problem)


def _run_function(
    call: Any, names: set[str], problem: Problem, time_limit: float, seed: int, target: float | None
) -> Run:
    offered = {"time_limit": time_limit, "seed": seed, "target": target}
    for _ in range(3):
        began = perf_counter()
        answer = call(**{name: offered[name] for name in names})
        seconds = perf_counter() - began
        if getattr(answer, "stop_reason", None) == "interrupted":
            raise KeyboardInterrupt
        if not isinstance(answer, Result) or answer.timings.get("compile", 0) < _SLOW_COMPILING:
            break
    # The value is the problem's own, whatever the solver claims.
    if (state := getattr(answer, "state", answer)) is None:
        return Run(seconds, np.empty((0, 2)))
    if isinstance(problem, ConstrainedProblem):
        state = problem.check_states(state)
    if (state := to_array(problem, state)).ndim != 1:
        raise ValueError(f"a solver must return one state, not {len(state):,}")
    violation, energy = score(problem, state)
    if violation:
        return Run(seconds, np.empty((0, 2)))
    rows = getattr(answer, "history", None)
    rows = [(seconds, 0)] if rows is None or not len(rows) else rows
    history = np.array(rows, np.float64).reshape(-1, 2)
    if isinstance(answer, Result):  # whose clock leaves out what the function did around `solve`
        history[:, 0] += max(0, seconds - history[-1, 0])
    sign = sign_of(problem)
    history[:, 1] = sign * np.maximum(sign * history[:, 1], energy)
    history[-1, 1] = sign * energy
    if getattr(answer, "stop_reason", None) == "target":  # by the same clock as any other solver
        history[sign * history[:, 1] <= energy, 0] = seconds
    return Run(seconds, history)


def _to_dimod(problem: Problem) -> Any:
    """Its energies differ as the values do, and lower is better. Its labels count from 0."""
    scale = sign_of(problem) * (-0.5 if problem.kind == "maxcut" else 1)
    pairs, vartype = (
        sparse.coo_array(problem.couplings),
        "BINARY" if problem.kind == "qubo" else "SPIN",
    )
    quadratic = pairs.row, pairs.col, scale * pairs.data.astype(np.float64)
    model = need("dimod", extra="dimod").BinaryQuadraticModel
    return model.from_numpy_vectors(scale * problem.linear, quadratic, 0.0, vartype)


def _run_sampler(
    sampler: Any,
    options: Mapping[str, Any],
    problem: Problem,
    model: Any,
    time_limit: float,
    seed: int,
    target: float | None,
) -> Run:
    """Calls it again and again, with new seeds. The clock runs only during the calls."""
    takes = set(getattr(sampler, "parameters", ())) | set(
        inspect.signature(sampler.sample).parameters
    )
    random, sign, low = np.random.default_rng(seed), sign_of(problem), -(problem.kind == "ising")
    spent, last, lowest, rows = 0.0, 0.0, math.inf, list[tuple[float, float]]()
    while spent + last < time_limit:  # a call that would end too late is not begun
        offered = {
            "seed": int(random.integers(1, 2**31)),
            "time_limit": 0.95 * (time_limit - spent),
        }
        began = perf_counter()
        samples = sampler.sample(
            model, **{k: v for k, v in offered.items() if k in takes} | dict(options)
        )
        record = samples.record  # a sampler may work until this is asked for
        spent += (last := perf_counter() - began)
        if not len(record):
            continue
        state = np.empty(problem.n, np.int8)
        state[list(samples.variables)] = np.where(record.sample[record.energy.argmin()] > 0, 1, low)
        if sign * (value := problem.value(state)) < lowest:
            lowest = sign * value
            rows.append((spent, value))
        if target is not None and reaches(problem, value, target):
            break
    return Run(spent, np.reshape(rows, (-1, 2)))
