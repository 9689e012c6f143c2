"""Parallel tempering: replicas stay at fixed temperatures, and neighbours sometimes trade them."""

import math
from collections.abc import Callable
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .chains import Bits
from .model.limits import is_whole
from .model.result import StopReason
from .recombine import Population
from .schedule import LEVELS, check_schedule

# The stretch of an anneal's levels that a ladder spans. Above it nothing is decided yet, and below
# it all is frozen.
_HOTTEST_LEVEL, _COLDEST_LEVEL = LEVELS // 4, 3 * LEVELS // 4
_PROPOSALS_BETWEEN_SWAPS = 2**15  # by each replica; enough to pay for a launch
_MOST_SWEEPS_BETWEEN_SWAPS = 16
_DESCENT = np.zeros(8, np.float32)


def count_rungs(tempering: Any, n: int, schedule: ArrayLike | None, replicas: int | None) -> int:
    """The temperatures of one ladder, or 1 without tempering."""
    is_flag = isinstance(tempering, bool | np.bool_)
    if is_flag and not tempering:
        return 1
    if not is_flag and not is_whole(tempering, 2, 16):
        raise ValueError(
            f"tempering must be True, False or from 2 to 65,535 temperatures, not {tempering!r}"
        )
    listed = 0
    if schedule is not None:
        levels = check_schedule(schedule)
        if len(levels) < 2 or not levels.all():
            raise ValueError("with tempering, schedule needs two or more temperatures, all above 0")
        listed = len(levels) if np.size(schedule) > 2 else 0
    if listed and not is_flag and tempering != listed:
        raise ValueError(f"tempering is {tempering}, but schedule lists {listed} temperatures")
    # For swaps to pass, neighbouring temperatures must differ by a share of about 1 / sqrt(n).
    rungs = min(64, max(8, 2 ** round(math.log2(0.5 * math.sqrt(n + 1)))))
    if listed or not is_flag:
        rungs = listed or int(tempering)
    elif replicas is not None and replicas % rungs:
        rungs = max(replicas, 2)
    if replicas is not None and replicas % rungs:
        raise ValueError(
            f"replicas must be a multiple of the {rungs} temperatures of a ladder, not {replicas}"
        )
    return rungs


def rung_temperatures(
    rungs: int, schedule: ArrayLike | None, derived: NDArray[np.float64]
) -> NDArray[np.float64]:
    """The user's list, or a geometric ladder between the user's ends or derived ones."""
    given = derived[[_HOTTEST_LEVEL, _COLDEST_LEVEL]] if schedule is None else schedule
    levels = np.array(given, np.float64)
    return levels if len(levels) > 2 else np.geomspace(levels[0], levels[1], rungs)


class Ladder:
    """Who stands at which temperature, on as many ladders as the replicas fill."""

    def __init__(self, levels: NDArray[np.float32], replicas: int, seed: int) -> None:
        self._levels, self._seed = levels, seed
        self._gaps = np.diff(1 / np.maximum(levels, 1e-30, dtype=np.float64))
        self.order = np.arange(replicas)  # the replica on each rung, ladder after ladder
        self.rounds = 0
        self.accepted = np.zeros(len(levels) - 1, np.int64)

    @property
    def temperatures(self) -> NDArray[np.float32]:
        """Each replica's."""
        return self._levels[np.argsort(self.order) % len(self._levels)]

    @property
    def swap_rates(self) -> NDArray[np.float64]:
        """NaN for a pair that has had no offer."""
        turns = (self.rounds + 1 - np.arange(len(self.accepted)) % 2) // 2
        offers = turns * (len(self.order) // len(self._levels))
        return self.accepted / np.where(offers, offers, np.nan)

    def swap(self, energies: NDArray[Any]) -> None:
        """Offer a swap to every other pair of neighbours. Even and odd pairs take turns."""
        ladders = self.order.reshape(-1, len(self._levels))
        pairs = slice(self.rounds % 2, None, 2)
        first, second = ladders[:, :-1][:, pairs], ladders[:, 1:][:, pairs]
        # Metropolis again: this is by how much the swap lowers the log of the joint probability.
        costs = self._gaps[pairs] * (energies[first] - energies[second])
        # Keyed by the round, so that a resumed run draws the same.
        taken = costs < np.random.default_rng([self._seed, self.rounds]).exponential(1, costs.shape)
        first[taken], second[taken] = second[taken], first[taken]
        self.accepted[pairs] += taken.sum(axis=0)
        self.rounds += 1


class Tempering:
    """Spends a budget as `Search` does. It ends with a descent, as no rung is at 0."""

    def __init__(
        self,
        population: Population,
        ladder: Ladder,
        report: Callable[[NDArray[Any]], bool],
        sweep_seconds: float,
    ) -> None:
        self._population, self._ladder, self._report = population, ladder, report
        self._sweep_seconds = sweep_seconds
        self.sweeps_done = 0
        self.samples: Bits | None = None  # the states before that descent

    def for_sweeps(self, sweeps: float, deadline: float) -> StopReason:
        between = -(-_PROPOSALS_BETWEEN_SWAPS // self._population.n)
        between = min(between, _MOST_SWEEPS_BETWEEN_SWAPS)
        reason: StopReason = "sweeps"
        while self.sweeps_done < sweeps and reason == "sweeps":
            count = int(min(between, sweeps - self.sweeps_done))
            energies, lowest = self._population.hold(self._ladder.temperatures, count)
            self.sweeps_done += count
            self._ladder.swap(energies)
            if self._report(lowest):
                return "target"
            if perf_counter() + (between + len(_DESCENT) / 2) * self._sweep_seconds > deadline:
                reason = "time_limit"
        self.samples = self._population.states(best=False)
        return "target" if self._report(self._population.run(_DESCENT)) else reason

    def until(self, deadline: float, growth: int) -> StopReason:
        return self.for_sweeps(math.inf, deadline)
