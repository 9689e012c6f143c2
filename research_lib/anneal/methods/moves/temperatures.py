"""The temperatures of the next cycle, from what happened at each in the cycles before."""

from collections import Counter
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ... import tuning
from ...model.constraints import Reals
from .styles import Score, Style

_LEVELS_PER_DOUBLING = 2
_FEWEST_SWEEPS = 64  # in a shorter anneal, the weights cannot follow the temperature
_RECORDS_KEPT = 3  # cycles of each style


class Temperatures:
    """The shares of uphill moves give a wide range. Where a style set its records narrows it."""

    def __init__(self, objective_sizes: Reals) -> None:
        sizes = objective_sizes[objective_sizes > 0] if objective_sizes.any() else np.ones(1)
        self._hottest, self._coldest = 2 * sizes.max(), sizes.min() / 1000
        self._first = sizes.mean() / 2, float(np.median(sizes)) / 1000
        # In a large problem, even a rare uphill move is always under way somewhere.
        self._cold_share = min(tuning.COLD_UPHILL_SHARE, 0.05 / len(objective_sizes))
        self._uphill: Counter[int] = Counter()
        self._proposed: Counter[int] = Counter()
        self._records: dict[Style, list[float]] = {}

    def note_stage(self, style: Style, temperature: float, uphill: int, proposed: int) -> None:
        # Prices scale with the temperature, so their uphill moves say nothing of the objective.
        if style.objective and not style.stiffness and proposed:
            level = round(np.log2(temperature) * _LEVELS_PER_DOUBLING)
            self._uphill[level] += uphill
            self._proposed[level] += proposed

    def note_record(self, style: Style, temperature: float) -> None:
        """The temperature at which a cycle last improved on its own best state."""
        self._records[style] = [*self._records.get(style, []), temperature][-_RECORDS_KEPT:]

    def ends(self, style: Style) -> tuple[float, float]:
        if not style.objective:
            return tuning.CONFLICT_TEMPERATURES
        hot, cold = self._wide_ends() if len(self._proposed) > 3 else self._first
        if len(records := self._records.get(style, [])) == _RECORDS_KEPT:
            hot = min(hot, max(tuning.HOT_OVER_RECORDS * max(records), tuning.HOT_OVER_COLD * cold))
            cold = min(max(cold, min(records) / tuning.RECORDS_OVER_COLD), hot / 2)
        return hot, cold

    def _wide_ends(self) -> tuple[float, float]:
        levels = np.array(sorted(self._proposed))
        shares = np.array([self._uphill[k] / self._proposed[k] for k in levels.tolist()])
        tried = 2.0 ** (levels / _LEVELS_PER_DOUBLING)
        hot = tried[shares >= tuning.HOT_UPHILL_SHARE].min(initial=4 * tried[-1])
        cold = tried[shares >= self._cold_share].min(initial=hot) / 2
        if cold < tried[0]:  # nothing that was tried was cold enough
            cold = min(cold, self._first[1])
        hot = min(hot, self._hottest)
        return hot, min(max(cold, self._coldest), hot / 4)


class Watch:
    """Follows one anneal through the replicas' counters, and tells `temperatures` what it saw."""

    def __init__(self, style: Style, temperatures: Temperatures) -> None:
        self.style, self._temperatures = style, temperatures
        self._stages: list[tuple[float, NDArray[Any]]] = []

    def begin_stage(self, temperature: float, counters: NDArray[Any]) -> None:
        """A stage with a `temperature` of 0 is left out."""
        self._stages.append((temperature, counters))

    def end(self, counters: NDArray[Any]) -> Score:
        """Returns the replicas' mean score."""
        if counters["sweeps"][0] - self._stages[0][1]["sweeps"][0] >= _FEWEST_SWEEPS:
            records = []
            for (temperature, before), (_, after) in pairwise([*self._stages, (0.0, counters)]):
                if temperature:
                    news = (int((after[k] - before[k]).sum()) for k in ("uphill", "drawn"))
                    self._temperatures.note_stage(self.style, temperature, *news)
                    if _best(after) < _best(before):
                        records.append(temperature)
            if len(records) > 1:  # any first stage improves on a random state
                self._temperatures.note_record(self.style, records[-1])
        return counters["cycle_violation"].mean(), counters["cycle_energy"].mean()


def _best(counters: NDArray[Any]) -> Score:
    return min(counters[["cycle_violation", "cycle_energy"]].tolist())
