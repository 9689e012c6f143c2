"""Tabu search: the host's side of kernels/tabu.cl."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from ...._support.memory import check_memory
from ....compute.device import DeviceArray, NoRoomError
from ... import tuning
from ...encoding.arrays import padded
from ...model.problem import Bits
from ...search.pace import Pace
from ...search.race import Found
from ..loading import load_kernel
from .shared import Shared

PROGRESS = np.dtype(
    [
        ("random", np.uint64, 4),
        *((name, np.int64) for name in ("energy", "best_energy", "base_energy", "walk_energy")),
        *((name, np.int32) for name in ("time", "gives_up_at", "tenure", "pairs", "failures")),
        ("is_started", np.int32),
    ]
)
_BASE, _BEST = 1, 2  # among a replica's rows of states


def tabu(shared: Shared, pace: Pace) -> Iterator[Found]:
    """A sweep is a move for each variable. Every other run starts from the race's best states."""
    encoding, device, replicas = shared.encoding, shared.device, shared.groups(1)
    n, width, graph = encoding.n, padded(encoding.n), encoding.couplings
    field_type = np.promote_types(encoding.bias.dtype, np.int32)  # which also counts moves
    check_memory(8 * replicas * width * field_type.itemsize, "tabu search", NoRoomError)
    macros: dict[str, object] = {
        "FIELD": f"i{8 * field_type.itemsize}",
        "COUPLING": f"i{8 * graph.dtype.itemsize}",
    }
    macros |= {"DENSE": int(encoding.is_dense), "PATIENCE": tuning.TABU_PATIENCE}
    macros |= {"MOST_PAIRS": tuning.TABU_PAIRS, "MOST_FAILURES": tuning.TABU_FAILURES}
    kernel = load_kernel(device, shared.budget, "tabu.cl", "search", **macros)
    lists = (np.zeros(1),) * 2 if encoding.is_dense else (graph.indptr, graph.indices)
    problem = [np.int32(n), np.int32(width), *(device.argument(a.astype(np.int32)) for a in lists)]
    problem.append(device.share(graph if encoding.is_dense else graph.data))
    numbers = np.zeros((replicas, 3, width), field_type)
    numbers[:, 0] = np.iinfo(field_type).max  # so that the padding never flips
    numbers[:, 0, :n] = encoding.bias

    def best_of(states: DeviceArray) -> Bits:
        return device.download(states)[:, _BEST, :n] != 0

    # The kernel counts moves, so that a large problem can stop within a sweep.
    pace.sweep_seconds = tuning.MOVE_SECONDS_PER_VARIABLE * (width + 128) * shared.rounds(replicas)
    own_lowest = math.inf  # of the runs that owe nothing to another method
    for run, moves in enumerate(pace.lengths(tuning.FIRST_TABU_MOVES, 1000 * n, sweep=n)):
        is_fresh = run % 2 == 0 and (run > 0 or pace.share < 1)  # alone, it heeds `initial`
        starts = shared.random_states(replicas) if is_fresh else shared.pool.states()
        is_own = is_fresh or own_lowest <= shared.pool.energies[0]
        first = np.zeros((replicas, 3, width), np.int8)
        first[:, _BASE, :n] = np.resize(starts, (replicas, n))
        progress = np.zeros(replicas, PROGRESS)
        progress["random"] = shared.random.integers(1, 2**63, (replicas, 4))
        progress["best_energy"], progress["tenure"] = np.iinfo(np.int64).max, 1
        arrays = _, states, records = [*map(device.argument, (numbers, first, progress))]
        made = 0
        for done in pace.launches(moves):
            kernel(replicas, *problem, *arrays, np.int64(len(done)))
            energies = device.download(records)["best_energy"]
            sweeps, made = (made + len(done)) // n - made // n, made + len(done)
            yield Found(energies, partial(best_of, states), sweeps, done[-1] == 1, is_own=is_own)
        own_lowest = min(own_lowest, energies.min()) if is_own else own_lowest
