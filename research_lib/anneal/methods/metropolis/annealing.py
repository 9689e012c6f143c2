"""Simulated annealing: spends a budget on anneals, in launches short enough to stop between."""

import math

import numpy as np

from ... import tuning
from ...encoding.arrays import MAX_LANES, Integers
from ...encoding.schedule import LEVELS, level_at
from ...model.blocks import Floats
from ...model.problem import Bits
from ...model.result import StopReason
from ...search.budget import Budget
from ...search.method import Outcome
from .prepared import ChainMethod
from .recombine import Recombiner
from .temperatures import Temperatures
from .thresholds import Rule


class Annealing(ChainMethod):
    """Replicas of a sparse problem help each other, unless they are to stay `independent`.

    Culling copies the best over the worst at each new temperature, which is worth two to four times
    the sweeps. On large lattices it pays better to keep them apart, and recombine them at the end.
    """

    def __init__(self, temperatures: Temperatures, rule: Rule, independent: bool) -> None:
        super().__init__(temperatures, rule)
        self._independent, self._has_begun = independent, False

    def _begin(self, seed: int) -> None:
        encoding = self._encoding
        self._cooperates = not self._independent and not encoding.is_dense and self._replicas > 1
        self._culls = self._cooperates and encoding.n < tuning.RECOMBINE_FROM
        self._recombines = self._cooperates and not self._culls
        self._recombiner = Recombiner(encoding)

    def search(self, budget: Budget) -> StopReason:
        self._budget, self._started, self._has_begun = budget, budget.now(), True
        return self._until_the_deadline() if budget.sweeps is None else self._once(budget.sweeps)

    def adopt(self, state: Bits, finder: str) -> None:
        if not (self._independent and self._has_begun):
            self._restart_with(state, 0)

    def best_energies(self) -> Integers:
        return self._recombiner.with_child(super().best_energies())

    def best_states(self) -> Bits:
        return self._recombiner.states_with_child(super().best_states())

    def outcome(self) -> Outcome:
        final_states = self._chains.states(best=False)
        return Outcome(final_states, self._levels, independent=not self._cooperates)

    def _once(self, sweeps: int) -> StopReason:
        """One anneal. If half the time is gone and it is behind, it cools faster to end in time."""
        budget = self._budget
        reason = self._anneal(sweeps, (budget.now() + budget.deadline) / 2, budget.deadline)
        if reason != "sweeps" or not self._recombines:
            return reason
        # With no deadline, which would let timing change the answer.
        is_reached = self._recombine(sweeps // tuning.SWEEPS_PER_PARTNER, math.inf)
        return "target" if is_reached else reason

    def _until_the_deadline(self) -> StopReason:
        """Ever longer anneals, so that there is always an answer. The last takes what is left."""
        budget, deadline = self._budget, self._budget.deadline
        # Replicas are culled when the temperature changes, so then every level gets a sweep.
        sweeps = LEVELS if self._culls else tuning.FIRST_ANNEAL_SWEEPS
        seconds = sweeps * self._sweep_seconds
        # Once this anneal and the next would not both fit, one last anneal takes all the time left.
        while (began := budget.now()) + seconds * (1 + self._growth(sweeps, seconds)) <= deadline:
            if self._anneal_and_recombine(sweeps, (began + deadline) / 2, deadline):
                return "target"
            seconds = budget.now() - began
            if self._recombines and budget.sweeps_done <= tuning.FIRST_ANNEAL_SWEEPS:
                self._cull_unless_recombining_pays()
            factor = self._growth(sweeps, seconds)
            sweeps, seconds = sweeps * factor, seconds * factor

        reserve = self._partners(deadline - began) * self._recombiner.partner_seconds
        if self._anneal_and_recombine(math.inf, began, deadline - reserve):
            return "target"
        # Recombining may have stopped early, and left time for one more.
        reason = budget.stop_reason(tuning.FIRST_ANNEAL_SWEEPS * self._sweep_seconds)
        return reason or self._anneal(math.inf, budget.now(), deadline)

    def _growth(self, sweeps: int, seconds: float) -> int:
        """How many times longer the next anneal is than this one."""
        # Small steps meet a target sooner. Large ones leave more time for the last anneal.
        growth = 4 if self._budget.target is None else 2
        # Past about a sweep for each variable, the best of many anneals beats one long one. So
        # from there they grow only once enough have been tried. Culled replicas count as one try.
        tries_at_once = self._replicas / (MAX_LANES if self._culls else 1)
        longest = (self._budget.now() - self._started) * tries_at_once / tuning.FEWEST_TRIES
        return growth if sweeps < self._encoding.n or growth * seconds <= longest else 1

    def _anneal_and_recombine(self, sweeps: float, clock_from: float, cold_by: float) -> bool:
        """Return whether the target was reached."""
        began = self._budget.now()
        if self._anneal(sweeps, clock_from, cold_by) == "target":
            return True
        return self._recombine(self._partners(self._budget.now() - began), self._budget.deadline)

    def _partners(self, anneal_seconds: float) -> int:
        """How many replicas to recombine with, after an anneal of this length."""
        # The first anneal is left as it is, as it shows whether recombining pays.
        if not self._recombines or self._budget.sweeps_done <= tuning.FIRST_ANNEAL_SWEEPS:
            return 0
        affordable = tuning.RECOMBINING_SHARE * anneal_seconds / self._recombiner.partner_seconds
        return int(min(affordable, self._replicas - 1))

    def _recombine(self, partners: int, deadline: float) -> bool:
        """Return whether the target was reached."""
        budget = self._budget
        if partners > 0:
            self._recombiner.improve(self.best_states(), partners, lambda: deadline - budget.now())
        return budget.report(self._recombiner.energies)

    def _cull_unless_recombining_pays(self) -> None:
        before = self._recombiner.energies.copy()
        self._recombine(1, self._budget.deadline)
        gain = before.min() - self._recombiner.energies.min()
        self._recombines = bool(gain > tuning.RECOMBINING_GAIN * before.std())
        self._culls = not self._recombines

    def _anneal(self, sweeps: float, clock_from: float, deadline: float) -> StopReason:
        """Go through the schedule once, in `sweeps` or by the `deadline`, whichever comes first.

        Each sweep takes the colder of two temperatures: the one by its number, and the one by the
        clock, which runs through the schedule from `clock_from` to the deadline.
        """
        budget, levels, sweep_seconds = self._budget, len(self._temperatures), self._sweep_seconds
        done, last_level, finished, hurried = 0, 0, False, False
        while not finished:
            now = budget.now()
            count = self._launch_size(now, deadline, sweep_seconds)
            # Launch sizes depend on timing. So that the answer does not, a target stops the search
            # only after a multiple of this many sweeps.
            interval = max(32, 2 ** done.bit_length() // 16)
            if sweeps < math.inf and budget.target is not None:
                count = min(count, interval - done % interval)
            count = int(min(count, sweeps - done))
            numbers = np.arange(done, done + count)
            by_count = numbers / (sweeps - 1) if sweeps > 1 else np.ones(1)
            ends = now + np.arange(1, count + 1) * sweep_seconds
            by_clock = self._by_clock(ends, clock_from, deadline)
            hurried |= bool(by_clock[-1] > by_count[-1])
            finished = max(by_count[-1], by_clock[-1]) == 1
            # Where the clock is behind the count it must change nothing, or runs would not repeat.
            by_clock = np.where(by_clock > by_count, by_clock, 0)
            level = level_at(numbers, sweeps, levels).astype(np.intp)
            level = np.maximum(level, (by_clock * levels).astype(np.intp).clip(max=levels - 1))
            culls = np.diff(level, prepend=last_level) > 0 if self._culls else None
            last_level = level[-1]

            energies = self._chains.run(self._temperatures[level], culls)
            sweep_seconds = (budget.now() - now) / count
            if done == 0:  # a dense sweep takes far longer hot, so the next anneal starts from this
                self._sweep_seconds = sweep_seconds
            done += count
            may_stop = finished or sweeps == math.inf or done % interval == 0
            if budget.report(self._recombiner.with_child(energies), count) and may_stop:
                return "target"
        budget.meet(lambda: self._chains.states(best=False))
        return "time_limit" if hurried else "sweeps"

    def _by_clock(self, moments: Floats, clock_from: float, deadline: float) -> Floats:
        """How much of the schedule must be done at these moments, to end by the deadline."""
        if deadline == math.inf:
            return np.zeros_like(moments)
        left = np.clip((deadline - moments) / max(deadline - clock_from, 1e-9), 0, 1)
        # Cold dense sweeps cost little, so they need less of the time.
        return 1 - (np.sqrt(left) if self._encoding.is_dense else left)

    def _launch_size(self, now: float, deadline: float, sweep_seconds: float) -> int:
        """Short near the start, to meet an easy target soon, and near the end, to end on time."""
        seconds = min(tuning.LONGEST_LAUNCH, max(tuning.SHORTEST_LAUNCH, (now - self._started) / 4))
        seconds = min(seconds, max(tuning.SHORTEST_LAUNCH, deadline - now) / 4)
        return min(2**16, math.ceil(seconds / sweep_seconds))
