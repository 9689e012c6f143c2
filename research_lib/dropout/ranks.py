"""Gives each process of a job its own streams, so that a shared seed is not a shared mask."""

import os
import sys
from typing import Any

from .masks import unsigned

LAYER_BITS = RANK_BITS = 16  # the low and the high part of a stream's number
_LAUNCHERS = ("RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID")
_STORED_NAMES = tuple(map(os.fsencode, _LAUNCHERS)) if os.supports_bytes_environ else _LAUNCHERS


def current_rank() -> int:
    """Asks torch.distributed and MPI if they are running, else the launcher. It starts neither."""
    group: Any = sys.modules.get("torch.distributed")  # some builds leave it nearly empty
    if (is_running := getattr(group, "is_initialized", None)) and is_running():
        return group.get_rank()
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi and mpi.Is_initialized() and not mpi.Is_finalized() and mpi.COMM_WORLD.size > 1:
        return mpi.COMM_WORLD.rank
    # Five misses in os.environ cost more than a small layer's work, so the dict behind it is asked.
    known = getattr(os.environ, "_data", None)
    if known is not None and known.keys().isdisjoint(_STORED_NAMES):
        return 0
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
