"""One rank's tile, with its part of the fields of its columns, on a device or in NumPy."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....compute import KernelDevice
from ....compute.device import DeviceArray
from ...encoding.arrays import LIMITS, MAX_LANES, Integers
from ...methods import KERNELS
from ...methods.metropolis.gpu import dense_gpu_shape
from ...methods.metropolis.kernel_chains import STEP
from ...methods.metropolis.macros import width_macros
from ...methods.metropolis.row_blocks import RowBlocks
from ...methods.metropolis.thresholds import dense_thresholds, threshold_table
from ...model.problem import Bits
from ...model.spans import as_slice
from .load import Loaded

Changes = NDArray[np.int8]  # for each replica and variable of a stretch: 1, 0 or -1
_GPU_GROUP_SIZE = 64


class NumpyTile:
    """It runs anywhere, tests check the kernels by it, and the article's protocol uses it."""

    def __init__(self, loaded: Loaded, columns: range) -> None:
        self._bands, self._origin = loaded.bands, columns.start

    def start(self, states: Bits, fields: Integers, seed: int) -> None:
        """Begin again, with a row of the tile's columns for each replica."""
        self._states, self._fields, self._seed = states.copy(), fields.copy(), seed
        self._change = np.zeros(len(states), np.int64)

    def begin_sweep(self, sweep: int, temperatures: NDArray[np.float32]) -> None:
        self._sweep, self._temperatures = sweep, temperatures

    def propose(self, stretch: range) -> Bits:
        """Propose each flip of a stretch on the diagonal, and return its new state.

        The stretch's own fields must be whole. They are kept up to date, and no others are.
        """
        window = as_slice(stretch, self._origin)
        thresholds = dense_thresholds(self._seed, self._sweep, self._temperatures, stretch)
        thresholds = np.minimum(thresholds, LIMITS[self._fields.dtype])  # the padding's field
        block = self._bands[stretch][:, window]
        for k, limits in enumerate(thresholds):
            state, fields = self._states[k, window], self._fields[k, window]
            signs, i = np.where(state, -1, 1), 0
            while (passed := np.flatnonzero(signs[i:] * fields[i:] < limits[i:])).size:
                i += int(passed[0])
                self._change[k] += signs[i] * fields[i]
                fields += -block[i] if state[i] else block[i]
                state[i] ^= True
                i += 1
        return self._states[:, window]

    def add_rows(self, stretch: range, changes: Changes, skipped: slice) -> None:
        """Bring the fields up to date with these flips, but for the tile's `skipped` columns."""
        kept, band = self._fields[:, skipped].copy(), self._bands[stretch]
        for k, i in zip(*np.nonzero(changes), strict=True):
            self._fields[k] += changes[k, i] * band[i]
        self._fields[:, skipped] = kept

    def energy_change(self) -> NDArray[np.int64]:
        """What the flips that were proposed here have changed since `start`."""
        return self._change

    def fields(self) -> Integers:
        return self._fields.copy()

    def set_fields(self, fields: Integers) -> None:
        self._fields = fields


class KernelTile:
    """Proposes with the dense kernel of `solve`, on a window of the tile.

    `NumpyTile` describes the methods. Tests pass `gpu_shape` to run either shape on any device.
    """

    def __init__(
        self, loaded: Loaded, columns: range, device: KernelDevice, gpu_shape: bool | None = None
    ) -> None:
        self._device, self._columns = device, columns
        self._gpu_shape = device.is_gpu if gpu_shape is None else gpu_shape
        lanes = 1 if self._gpu_shape or device.is_gpu else MAX_LANES
        macros = width_macros(loaded.scale.dtype, loaded.bias.dtype, loaded.largest, lanes)
        macros["TEMPERED"] = 1
        shape, proposers, self._adders = "cpu", 1, 1
        if self._gpu_shape:
            shape, self._adders = "gpu", min(_GPU_GROUP_SIZE, device.max_group_size)
            longest = max(map(len, loaded.stretches))
            proposers, macros["SHARE"] = dense_gpu_shape(longest, loaded.bias.dtype, device)
        self._blocks = blocks = RowBlocks(device, list(loaded.bands.values()))
        dense = device.build(KERNELS / f"dense_{shape}.cl", proposers, **macros, **blocks.macros)
        adding = device.build(KERNELS / f"tile_{shape}.cl", self._adders, **macros)
        self._anneal, self._add_rows = dense.kernel("anneal"), adding.kernel("add_rows")
        self._table = device.upload(threshold_table())
        # Popped, so that a GPU's copy is the only one left.
        self._bands = {s: blocks.share(loaded.bands.pop(s)) for s in list(loaded.bands)}

    def start(self, states: Bits, fields: Integers, seed: int) -> None:
        upload, self._replicas = self._device.upload, len(states)
        self._masks, self._fields = upload(-states.astype(np.int8)), upload(fields)
        self._change = upload(np.zeros(len(states), np.int64))
        # The kernel copies a state that beats the best energy. Here it sees only part of a state,
        # so it gets a best energy that nothing beats, and `_unused` in place of the best states.
        self._unbeatable = upload(np.full(len(states), np.iinfo(np.int64).min))
        self._unused, self._seed = upload(np.zeros(MAX_LANES, np.int64)), np.uint64(seed)

    def begin_sweep(self, sweep: int, temperatures: NDArray[np.float32]) -> None:
        steps = np.zeros(len(temperatures), STEP)
        steps["temperature"] = temperatures
        uploaded = self._device.upload(steps.view(np.int32))
        self._schedule: tuple[Any, ...] = self._table, uploaded, self._seed, np.int64(sweep)

    def propose(self, stretch: range) -> Bits:
        window = as_slice(stretch, self._columns.start)
        where = len(stretch), len(self._columns), window.start, stretch.start // MAX_LANES
        problem = *np.array(where, np.int32), *self._bands[stretch], self._unused
        replicas = self._fields, self._masks, self._unused, self._change, self._unbeatable
        self._anneal(self._replicas, *problem, *replicas, *self._schedule, np.int32(1))
        return self._device.download(self._masks)[:, window] != 0

    def add_rows(self, stretch: range, changes: Changes, skipped: slice) -> None:
        rows = self._blocks.rows
        for first, block in zip(range(0, len(stretch), rows), self._bands[stretch], strict=False):
            self._add_block(block, changes[:, first : first + rows], skipped)

    def _add_block(self, block: DeviceArray, changes: Changes, skipped: slice) -> None:
        width, (count, rows) = len(self._columns), changes.shape
        places = np.flatnonzero(changes != 0)
        starts = count + 1 + np.searchsorted(places, np.arange(count + 1) * rows)
        codes = 2 * (places % rows) + (changes.ravel()[places] < 0)
        flips = self._device.upload(np.concatenate([starts, codes], dtype=np.int32))
        units = self._device.compute_units
        chunk = self._adders if self._gpu_shape else -(-width // MAX_LANES // units) * MAX_LANES
        where = np.array([width, chunk, skipped.start, skipped.stop], np.int32)
        self._add_rows(count * -(-width // chunk), *where, block, flips, self._fields)
        # Else this rank would wait for MPI while its kernel waited for the same core.
        self._device.synchronize()

    def energy_change(self) -> NDArray[np.int64]:
        return self._device.download(self._change)

    def fields(self) -> Integers:
        return self._device.download(self._fields)

    def set_fields(self, fields: Integers) -> None:
        self._fields = self._device.upload(fields)


Tile = NumpyTile | KernelTile
