"""Chooses a kernel and its launch shape. Arrays are contiguous, and on the device."""

from pathlib import Path
from typing import Any

import numpy as np

from ..compute import KernelDevice
from ..compute.device import DeviceArray
from .masks import BLOCK, Mask, scale_for
from .reference import BAND

KERNELS = Path(__file__).parent / "kernels"
PLAIN, GRADIENT = KERNELS / "plain.cl", KERNELS / "gradient.cl"
TUNED_CPU, TUNED_GPU = KERNELS / "tuned_cpu.cl", KERNELS / "tuned_gpu.cl"
SPAN = 4096  # blocks for a CPU's work-item: long enough to stream, short enough to share out
STREAM_BYTES = 2**25  # from this size on, a CPU writes its result around the caches
CPU_COLUMNS = 1024  # for a CPU's work-item in the fused backward pass


def group_size(device: KernelDevice) -> int:
    return min(256, device.max_group_size)


def groups_for(items: int, per_group: int) -> int:
    return -(-items // per_group)


def drop(
    device: KernelDevice,
    tuned: bool,
    mask: Mask,
    out: DeviceArray,
    x: DeviceArray,
    bias: DeviceArray | None = None,
) -> None:
    macros = {"BYTES": x.dtype.itemsize, "FUSED": int(bias is not None)}
    if tuned and not device.is_gpu:
        blocks = SPAN  # that one work-group does
        program = device.build(TUNED_CPU, 1, SPAN=SPAN, STREAM_BYTES=STREAM_BYTES, **macros)
    else:
        blocks = group_size(device)
        program = device.build(TUNED_GPU if tuned else PLAIN, blocks, **macros)
    program.kernel("drop")(
        groups_for(mask.offset % BLOCK + x.size, blocks * BLOCK),
        x,
        out,
        x if bias is None else bias,
        np.int64(x.size),
        np.int64(1 if bias is None else bias.size),
        np.uint64(mask.seed),
        np.uint64(mask.offset),
        *map(np.uint32, (mask.step, mask.stream, *mask.thresholds())),
        x.dtype.type(scale_for(mask.p)),
    )


def gate_and_sum(
    device: KernelDevice, p: float, out: DeviceArray, dy: DeviceArray, y: DeviceArray
) -> DeviceArray:
    """Writes the input's gradient to `out`, and returns the bias's."""
    size, run = (group_size(device), 1) if device.is_gpu else (1, CPU_COLUMNS)
    program = device.build(GRADIENT, size, BYTES=dy.dtype.itemsize, BAND=BAND, COLUMNS=run)
    columns = dy.shape[-1]
    rows = dy.size // columns
    name = "gate_and_sum"
    arguments: tuple[Any, ...] = (dy, y, out, dy.dtype.type(scale_for(p)))
    while True:
        bands = groups_for(rows, BAND)
        sums = device.empty(bands * columns, dy.dtype)
        groups = groups_for(bands * groups_for(columns, run), size)
        program.kernel(name)(groups, *arguments, sums, np.int64(rows), np.int64(columns))
        if bands == 1:
            return sums
        name, arguments, rows = "sum_rows", (sums,), bands
