"""Follows a search in the problem's own terms: history, target, progress bar and best state."""

import math
import sys
from time import perf_counter

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from .chains import Bits
from .encode import Encoding
from .model.problem import Problem
from .recombine import Population

# How far off, in typical errors, the energy of a rounded problem is taken to be at worst.
_NOISE_MARGIN = 6
# A value meets a target that it misses by less than these shares: of the sizes of its terms, as
# the order of a float64 sum can do, or of the target, as a result's 12 printed digits can do.
_SUM_ERROR, _PRINTING_ERROR = 1e-14, 5e-12


class Tracker:
    def __init__(
        self,
        problem: Problem,
        encoding: Encoding,
        population: Population,
        target: float | None,
        began: float,
    ) -> None:
        self._problem, self._population, self._target = problem, population, target
        self._began = began
        self._sign = 1 if problem.sense == "min" else -1
        self._step = self._sign * encoding.unit
        self._margin = _NOISE_MARGIN * encoding.noise
        # The encoding's energy is zero where every variable is low.
        self._zero = problem.offset
        if problem.kind == "ising":
            self._zero += float(problem.couplings.sum(dtype=np.float64) - problem.linear.sum())
        if target is not None:
            sizes = np.abs(encoding.bias, dtype=np.float64).sum() + encoding.stiffness.sum(
                dtype=float
            )
            self._most_error = self._error(2 * encoding.unit * float(sizes) + abs(self._zero))
        self._energies = np.zeros(0, np.int64)
        self._lowest = math.inf
        self._history: list[tuple[float, float]] = []
        self._values: dict[bytes, float] = {}
        self._reached = False

    @property
    def estimate(self) -> float:
        return self._zero + self._step * self._lowest

    def update(self, energies: NDArray[np.int64]) -> bool:
        """Note each replica's lowest energy. Return whether the target has been reached."""
        before, self._energies = self._energies, energies.copy()
        lowest = int(energies.min())
        is_lower = lowest < self._lowest
        if is_lower:
            self._lowest = lowest
            self._history.append((perf_counter() - self._began, self.estimate))
        if self._target is not None and not self._reached:
            # Where energies are rounded, a replica that seems a little worse may be the better.
            is_close = energies - lowest <= 2 * self._margin
            if is_lower or (self._margin and (is_close & (energies < before)).any()):
                self._reached = self._meets(self._target)
        return self._reached

    def _meets(self, target: float) -> bool:
        slack = (self._margin + 0.5) * abs(self._step) + self._most_error
        if self._sign * (self.estimate - target) > slack:
            return False
        state, value = self.best(self._population.states(best=True))
        miss = self._sign * (value - target)
        if miss <= 2 * math.ulp(value):
            return True
        # Exact values lie whole steps apart, and the next one is not a rounding of this one.
        if miss > self._most_error or (not self._margin and miss > abs(self._step) / 4):
            return False
        return miss <= self._error(self._problem._size_of_terms(state))

    def _error(self, size_of_terms: float) -> float:
        return max(_SUM_ERROR * size_of_terms, _PRINTING_ERROR * abs(self._target or 0))

    def best(self, states: Bits, starts: Bits | None = None) -> tuple[NDArray[np.int8], float]:
        """The best of these states by the user's own coefficients, and its value.

        If rounding has made one of the `starts` look worse than it is, it is put back in `states`.
        """
        if self._margin:
            close = np.flatnonzero(self._energies - self._energies.min() <= 2 * self._margin)
        else:
            close = self._energies.argmin(keepdims=True)
        candidates = {np.packbits(states[k]).tobytes(): k for k in close.tolist()}
        self._values = {
            key: self._values.get(key) or self._problem.value(self._problem._from_bits(states[k]))
            for key, k in candidates.items()
        }
        key = min(self._values, key=lambda key: self._sign * self._values[key])
        row, value = candidates[key], self._values[key]
        if starts is not None:
            starts = np.atleast_2d(starts)
            start_values = self._problem.value(self._problem._from_bits(starts))
            first = int(np.argmin(self._sign * start_values))
            start_value = self._problem.value(self._problem._from_bits(starts[first]))
            if self._sign * start_value < self._sign * value:
                states[first], row, value = starts[first], first, start_value
        return self._problem._from_bits(states[row].copy()), value

    def history(self, value: float) -> NDArray[np.float64]:
        """Rows of (seconds, best value so far), ending with now and the exact `value`."""
        rows = np.array([*self._history, (perf_counter() - self._began, value)])
        # Estimates from rounded coefficients must not overshoot it.
        rows[:, 1] = self._sign * np.maximum(self._sign * rows[:, 1], self._sign * value)
        return rows


def progress_bar(wanted: bool | None) -> "tqdm[None]":
    """A bar from 0 to 1. Unasked, it shows only in terminals and notebooks, after a second."""
    in_notebook = "ipykernel" in sys.modules
    return tqdm(
        total=1.0,
        desc="annealing",
        bar_format="{desc} {percentage:3.0f}% |{bar}| {elapsed}{postfix}",
        # Notebooks paint stderr red, as if something were wrong.
        file=sys.stdout if in_notebook else sys.stderr,
        disable=(False if in_notebook else None) if wanted is None else not wanted,
        delay=0 if wanted else 1,
        leave=bool(wanted),
        miniters=0,
    )
