"""`solve_tiled`: checks its arguments on all ranks, and starts the run."""

import os
from contextlib import ExitStack, closing
from time import perf_counter
from typing import Any

from numpy.typing import ArrayLike

from ...._support.checks import whole_number
from ....compute import Device
from ....transfer.backends import mpi
from ....transfer.duplicating import duplicate
from ...methods.metropolis.temperatures import check_levels
from ...model.lazy import LazyQubo
from ...model.problem import Problem
from ...search.budget import share_bar
from ...search.ranks import agree
from ...search.start import check_replicas, check_seed
from ...search.stopping import stop_request
from ..layout import check_protocol, check_shape, check_source
from ..result import TiledResult
from .grid import Grid
from .request import Request, share
from .run import TiledRun


def solve_tiled(
    problem: Problem | LazyQubo | None,
    comm: Any = None,
    grid: tuple[int, int] | None = None,
    sweeps: int = 100,
    seed: int | None = 0,
    device: str | Device = "auto",
    *,
    protocol: str = "fast",
    replicas: int | None = None,
    schedule: ArrayLike | None = None,
    tempering: bool | int = False,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
) -> TiledResult:
    """Anneal a dense problem over MPI ranks, each of which holds one tile of its couplings.

    Call it on all ranks, and all get the same result. With whole coefficients the answer does not
    depend on the grid, the protocol or the device. An error on one rank is raised on all. Ctrl-C
    returns the best so far. It needs the ``mpi`` extra.

    Parameters
    ----------
    problem : Problem, LazyQubo or None
        The same on every rank. Or None on all but rank 0, which then sends the tiles.
    comm : mpi4py communicator, optional
        By default ``MPI.COMM_WORLD``.
    grid : (int, int), optional
        Rows and columns of ranks. The default is one row, which is the fastest.
    sweeps : int, default 100
        The length of the anneal. A sweep proposes a flip of each variable.
    seed, schedule, tempering, progress
        As for `solve`.
    device : str or Device, default "auto"
        As for `solve`, but the ranks of one host take its GPUs in turn.
    protocol : {"fast", "article"}
        "fast" broadcasts many flips together. "article" makes a round trip for each proposal.
    replicas : int, optional
        Chains that share the tiles. The default is one, or one for each temperature.
    checkpoint : path, optional
        A file in which rank 0 keeps the run. If it exists, the run goes on from it.

    Returns
    -------
    TiledResult
        The best state, and where each rank's time went.

    See Also
    --------
    lazy_qubo, random_qubo : Problems that no rank holds whole.

    Examples
    --------
    This also runs under ``mpiexec``, or in a ``%%px`` cell:

    >>> from research_lib import anneal
    >>> problem = anneal.random_qubo(200)
    >>> result = anneal.solve_tiled(problem, sweeps=20)
    >>> result.proposals, result.value == problem.value(result.state) < 0
    (4000, True)
    """
    began = perf_counter()
    comm = mpi().COMM_WORLD if comm is None else comm
    if not hasattr(comm, "Ibcast"):
        raise ValueError(f"comm must be an mpi4py communicator, not {comm!r}")

    def check() -> Request:
        shape = (1, comm.size) if grid is None else check_shape(grid, "grid")
        if shape[0] * shape[1] != comm.size:
            raise ValueError(f"grid {shape} needs {shape[0] * shape[1]} ranks, not {comm.size}")
        if problem is not None or comm.rank == 0:
            check_source(problem, "solve_tiled")
        if not isinstance(checkpoint, str | os.PathLike | None):
            raise ValueError(f"checkpoint must be a file's name, not {checkpoint!r}")
        if checkpoint is not None and seed is None:
            raise ValueError("a run with a checkpoint needs a seed, so that it can go on")
        return Request(
            grid=shape,
            sweeps=whole_number("sweeps", sweeps, 1),
            seed=None if seed is None else check_seed(seed),
            protocol=check_protocol(protocol),
            replicas=check_replicas(replicas),
            tempering=tempering,
            schedule=None if schedule is None else check_levels(schedule).tolist(),
            checkpoint=checkpoint is not None,
        )

    result = None
    try:
        with stop_request() as interrupt, ExitStack() as stack:
            if (comm := duplicate(comm, lambda: interrupt.pending)) is None:
                raise KeyboardInterrupt
            stack.callback(comm.Free)
            request = agree(comm, check)
            shared = share(comm, request, problem)
            ranks = stack.enter_context(closing(Grid(comm, request.grid, shared.n)))
            bar = stack.enter_context(share_bar(progress if comm.rank == 0 else False))
            run = TiledRun(ranks, request, shared, checkpoint, bar, interrupt)
            result = run.solve(device, began)
    except KeyboardInterrupt:  # a second Ctrl-C, which came just as the block ended
        if result is None or result.stop_reason != "interrupted":
            raise
    return result
