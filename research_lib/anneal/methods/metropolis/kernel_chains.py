"""Metropolis chains on an OpenCL or CUDA device: the host's side of kernels/."""

import copy
from functools import cached_property
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....compute.device import Program
from ....compute.driver import DriverDevice
from ... import tuning
from ...encoding.arrays import LIMITS, MAX_LANES, Encoding, Integers
from ...encoding.schedule import Scales
from ...model.problem import Bits
from .. import KERNELS
from . import gpu
from .macros import kernel_macros
from .row_blocks import RowBlocks
from .thresholds import METROPOLIS, Rule, threshold_table

STEP = np.dtype([("temperature", np.float32), ("culls", np.int32)])

_launched: set[object] = set()  # the programs that have run at least once


class KernelChains:
    """Runs the kernel that suits the encoding (dense or sparse) and the device (CPU or GPU).

    `NumpyChains` describes the methods. A kernel's shape is how it shares out its work, and tests
    pass `gpu_shape` to run either shape on any device. The sparse CPU shape also takes `scales`:
    each variable's multiple of the temperature.
    """

    def __init__(
        self,
        encoding: Encoding,
        device: DriverDevice,
        gpu_shape: bool | None = None,
        rule: Rule = METROPOLIS,
        scales: Scales | None = None,
    ) -> None:
        self._device, self._is_dense = device, encoding.is_dense
        self._gpu_shape = device.is_gpu if gpu_shape is None else gpu_shape
        self._gpu_shape &= not rule.random_order  # only the sparse CPU shape can draw an order
        self._n, self._field_type = encoding.n, encoding.bias.dtype
        self._side = encoding.couplings.shape[0]
        self._table = device.argument(threshold_table(rule))
        self._colour_arguments: tuple[Any, ...] = ()

        lanes = MAX_LANES
        while lanes > 4 and not self._is_dense and lanes * self._n > tuning.CACHE_BYTES:
            lanes //= 2
        if self._gpu_shape or device.is_gpu or rule.random_order:
            lanes = 1
        self._per_group = 1 if self._is_dense else lanes  # the replicas of one work-group
        self._macros = kernel_macros(encoding, lanes, rule) | {"SCALED": int(scales is not None)}
        self._group_size = min(256, device.max_group_size) if self._gpu_shape else 1
        if self._is_dense:
            self._load_dense(encoding)
        else:
            self._load_sparse(encoding)
        self._scales = () if scales is None else (device.argument(scales[self.order]),)
        self._most_sweeps = 2**31
        if self._gpu_shape:
            self._macros["IN_WAVES"] = 1
            colours = int(self._colour_arguments[0]) if self._colour_arguments else None
            terms = self._n + encoding.couplings.size
            self._most_sweeps = gpu.sweeps_in_a_launch(self._n, terms, colours, self._group_size)

        self.compile_seconds = 0.0
        self._program = self._build(tempered=False)

    def copy(self) -> "KernelChains":
        """The same problem, for other replicas. `start` them first."""
        return copy.copy(self)

    def _build(self, tempered: bool) -> Program:
        began = perf_counter()
        name = f"{'dense' if self._is_dense else 'sparse'}_{'gpu' if self._gpu_shape else 'cpu'}.cl"
        macros = self._macros | {"TEMPERED": int(tempered)}
        program = self._device.build(KERNELS / name, self._group_size, **macros)
        if program not in _launched:
            # PoCL finishes compiling at a kernel's first launch, which must not count as a sweep.
            if not tempered:
                self._program = program
                self.start(np.zeros((1, self._n), np.bool_), seed=0)
            self._anneal(program, np.zeros(self._groups * self._per_group, STEP), count=0)
            self._device.synchronize()
            _launched.add(program)
        self.compile_seconds += perf_counter() - began
        return program

    @cached_property
    def _tempered_program(self) -> Program:
        return self._build(tempered=True)

    def _load_dense(self, encoding: Encoding) -> None:
        # No threshold is above the limit, so the padding never flips.
        bias = np.full(self._side, LIMITS[self._field_type], self._field_type)
        bias[: self._n] = encoding.bias
        blocks = RowBlocks(self._device, encoding.couplings)
        self._macros |= blocks.macros
        window = np.array([self._side, self._side, 0, 0, 0], np.int32)
        self._problem: tuple[Any, ...] = *window, *blocks.arguments, self._device.argument(bias)
        if self._gpu_shape:
            shape = gpu.dense_gpu_shape(self._side, self._field_type, self._device)
            self._group_size, self._macros["SHARE"] = shape

    def _load_sparse(self, encoding: Encoding) -> None:
        device, couplings, n = self._device, encoding.couplings, self._n
        lengths, order = np.diff(couplings.indptr), np.arange(n)
        if self._macros["SCALED"]:
            # In a lattice's own order, each variable would wait for the flip of the one before.
            order = np.arange(-(-n // 256) * 256)
            order = order & ~255 | order * 37 & 255
            order = order[order < n]
        # Sorting the rows by length keeps a CPU's branches predictable and a GPU's lanes busy.
        self.order = _sorted_by(np.minimum(lengths, 2**16 - 1), order)
        if self._gpu_shape:
            colours = gpu.colour(couplings, device)
            self.order = _sorted_by(colours, self.order)
            starts = np.append(0, np.cumsum(np.bincount(colours))).astype(np.int32)
            self._colour_arguments = np.int32(len(starts) - 1), device.argument(starts)
            self._ordering = np.int32(n), device.argument(self.order.astype(np.int32))
            if n > 2048:
                self._group_size = device.max_group_size
        self._rank = np.empty(n, np.uint32)
        self._rank[self.order] = np.arange(n, dtype=np.uint32)
        lengths = lengths[self.order]
        row_start = np.append(np.uint32(0), np.cumsum(lengths, dtype=np.uint32))
        # The edges in their new order. SciPy's own indexing takes longer.
        edges = np.repeat(couplings.indptr[self.order] - row_start[:-1].view(np.int32), lengths)
        edges += np.arange(len(edges), dtype=edges.dtype)
        neighbours = np.zeros(len(edges) + tuning.LOOK_AHEAD, np.uint32)
        offsets = self._rank * np.uint32(self._per_group)
        neighbours[: len(edges)] = offsets[couplings.indices[edges]]
        arrays = row_start, neighbours, couplings.data[edges], encoding.bias[self.order]
        self._problem = np.int32(n), *map(device.argument, arrays)

    def natural_replicas(self) -> int:
        if not self._gpu_shape:
            return self._device.compute_units * self._per_group
        replicas = gpu.groups_at_once(self._device, self._group_size)
        if self._is_dense:
            return replicas
        # Culling works on whole sets of MAX_LANES.
        return max(1, min(replicas, tuning.GPU_STATE_BYTES // self._n) // MAX_LANES) * MAX_LANES

    def start(self, states: Bits, seed: int) -> None:
        device, per_group = self._device, self._per_group
        self._replicas, self._seed, self._sweeps_done = len(states), np.uint64(seed), 0
        self._groups = -(-len(states) // per_group)
        if self._colour_arguments:  # a GPU has too many replicas for the host to put in order
            by_column = states.T.flags.c_contiguous
            bits = device.argument((states.T if by_column else states).view(np.int8))
            strides = np.array([len(states), 1] if by_column else [1, self._n], np.int64)
            self._now, self._best = (device.empty(states.shape, np.int8) for _ in range(2))
            self._launch("to_masks", *self._ordering, bits, *strides, self._now, self._best)
        else:
            masks = np.zeros((self._groups, self._side, per_group), np.int8)
            for group, own in enumerate(masks):
                bits = states[group * per_group : (group + 1) * per_group].T
                if not self._is_dense:
                    bits = bits.take(self.order, axis=0)
                np.negative(bits.view(np.int8), out=own[: self._n, : bits.shape[1]])
            self._now, self._best = device.argument(masks), device.argument(masks)
        zeros = np.zeros(self._groups * per_group, np.int64)
        self._energies, self._best_energies = device.argument(zeros), device.argument(zeros)
        extra = self._colour_arguments
        if self._is_dense:
            extra = (device.empty((self._groups, self._side), self._field_type),)
        replicas = self._now, self._best, self._energies, self._best_energies
        self._arguments = *self._problem, *extra, *replicas
        self._launch("measure", *self._arguments)

    def run(self, temperatures: NDArray[np.float32], culls: Bits | None = None) -> Integers:
        steps = np.zeros(len(temperatures), STEP)
        steps["temperature"] = temperatures
        if culls is not None and not self._is_dense:
            steps["culls"] = culls
        # The CPU shape culls as it goes. The GPU shape needs a launch between the sweeps.
        parts = np.split(steps, np.flatnonzero(steps["culls"])) if self._gpu_shape else [steps]
        for k, part in enumerate(parts):
            if k:
                arguments = np.int32(self._n), np.int32(self._replicas), self._now, self._energies
                self._program.kernel("cull")(-(-self._replicas // MAX_LANES), *arguments)
            for first in range(0, len(part), self._most_sweeps):
                launched = part[first : first + self._most_sweeps]
                self._anneal(self._program, launched, len(launched))
        return self._device.download(self._best_energies)[: self._replicas]

    def hold(self, temperatures: NDArray[np.float32], sweeps: int) -> tuple[Integers, Integers]:
        steps = np.zeros(self._groups * self._per_group, STEP)
        steps["temperature"][: self._replicas] = temperatures
        for done in range(0, sweeps, self._most_sweeps):
            self._anneal(self._tempered_program, steps, min(sweeps - done, self._most_sweeps))
        now, best = map(self._device.download, (self._energies, self._best_energies))
        return now[: self._replicas], best[: self._replicas]

    def _anneal(self, program: Program, steps: NDArray[Any], count: int) -> None:
        arrays = self._table, self._device.argument(steps.view(np.int32))
        scalars = self._seed, np.int64(self._sweeps_done), np.int32(count)
        self._launch("anneal", *self._arguments, *arrays, *scalars, *self._scales, program=program)
        self._sweeps_done += count

    def _launch(self, name: str, *arguments: Any, program: Program | None = None) -> None:
        kernel = (program or self._program).kernel(name)
        if not self._gpu_shape:
            return kernel(self._groups, *arguments)
        wave = gpu.groups_at_once(self._device, self._group_size)
        for first in range(0, self._groups, wave):
            kernel(min(wave, self._groups - first), *arguments, np.int32(first))

    def states(self, best: bool) -> Bits:
        on_device = self._best if best else self._now
        if self._colour_arguments:
            bits = self._device.empty((self._replicas, self._n), np.int8)
            self._launch("to_bits", *self._ordering, on_device, bits)
            return self._device.download(bits).view(np.bool_)
        masks = self._device.download(on_device)
        masks = masks[:, : self._n] if self._is_dense else masks.take(self._rank, axis=1)
        # Left with a column for each replica: a real transpose would cost more than many sweeps.
        columns = masks[..., 0].T if self._per_group == 1 else np.concatenate(masks, axis=1)
        return (columns != 0).T[: self._replicas]


def _sorted_by(keys: Integers, order: Integers) -> Integers:
    """NumPy sorts 16-bit keys in linear time."""
    keys = keys.astype(np.uint16) if keys.max(initial=0) < 2**16 else keys
    return order[np.argsort(keys[order], kind="stable")]
