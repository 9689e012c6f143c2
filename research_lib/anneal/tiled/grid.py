"""Ranks as a grid: who holds which tile, and how they talk and fail together."""

import os
import time
from collections.abc import Callable
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..encode import RUN
from ..tiling import cut

T = TypeVar("T")

_SHORTEST_STRETCH, _LONGEST_STRETCH = 512, 8192
_LARGEST_BAND = 2**30  # bytes; OpenCL limits the size of one buffer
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


class Grid:
    """Cuts fall on multiples of RUN, with the problem padded to one.

    The tiles of one row work at the same time. The couplings are symmetric, so a grid that is
    taller than wide stores its tiles transposed, and `rows` and `columns` here are as stored.
    """

    def __init__(self, comm: Any, shape: tuple[int, int], n: int) -> None:
        self.comm, self.shape, self.n = comm, shape, n
        self._transposed = shape[0] > shape[1]
        self.height, self.width = sorted(shape)
        self.side = -(-n // RUN) * RUN
        self._row_cuts, self._column_cuts = (self._cuts(k) for k in (self.height, self.width))
        self.y, self.x = self._place(comm.rank)
        self.rows, self.columns = self.tile_of(comm.rank)
        self.along_row = comm.Split(self.y, self.x)
        self.along_column = comm.Split(self.x, self.y)

    def close(self) -> None:
        self.along_row.Free()
        self.along_column.Free()

    def _cuts(self, parts: int) -> list[int]:
        return [RUN * runs for runs in cut(self.side // RUN, parts)]

    def _place(self, rank: int) -> tuple[int, int]:
        y, x = divmod(rank, self.shape[1])
        return (x, y) if self._transposed else (y, x)

    def tile_of(self, rank: int) -> tuple[range, range]:
        y, x = self._place(rank)
        return range(*self._row_cuts[y : y + 2]), range(*self._column_cuts[x : x + 2])

    def unpadded(self, span: range) -> range:
        return range(min(span.start, self.n), min(span.stop, self.n))

    def user_cuts(self, axis: int) -> list[int]:
        return [min(start, self.n) for start in self._cuts(self.shape[axis])]

    def owner(self, variable: int) -> tuple[int, int]:
        """The rank that holds this variable's part of the diagonal, and its row of the grid."""
        y, x = (
            int(np.searchsorted(cuts, variable, "right")) - 1
            for cuts in (self._row_cuts, self._column_cuts)
        )
        return (x * self.shape[1] + y if self._transposed else y * self.shape[1] + x), y

    def stretches(self, itemsize: int) -> list[range]:
        """The sweep, in parts that each have one owner. The chain does not depend on them."""
        widest = int(np.diff(self._column_cuts).max())
        # While an owner proposes its first stretch, the others have little to do.
        longest = max(_SHORTEST_STRETCH, widest // 3 + RUN) if self.width > 1 else _LONGEST_STRETCH
        longest = min(longest, _LONGEST_STRETCH, _LARGEST_BAND // (widest * itemsize))
        found = []
        for start, stop in pairwise(sorted({*self._row_cuts, *self._column_cuts})):
            runs = (stop - start) // RUN
            cuts = cut(runs, -(-runs // max(1, longest // RUN)))
            found += [range(start + RUN * a, start + RUN * b) for a, b in pairwise(cuts)]
        return found

    def total(self, part: NDArray[Any]) -> NDArray[Any]:
        """The sum over all ranks."""
        total = np.empty_like(part)
        wait(self.comm.Iallreduce(part, total))
        return total
