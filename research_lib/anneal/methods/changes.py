"""Small random changes to the states of a constrained problem, in NumPy."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from ..model.constrained import ConstrainedProblem, QuadraticProgram
from ..model.constraints import Reals
from ..model.problem import Values


def random_changes(
    problem: ConstrainedProblem, random: np.random.Generator
) -> Callable[[Values], Values]:
    """A function that changes each of some rows of states, perhaps in place."""
    if isinstance(problem, QuadraticProgram):
        return _ChangeVariables(problem, random).apply
    return partial(_reorder, random)


def _reorder(random: np.random.Generator, states: Values) -> Values:
    """Take a stretch of each permutation, and swap its ends, reverse it or rotate it."""
    count, n = states.shape
    kind, shift, *ends = random.integers([[[3]], [[n]], [[n]], [[n]]], size=(4, count, 1))
    first, last, place = np.minimum(*ends), np.maximum(*ends), np.arange(n)
    is_end, is_inside = (place == first) | (place == last), (first <= place) & (place <= last)
    rotated = first + (place - first + shift) % (last - first + 1)
    source = np.where(kind == 2, rotated, first + last - place)
    moves = np.where(kind == 0, is_end, is_inside)
    return np.take_along_axis(states, np.where(moves, source, place), axis=1)


class _ChangeVariables:
    """Changes one variable of each state, and in most a second that shares a constraint with it."""

    def __init__(self, problem: QuadraticProgram, random: np.random.Generator) -> None:
        self._problem, self._random = problem, random
        # One more row holds every variable, so that any two can change together.
        rows = problem.constraints.matrix[:, : problem.n], sparse.csr_array(np.ones((1, problem.n)))
        self._by_row = sparse.vstack(rows, format="csr")
        self._by_variable = self._by_row.tocsc()

    def apply(self, states: Values) -> Values:
        problem, count = self._problem, len(states)
        first = self._random.integers(problem.n, size=count)
        row, coefficient = self._draw_entries(self._by_variable, first)
        second, other_coefficient = self._draw_entries(self._by_row, row)
        # Sizes are spread evenly on a log scale, for long jumps and fine steps alike.
        widths = (problem.high - problem.low)[np.array([first, second])] + 1
        steps = np.floor(widths ** self._random.random((2, count)))
        steps *= self._random.choice([-1, 1], (2, count))
        made = self._step(states, first, steps[0])
        keeps_row = -np.round(made * coefficient / other_coefficient)
        self._step(
            states,
            second,
            np.choose(self._random.integers(3, size=count), [0, steps[1], keeps_row]),
        )
        return states

    def _draw_entries(self, matrix: Any, lines: Values) -> tuple[Values, Reals]:
        entries = self._random.integers(matrix.indptr[lines], matrix.indptr[lines + 1])
        return matrix.indices[entries], matrix.data[entries]

    def _step(self, states: Values, variables: Values, steps: Reals) -> Values:
        """A step that starts at a bound and leads outside goes the other way."""
        problem, places = self._problem, (np.arange(len(states)), variables)
        old, low, high = states[places], problem.low[variables], problem.high[variables]
        steps = steps * (1 + problem.is_spin[variables])
        steps[old == np.where(steps > 0, high, low)] *= -1
        states[places] = np.clip(old + steps, low, high)
        return states[places] - old
