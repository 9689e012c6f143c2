"""A tile on a CPU: the host's side of kernels/tile_cpu.cl.

A launch there costs as much as adding a dozen rows. So a turn is one launch, whose arguments are
made once, and the kernel works in the arrays that MPI sends and receives.
"""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....compute.opencl import OpenCLDevice
from ...encoding.arrays import MAX_LANES, Integers, aligned_zeros
from ...methods import KERNELS
from ...methods.metropolis.kernel_chains import STEP
from ...methods.metropolis.macros import width_macros
from ...methods.metropolis.row_blocks import RowBlocks
from ...methods.metropolis.thresholds import threshold_table
from ...model.problem import Bits
from ..encode import Loaded
from .grid import Grid
from .plan import Work
from .tile import Tile


class CpuTile(Tile):
    def __init__(self, grid: Grid, loaded: Loaded, matrix: Integers, device: OpenCLDevice) -> None:
        self._grid, self._device, blocks = grid, device, RowBlocks(device, matrix)
        macros = width_macros(matrix.dtype, loaded.bias.dtype, loaded.largest, MAX_LANES)
        program = device.build(KERNELS / "tile_cpu.cl", 1, **macros, **blocks.macros, TEMPERED=1)
        self._kernel = program.kernel("work")
        self._fixed = device.argument(threshold_table()), *blocks.arguments
        own_cores = (os.cpu_count() or 1) // grid.on_host.size
        self._cores = max(1, min(device.compute_units, own_cores))

    def start(self, states: Bits, fields: Integers, seed: int) -> None:
        super().start(states, fields, seed)
        self._fields = aligned_zeros(fields.shape, fields.dtype)
        self._fields[:] = fields
        self._steps: NDArray[Any] = aligned_zeros((1, len(states)), STEP)
        # The kernel copies a state that beats the second row. It sees only a part, so none may.
        energies = aligned_zeros((2, len(states)), np.dtype(np.int64))
        self._change, energies[1] = energies[0], np.iinfo(np.int64).min
        shared = map(self._device.in_place, (self.messages, self._fields, energies, self._steps))
        masks = self._device.argument(-states.astype(np.int8))
        self._arguments = np.uint64(seed), *shared, masks, *self._fixed
        self._number = np.int64(0)
        self._launches: dict[Work, list[tuple[int, Any]]] = {}

    def begin_sweep(self, sweep: int, temperatures: NDArray[np.float32]) -> None:
        self._number, self._steps["temperature"] = np.int64(sweep), temperatures

    def do(self, work: Work) -> None:
        if work not in self._launches:
            self._launches[work] = self._prepare(work)
        for groups, order in self._launches[work]:
            self._kernel(groups, order, self._number, *self._arguments)
        self._device.synchronize()

    def _prepare(self, work: Work) -> list[tuple[int, Any]]:
        """Where there are more cores than replicas, they share the jobs, in a launch of its own."""
        grid, replicas = self._grid, len(self._change)
        chunks = -(-self._cores // replicas) if work.jobs else 1
        if chunks > 1 and work.proposes:
            return self._prepare(Work(work.jobs)) + self._prepare(Work([], work.proposes))
        first = min((job.start for job in work.jobs), default=0)
        span = max((job.stop for job in work.jobs), default=0) - first
        chunk = -(-span // (MAX_LANES * chunks)) * MAX_LANES
        order = [replicas, len(grid.columns), grid.rows.start, grid.columns.start]
        stretch = work.proposes or range(0)
        order += [stretch.start, len(stretch), first, chunk, chunks, len(work.jobs)]
        for stretch, start, stop in work.jobs:
            order += [stretch.start, len(stretch), start, stop]
        return [(replicas * chunks, self._device.argument(np.array(order, np.int32)))]
