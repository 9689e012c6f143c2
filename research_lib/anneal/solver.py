"""`solve`: checks its arguments, and chooses the method."""

import math
import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._support.checks import whole_number
from ..compute import Device, get_device
from ..compute.choose import device_for_rank, is_auto
from .devices import cpu_and_gpu, faster_device
from .keeper import Keeper
from .methods.metropolis.annealing import Annealing
from .methods.metropolis.temperatures import Schedule
from .methods.metropolis.tempering import Tempering
from .methods.metropolis.thresholds import Rule
from .methods.portfolio.method import SEARCHES, Portfolio
from .model.constrained import ConstrainedProblem
from .model.problem import Problem, States, check_problem, to_array
from .model.result import Result
from .run import run
from .run_constrained import run_constrained
from .run_on_ranks import run_on_ranks
from .run_small import run_small, try_for_target
from .search.budget import Budget
from .search.exchange import Exchange
from .search.start import Start, check_start

DEFAULT_TIME_LIMIT = 2.0
_MOST_KEPT = 100_000
_ANNEALS = "auto", "annealing"  # the algorithms that plain annealing can stand in for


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
    algorithm: str = "auto",
    keep: int = 1,
    checkpoint: str | os.PathLike[str] | None = None,
    comm: Any = None,
) -> Result:
    """Search for a problem's best state.

    By default it simplifies the problem exactly, and then several methods race for the time.
    `sweeps`, `schedule`, `independent` and `tempering` ask for plain simulated annealing.
    Ctrl-C returns the best so far, with ``stop_reason == "interrupted"``.

    Parameters
    ----------
    problem : Problem
        Make one with `qubo`, `ising`, `maxcut`, `qap`, `tsp` or `from_dimod`, or `read` one.
    time_limit : float, optional
        Seconds for the whole call. The default is 2, or no limit if `sweeps` is given.
    target : float, optional
        Stop once a feasible state's value is this good, or short of it by rounding alone.
    sweeps : int, optional
        Make one anneal of this many sweeps. A sweep proposes a flip of each variable. The same
        seed then gives the same answer. With constraints, several anneals share the sweeps.
    seed : int or None, default 0
        None draws a fresh one, which the result records.
    device : str or Device, default "auto"
        "cuda", "opencl", "numpy", or a card such as "cuda:1". "auto" races on the CPU, with a GPU
        annealing beside it. For plain annealing it takes the faster of the two.
    replicas : int, optional
        Chains that run side by side. By default they fill the device. With `sweeps` the default
        is 64, or 16 on a dense or a very large problem, or 4 with constraints.
    schedule : float, pair or list of floats, optional
        A temperature, a pair (hot, cold) or a list, in the units of the problem's value. By
        default it is derived from the problem.
    initial : array, dict or pandas series, optional
        The state that all replicas start from, or a row for each. The result is never worse. To
        refine it, also give a cool schedule. The random numbers depend on it as well as on
        `seed`, so a call can go on from another's ``final_states``.
    independent : bool, optional
        True keeps each replica a plain Metropolis chain. Otherwise replicas of a sparse problem
        copy and recombine good states. The default is True only if `schedule` is given.
    tempering : bool or int, default False
        True, or a number of temperatures, for parallel tempering in place of annealing.
        `schedule` then gives the two ends of the ladder, or all its temperatures. It takes no
        constraints.
    progress : bool, optional
        Whether to show a bar. By default one appears after a second, in terminals and notebooks.
    algorithm : {"auto", "annealing", "evolution", "phases", "recombination", "tabu"}
        One method, in place of the race. With `sweeps` it repeats. All but annealing need OpenCL on
        a CPU. The result's ``algorithm`` says which method found the answer.
    keep : int, default 1
        How many of the best distinct states to return, as ``solutions``. They come from where runs
        end, and from their neighbours. A cut and its mirror image are one.
    checkpoint : path, optional
        A file that always holds the best so far. If it exists, the search goes on from it for
        `time_limit` more. That of another problem is refused.
    comm : mpi4py communicator, optional
        Call it on all ranks, with the same problem or, after rank 0, with None. Each searches with
        random numbers of its own, they exchange their best states, and all get the same result.

    Returns
    -------
    Result
        Its ``value`` is the best found, ``state`` is that state as an array, and ``assignment``
        is the same by label. With constraints, check ``feasible`` and ``violations``. Print it
        for a summary.

    See Also
    --------
    solve_exact : The proven optimum of up to 30 variables.
    solve_tiled : A dense problem that is too large for one process.
    Sampler : The same search as a dimod sampler.

    Examples
    --------
    >>> from research_lib import anneal
    >>> problem = anneal.qubo({("a", "a"): -1, ("b", "b"): -2, ("a", "b"): 4})
    >>> result = anneal.solve(problem, sweeps=100)
    >>> result.value, result.assignment, result.stop_reason
    (-2.0, {'a': 0, 'b': 1}, 'sweeps')
    """
    settings = {
        "time_limit": time_limit,
        "target": target,
        "sweeps": sweeps,
        "seed": seed,
        "device": device,
        "replicas": replicas,
        "schedule": schedule,
        "initial": initial,
        "independent": independent,
        "tempering": tempering,
        "algorithm": algorithm,
        "keep": keep,
    }
    prepare = partial(_prepare, settings, progress, checkpoint)
    if comm is not None:
        return run_on_ranks(problem, comm, prepare)
    keeper, search = prepare(problem, None)
    return keeper.finish(search()) if keeper else search()


