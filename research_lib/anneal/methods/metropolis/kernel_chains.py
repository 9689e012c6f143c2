"""Metropolis chains on an OpenCL or CUDA device: the host's side of kernels/."""

import copy
from functools import cached_property
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ....compute.device import Program
from ....compute.driver import DriverDevice
from ... import tuning
from ...encoding.arrays import LIMITS, MAX_LANES, Encoding, Integers
from ...model.problem import Bits
from .. import KERNELS
from .row_blocks import RowBlocks
from .thresholds import METROPOLIS, TABLE_BITS, Rule, threshold_table

STEP = np.dtype([("temperature", np.float32), ("culls", np.int32)])

_launched: set[object] = set()  # the programs that have run at least once


def _uniform_value(couplings: Integers) -> int:
    """The value that all couplings have, or 0. Small ones only, as each needs its own build."""
    first = int(couplings[0]) if len(couplings) else 0
    return first if abs(first) <= 2 and (couplings == first).all() else 0


def width_macros(
    couplings: np.dtype[Any], fields: np.dtype[Any], largest: int, lanes: int
) -> dict[str, object]:
    return {
        "ROW_SUM": "COUPLING" if 4 * largest <= LIMITS[couplings] else "FIELD",
        "COUPLING": f"i{8 * couplings.itemsize}",
        "FIELD": f"i{8 * fields.itemsize}",
        "FIELD_LIMIT": f"{LIMITS[fields]}.0f",
        "TABLE_BITS": TABLE_BITS,
        "LANES": lanes,
        "EXACT": 0,
    }


def _plain_macros(
    couplings: np.dtype[Any], fields: np.dtype[Any], largest: int, lanes: int
) -> dict[str, object]:
    return width_macros(couplings, fields, largest, lanes) | {
        "PARTIAL": f"i{min(64, 16 * fields.itemsize)}",
        "PARTIAL_TERMS": 256 if fields.itemsize == 1 else 65536,
        **dict.fromkeys(["UNIFORM", "LOOK_AHEAD", "TEMPERED", "SCALED", "RANDOM_ORDER"], 0),
    }


def sparse_macros(dtype: np.dtype[Any]) -> dict[str, object]:
    """For couplings and fields of one type."""
    return _plain_macros(dtype, dtype, LIMITS[dtype], MAX_LANES)


def kernel_macros(encoding: Encoding, lanes: int, rule: Rule = METROPOLIS) -> dict[str, object]:
    couplings, fields = encoding.couplings.dtype, encoding.bias.dtype
    # Where it makes no difference, the largest coupling must not cost another build.
    largest = encoding.largest if encoding.is_dense or couplings != fields else LIMITS[couplings]
    outgrows_cache = lanes > 1 and 4 * lanes * encoding.n > tuning.CACHE_BYTES
    return _plain_macros(couplings, fields, largest, lanes) | {
        "UNIFORM": 0 if encoding.is_dense else _uniform_value(encoding.couplings.data),
        "LOOK_AHEAD": tuning.LOOK_AHEAD if outgrows_cache else 0,
        "EXACT": int(rule.exact_dense if encoding.is_dense else rule.exact_sparse),
        "RANDOM_ORDER": int(rule.random_order),
    }


