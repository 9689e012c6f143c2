"""Phase dynamics: the host's side of kernels/phases.cl."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from ...._support.memory import check_memory
from ....compute.device import NoRoomError
from ... import tuning
from ...encoding.arrays import MAX_LANES, Encoding, Integers
from ...search.pace import Pace
from ...search.race import Found
from ..loading import load_kernel
from .shared import Shared

_FULL_TURN, _USUAL_WEIGHT = 2**16, 256
_FIRST_SHOWING = 1024  # sweeps


def phases(shared: Shared, pace: Pace) -> Iterator[Found]:
    device, n, groups = shared.device, shared.encoding.n, shared.groups(MAX_LANES)
    size = 8 * groups * MAX_LANES * n + 40 * shared.encoding.couplings.nnz
    check_memory(size, "phase dynamics", NoRoomError)
    kernel = load_kernel(device, shared.budget, "phases.cl", "turn")
    edges = list_edges(shared.encoding)
    problem = np.int32(n), np.int32(len(edges)), device.argument(edges)
    states = device.empty((groups, n, MAX_LANES), np.int8)
    pace.sweep_seconds = tuning.PHASE_SECONDS_PER_EDGE * (n + len(edges)) * shared.rounds(groups)
    for sweeps in pace.lengths(tuning.FIRST_PHASE_SWEEPS):
        first = shared.random.integers(_FULL_TURN, size=(groups, n + 1, MAX_LANES), dtype=np.uint16)
        first[:, n] = 0
        angles, seed, swept = device.argument(first), np.uint64(shared.seed()), 0
        for done in pace.launches(sweeps):
            steps = np.ceil((1 - done) * tuning.FIRST_TURN * _FULL_TURN).astype(np.int32)
            before, swept = swept, swept + len(done)
            # One long run shows its states now and then, so that Ctrl-C has something to return.
            has_doubled = before >= _FIRST_SHOWING and swept.bit_length() > before.bit_length()
            shows = done[-1] == 1 or (has_doubled and shared.budget.sweeps is not None)
            counts = np.array([len(done), before % 2**30, shows], np.int32)
            kernel(groups, *problem, angles, device.argument(steps), *counts, seed, states)
            device.synchronize()
            if shows:
                rounded = np.concatenate(device.download(states), axis=1).T != 0
                yield replace(shared.descend(rounded, len(done)), is_own=done[-1] == 1)
            else:
                yield shared.nothing_new(len(done))


def list_edges(encoding: Encoding) -> Integers:
    """Rows of (first, second, weight). A field is an edge to variable n.

    Every variable's first edge comes before any second one. Like the original's colour classes,
    that keeps an edge from waiting for the one before it.
    """
    # A positive field prefers 0, as a negative coupling to a variable at 0 would.
    graph = sparse.hstack([sparse.triu(encoding.couplings), -encoding.spin_fields[:, None]], "csr")
    pairs, sizes = graph.tocoo(), np.abs(graph.data)
    usual = sizes.mean(dtype=float) if sizes.size else 1
    weights = np.rint((pairs.data / usual).clip(-tuning.HEAVIEST, tuning.HEAVIEST) * _USUAL_WEIGHT)
    order = np.argsort(np.arange(graph.nnz) - graph.indptr[pairs.row], kind="stable")
    return np.column_stack([pairs.row, pairs.col, weights]).astype(np.int32)[order]
