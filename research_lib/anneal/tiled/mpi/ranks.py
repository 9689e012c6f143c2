"""How ranks wait for each other, and fail together."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from ....transfer.backends import mpi

T = TypeVar("T")

_give_way = getattr(os, "sched_yield", lambda: time.sleep(0))


def wait(request: Any) -> None:
    """A blocking MPI call spins, which starves the other ranks where they outnumber the cores."""
    while not request.Test():
        _give_way()


def agree(comm: Any, work: Callable[[], T]) -> T:
    """Do local work. If it fails on any rank, raise on all, so that none waits for ever."""
    failure: BaseException | None = None
    try:
        outcome = work()
    except (Exception, KeyboardInterrupt) as error:
        failure = error
    wait(comm.Ibarrier())
    kinds = ValueError, MemoryError, ImportError, KeyboardInterrupt
    kind = next((kind for kind in kinds if isinstance(failure, kind)), RuntimeError)
    text = repr(failure) if kind is RuntimeError else str(failure)
    reports = comm.allgather(None if failure is None else (kind, text))
    if failure is not None:
        raise failure
    for rank, report in enumerate(reports):
        if report is not None:
            raise report[0](f"on rank {rank}: {report[1]}")
    return outcome


def on_root(comm: Any, work: Callable[[], T]) -> T:
    """Do the work on rank 0. Every rank gets its outcome, or its error."""
    return comm.bcast(agree(comm, lambda: work() if comm.rank == 0 else None))


@contextmanager
def same_host(comm: Any) -> Iterator[Any]:
    """The ranks that share this one's memory."""
    host = comm.Split_type(mpi().COMM_TYPE_SHARED, comm.rank)
    try:
        yield host
    finally:
        host.Free()
