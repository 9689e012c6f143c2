"""`ConstrainedProblem.score` for many states at once. The two may differ by rounding."""

import numpy as np

from .constrained import ConstrainedProblem, QuadraticProgram
from .constraints import Reals
from .permutations import Assignment, Tour
from .problem import Values
from .spans import in_parts

_NUMBERS_AT_ONCE = 2**17  # few enough to stay in the cache


def numbers_per_state(problem: ConstrainedProblem) -> int:
    """Roughly how many it takes to score one."""
    if isinstance(problem, QuadraticProgram):
        rows = problem.constraints
        return 1 + problem.n + problem.couplings.size + len(rows) + rows.matrix.nnz
    return 1 + problem.n ** (2 if isinstance(problem, Assignment) else 1)


def scores(problem: ConstrainedProblem, states: Values) -> Reals:
    """A row for each state."""
    parts = in_parts(states, max(1, _NUMBERS_AT_ONCE // numbers_per_state(problem)))
    return np.concatenate([np.column_stack(_scores(problem, part)) for part in parts])


def lowest(scored: Reals) -> Values:
    """Which of these rows is the best, or which in each table of such rows."""
    violation, energy = scored[..., 0], scored[..., 1]
    return np.where(violation == violation.min(-1, keepdims=True), energy, np.inf).argmin(-1)


def _scores(problem: ConstrainedProblem, states: Values) -> tuple[Reals, Reals]:
    violation = penalty = np.zeros(len(states))
    if isinstance(problem, Tour):
        value = problem.distance[states, np.roll(states, -1, axis=1)].sum(axis=1)
    elif isinstance(problem, Assignment):
        distances = problem.distance[states[:, :, None], states[:, None, :]]
        value = np.einsum("kij,ij->k", distances, problem.flow)
        if problem.costs is not None:
            value += problem.costs[np.arange(problem.n), states].sum(axis=1)
    else:
        assert isinstance(problem, QuadraticProgram)
        x, rows = states.astype(np.float64), problem.constraints
        value = np.einsum(
            "ki,ki->k", x, problem.linear + problem.squares * x + x @ problem.couplings
        )
        excess = rows.excess(states, problem.row_sizes, problem.tolerances)
        violation = excess @ rows.is_hard
        if rows.soft:
            weights, powers = np.transpose(list(rows.soft.values()))
            penalty = excess[:, list(rows.soft)] ** powers @ weights
    return violation, problem.sign * (problem.offset + value) + penalty
