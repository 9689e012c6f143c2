"""A tile in a device's own memory: the host's side of kernels/tile_gpu.cl."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....compute.driver import DriverDevice
from ...encoding.arrays import MAX_LANES, Integers
from ...methods import KERNELS
from ...methods.metropolis.gpu import dense_gpu_shape
from ...methods.metropolis.kernel_chains import STEP
from ...methods.metropolis.macros import width_macros
from ...methods.metropolis.row_blocks import RowBlocks
from ...methods.metropolis.thresholds import threshold_table
from ...model.problem import Bits
from ...model.spans import as_slice
from ..encode import Loaded
from .grid import Grid
from .plan import Job, Work
from .tile import Tile

_GROUP_SIZE = 64


class GpuTile(Tile):
    """Proposes with the dense kernel of `solve`, on a window of the tile."""

    def __init__(self, grid: Grid, loaded: Loaded, matrix: Integers, device: DriverDevice) -> None:
        self._grid, self._device, blocks = grid, device, RowBlocks(device, matrix)
        macros = width_macros(matrix.dtype, loaded.bias.dtype, loaded.largest, lanes=1)
        macros |= blocks.macros | {"TEMPERED": 1}
        longest = max(map(len, grid.stretches))
        proposers, macros["SHARE"] = dense_gpu_shape(longest, loaded.bias.dtype, device)
        self._adders = min(_GROUP_SIZE, device.max_group_size)
        dense = device.build(KERNELS / "dense_gpu.cl", proposers, **macros)
        adding = device.build(KERNELS / "tile_gpu.cl", self._adders, **macros)
        self._anneal, self._add_rows = dense.kernel("anneal"), adding.kernel("add_rows")
        self._blocks, self._table = blocks.arguments, device.argument(threshold_table())

    def start(self, states: Bits, fields: Integers, seed: int) -> None:
        super().start(states, fields, seed)
        upload = self._device.argument
        self._masks, self._change = upload(-states.astype(np.int8)), upload(self._change)
        self.set_fields(fields)
        # The kernel copies a state that beats the best energy. Here it sees only part of a state,
        # so it gets a best energy that nothing beats, and `_unused` in place of the best states.
        self._unbeatable = upload(np.full(len(states), np.iinfo(np.int64).min))
        self._unused = upload(np.zeros(MAX_LANES, np.int64))

    def begin_sweep(self, sweep: int, temperatures: NDArray[np.float32]) -> None:
        steps = np.zeros(len(temperatures), STEP)
        steps["temperature"] = temperatures
        numbers = np.uint64(self._seed), np.int64(sweep), np.int32(1)
        self._schedule = self._table, self._device.argument(steps.view(np.int32)), *numbers

    def do(self, work: Work) -> None:
        if jobs := [job for job in work.jobs if self.changes[job.stretch].any()]:
            self._add(jobs)
        if work.proposes:
            self._propose(work.proposes)

    def _add(self, jobs: list[Job]) -> None:
        lists = [self._list_flips(job.stretch) for job in jobs]
        places = np.cumsum([3 * len(jobs), *map(len, lists)])
        headers = [(job.start, job.stop, place) for job, place in zip(jobs, places, strict=False)]
        listed = self._device.argument(np.concatenate([*headers, *lists], dtype=np.int32))
        first = min(job.start for job in jobs)
        chunks = -(-(max(job.stop for job in jobs) - first) // self._adders)
        where = np.array([len(self._grid.columns), first, chunks, len(jobs)], np.int32)
        self._add_rows(len(self._states) * chunks, *where, listed, self._fields, *self._blocks)

    def _list_flips(self, stretch: range) -> Integers:
        changes = self.changes[stretch]
        places = np.flatnonzero(changes != 0)
        starts = (
            len(changes) + 1 + np.searchsorted(places, range(0, changes.size + 1, len(stretch)))
        )
        rows = places % len(stretch) + stretch.start - self._grid.rows.start
        return np.concatenate([starts, 2 * rows + (changes.take(places) < 0)])

    def _propose(self, stretch: range) -> None:
        grid, window = self._grid, as_slice(stretch, self._grid.columns.start)
        corner = stretch.start - grid.rows.start, window.start
        where = len(stretch), len(grid.columns), *corner, stretch.start // MAX_LANES
        problem = *np.array(where, np.int32), *self._blocks, self._unused
        replicas = self._fields, self._masks, self._unused, self._change, self._unbeatable
        self._anneal(len(self._states), *problem, *replicas, *self._schedule)
        after = -self._device.download(self._masks)[:, window]
        self.changes[stretch][:], self._states[:, window] = after - self._states[:, window], after

    def energy_change(self) -> NDArray[np.int64]:
        return self._device.download(self._change)

    def fields(self) -> NDArray[Any]:
        return self._device.download(self._fields)

    def set_fields(self, fields: Integers) -> None:
        self._fields = self._device.argument(fields)
