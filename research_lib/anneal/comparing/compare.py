"""`compare`: runs every solver on every problem with every seed, and makes the table."""

import math
import warnings
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from ..._support.checks import LARGEST_SEED, is_number, whole_number
from ..._support.extras import need
from ..._support.progress import progress_bar
from ..model.problem import Problem, check_problem
from ..search.solutions import sign_of
from .solvers import Run, Runner, check_solver
from .table import describe_run, summarise

_WARM_UP_SECONDS = 0.05
_LATE = 1.05  # times the limit, after which an answer does not count
Runs = dict[tuple[Hashable, str], list[tuple[int, Run]]]


def compare(
    solvers: Mapping[str, Any],
    problems: Problem | Iterable[Problem] | Mapping[Any, Problem],
    seeds: int | Iterable[int] = 10,
    time_limit: float = 1.0,
    *,
    targets: float | Iterable[float] | Mapping[Any, float] | None = None,
    progress: bool | None = None,
) -> Any:
    """Run solvers over problems and seeds, and tabulate how often and how soon they succeed.

    The solvers take turns, after a short run each that is not timed. Every state is valued by the
    problem itself. Ctrl-C returns the table so far. It needs the ``compare`` extra.

    Parameters
    ----------
    solvers : dict
        By name, each one of these:

        - a dict of arguments for `solve`, such as ``{}`` or ``{"algorithm": "tabu"}``;
        - a dimod sampler, or a pair of one and a dict of its arguments. It is called again and
          again, with new seeds, until the time is up;
        - a function of the problem, and of any of `time_limit`, `seed` and `target`. It returns a
          state, None, or an object with a ``state`` and perhaps a ``history``, as a `Result` has.
    problems : Problem, or a list or a dict of them
        Those of a list are named by their places.
    seeds : int or list of ints, default 10
        How many runs each solver makes on each problem, or their seeds.
    time_limit : float, default 1
        Seconds for each run. What comes over 5% later does not count.
    targets : float, or a list or a dict of them, optional
        The value that counts as a success, at which a run stops. The default for a problem is the
        best that any run found.
    progress : bool, optional
        As for `solve`.

    Returns
    -------
    pandas.DataFrame
        A row for each problem and solver. It has ``success_rate`` and ``tts99``, the seconds that
        restarts take to succeed with a chance of 99%, each with the ends of a 95% interval.
        ``attrs["runs"]`` lists the single runs, which ``plots.gaps`` draws.

    Examples
    --------
    >>> from research_lib import anneal
    >>> ring = anneal.maxcut({(k, (k + 1) % 9): 1 for k in range(9)})
    >>> solvers = {"anneal": {"sweeps": 100}, "lazy": lambda problem: [0] * problem.n}
    >>> table = anneal.compare(solvers, {"ring": ring}, seeds=3, time_limit=30)
    >>> table["success_rate"].to_dict()
    {('ring', 'anneal'): 1.0, ('ring', 'lazy'): 0.0}
    """
    pandas, named = need("pandas", extra="compare"), _check_problems(problems)
    if not isinstance(solvers, Mapping) or not solvers:
        raise ValueError('solvers must be a dict by name, such as {"ours": {}}, and not empty')
    ready = {name: check_solver(name, solver, named) for name, solver in solvers.items()}
    seeds, goals = _check_seeds(seeds), _check_targets(targets, named)
    if not is_number(time_limit) or not 0 < time_limit < math.inf:
        raise ValueError(f"time_limit must be a positive number of seconds, not {time_limit!r}")

    runs: Runs = defaultdict(list)
    bar = progress_bar("comparing", wanted=progress, total=len(named) * len(ready) * len(seeds))
    try:
        with bar:
            for key, problem in named.items():
                for name, seed, run in _run_all(
                    ready, problem, seeds, time_limit, goals[key], runs
                ):
                    runs[key, name].append((seed, run))
                    bar.update()
    except KeyboardInterrupt:
        if not runs:
            raise
        warnings.warn("interrupted: the table has the runs that had ended", stacklevel=2)

    rows, singles = {}, list[dict[str, Any]]()
    for (key, name), own in runs.items():
        problem, target = named[key], goals[key]
        target = _best_found(problem, runs, key) if target is None else target
        about = {"problem": key, "solver": name}
        described = [about | {"seed": s} | describe_run(problem, run, target) for s, run in own]
        rows[key, name], singles = summarise(problem, described, target), singles + described
    index = pandas.MultiIndex.from_tuples(list(rows), names=["problem", "solver"])
    table = pandas.DataFrame(list(rows.values()), index)
    table.attrs["runs"] = singles
    return table


def _run_all(
    ready: Mapping[str, Callable[[Problem], Runner]],
    problem: Problem,
    seeds: list[int],
    time_limit: float,
    target: float | None,
    so_far: Runs,
) -> Iterable[tuple[str, int, Run]]:
    runners = {name: prepare(problem) for name, prepare in ready.items()}

    def run(name: str, seconds: float, seed: int) -> Run:
        """An error ends the comparison only while there is nothing to lose."""
        try:
            made = runners[name](seconds, seed, target)
        except Exception as error:
            if not so_far:
                error.add_note(f"This came from the solver {name!r}.")
                raise
            warnings.warn(f"solver {name!r} failed a run: {error!r}", stacklevel=4)
            return Run(seconds, np.empty((0, 2)))
        return Run(made.seconds, made.history[made.history[:, 0] <= _LATE * seconds])

    for name in runners:
        run(name, min(time_limit, _WARM_UP_SECONDS), seeds[0])
    for seed in seeds:
        yield from ((name, seed, run(name, time_limit, seed)) for name in runners)


def _best_found(problem: Problem, runs: Runs, key: Hashable) -> float:
    own = (run for (other, _), each in runs.items() if other == key for _, run in each)
    values = [run.history[-1, 1] for run in own if len(run.history)]
    return float(min(values, key=lambda value: sign_of(problem) * value, default=math.nan))


def _check_problems(problems: Any) -> dict[Hashable, Problem]:
    if not isinstance(problems, Mapping):
        is_many = isinstance(problems, Iterable) and not isinstance(problems, str | np.ndarray)
        problems = dict(enumerate(problems if is_many else [problems]))
    if not problems:
        raise ValueError("problems is empty")
    for problem in problems.values():
        check_problem(problem)
    return dict(problems)


def _check_seeds(seeds: Any) -> list[int]:
    if not isinstance(seeds, Iterable):
        return list(range(whole_number("seeds", seeds, 1, 10**6)))
    listed = [whole_number("a seed", seed, 0, LARGEST_SEED) for seed in seeds]
    if not listed or len(set(listed)) < len(listed):
        raise ValueError("seeds must be a count, or a list of seeds that all differ")
    return listed


def _check_targets(targets: Any, problems: Mapping[Hashable, Problem]) -> dict[Hashable, Any]:
    if hasattr(targets, "keys"):  # a pandas series too
        targets = dict(targets)
        if unknown := set(targets) - set(problems):
            raise ValueError(f"targets names {unknown.pop()!r}, which is not one of the problems")
        listed = [targets.get(key) for key in problems]
    else:
        listed = list(targets) if isinstance(targets, Iterable) else [targets] * len(problems)
    if len(listed) != len(problems):
        raise ValueError(f"targets needs {len(problems)} values, one for each problem")
    for target in listed:
        if target is not None and not (is_number(target) and math.isfinite(target)):
            raise ValueError(f"a target must be a finite number, not {target!r}")
    return {key: t if t is None else float(t) for key, t in zip(problems, listed, strict=True)}
