"""How ranks wait for each other, and fail together."""

from collections.abc import Callable
from typing import Any, TypeVar

from ...transfer import TransferError
from ...transfer.backends import mpi
from ...transfer.waiting import complete

T = TypeVar("T")


def wait(request: Any) -> None:
    """For a message within a sweep, which comes too soon to sleep for.

    A blocking MPI call would starve the other ranks where they outnumber the cores.
    """
    complete(request, mid_message=True)


def place_on_host(comm: Any) -> tuple[int, int]:
    """This rank's number among those on its machine, and how many they are."""
    on_host = comm.Split_type(mpi().COMM_TYPE_SHARED, comm.rank)
    place = on_host.rank, on_host.size
    on_host.Free()
    return place


def agree(comm: Any, work: Callable[[], T]) -> T:
    """Do local work. If it fails on any rank, raise on all, so that none waits for ever."""
    failure: BaseException | None = None
    try:
        outcome = work()
    except (Exception, KeyboardInterrupt) as error:
        failure = error
    complete(comm.Ibarrier())
    kinds = ValueError, MemoryError, ImportError, KeyboardInterrupt
    kind = next((kind for kind in kinds if isinstance(failure, kind)), RuntimeError)
    text = repr(failure) if kind is RuntimeError else str(failure)
    # A rank that fails closes its channel, so a TransferError is raised only if there is no other.
    is_effect = isinstance(failure, TransferError)
    reports = comm.allgather(None if failure is None else (is_effect, comm.rank, kind, text))
    if not any(reports):
        return outcome
    are_all_effects, rank, kind, text = min(filter(None, reports))
    if failure is not None and is_effect == are_all_effects:
        raise failure
    raise kind(f"on rank {rank}: {text}")


def on_root(comm: Any, work: Callable[[], T]) -> T:
    """Do the work on rank 0. Every rank gets its outcome, or its error."""
    return comm.bcast(agree(comm, lambda: work() if comm.rank == 0 else None))
