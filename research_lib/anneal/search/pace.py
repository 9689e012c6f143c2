"""Cuts one entrant's share of the time into runs, and each run into short launches."""

import math
from collections.abc import Iterator

import numpy as np

from .. import tuning
from ..model.blocks import Floats
from .budget import Budget


class Pace:
    """The race keeps `spent` and `share` up to date, and the entrant estimates `sweep_seconds`.

    If the budget is in sweeps, there is one run, and only a time limit lets the clock change it.
    """

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self.spent, self.share = 0.0, 1.0  # its own seconds so far, and its part of those to come
        self.sweep_seconds = tuning.SHORTEST_LAUNCH

    @property
    def seconds_left(self) -> float:
        """A little short, so that every run has ended when the race does."""
        budget = self._budget
        return self.share * (tuning.RUNS_END_BY * budget.deadline - budget.now())

    @property
    def has_time(self) -> bool:
        """For another run. There is always time for the first."""
        return not self.spent or self.seconds_left > tuning.SHORTEST_RUN * self.sweep_seconds

    def note_run(self, sweeps: int, began: float) -> None:
        if self._budget.sweeps is None:  # or else launches would differ from run to run
            self.sweep_seconds = (self.spent - began) / sweeps

    @property
    def launch_seconds(self) -> float:
        """Short near the start, to meet an easy target soon, and near the end, to end on time."""
        if self._budget.sweeps is not None and self.seconds_left > 3 * tuning.TURN_SECONDS:
            return tuning.TURN_SECONDS
        return max(
            tuning.SHORTEST_TURN, min(tuning.TURN_SECONDS, self.spent, self.seconds_left / 3)
        )

    def lengths(self, sweeps: int, long: float = math.inf, sweep: int = 1) -> Iterator[int]:
        """Ever longer runs, so that there is always an answer. The last takes the time left.

        Past `long` sweeps, the best of many runs beats one long one, so they grow more slowly. An
        entrant that counts in smaller steps says how many make a `sweep`.
        """
        if self._budget.sweeps is not None:
            yield self._budget.sweeps * sweep
            return
        # Small steps meet a target sooner. Large ones leave more time for the last run.
        growth = 4 if self._budget.target is None else 2
        while self.has_time:
            began, left = self.spent, self.seconds_left
            if left < (1 + (growth if sweeps < long else 1)) * sweeps * self.sweep_seconds:
                sweeps = max(1, int(left / self.sweep_seconds))
            yield sweeps
            self.note_run(sweeps, began)
            if sweeps < long:
                sweeps *= growth
            elif tuning.RUNS_BEFORE_GROWTH * sweeps * self.sweep_seconds < self.spent:
                sweeps *= 2

    def launches(self, sweeps: int) -> Iterator[Floats]:
        """For each sweep of each launch, the share of the run that is done after it.

        If half the time is gone and the run is behind, it takes larger steps to end in time.
        """
        done, seconds, hurries_from = 0.0, self.sweep_seconds, self.seconds_left / 2
        while done < sweeps:
            left, step = sweeps - done, 1.0
            if (seconds_left := self.seconds_left) < hurries_from:
                step = max(1.0, left / max(1.0, seconds_left / seconds))
            # Unless it hurries, the launches of a budget of sweeps are the same in every run.
            planned = self.sweep_seconds if self._budget.sweeps and step == 1 else seconds
            count = math.ceil(min(self.launch_seconds / planned, 2**16))
            count = math.ceil(left / step) if left / step < 1.5 * count else count
            ends, began = np.minimum(done + step * np.arange(1, count + 1), sweeps), self.spent
            done = sweeps if ends[-1] > sweeps - 1e-6 else ends[-1]
            ends[-1] = done
            yield ends / sweeps
            seconds = max(self.spent - began, 1e-6) / count
