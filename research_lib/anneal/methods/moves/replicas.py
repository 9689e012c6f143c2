"""The replicas of kernels/moves.cl on a device."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...._support.memory import check_memory
from ....compute import KernelDevice
from ...model.problem import Values
from .. import KERNELS
from .tables import Tables, record

KERNEL = KERNELS / "moves.cl"
SETTINGS = record(
    "temperature first_scale rise fall objective focus recent persist stiffness",
    "candidates partners most_broken",
)
_SCORES = "energy violation best_violation best_energy cycle_violation cycle_energy scale"
_COUNTS = [("sweeps", "i8"), ("drawn", "i8"), ("uphill", "i8"), ("own_counts", "i4", 4)]
REPLICA = np.dtype([*record(_SCORES, "").descr, *_COUNTS, ("random", "u8", 4)])
LONGEST_SWEEP = 8192  # proposals, so that a large problem's weights and clock keep up
_PADDING = 32  # items between two replicas' arrays, so that no cache line holds both


class Replicas:
    def __init__(self, tables: Tables, device: KernelDevice, count: int, seed: int) -> None:
        t, self._device, self.count, self._n = tables, device, count, tables.n
        n, m, clashes = (size + _PADDING for size in (t.n, len(t.rows), len(t.clashes)))
        check_memory(count * (100 * n + 36 * m + 4 * clashes), f"{count:,} replicas")
        sizes = t.n, len(t.rows) - 1, len(t.movable), t.is_dense, t.has_table, len(t.groups)
        model = [np.array([*sizes, n, m, clashes], np.int32), t.variables, t.groups, t.rows]
        model += [t.by_variable, t.by_row, t.clashes, t.movable, t.members, t.neighbours]
        model += [t.clash_starts, t.couplings, t.table]
        self._x, self._best = (device.upload(np.ones((count, n))) for _ in range(2))
        # In bytes: fields, blocked, clash_weights, chosen, changes, suspects, recent, own and sums.
        work = [8 * n, 16 * n, 4 * clashes, 4 * n, 4 * n, 4 * (n + m), 4 * n, 16 * n, 40 * m]
        counters = np.zeros(count, REPLICA)
        counters["best_violation"] = counters["best_energy"] = np.inf
        counters["random"] = np.random.default_rng(seed).integers(1, 2**63, (count, 4))
        self._counters = device.upload(_as_bytes(counters))
        self._settings = device.upload(_as_bytes(np.zeros(1, SETTINGS)))
        self._arguments = [
            *(device.upload(_as_bytes(table)) for table in model),
            self._x,
            self._best,
        ]
        self._arguments += [device.upload(np.zeros(count * size, np.uint8)) for size in work]
        self._arguments += [self._counters, self._settings]

    def compile(self) -> None:
        self._search = self._device.build(KERNEL, LONGEST_SWEEP=LONGEST_SWEEP).kernel("search")
        self.advance(0, np.zeros(1, SETTINGS))  # PoCL finishes compiling at the first launch
        self._device.synchronize()

    def start(self, states: Values, settings: NDArray[Any]) -> None:
        x = np.ones(self._x.shape)
        x[:, : self._n] = states
        self._device.write(x, self._x)
        self.advance(0, settings, is_start=True)

    def advance(self, sweeps: int, settings: NDArray[Any], is_start: bool = False) -> None:
        self._device.write(_as_bytes(settings), self._settings)
        self._search(self.count, *self._arguments, np.int32(is_start), np.int32(sweeps))

    def counters(self) -> NDArray[Any]:
        return self._device.download(self._counters).view(REPLICA)

    def states(self) -> Values:
        return self._device.download(self._x)[:, : self._n].astype(np.int64)

    def best_states(self) -> Values:
        return self._device.download(self._best)[:, : self._n].astype(np.int64)


def _as_bytes(table: NDArray[Any]) -> NDArray[np.uint8]:
    """A kernel cannot take an empty array."""
    return table.ravel().view(np.uint8) if table.size else np.zeros(8, np.uint8)
