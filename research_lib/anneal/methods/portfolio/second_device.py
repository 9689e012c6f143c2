"""Plain annealing on a GPU, in a thread of its own, while the race runs on the CPU."""

import math
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from queue import SimpleQueue

from ....compute import Device
from ...encoding.arrays import Integers
from ...search.budget import Budget
from ...search.race import Found
from ...search.start import Start
from ..metropolis.annealing import Annealing
from ..metropolis.temperatures import Schedule
from ..metropolis.thresholds import SEARCHING
from .shared import Shared


class SecondDevice:
    """It starts at once. To its own budget it is the `Best`, whose target is to be stopped."""

    summary = ""

    def __init__(self, shared: Shared, device: Device) -> None:
        self._shared, self._device, self._seed = shared, device, shared.seed()
        self._found: SimpleQueue[Found] = SimpleQueue()
        self._stopping, self._lowest = threading.Event(), math.inf
        self._method = Annealing(Schedule(None, False, 0, None), SEARCHING, independent=False)
        self._thread = ThreadPoolExecutor(1)
        self._work = self._thread.submit(self._search)

    def _search(self) -> None:
        shared, method = self._shared, self._method
        seconds = max(0.95 * (shared.budget.deadline - shared.budget.now()), 1e-3)
        budget = Budget(seconds, target=0, progress=False)
        encoding = replace(shared.encoding, is_finest=True)
        method.prepare(iter([encoding]), self._device, Start(self._seed), budget)
        budget.spend(method.search, method.best_energies, self)

    def update(self, energies: Integers, seconds: float) -> bool:
        if energies.min() < min(self._lowest, self._shared.pool.energies[0]):
            row = energies.argmin()
            state, self._lowest = self._method.best_states()[[row]], energies[row]
            self._found.put(Found(energies[[row]], lambda: state, ends_run=True))
        return True

    def meets(self, target: float) -> bool:
        return self._stopping.is_set()

    def news(self) -> list[Found]:
        """The states that it has found since the last call, and that were the best at the time."""
        return [self._found.get() for _ in range(self._found.qsize())]

    def stop(self) -> bool:
        """Return whether it took part. It does not if the problem has no room there."""
        self._stopping.set()
        self._thread.shutdown()
        if isinstance(self._work.exception(), MemoryError):
            return False
        self._work.result()
        return True
