"""`solve`: checks its arguments, and chooses the method."""

import math
from typing import Any

from numpy.typing import ArrayLike

from .._support.checks import whole_number
from ..compute import Device, get_device
from .devices import cpu_and_gpu, faster_device
from .methods.metropolis.annealing import Annealing
from .methods.metropolis.temperatures import Schedule
from .methods.metropolis.tempering import Tempering
from .methods.metropolis.thresholds import Rule
from .methods.portfolio.method import SEARCHES, Portfolio
from .model.constrained import ConstrainedProblem
from .model.problem import Problem, States, check_problem
from .model.result import Result
from .run import run
from .run_constrained import run_constrained
from .run_small import run_small, try_for_target
from .search.budget import Budget
from .search.start import check_start

DEFAULT_TIME_LIMIT = 2.0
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
    if time_limit is None:
        time_limit = DEFAULT_TIME_LIMIT if sweeps is None else math.inf
    sweeps = None if sweeps is None else whole_number("sweeps", sweeps, 1)
    budget = Budget(time_limit, target, sweeps, progress)
    check_problem(problem)
    start = check_start(problem, seed, replicas, initial)
    wanted = Schedule(schedule, tempering, problem.n, start.replicas)
    annealing_options = {"schedule": schedule is not None, "independent": independent}
    algorithm = _check_algorithm(algorithm, problem, annealing_options | {"tempering": tempering})
    if isinstance(problem, ConstrainedProblem):
        if tempering:
            raise ValueError("tempering takes no constraints, integers or permutations")
        levels = None if wanted.given is None else wanted.levels(wanted.given)
        return run_constrained(problem, levels, budget, start, device)

    is_plain = sweeps is not None or tempering or any(annealing_options.values())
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
    may_be_small = schedule is None and not tempering and independent is not False
    if may_be_small and (small := run_small(problem, budget, start, device)):
        return small

    def anneal(budget: Budget, device: str | Device) -> Result:
        if wanted.rungs > 1:
            return run(problem, Tempering(wanted, Rule(), wanted.rungs), budget, start, device)
        is_given = schedule is not None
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
