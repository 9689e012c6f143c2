"""The host's side of kernels/elimination.h."""

from typing import Any

import numpy as np

from ...._support.memory import check_memory
from ....compute.device import DeviceArray, NoRoomError
from ....compute.driver import DriverDevice
from ...encoding.arrays import Encoding

NODE_WORDS, REMOVAL_WORDS, END_INTS = 5, 5, 3  # the sizes of its structures


def upload_problem(encoding: Encoding, device: DriverDevice) -> tuple[Any, ...]:
    graph = encoding.couplings
    arrays = [graph.indptr.astype(np.int32), graph.indices.astype(np.int32)]
    arrays += [graph.data.astype(np.int64), encoding.spin_fields]
    return np.int32(encoding.n), *map(device.argument, arrays)


def make_room(encoding: Encoding, device: DriverDevice, groups: int) -> list[DeviceArray]:
    """Nodes, ends, weights and removals, for each group."""
    size = groups * (100 * encoding.n + 16 * encoding.couplings.nnz) + 40 * encoding.couplings.nnz
    check_memory(size, "removing variables", NoRoomError)
    nodes, edges = groups * (encoding.n + 1), groups * (encoding.couplings.nnz // 2 + 1)
    return [
        device.empty((nodes, NODE_WORDS), np.int64),
        device.empty((edges, 2, END_INTS), np.int32),
        device.empty(edges, np.int64),
        device.empty((nodes, REMOVAL_WORDS), np.int64),
    ]
