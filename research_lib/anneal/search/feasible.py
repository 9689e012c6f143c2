"""The best state so far of a constrained problem, where a feasible state beats any other."""

import math
from collections.abc import Callable

import numpy as np

from ..model.constrained import ConstrainedProblem, QuadraticProgram
from ..model.constraints import LARGEST_EXACT, Reals
from ..model.problem import Values
from .best import PRINTING_ERROR, SUM_ERROR

# A search keeps running sums, which can drift by this share of the values that it has met.
_DRIFT = 1e-6


class BestFeasible:
    """Follows the replicas' scores. It asks for their `states` only to check a target."""

    def __init__(self, problem: ConstrainedProblem, states: Callable[[], Values]) -> None:
        self._problem, self._states = problem, states
        self._lowest, self._largest = (math.inf, math.inf), 0.0
        self._history: list[tuple[float, float]] = []

    @property
    def summary(self) -> str:
        violation, energy = self._lowest
        if violation:
            return f"none feasible, off by {violation:.6g}"
        return f"best {self._problem.sign * energy:.10g}"

    def update(self, energies: Reals, seconds: float) -> bool:
        violation, energy = min(energies.tolist())
        self._largest = max(self._largest, abs(energy))
        if not (violation, energy) < self._lowest:
            return False
        self._lowest = violation, energy
        if not violation:
            self._history.append((seconds, energy))
        return not violation

    def meets(self, target: float) -> bool:
        goal = self._problem.sign * target
        if self._lowest[1] - goal > _DRIFT * max(self._largest, abs(goal), 1):
            return False
        state = min(self._states(), key=self._problem.score)
        violation, energy = self._problem.score(state)
        if violation or energy <= goal:
            return not violation
        terms = self._problem.terms(state)
        size = abs(terms).sum()
        if size < LARGEST_EXACT and not (terms % 1).any() and energy - goal > 0.25:
            return False  # whole numbers add up exactly, so this miss is real
        return bool(energy - goal <= max(SUM_ERROR * size, PRINTING_ERROR * abs(target)))

    def pick(self, states: Values, starts: Values | None) -> tuple[Values, float]:
        """The best of these states and its value. A better start is put back in `states`."""
        scores = [self._problem.score(state) for state in states]
        for row, start in enumerate([] if starts is None else np.atleast_2d(starts)):
            if (score := self._problem.score(start)) < scores[row]:
                states[row], scores[row] = start, score
        if min(scores)[0] and isinstance(self._problem, QuadraticProgram):
            # A search that was cut short may not have found that choosing nothing is allowed.
            nothing = self._problem.nearest_to_zero
            if not (score := self._problem.score(nothing))[0]:
                states[0], scores[0] = nothing, score
        best = scores.index(min(scores))
        return states[best].copy(), self._problem.sign * scores[best][1] + 0.0

    def history(self, seconds: float, value: float) -> Reals:
        """Rows of (seconds, best feasible value so far), ending with this moment and `value`."""
        sign = self._problem.sign
        rows = np.array([*self._history, (seconds, sign * value)])
        rows[:, 1] = sign * np.maximum(rows[:, 1], sign * value)  # no estimate may overshoot it
        return rows