def dense_gpu_shape(n: int, device: DriverDevice) -> tuple[int, int]:
    """The work-items of a group, and the variables of each: a power of two, for few builds."""
    group_size = device.max_group_size if n > 2048 else min(256, device.max_group_size)
    return group_size, 1 << ((n - 1) // group_size).bit_length()


class KernelChains:
    """Runs the kernel that suits the encoding (dense or sparse) and the device (CPU or GPU).

    `NumpyChains` describes the methods. A kernel's shape is how it shares out its work, and tests
    pass `gpu_shape` to run either shape on any device.
    """

    def __init__(
        self,
        encoding: Encoding,
        device: DriverDevice,
        gpu_shape: bool | None = None,
        rule: Rule = METROPOLIS,
        scales: NDArray[np.float32] | None = None,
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
        self._set_scales(scales)

        self.compile_seconds = 0.0
        self._program = self._build(tempered=False)

    def _set_scales(self, scales: NDArray[np.float32] | None) -> None:
        self._scales = () if scales is None else (self._device.argument(scales[self.order]),)

    def copy(self, scales: NDArray[np.float32] | None = None) -> "KernelChains":
        """The same problem, for other replicas, and perhaps with other scales. `start` it first."""
        other = copy.copy(self)
        if scales is not None:
            KernelChains._set_scales(other, scales)
        return other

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
        blocks = RowBlocks(self._device, [encoding.couplings])
        self._macros |= blocks.macros
        couplings = blocks.share(encoding.couplings)
        window = np.array([self._side, self._side, 0, 0], np.int32)
        self._problem: tuple[Any, ...] = *window, *couplings, self._device.argument(bias)
        if self._gpu_shape:
            self._group_size, self._macros["SHARE"] = dense_gpu_shape(self._side, self._device)

    def _load_sparse(self, encoding: Encoding) -> None:
        device, couplings = self._device, encoding.couplings
        # Sorting the rows by length keeps a CPU's branches predictable and a GPU's lanes busy.
        degrees = np.minimum(np.diff(couplings.indptr), 2**16 - 1).astype(np.uint16)
        self.order = np.argsort(degrees, kind="stable")
        if self._macros["SCALED"]:
            # In a lattice's own order, each variable would wait for the flip of the one before.
            places = np.arange(-(-self._n // 256) * 256)
            places = places & ~255 | places * 37 & 255
            places = places[places < self._n]
            self.order = places[np.argsort(degrees[places], kind="stable")]
        if self._gpu_shape:
            colours = _colour(couplings, device)
            self.order = self.order[np.argsort(colours[self.order], kind="stable")]
            starts = np.append(0, np.cumsum(np.bincount(colours))).astype(np.int32)
            self._colour_arguments = np.int32(len(starts) - 1), device.argument(starts)
            if self._n > 2048:
                self._group_size = device.max_group_size
        self._rank = np.empty(self._n, np.uint32)
        self._rank[self.order] = np.arange(self._n, dtype=np.uint32)
        lengths = np.diff(couplings.indptr)[self.order]
        row_start = np.append(np.uint32(0), np.cumsum(lengths, dtype=np.uint32))
        # The edges in their new order. SciPy's own indexing takes several times as long.
        edges = np.repeat(couplings.indptr[self.order] - row_start[:-1].view(np.int32), lengths)
        edges += np.arange(len(edges), dtype=edges.dtype)
        neighbours = np.zeros(len(edges) + tuning.LOOK_AHEAD, np.uint32)
        offsets = self._rank * np.uint32(self._per_group)
        offsets.take(couplings.indices.take(edges), out=neighbours[: len(edges)], mode="clip")
        arrays = row_start, neighbours, couplings.data.take(edges), encoding.bias[self.order]
        self._problem = np.int32(self._n), *map(device.argument, arrays)

    def natural_replicas(self) -> int:
        replicas = self._device.compute_units * self._per_group
        if self._gpu_shape and not self._is_dense:  # culling works on whole sets of MAX_LANES
            return max(1, replicas // MAX_LANES) * MAX_LANES
        return replicas

    def start(self, states: Bits, seed: int) -> None:
        device, per_group = self._device, self._per_group
        self._replicas, self._seed, self._sweeps_done = len(states), np.uint64(seed), 0
        self._groups = -(-len(states) // per_group)
        masks = np.zeros((self._groups, self._side, per_group), np.int8)
        for group, own in enumerate(masks):
            bits = states[group * per_group : (group + 1) * per_group].T
            if not self._is_dense:
                bits = bits.take(self.order, axis=0)
            np.negative(bits.view(np.int8), out=own[: self._n, : bits.shape[1]])
        self._now, self._best = device.argument(masks), device.argument(masks)
        self._energies = device.argument(np.zeros(self._groups * per_group, np.int64))
        self._best_energies = device.argument(np.zeros(self._groups * per_group, np.int64))
        extra = self._colour_arguments
        if self._is_dense:
            extra = (device.empty((self._groups, self._side), self._field_type),)
        replicas = self._now, self._best, self._energies, self._best_energies
        self._arguments = *self._problem, *extra, *replicas
        self._program.kernel("measure")(self._groups, *self._arguments)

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
            if len(part):
                self._anneal(self._program, part, len(part))
        return self._device.download(self._best_energies)[: self._replicas]

    def hold(self, temperatures: NDArray[np.float32], sweeps: int) -> tuple[Integers, Integers]:
        steps = np.zeros(self._groups * self._per_group, STEP)
        steps["temperature"][: self._replicas] = temperatures
        self._anneal(self._tempered_program, steps, sweeps)
        now, best = map(self._device.download, (self._energies, self._best_energies))
        return now[: self._replicas], best[: self._replicas]

    def _anneal(self, program: Program, steps: NDArray[Any], count: int) -> None:
        arrays = self._table, self._device.argument(steps.view(np.int32))
        scalars = self._seed, np.int64(self._sweeps_done), np.int32(count)
        program.kernel("anneal")(self._groups, *self._arguments, *arrays, *scalars, *self._scales)
        self._sweeps_done += count

    def states(self, best: bool) -> Bits:
        masks = self._device.download(self._best if best else self._now)
        masks = masks[:, : self._n] if self._is_dense else masks.take(self._rank, axis=1)
        # Left with a column for each replica: a real transpose would cost more than many sweeps.
        columns = masks[..., 0].T if self._per_group == 1 else np.concatenate(masks, axis=1)
        return (columns != 0).T[: self._replicas]


def _colour(graph: sparse.csr_array, device: DriverDevice) -> NDArray[np.int32]:
    """Colours such that no two neighbours share one."""
    n, group_size = graph.shape[0], 64
    colour_round = device.build(KERNELS / "colour.cl", group_size).kernel("colour_round")
    priority = np.random.default_rng(0).permutation(n)
    arrays = [device.argument(a.astype(np.int32)) for a in (graph.indptr, graph.indices, priority)]
    before, after = device.argument(np.full(n, -1, np.int32)), device.empty(n, np.int32)
    while (colours := device.download(before)).min() < 0:
        for _ in range(8):
            colour_round(-(-n // group_size), np.int32(n), *arrays, before, after)
            before, after = after, before
    return colours
