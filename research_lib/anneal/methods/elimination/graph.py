"""The host's side of kernels/elimination.h."""

from typing import Any

import numpy as np

from ...._support.memory import check_memory
from ....compute.driver import DriverDevice
from ....compute.device import DeviceArray, NoRoomError
from ...encoding.arrays import Encoding, Integers, dense_row_sums

NODE_WORDS, REMOVAL_WORDS, END_INTS = 5, 5, 3  # the sizes of its structures


def spin_fields(encoding: Encoding) -> Integers:
    """Twice the part of each variable's field that does not depend on the others' spins."""
    n, graph = encoding.n, encoding.couplings
    sums = dense_row_sums(graph[:n])[0] if encoding.is_dense else graph @ np.ones(n, np.int64)
    return 2 * encoding.bias.astype(np.int64) + sums


def upload_problem(encoding: Encoding, device: DriverDevice) -> tuple[Any, ...]:
    graph = encoding.couplings
    arrays = [graph.indptr.astype(np.int32), graph.indices.astype(np.int32)]
    arrays += [graph.data.astype(np.int64), spin_fields(encoding)]
    return np.int32(encoding.n), *map(device.argument, arrays)


def room_bytes(encoding: Encoding, groups: int) -> int:
    return groups * (100 * encoding.n + 16 * encoding.couplings.nnz) + 24 * encoding.couplings.nnz


def make_room(encoding: Encoding, device: DriverDevice, groups: int) -> list[DeviceArray]:
    """Nodes, ends, weights and removals, for each group."""
    check_memory(room_bytes(encoding, groups), "removing variables", NoRoomError)
    nodes, edges = groups * (encoding.n + 1), groups * (encoding.couplings.nnz // 2 + 1)
    return [
        device.empty((nodes, NODE_WORDS), np.int64),
        device.empty((edges, 2, END_INTS), np.int32),
        device.empty(edges, np.int64),
        device.empty((nodes, REMOVAL_WORDS), np.int64),
    ]
