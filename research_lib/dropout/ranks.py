"""Gives each process of a job its own streams, so that a shared seed is not a shared mask."""

import os
import sys

from .masks import unsigned

LAYER_BITS = RANK_BITS = 16  # the low and the high part of a stream's number
_LAUNCHERS = ("RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID")


def current_rank() -> int:
    """Asks torch.distributed and MPI if they are running, else the launcher. It starts neither."""
    group = sys.modules.get("torch.distributed")
    if group and group.is_available() and group.is_initialized():
        return group.get_rank()
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi and mpi.Is_initialized() and not mpi.Is_finalized() and mpi.COMM_WORLD.size > 1:
        return mpi.COMM_WORLD.rank
    for name in _LAUNCHERS:
        if (value := os.environ.get(name, "")).isdecimal():
            return int(value)
    return 0


def is_worker_of(process: int) -> bool:
    """Whether that process started this one, or is an ancestor of a multiprocessing worker."""
    if process == os.getppid():
        return True
    pools = sys.modules.get("multiprocessing")
    if not (parent := pools and pools.parent_process()):
        return False
    import psutil

    return process == parent.pid or any(process == p.pid for p in psutil.Process().parents())


def is_loader_worker() -> bool:
    """Whether this process is a worker of PyTorch's DataLoader."""
    data = sys.modules.get("torch.utils.data")
    return bool(data and data.get_worker_info())


def stream_of(layer: int, rank: int | None) -> int:
    rank = unsigned("rank", current_rank() if rank is None else rank, RANK_BITS)
    return rank << LAYER_BITS | layer