def _prepare(
    asked: dict[str, Any],
    progress: bool | None,
    checkpoint: str | os.PathLike[str] | None,
    problem: Problem,
    exchange: Exchange | None,
) -> tuple[Keeper | None, Callable[[], Result]]:
    """Check the arguments, and start the clock."""
    time_limit, sweeps, device = asked["time_limit"], asked["sweeps"], asked["device"]
    if time_limit is None:
        time_limit = DEFAULT_TIME_LIMIT if sweeps is None else math.inf
    sweeps = None if sweeps is None else whole_number("sweeps", sweeps, 1)
    is_quiet = exchange is not None and exchange.rank > 0
    budget = Budget(time_limit, asked["target"], sweeps, False if is_quiet else progress)
    check_problem(problem)
    seed = exchange.fresh_seed if exchange and asked["seed"] is None else asked["seed"]
    start = check_start(problem, seed, asked["replicas"], asked["initial"])
    wanted = Schedule(asked["schedule"], asked["tempering"], problem.n, start.replicas)
    keep, keeper = whole_number("keep", asked["keep"], 1, _MOST_KEPT), None
    options = {"schedule": wanted.given is not None, "independent": asked["independent"]}
    algorithm = _check_algorithm(
        asked["algorithm"], problem, options | {"tempering": wanted.rungs > 1}
    )
    if keep > 1 or checkpoint is not None or exchange:
        budget.watcher = keeper = Keeper(problem, budget, keep, checkpoint, exchange)
    # As plain values, which a file can hold.
    settings = asked | {
        "sweeps": sweeps,
        "seed": start.seed,
        "device": getattr(device, "name", device),
    }
    settings |= {"target": budget.target, "time_limit": asked["time_limit"] and float(time_limit)}
    settings["schedule"] = wanted.given
    if start.given is not None:
        settings["initial"] = to_array(problem, asked["initial"]).astype(
            int if problem.is_constrained else np.int8
        )
    if exchange and not is_auto(device):
        device = device_for_rank(device, exchange.rank_on_host)

    def search() -> Result:
        varied = replace(start, variant=keeper.variant) if keeper else start
        try:
            result = _search(
                problem, budget, varied, device, wanted, asked["independent"], algorithm
            )
        finally:
            budget.watcher = None
        result.settings.update(settings)  # a copy of the result would slow the smallest calls
        return result

    return keeper, search


def _search(
    problem: Problem,
    budget: Budget,
    start: Start,
    device: str | Device,
    wanted: Schedule,
    independent: bool | None,
    algorithm: str,
) -> Result:
    """Choose the method, and run it."""
    is_given, tempering = wanted.given is not None, wanted.rungs > 1
    if isinstance(problem, ConstrainedProblem):
        if tempering:
            raise ValueError("tempering takes no constraints, integers or permutations")
        levels = None if wanted.given is None else wanted.levels(wanted.given)
        return run_constrained(problem, levels, budget, start, device)

    is_plain = budget.sweeps is not None or tempering or is_given or independent
    anneals = algorithm in _ANNEALS
    if not (is_plain and anneals):
        with budget.compiling():  # the first call tests the devices
            cpu, gpu = cpu_and_gpu(device)
        if cpu is not None:
            met = try_for_target(problem, budget, start, cpu) if algorithm == "auto" else None
            second = gpu if anneals else None
            return met or run(problem, Portfolio(algorithm, second), budget, start, cpu)
        if not anneals:
            raise ValueError(
                f'algorithm="{algorithm}" needs OpenCL on a CPU, and {get_device(device)} only '
                "anneals: `research-lib doctor` lists the devices"
            )
    # With a schedule, the chains must be the very ones that `solve_tiled` runs.
    may_be_small = not (is_given or tempering) and independent is not False
    if may_be_small and (small := run_small(problem, budget, start, device)):
        return small

    def anneal(budget: Budget, device: str | Device) -> Result:
        if tempering:
            return run(problem, Tempering(wanted, Rule(), wanted.rungs), budget, start, device)
        rule = Rule(exact_sparse=is_given, exact_dense=wanted.ends_steady)
        method = Annealing(wanted, rule, is_given if independent is None else independent)
        return run(problem, method, budget, start, device)

    return anneal(budget, faster_device(problem, start.replicas, budget, device, anneal))


def _check_algorithm(algorithm: Any, problem: Problem, annealing_options: dict[str, Any]) -> str:
    names = ["auto", *SEARCHES]
    if not isinstance(algorithm, str) or (algorithm := algorithm.lower()) not in names:
        raise ValueError(f"algorithm must be one of {', '.join(names)}, not {algorithm!r}")
    if algorithm != "auto" and problem.is_constrained:
        raise ValueError('with constraints, integers or a permutation, algorithm must be "auto"')
    for name, is_given in annealing_options.items():
        if is_given and algorithm not in _ANNEALS:
            raise ValueError(f'{name} is for annealing, and algorithm is "{algorithm}"')
    return algorithm
