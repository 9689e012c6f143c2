"""Spends a budget of sweeps or seconds on anneals, in launches short enough to stop between."""

import math
from collections.abc import Callable
from time import perf_counter

import numpy as np
from numpy.typing import NDArray

from .encode import RUN
from .model.result import StopReason
from .recombine import Population
from .schedule import LEVELS, level_at

_LONGEST_LAUNCH = 0.05  # seconds; also keeps a GPU that drives a display from timing out
_SHORTEST_LAUNCH = 0.004  # below this, launching takes much of the time
_FIRST_ROUND = 32  # sweeps
_TRIES = 16
_LARGE = 8192  # variables; below this, culling is as good even on lattices
# Recombining gets about an eighth of the time that annealing does.
_RECOMBINING_SHARE, _SWEEPS_PER_PARTNER = 1 / 8, 100


class Search:
    """After each launch, `report` gets each replica's lowest energy, and returns True to stop.

    Replicas of a sparse problem help each other, unless they are to stay `independent`. Culling
    copies the best over the worst at each new temperature, which is worth two to four times the
    sweeps. On large lattices it pays better to keep them different, and recombine them at the end.
    """

    def __init__(
        self,
        population: Population,
        levels: NDArray[np.float32],
        report: Callable[[NDArray[np.int64]], bool],
        sweep_seconds: float,
        independent: bool,
    ) -> None:
        self._population, self._levels, self._report = population, levels, report
        self._started = perf_counter()
        # A dense sweep takes far longer hot than cold, so each anneal starts from the hot figure.
        self._hot_sweep_seconds = sweep_seconds
        self.cooperates = not independent and not population.is_dense and population.replicas > 1
        self._culls = self.cooperates and population.n < _LARGE
        self._recombines = self.cooperates and not self._culls
        self.sweeps_done = 0

    def for_sweeps(self, sweeps: int, deadline: float) -> StopReason:
        """One anneal. If it falls far behind the clock, it cools faster so as to end in time."""
        reason = self._anneal(sweeps, (perf_counter() + deadline) / 2, deadline)
        if reason != "sweeps" or not self._recombines:
            return reason
        # Without a deadline, which would let timing change the answer.
        energies = self._population.improve(sweeps // _SWEEPS_PER_PARTNER, math.inf)
        return "target" if self._report(energies) else reason

    def until(self, deadline: float, growth: int) -> StopReason:
        """Ever longer anneals, so that there is always an answer. The last takes what is left."""
        # Culling needs a sweep at each level, and a shorter anneal costs less than preparing did.
        sweeps = LEVELS if self._culls else _FIRST_ROUND
        seconds = sweeps * self._hot_sweep_seconds
        while True:
            began = perf_counter()
            next_seconds = seconds * self._growth(growth, sweeps, seconds)
            if began + seconds + next_seconds > deadline:
                break
            if self._round(sweeps, (began + deadline) / 2, deadline, deadline):
                return "target"
            seconds = perf_counter() - began
            if self._recombines and self.sweeps_done <= _FIRST_ROUND:
                self._recombines = self._population.recombining_pays(deadline)
                self._culls = not self._recombines
            factor = self._growth(growth, sweeps, seconds)
            sweeps, seconds = sweeps * factor, seconds * factor

        reserve = self._partners(deadline - began) * self._population.partner_seconds
        if self._round(math.inf, began, deadline - reserve, deadline):
            return "target"
        if perf_counter() + _FIRST_ROUND * self._hot_sweep_seconds < deadline:
            return self._anneal(math.inf, perf_counter(), deadline)  # with what recombining left
        return "time_limit"

    def _growth(self, growth: int, sweeps: int, seconds: float) -> int:
        # Past about a sweep for each variable, the best of many anneals beats one long one. A
        # device that runs few replicas at once must make its many tries one after another.
        at_once = self._population.replicas / (RUN if self._culls else 1)
        longest = (perf_counter() - self._started) * at_once / _TRIES
        return growth if sweeps < self._population.n or growth * seconds <= longest else 1

    def _partners(self, anneal_seconds: float) -> int:
        # None after the first anneal: whether recombining pays is judged on that one.
        if not self._recombines or self.sweeps_done <= _FIRST_ROUND:
            return 0
        affordable = _RECOMBINING_SHARE * anneal_seconds / self._population.partner_seconds
        return int(min(affordable, self._population.replicas - 1))

    def _round(self, sweeps: float, clock_from: float, cold_by: float, deadline: float) -> bool:
        """Anneal, then recombine. Return whether the target was reached."""
        began = perf_counter()
        if self._anneal(sweeps, clock_from, cold_by) == "target":
            return True
        partners = self._partners(perf_counter() - began)
        return self._report(self._population.improve(partners, deadline))

    def _anneal(self, sweeps: float, clock_from: float, deadline: float) -> StopReason:
        """Cool by the count of sweeps or, where it is further on, by the clock."""
        done, sweep_seconds, finished, hurried = 0, self._hot_sweep_seconds, False, False
        last_level = 0
        while not finished:
            now = perf_counter()
            count = self._launch_size(now, deadline, sweep_seconds)
            # A target stops the search on fixed sweeps only, so timing cannot change the answer.
            stretch = (
                max(_FIRST_ROUND, 2 ** done.bit_length() // 16) if sweeps < math.inf else count
            )
            count = int(min(count, sweeps - done, stretch - done % stretch))
            steps = np.arange(1, count + 1)
            by_count = (done + steps - 1) / (sweeps - 1) if sweeps > 1 else np.ones(1)
            by_clock = self._by_clock(now + steps * sweep_seconds, clock_from, deadline)
            hurried |= bool(by_clock[-1] > by_count[-1])
            finished = max(by_count[-1], by_clock[-1]) == 1
            levels = len(self._levels)
            level = level_at(done + steps - 1, sweeps, levels).astype(np.intp)
            # Where the clock is behind the count it must change nothing, or runs would not repeat.
            by_clock = np.where(by_clock > by_count, by_clock, 0)
            level = np.maximum(level, (by_clock * levels).astype(np.intp).clip(max=levels - 1))
            culls = np.diff(level, prepend=last_level) > 0 if self._culls else None
            last_level = level[-1]

            energies = self._population.run(self._levels[level], culls)
            sweep_seconds = (perf_counter() - now) / count
            if done == 0:
                self._hot_sweep_seconds = sweep_seconds
            done += count
            self.sweeps_done += count
            on_fixed_sweep = finished or sweeps == math.inf or done % stretch == 0
            if self._report(energies) and on_fixed_sweep:
                return "target"
        return "time_limit" if hurried else "sweeps"

    def _by_clock(
        self, moments: NDArray[np.float64], clock_from: float, deadline: float
    ) -> NDArray[np.float64]:
        if deadline == math.inf:
            return np.zeros_like(moments)
        left = np.clip((deadline - moments) / max(deadline - clock_from, 1e-9), 0, 1)
        # Cold dense sweeps cost little, so they need less of the time.
        return 1 - (np.sqrt(left) if self._population.is_dense else left)

    def _launch_size(self, now: float, deadline: float, sweep_seconds: float) -> int:
        seconds = min(_LONGEST_LAUNCH, max(_SHORTEST_LAUNCH, (now - self._started) / 4))
        seconds = min(seconds, max(_SHORTEST_LAUNCH, deadline - now) / 4)
        return min(2**16, math.ceil(seconds / sweep_seconds))
