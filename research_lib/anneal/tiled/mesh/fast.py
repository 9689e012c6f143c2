"""The cycles of the fast protocol, in which a step is a sweep. mpi/plan.py explains its order."""

from bisect import bisect_right
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...encoding.arrays import Integers
from ..layout import DELTA, RANDOM, UPDATE
from ..stretches import Tiling
from .costs import in_words
from .fabric import Fabric


class FastSteps:
    """`grid` has the lane of each tile."""

    def __init__(self, fabric: Fabric, tiling: Tiling, grid: Integers) -> None:
        self._fabric, self._tiling, self._grid = fabric, tiling, grid
        starts = [stretch.start for stretch in tiling.stretches]
        self._ys, self._xs = (
            np.array([bisect_right(cuts, start) - 1 for start in starts])
            for cuts in (tiling.rows, tiling.columns)
        )
        self._lengths = np.array(list(map(len, tiling.stretches)))
        self._row_words = in_words(self._lengths, tiling.bits)
        # By row of tiles: the flips that have yet to reach each stretch's fields, or NaN for none.
        self._put_off: dict[int, NDArray[np.float64]] = {}

    def sweep(self, flips: Any, swaps: int = 0) -> None:
        """`flips` has those of each stretch, by all replicas together."""
        fabric, grid, tiling, costs = self._fabric, self._grid, self._tiling, self._fabric.costs
        proposals = tiling.replicas * self._lengths
        # All owners draw their numbers at once, as those depend on nothing.
        owners, which = np.unique(grid[self._ys, self._xs], return_inverse=True)
        fabric.work(owners, RANDOM, np.bincount(which, proposals) * costs.random)
        for k, (y, x) in enumerate(zip(self._ys.tolist(), self._xs.tolist(), strict=True)):
            own = flips[k] * (costs.row + self._row_words[k] * costs.multiply_add)
            own += self._catch_up(k, x) + proposals[k] * costs.decide
            fabric.reduce(grid[: y + 1, x], tiling.sum_words, proposals[k])
            fabric.reduce(grid[y:, x][::-1], tiling.sum_words, proposals[k])
            fabric.work(grid[y, x], DELTA, costs.launch + own)
            fabric.send(grid[y, x], np.delete(grid[y], x), in_words(proposals[k], 2))
            waiting = np.nan_to_num(self._put_off[y]) if y in self._put_off else 0 * proposals
            self._put_off[y] = waiting + float(flips[k])
            self._put_off[y][k] = np.nan
        # The energies have travelled with the flips, so the last owner can end the sweep for all.
        fabric.work(grid[y, x], UPDATE, swaps * (costs.random + costs.decide))
        fabric.send(grid[y, x], np.delete(grid[y], x), tiling.replicas)
        fabric.send(grid[y], np.delete(grid, y, axis=0), tiling.replicas)
        fabric.work(grid, UPDATE, costs.launch)

    def _catch_up(self, stretch: int, x: int) -> float:
        """Add what is put off, but in the owner's column only to this stretch's fields.

        In a single row nothing comes between that and the proposals, so it is one piece of work.
        The owner's cycles are then returned, and not yet spent.
        """
        grid, costs, own = self._grid, self._fabric.costs, 0.0
        is_now = (self._xs != x) | (grid.shape[1] == 1)
        is_now[stretch] = True
        for y, put_off in list(self._put_off.items()):
            due = np.flatnonzero(is_now & ~np.isnan(put_off))
            xs, firsts = np.unique(self._xs[due], return_index=True)
            if len(due):
                words = np.add.reduceat(put_off[due] * self._row_words[due], firsts)
                rows = np.maximum.reduceat(put_off[due], firsts)
                cycles = rows * costs.row + words * costs.multiply_add
                if len(grid) == 1:
                    own, xs, cycles = cycles[xs == x].sum(), xs[xs != x], cycles[xs != x]
                self._fabric.work(grid[y, xs], UPDATE, costs.launch + cycles)
            put_off[due] = np.nan
            if np.isnan(put_off).all():
                del self._put_off[y]
        return own
