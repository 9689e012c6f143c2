"""Who the learner meets: fixed opponents, and snapshots of its past."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..config import Config, tuning
from .nash import Table


class PoolState(NamedTuple):
    snapshots: list[int]
    results: dict[str, list[float]]
    """By opponent: the stakes that the learner won, and the number of comparisons."""
    staked: Mapping[str, float] = {}
    """By opponent: the sum of all stakes. Older checkpoints lack it, as their stakes were 1."""
    exploiters: Sequence[str] = ()
    """The names of the exploiters' snapshots."""
    table: dict[str, Any] | None = None


def snapshot_name(epoch: int) -> str:
    return f"epoch {epoch}"


def exploiter_name(number: int, epoch: int) -> str:
    return f"exploiter {number} of epoch {epoch}"


def is_snapshot(name: str) -> bool:
    return re.fullmatch(r"(exploiter \d+ of )?epoch \d+", name) is not None


def _epoch_of(name: str) -> int:
    return int(name.rpartition(" ")[2])


class Pool:
    def __init__(self, config: Config, fixed: Iterable[str]) -> None:
        self._config, self.fixed = config, list(fixed)
        self.restore(PoolState([], {}))

    def restore(self, state: PoolState) -> None:
        self.snapshots, self._exploiters = list(state.snapshots), list(state.exploiters)
        self._results, self._staked = dict(state.results), dict(state.staked)
        self.table = Table(state.table) if self._config.choice == "nash" else None

    @property
    def past(self) -> list[str]:
        """The names of all snapshots, the learner's and the exploiters'."""
        return [*map(snapshot_name, self.snapshots), *self._exploiters]

    def is_due(self, epoch: int) -> bool:
        return bool(self._config.pool_size) and epoch % self._config.snapshot_every == 0

    def end_epoch(self, epoch: int) -> list[str]:
        """The names of those who join the pool now: the learner and then each exploiter, or none.

        With a table, call `trim` once they have played their games in it.
        """
        if not self.is_due(epoch):
            return []
        exploiters = [exploiter_name(k + 1, epoch) for k in range(self._config.exploiters or 0)]
        self.snapshots.append(epoch)
        self._exploiters += exploiters
        joining = [snapshot_name(epoch), *exploiters]
        if self.table:
            self.table.add(joining)
        else:
            self.trim()
        return joining

    def trim(self) -> None:
        while len(past := self.past) > self._config.pool_size:
            leaving = self.table.drop_weakest() if self.table else min(past[::-1], key=_epoch_of)
            if leaving in self._exploiters:
                self._exploiters.remove(leaving)
            else:
                self.snapshots.remove(_epoch_of(leaving))
            self._results.pop(leaving, None)
            self._staked.pop(leaving, None)

    def record(self, name: str, wins: float, comparisons: float, stake: float = 1) -> None:
        """`wins` is the sum of the stakes won, and `stake` the mean of all."""
        if name in self.fixed or name in self.past:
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
        past, share = self.past, self._config.snapshot_share
        share = share if past and self.fixed else float(bool(past))
        chances: dict[str, float] = {}
        for names, total in (self.fixed, 1 - share), (past, share):
            x = np.array([self.win_rate(name) for name in names])
            odds = {"uniform": np.ones_like(x), "hard": (1 - x) ** 2, "even": x * (1 - x)}
            weights = odds.get(self._config.choice, odds["uniform"])
            if self.table and names is past:
                weights = np.array([self.table.mixture.get(name, 0) for name in past])
            chances |= dict(zip(names, (total * weights / weights.sum()).tolist(), strict=True))
        return chances

    def draw(self, random: np.random.Generator) -> dict[str, float]:
        """An epoch's few opponents and their chances, which on average are `chances()`.

        Few models mean large batches. Evenly spaced draws keep each epoch's mix near the mean.
        """
        chances, count = self.chances(), self._config.opponents_per_epoch
        if self._config.learner_share == 1:
            return {}
        if self.table:
            chances = {name: chance for name, chance in chances.items() if chance}
        if len(chances) <= count:
            return chances
        names, ends = list(chances), np.cumsum(list(chances.values()))
        points = (np.arange(count) + random.random()) / count
        picks = np.searchsorted(ends / ends[-1], points, "right")
        return {names[k]: n / count for k, n in enumerate(np.bincount(picks).tolist()) if n}

    def state(self) -> PoolState:
        results = list(self.snapshots), dict(self._results), dict(self._staked)
        return PoolState(
            *results, list(self._exploiters), self.table.state() if self.table else None
        )
