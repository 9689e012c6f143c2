"""Ranks as a grid: who holds which tile, and who proposes which flips."""

from bisect import bisect_right
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....transfer.backends import mpi
from ...encoding.arrays import MAX_LANES, padded
from ...search.ranks import wait
from ..layout import cut
from ..stretches import Tiling


class Grid:
    """Cuts fall on multiples of MAX_LANES, with the problem padded to one.

    The tiles of one row work at the same time. The couplings are symmetric, so a grid that is
    taller than wide stores its tiles transposed, and `rows` and `columns` here are as stored.
    """

    def __init__(self, comm: Any, shape: tuple[int, int], n: int) -> None:
        self.comm, self.shape, self.n = comm, shape, n
        self._transposed = shape[0] > shape[1]
        self.height, self.width = sorted(shape)
        self.side = padded(n)
        self._row_cuts, self._column_cuts = (self._cuts(k) for k in (self.height, self.width))
        self.y, self.x = self._place(comm.rank)
        self.rows, self.columns = self.tile_of(comm.rank)
        self.tiling = Tiling(self._row_cuts, self._column_cuts, unit=MAX_LANES)
        self.stretches = self.tiling.stretches
        self.along_row = comm.Split(self.y, self.x)
        self.along_column = comm.Split(self.x, self.y)
        self.on_host = comm.Split_type(mpi().COMM_TYPE_SHARED, comm.rank)

    def close(self) -> None:
        for group in self.along_row, self.along_column, self.on_host:
            group.Free()

    def _cuts(self, parts: int) -> list[int]:
        return [MAX_LANES * vectors for vectors in cut(self.side // MAX_LANES, parts)]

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
        y, x = (bisect_right(cuts, variable) - 1 for cuts in (self._row_cuts, self._column_cuts))
        return (x * self.shape[1] + y if self._transposed else y * self.shape[1] + x), y

    def total(self, part: NDArray[Any]) -> NDArray[Any]:
        """The sum over all ranks."""
        total = np.empty_like(part)
        wait(self.comm.Iallreduce(part, total))
        return total
