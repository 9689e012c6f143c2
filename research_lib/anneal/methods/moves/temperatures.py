"""Temperatures for the next cycle, from how many moves went uphill at each in the last ones."""

from collections import Counter

import numpy as np

from ... import tuning
from ...model.constraints import Reals

_LEVELS_PER_DOUBLING = 2


class UphillShares:
    """A cycle lowers the share of uphill moves geometrically, so it skips idle ranges."""

    def __init__(self, objective_sizes: Reals) -> None:
        sizes = objective_sizes[objective_sizes > 0]
        self._hottest, self._coldest = 2 * sizes.max(), sizes.min() / 1000
        self._first = np.log([sizes.mean() / 2, np.median(sizes) / 1000])
        self._uphill: Counter[int] = Counter()
        self._proposed: Counter[int] = Counter()

    def note(self, temperature: float, uphill: int, proposed: int) -> None:
        level = round(np.log2(temperature) * _LEVELS_PER_DOUBLING)
        self._uphill[level] += uphill
        self._proposed[level] += proposed

    def temperatures(self, count: int) -> Reals:
        """From hot to cold. What has been noted so far counts for half as much from now on."""
        levels = sorted(level for level, proposed in self._proposed.items() if proposed)
        if len(levels) < 4:
            return np.exp(np.linspace(self._first[0], self._first[1], count))
        logs = np.array(levels) * np.log(2) / _LEVELS_PER_DOUBLING
        shares = np.array([self._uphill[level] / self._proposed[level] for level in levels])
        shares = np.log(np.maximum.accumulate(shares.clip(tuning.COLD_UPHILL_SHARE / 4)))
        shares += 1e-6 * np.arange(len(shares))
        # Beyond the temperatures that were tried, take the share to follow them, for a while.
        logs, shares = (np.r_[x[0] - 2, x, x[-1] + 1] for x in (logs, shares))
        ends = np.log([tuning.HOT_UPHILL_SHARE, tuning.COLD_UPHILL_SHARE]).clip(*shares[[0, -1]])
        found = np.exp(np.interp(np.linspace(ends[0], ends[1], count), shares, logs))
        for counts in self._uphill, self._proposed:
            counts.subtract({level: total // 2 for level, total in counts.items()})
        return found.clip(self._coldest, self._hottest)
