"""How chains share out a GPU: the shapes of work-groups, how many run at once, and for how long."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ....compute import KernelDevice
from ... import tuning
from .. import KERNELS


def dense_gpu_shape(n: int, fields: np.dtype[Any], device: KernelDevice) -> tuple[int, int]:
    """The work-items of a group, and the variables that each keeps in registers.

    That is a power of two, for few builds, or 0 if they would not fit and must stay in memory.
    """
    group_size = device.max_group_size if n > 2048 else min(256, device.max_group_size)
    share = 1 << ((n - 1) // group_size).bit_length()
    # A group has 65,536 registers, of which a work-item can take at most 255. By the compiler's
    # report, fields that are narrower than a register can take more than one.
    fits = share * (4 if fields.itemsize == 4 else 8) <= (32 if group_size > 256 else 128)
    return group_size, share * fits


def groups_at_once(device: KernelDevice, group_size: int) -> int:
    """As many as fill the card, where a multiprocessor holds 1,024 of our work-items."""
    return device.compute_units * max(1, 1024 // group_size)


def sweeps_in_a_launch(n: int, terms: int, colours: int | None, group_size: int) -> int:
    """So few that a slow card ends them long before a display's watchdog would reset it.

    A dense problem has no `colours`, and may have to wait for each of its flips in turn.
    """
    waits = n if colours is None else colours
    seconds = tuning.GPU_WAIT_SECONDS * waits + tuning.GPU_TERM_SECONDS * terms / group_size
    return max(1, int(tuning.LONGEST_GPU_LAUNCH / seconds))


def colour(graph: sparse.csr_array, device: KernelDevice) -> NDArray[np.int32]:
    """Colours such that no two neighbours share one."""
    n, group_size = graph.shape[0], 64
    colour_round = device.build(KERNELS / "colour.cl", group_size).kernel("colour_round")
    priority = np.random.default_rng(0).permutation(n)
    lists = (a.astype(np.int32, copy=False) for a in (graph.indptr, graph.indices, priority))
    arrays = list(map(device.upload, lists))
    before, after = device.upload(np.full(n, -1, np.int32)), device.empty(n, np.int32)
    while (colours := device.download(before)).min() < 0:
        for _ in range(8):
            colour_round(-(-n // group_size), np.int32(n), *arrays, before, after)
            before, after = after, before
    return colours
