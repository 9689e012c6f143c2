"""Who the learner meets: fixed opponents, and snapshots of its past."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from ..config import Config, tuning


class PoolState(NamedTuple):
    snapshots: list[int]
    results: dict[str, list[float]]
    """By opponent: the stakes that the learner won, and the number of comparisons."""
    staked: Mapping[str, float] = {}
    """By opponent: the sum of all stakes. Older checkpoints lack it, as their stakes were 1."""


def snapshot_name(epoch: int) -> str:
    return f"epoch {epoch}"


class Pool:
    def __init__(self, config: Config, fixed: Iterable[str]) -> None:
        self._config, self.fixed = config, list(fixed)
        self.restore(PoolState([], {}))

    def restore(self, state: PoolState) -> None:
        self.snapshots = list(state.snapshots)
        self._results, self._staked = dict(state.results), dict(state.staked)

    def end_epoch(self, epoch: int) -> bool:
        """Whether this epoch's weights join the pool."""
        if not self._config.pool_size or epoch % self._config.snapshot_every:
            return False
        self.snapshots.append(epoch)
        if len(self.snapshots) > self._config.pool_size:
            oldest = snapshot_name(self.snapshots.pop(0))
            self._results.pop(oldest, None)
            self._staked.pop(oldest, None)
        return True

    def record(self, name: str, wins: float, comparisons: float, stake: float = 1) -> None:
        """`wins` is the sum of the stakes won, and `stake` the mean of all."""
        if name in self.fixed or name in map(snapshot_name, self.snapshots):
            old_wins, old_count = self._results.get(name, (0.0, 0.0))
            kept = min(1.0, tuning.COMPARISONS_REMEMBERED / max(old_count + comparisons, 1))
            self._results[name] = [(old_wins + wins) * kept, (old_count + comparisons) * kept]
            self._staked[name] = (self._staked.get(name, old_count) + comparisons * stake) * kept

    def win_rate(self, name: str) -> float:
        """The learner's. One imagined win and loss keep every opponent's chance above 0."""
        wins, comparisons = self._results.get(name, (0.0, 0.0))
        if staked := self._staked.get(name):
            wins *= comparisons / staked
        return (wins + 1) / (comparisons + 2)

    def chances(self) -> dict[str, float]:
        """Of each opponent, for a seat that is not the learner's."""
        past, share = [snapshot_name(e) for e in self.snapshots], self._config.snapshot_share
        share = share if past and self.fixed else float(bool(past))
        chances: dict[str, float] = {}
        for names, total in (self.fixed, 1 - share), (past, share):
            x = np.array([self.win_rate(name) for name in names])
            odds = {"uniform": np.ones_like(x), "hard": (1 - x) ** 2, "even": x * (1 - x)}
            weights = odds[self._config.choice]
            chances |= dict(zip(names, (total * weights / weights.sum()).tolist(), strict=True))
        return chances

    def draw(self, random: np.random.Generator) -> dict[str, float]:
        """An epoch's few opponents and their chances, which on average are `chances()`.

        Few models mean large batches. Evenly spaced draws keep each epoch's mix near the mean.
        """
        chances, count = self.chances(), self._config.opponents_per_epoch
        if self._config.learner_share == 1:
            return {}
        if len(chances) <= count:
            return chances
        names, ends = list(chances), np.cumsum(list(chances.values()))
        points = (np.arange(count) + random.random()) / count
        picks = np.searchsorted(ends / ends[-1], points, "right")
        return {names[k]: n / count for k, n in enumerate(np.bincount(picks).tolist()) if n}

    def state(self) -> PoolState:
        return PoolState(list(self.snapshots), dict(self._results), dict(self._staked))
