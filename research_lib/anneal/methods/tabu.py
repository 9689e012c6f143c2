"""Tabu search: the host's side of kernels/tabu.cl."""

from collections.abc import Iterator

import numpy as np

from ..._support.memory import check_memory
from ...compute.device import NoRoomError
from .. import tuning
from ..encoding.arrays import padded
from ..search.pace import Pace
from ..search.race import Found
from .loading import load_kernel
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
    macros = {"FIELD": f"i{8 * field_type.itemsize}", "COUPLING": f"i{8 * graph.dtype.itemsize}"}
    macros |= {"DENSE": str(int(encoding.is_dense))} | tuning.TABU
    kernel = load_kernel(device, shared.budget, "tabu.cl", "search", **macros)
    lists = (np.zeros(1),) * 2 if encoding.is_dense else (graph.indptr, graph.indices)
    problem = [np.int32(n), np.int32(width), *(device.argument(a.astype(np.int32)) for a in lists)]
    problem.append(device.share(graph if encoding.is_dense else graph.data))
    numbers = np.zeros((replicas, 3, width), field_type)
    numbers[:, 0] = np.iinfo(field_type).max  # so that the padding never flips
    numbers[:, 0, :n] = encoding.bias

    # The kernel counts moves, so that a large problem can stop within a sweep.
    pace.sweep_seconds = tuning.MOVE_SECONDS_PER_VARIABLE * (width + 128)
    for run, moves in enumerate(pace.lengths(tuning.FIRST_TABU_MOVES, 0, sweep=n)):
        first = np.zeros((replicas, 3, width), np.int8)
        is_own = run % 3 < 2 and pace.share < 1 or run % 3 == 1
        starts = shared.random_states(replicas) if is_own else shared.pool.states()
        first[:, _BASE, :n] = np.resize(starts, (replicas, n))
        progress = np.zeros(replicas, PROGRESS)
        progress["random"] = shared.random.integers(1, 2**63, (replicas, 4))
        progress["best_energy"], progress["tenure"] = np.iinfo(np.int64).max, 1
        arrays = _, states, records = [*map(device.argument, (numbers, first, progress.view("i8")))]
        made = 0
        for done in pace.launches(moves):
            kernel(replicas, *problem, *arrays, np.int64(len(done)))
            energies = device.download(records).view(PROGRESS)["best_energy"]
            sweeps, made = (made + len(done)) // n - made // n, made + len(done)
            yield Found(
                energies, lambda: device.download(states)[:, _BEST, :n] != 0, sweeps, done[-1] == 1, is_own
            )
