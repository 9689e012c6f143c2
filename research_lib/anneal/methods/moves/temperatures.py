"""The temperatures of the next cycle, from what happened at each in the cycles before."""

from collections import Counter

import numpy as np

from ... import tuning
from ...model.constraints import Reals
from .styles import Style

_LEVELS_PER_DOUBLING = 2
_RECORDS_KEPT = 3  # cycles of each style


class Temperatures:
    """The shares of uphill moves give a wide range. Where a style set its records narrows it."""

    def __init__(self, objective_sizes: Reals) -> None:
        sizes = objective_sizes[objective_sizes > 0] if objective_sizes.any() else np.ones(1)
        self._hottest, self._coldest = 2 * sizes.max(), sizes.min() / 1000
        self._first = sizes.mean() / 2, float(np.median(sizes)) / 1000
        self._uphill: Counter[int] = Counter()
        self._proposed: Counter[int] = Counter()
        self._records: dict[Style, list[float]] = {}

    def note_stage(self, style: Style, temperature: float, uphill: int, proposed: int) -> None:
        # Prices scale with the temperature, so their uphill moves say nothing of the objective.
        if style.objective and not style.stiffness and temperature > 0 and proposed:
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
        cold = tried[shares >= tuning.COLD_UPHILL_SHARE].min(initial=hot) / 2
        hot = min(hot, self._hottest)
        return hot, min(max(cold, self._coldest), hot / 4)
