"""The payoff table of a pool's members, and the mixture of them that no member beats (PSRO)."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.optimize import linprog

from ..common import Array

_DRAWN_TABLES = 24
_FEWEST_GAMES = 8


def nash_mixture(leads: Array) -> Array:
    """Weights of the rows that hold their own against every column, if leads == -leads.T."""
    count = len(leads)
    # Scaled, as the solver's tolerances are absolute.
    losses = np.column_stack([leads / (abs(leads).max() or 1), -np.ones(count)])
    worst_loss, total = np.eye(count + 1)[-1], [[1] * count + [0]]
    bounds = [(0, None)] * count + [(None, None)]
    weights = linprog(worst_loss, losses, np.zeros(count), total, [1], bounds).x[:-1].clip(min=0)
    return weights / weights.sum()


class Table:
    """For each pair of members: their trials, and the sums of the row's lead and of its square."""

    def __init__(self, state: dict[str, Any] | None = None) -> None:
        state = state or {"members": [], "sums": np.zeros((3, 0, 0)), "weights": []}
        self.members: list[str] = list(state["members"])
        self._sums = np.array(state["sums"], float).reshape(3, *[len(self.members)] * 2)
        self.weights = np.array(state["weights"], float)

    def state(self) -> dict[str, Any]:
        sums, weights = self._sums.tolist(), self.weights.tolist()
        return {"members": list(self.members), "sums": sums, "weights": weights}

    @property
    def mixture(self) -> dict[str, float]:
        """The members that have any weight, with their weights."""
        return {m: w for m, w in zip(self.members, self.weights.tolist(), strict=True) if w > 0}

    def add(self, members: list[str]) -> None:
        self.members += members
        self._sums = np.pad(self._sums, [(0, 0), (0, len(members)), (0, len(members))])
        self.weights = np.append(self.weights, [1 / len(self.members)] * len(members))

    def drop_weakest(self) -> str:
        """Of those with least weight, the one that does worst against the mixture."""
        standing = self.weights + 1e-6 * self._leads() @ self.weights
        at = int(standing.argmin())
        self._sums = np.delete(np.delete(self._sums, at, 1), at, 2)
        self.weights = np.delete(self.weights, at) / (1 - self.weights[at])
        return self.members.pop(at)

    def fill(
        self, play: Callable[[str, str, int], Array], games: int, block: int, random: Generator
    ) -> None:
        """Plays about so many games, at most `block` at a time, and finds the mixture again.

        `play(first, second, games)` gives by how much the first did better in each independent
        trial. Pairs that have never met come first, then those that most settle the mixture.
        """
        if len(self.members) < 2:
            return
        new = [(i, j) for i, j in np.argwhere(self._sums[0] == 0).tolist() if i > j]
        each = min(max(games // 2 // max(len(new), 1), _FEWEST_GAMES), block)
        for i, j in new:
            self._record(i, j, play(self.members[i], self.members[j], each))
        self._solve(random)
        matter = self.weights + 0.25 / len(self.members)
        for _ in range((games - each * len(new)) // block):
            need = np.tril(np.outer(matter, matter) / (self._sums[0] + 1), -1)
            i, j = divmod(int(need.argmax()), len(need))
            self._record(i, j, play(self.members[i], self.members[j], block))
        self._solve(random)

    def _record(self, i: int, j: int, leads: Array) -> None:
        for sign, row, column in (1, i, j), (-1, j, i):
            self._sums[:, row, column] += len(leads), sign * leads.sum(), (leads**2).sum()

    def _leads(self) -> Array:
        return self._sums[1] / self._sums[0].clip(min=1)

    def _solve(self, random: Generator) -> None:
        """The mean of the equilibria of tables that the games so far could as well have given.

        That of the measured table alone would favour whoever was lucky.
        """
        games, leads = self._sums[0].clip(min=1), self._leads()
        errors = np.sqrt((self._sums[2] / games - leads**2).clip(min=0) / games)
        noise = np.tril(random.normal(size=(_DRAWN_TABLES, *leads.shape)), -1) * errors
        self.weights = np.mean([nash_mixture(leads + one - one.T) for one in noise], axis=0)
