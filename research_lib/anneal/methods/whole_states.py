"""The constrained search in NumPy alone. It is slow, as it scores each proposal as a whole state.

In a sweep, each replica draws a few changes of its state, and takes one of them or stays.
"""

import numpy as np

from ..._support.memory import check_memory
from ..model.constrained import ConstrainedProblem, QuadraticProgram
from ..model.constraints import Reals
from ..model.problem import Values
from ..model.scores import lowest, numbers_per_state, scores
from ..search.cycles import CyclicMethod
from ..search.start import Start
from .changes import random_changes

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
        self._change = random_changes(problem, self._random)
        first = problem.nearest_to_zero if isinstance(problem, QuadraticProgram) else np.arange(n)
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

    def adopt(self, state: Values) -> None:
        self._states = np.vstack([state, self._states[1:]])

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
