"""The best distinct states that have been met, in the problem's own terms."""

import math
from itertools import islice
from typing import Any

import numpy as np

from ..model.constrained import ConstrainedProblem
from ..model.permutations import Tour
from ..model.problem import Problem, Values
from ..model.scores import scores

Score = tuple[float, float]  # the violation and the energy; the lower pair is the better
NO_SCORE = math.inf, math.inf
_ROUNDING, _MOST_TIES = 1e-9, 64


def score(problem: Problem, state: Values) -> Score:
    if isinstance(problem, ConstrainedProblem):
        return problem.score(state)
    return 0.0, sign_of(problem) * problem.value(state)


def sign_of(problem: Problem) -> int:
    return 1 if problem.sense == "min" else -1


class Solutions:
    """Up to `size` of them, best first. Of equals, the first to come stays ahead.

    A cut and its mirror image are one. So is a tour wherever it starts and, if its distances are
    symmetric, whichever way it runs.
    """

    def __init__(self, problem: Problem, size: int) -> None:
        self.problem, self.size = problem, size
        self.dtype: Any = np.int8 if problem.kind in ("qubo", "ising", "maxcut") else np.int64
        self._is_symmetric = isinstance(problem, Tour) and np.array_equal(
            problem.distance, problem.distance.T
        )
        self.members: dict[bytes, tuple[Score, Values]] = {}

    @property
    def best(self) -> Score:
        return next(iter(self.members.values()))[0] if self.members else NO_SCORE

    @property
    def worst(self) -> Score:
        """What a new state must beat."""
        is_full = len(self.members) == self.size
        return next(reversed(self.members.values()))[0] if is_full else NO_SCORE

    def states(self, count: int | None = None) -> Values:
        rows = [state for _, state in islice(self.members.values(), count)]
        return np.array(rows, self.dtype).reshape(len(rows), self.problem.n)

    def nearly_best(self) -> Values:
        """The best, and those that may be behind it only by the order of a sum."""
        first = islice(self.members.values(), _MOST_TIES)
        return self.states(sum(np.allclose(own, self.best, _ROUNDING, 0) for own, _ in first))

    def offer(self, states: Values, known: list[Score] | None = None) -> None:
        """Give their scores if they are `known`."""
        new: dict[bytes, int] = {}
        for k, key in enumerate(map(self._key, states)):
            if key not in self.members:
                new.setdefault(key, k)
        if not new:
            return
        rows = states[list(new.values())].astype(self.dtype)
        scored = self._scores(rows) if known is None else [known[k] for k in new.values()]
        worst = self.worst
        for key, own, row in zip(new, scored, rows, strict=True):
            if own < worst:
                self.members[key] = own, row.copy()
        self.members = dict(sorted(self.members.items(), key=lambda item: item[1][0])[: self.size])

    def _scores(self, rows: Values) -> list[Score]:
        problem = self.problem
        if len(rows) == 1:
            return [score(problem, rows[0])]
        if isinstance(problem, ConstrainedProblem):
            return [
                (off, energy) for off, energy in scores(problem, rows.astype(np.int64)).tolist()
            ]
        return [(0.0, energy) for energy in (sign_of(problem) * problem.value(rows)).tolist()]

    def _key(self, state: Values) -> bytes:
        if self.dtype is np.int8:
            return np.packbits(
                state == (state[:1] if self.problem.kind == "maxcut" else 1)
            ).tobytes()
        if isinstance(self.problem, Tour) and len(state):
            state = np.roll(state, -state.argmin())
            if self._is_symmetric and len(state) > 2 and state[1] > state[-1]:
                state[1:] = state[:0:-1].copy()
        return state.astype(np.int64).tobytes()
