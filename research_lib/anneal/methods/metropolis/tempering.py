"""Parallel tempering: replicas stay at fixed temperatures, and neighbours sometimes trade them."""

import math

import numpy as np

from ... import tuning
from ...model.problem import Bits
from ...model.result import StopReason
from ...search.budget import Budget
from ...search.method import Outcome
from .prepared import ChainMethod
from .temperatures import Ladder

# No temperature of a ladder is 0, so the search ends with these sweeps down to a local minimum.
_DESCENT = np.zeros(8, np.float32)


class Tempering(ChainMethod):
    _samples: Bits | None = None  # the states before the last descent

    def _begin(self, seed: int) -> None:
        self._ladder = Ladder(self._temperatures, self._replicas, seed)

    def search(self, budget: Budget) -> StopReason:
        between = -(-tuning.PROPOSALS_BETWEEN_SWAPS // self._encoding.n)
        between = min(between, tuning.MOST_SWEEPS_BETWEEN_SWAPS)
        reason = None
        while reason is None:
            count = int(min(between, (budget.sweeps or math.inf) - budget.sweeps_done))
            energies, lowest = self._chains.hold(self._ladder.temperatures, count)
            self._ladder.swap(energies)
            if self._ladder.rounds % 32 == 0:
                budget.meet(lambda: self._chains.states(best=False))
            if budget.report(lowest, count):
                return "target"
            reason = budget.stop_reason((between + len(_DESCENT) / 2) * self._sweep_seconds)
        self._samples = self._chains.states(best=False)
        return "target" if budget.report(self._chains.run(_DESCENT)) else reason

    def adopt(self, state: Bits, finder: str) -> None:
        self._restart_with(state, self._ladder.order[self._temperatures.argmin()])

    def outcome(self) -> Outcome:
        samples = self._chains.states(best=False) if self._samples is None else self._samples
        ladder = self._ladder
        return Outcome(samples, self._levels, ladder.swap_rates, False, ladder.order, "tempering")
