"""The best state so far, judged by the user's own coefficients, and whether it meets the target."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ..encoding.arrays import Encoding, Integers
from ..model.objective import Objective
from ..model.problem import Bits

# How far off, in typical errors, the energy of a rounded problem is taken to be at worst.
_NOISE_MARGIN = 6
# A value meets a target that it misses by less than these shares: of the sizes of its terms, as
# the order of a float64 sum can do, or of the target, as a result's 12 printed digits can do.
SUM_ERROR, PRINTING_ERROR = 1e-14, 5e-12


class BestSoFar:
    """Follows the replicas' energies. It asks for their `states` only to check a target."""

    def __init__(
        self, objective: Objective, encoding: Encoding, states: Callable[[], Bits]
    ) -> None:
        self._objective, self._encoding, self._states = objective, encoding, states
        self._sign, self._zero = objective.convention.sign, objective.value_at_zero()
        self._margin = _NOISE_MARGIN * encoding.noise
        self._energies: Integers = np.zeros(0, np.int64)
        self._lowest = math.inf
        self._history: list[tuple[float, float]] = []
        self._values: dict[bytes, float] = {}

    @property
    def estimate(self) -> float:
        """The best value, up to the encoding's rounding."""
        return self._zero + self._sign * self._encoding.unit * self._lowest

    @property
    def summary(self) -> str:
        return f"best {self.estimate:.10g}"

    def update(self, energies: Integers, seconds: float) -> bool:
        """Note each replica's lowest energy. Return whether the best value may have changed."""
        before, self._energies = self._energies, energies.copy()
        if (lowest := int(energies.min())) < self._lowest:
            self._lowest = lowest
            self._history.append((seconds, self.estimate))
            return True
        return bool(self._margin and (self._may_be_best() & (energies < before)).any())

    def _may_be_best(self) -> Bits:
        """Where energies are rounded, a replica that seems a little worse may be the better."""
        return self._energies - self._energies.min() <= 2 * self._margin

    def meets(self, target: float) -> bool:
        unit, most_error = self._encoding.unit, self._error(self._size_of_all_terms, target)
        if self._sign * (self.estimate - target) > (self._margin + 0.5) * unit + most_error:
            return False
        state, value = self.pick(self._states())
        miss = self._sign * (value - target)
        if miss <= 2 * math.ulp(value):
            return True
        # With an exact encoding, a miss of a good part of a step is real, and not a rounding error.
        if miss > most_error or (not self._margin and miss > unit / 4):
            return False
        return miss <= self._error(self._objective.size_of_terms(state), target)

    @cached_property
    def _size_of_all_terms(self) -> float:
        encoding = self._encoding
        steps = np.abs(encoding.bias, dtype=float).sum() + encoding.stiffness.sum(dtype=float)
        return 2 * encoding.unit * float(steps) + abs(self._zero)

    @staticmethod
    def _error(size_of_terms: float, target: float) -> float:
        return max(SUM_ERROR * size_of_terms, PRINTING_ERROR * abs(target))

    def pick(self, states: Bits, starts: Bits | None = None) -> tuple[Bits, float]:
        """The best of these states, and its value.

        If rounding has made one of the `starts` look worse than it is, it is put back in `states`.
        """
        value_of, best_of = self._objective.value, self._objective.convention.best
        close = np.flatnonzero(self._may_be_best())[: None if self._margin else 1]
        rows = {np.packbits(states[row]).tobytes(): row for row in close.tolist()}
        self._values = {
            key: self._values.get(key) or value_of(states[row]) for key, row in rows.items()
        }
        key = min(self._values, key=lambda key: self._sign * self._values[key])
        row, value = rows[key], self._values[key]
        if starts is not None:
            starts = np.atleast_2d(starts)
            first = best_of(value_of(starts))
            if self._sign * (start_value := value_of(starts[first])) < self._sign * value:
                states[first], row, value = starts[first], first, start_value
        return states[row].copy(), value

    def history(self, seconds: float, value: float) -> NDArray[np.float64]:
        """Rows of (seconds, best value so far), ending with this moment and the exact `value`."""
        rows = np.array([*self._history, (seconds, value)])
        # Estimates from rounded coefficients must not overshoot it.
        rows[:, 1] = self._sign * np.maximum(self._sign * rows[:, 1], self._sign * value)
        return rows
