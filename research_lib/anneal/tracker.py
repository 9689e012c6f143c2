"""Follows a search in the problem's own terms: history, target, progress bar and best state."""

import math
import sys
from time import perf_counter

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from .chains import Bits
from .encode import Encoding
from .problem import Problem
from .recombine import Population

# How far off, in typical errors, the energy of a rounded problem is taken to be at worst.
_NOISE_MARGIN = 6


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
        self._energies = energies
        lowest = int(energies.min())
        if lowest < self._lowest:
            self._lowest = lowest
            self._history.append((perf_counter() - self._began, self.estimate))
            if self._target is not None and not self._reached:
                slack = self._margin + 0.5 + 1e-14 * abs(self._zero / self._step)
                if (self.estimate - self._target) / self._step <= slack:
                    _, value = self.best(self._population.states(best=True))
                    # To differ from the target only by the order of a float64 sum is to meet it.
                    self._reached = self._sign * (value - self._target) <= 1e-14 * abs(value)
        return self._reached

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
