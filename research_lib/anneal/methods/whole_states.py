"""The constrained search in NumPy alone. It is slow, as it scores each proposal as a whole state.

In a sweep, each replica draws a few changes of its state, and takes one of them or stays.
"""

from typing import Any

import numpy as np
from scipy import sparse

from ..._support.memory import check_memory
from ..model.constrained import ConstrainedProblem, QuadraticProgram
from ..model.constraints import Reals
from ..model.problem import Values
from ..model.scores import lowest, numbers_per_state, scores
from ..search.cycles import CyclicMethod
from ..search.start import Start

_MOST_PROPOSALS = 32  # for a replica in a sweep
_NUMBERS_PER_SWEEP = 2**21  # a large model gets fewer proposals, so that a sweep stays short
_WEIGHT_STEP, _WEIGHT_RANGE = 1.5, 1e3


class WholeStates(CyclicMethod):
    description = "whole states, scored in NumPy"

    def __init__(self, problem: ConstrainedProblem, start: Start) -> None:
        self._problem, self._random = problem, np.random.default_rng(start.stream)
        shape = replicas, n = start.replicas or 1, problem.n
        affordable = _NUMBERS_PER_SWEEP // (replicas * numbers_per_state(problem))
        self._proposals = min(max(affordable, 1), _MOST_PROPOSALS)
        check_memory(64 * (self._proposals + 1) * replicas * n, f"{replicas:,} replicas")
        if isinstance(problem, QuadraticProgram):
            self._change = _ChangeVariables(problem, self._random).apply
            first = problem.nearest_to_zero
        else:
            self._change, first = self._reorder, np.arange(n)
        self._states = np.broadcast_to(first if start.given is None else start.given, shape).copy()
        self._best = self._states, scores(problem, self._states)

    def begin_cycle(self) -> None:
        """Take the temperatures and the first weight from what changes cost where replicas are."""
        _, scored = self._propose()
        violations, values = (
            costs[costs > 0] if costs.any() else np.ones(1)
            for costs in abs(scored - scored[:, :1]).T
        )
        self._hot, self._cold = values.mean(), max(values.min() / 4, values.mean() / 1e6)
        self._first_weight = values.mean() / violations.mean()
        self._weights = np.ones(len(self._states))  # of violation, as multiples of the first

    def advance(self, progress: float, sweeps: int, temperature: float | None) -> None:
        if temperature is None:
            temperature = self._hot * (self._cold / self._hot) ** progress
        each = np.arange(len(self._states))
        # The more variables, the more sweeps it takes to come upon the right change.
        step = _WEIGHT_STEP ** min(1, self._proposals / (2 * self._problem.n))
        for _ in range(sweeps):
            states, scored = self._propose()
            # In one assignment, which Ctrl-C cannot split.
            self._best = self._better(states[each, (k := lowest(scored))], scored[each, k])
            violation, energy = np.moveaxis(scored - scored[:, :1], -1, 0)
            costs = energy + self._first_weight * self._weights[:, None] * violation
            # Gumbel noise makes the lowest a draw with the odds exp(-cost / temperature).
            taken = (costs - temperature * self._random.gumbel(size=costs.shape)).argmin(axis=1)
            self._weights[scored[each, taken, 0] == 0] /= step
            self._weights[(scored[:, 0, 0] > 0) & (violation[each, taken] >= 0)] *= step
            # A replica that no weight has moved takes any change, and the first weight again.
            is_stuck = abs(np.log(self._weights)) > np.log(_WEIGHT_RANGE)
            taken[is_stuck] = self._weights[is_stuck] = 1
            self._states = states[each, taken]

    def best_scores(self) -> Reals:
        return self._best[1]

    def best_states(self) -> Values:
        return self._best[0].copy()

    def states(self) -> Values:
        return self._states

    def _propose(self) -> tuple[Values, Reals]:
        """For each replica, its state and then the changed ones, and the scores of them all."""
        shape = len(self._states), self._proposals + 1, -1
        states = self._change(np.repeat(self._states, shape[1], axis=0))
        states[:: shape[1]] = self._states
        return states.reshape(shape), scores(self._problem, states).reshape(shape)

    def _better(self, states: Values, scored: Reals) -> tuple[Values, Reals]:
        is_new = lowest(np.stack([self._best[1], scored], axis=1))[:, None] == 1
        return np.where(is_new, states, self._best[0]), np.where(is_new, scored, self._best[1])

    def _reorder(self, states: Values) -> Values:
        """Take a stretch of each permutation, and swap its ends, reverse it or rotate it."""
        count, n = states.shape
        kind, shift, *ends = self._random.integers([[[3]], [[n]], [[n]], [[n]]], size=(4, count, 1))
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
