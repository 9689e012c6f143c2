"""A solve as a command under mpiexec."""

import os
from collections.abc import Callable
from typing import Any, TypeVar

from ..._support.interrupts import terminate_as_interrupt
from .ranks import agree, place_on_host
from .stopping import stop_request

R = TypeVar("R")


def solve_as_command(
    comm: Any,
    make_problem: Callable[[int], Any],
    solve: Callable[[Any, bool | None], R],
    report: Callable[[R, Any], None],
    quiet: bool,
) -> R | None:
    """Make each rank's problem, solve with or without a bar, and report on rank 0.

    An error is raised there alone, as one message is enough. The other ranks then get None.
    """
    _divide_cores(comm)
    # Under mpiexec no rank has a terminal, although the user does.
    progress = True if comm.size > 1 and not quiet else None
    try:
        with terminate_as_interrupt():
            problem = agree(comm, lambda: make_problem(comm.rank))
            with stop_request():  # a second Ctrl-C must not come between the result and its report
                result = solve(problem, progress)
                # All wait for it, as the launcher may end the job when one rank exits.
                agree(comm, lambda: None if comm.rank else report(result, problem))
    except (ValueError, MemoryError):
        if comm.rank == 0:
            raise
        return None
    return result


def _divide_cores(comm: Any) -> None:
    """PoCL would give each rank a thread for every core. It reads this when it is first used."""
    _, ranks = place_on_host(comm)
    if ranks > 1:
        cores = max(1, (os.cpu_count() or 1) // ranks)
        os.environ.setdefault("POCL_MAX_PTHREAD_COUNT", str(cores))
