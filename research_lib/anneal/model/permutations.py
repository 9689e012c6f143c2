"""Problems whose state is a permutation: quadratic assignment, and the travelling salesman's."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ..._support.memory import check_memory
from .constrained import ConstrainedProblem
from .constraints import Reals
from .limits import check_places
from .numbers import ALLOWED, as_real, check_sense, first_bad
from .problem import Problem, States, Values, to_array
from .tables import is_pandas, square_table


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PermutationProblem(ConstrainedProblem):
    distance: Reals

    def check_states(self, state: States) -> Values:
        values = as_real(to_array(self, state), "a state")
        if (np.sort(values) != np.arange(self.n)).any():
            raise ValueError(f"a state must hold each number from 0 to {self.n - 1} once")
        return values.astype(np.int64)

    def score(self, state: Values) -> tuple[float, float]:
        return 0.0, self.sign * float(self.terms(state).sum())


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Assignment(PermutationProblem):
    flow: Reals
    costs: Reals | None = None  # of each facility at each place, added to the value

    def terms(self, state: Values) -> Reals:
        own = np.empty(0) if self.costs is None else self.costs[np.arange(self.n), state]
        pairs = self.flow * self.distance[np.ix_(state, state)]
        return np.concatenate([pairs.ravel(), own, [self.offset]])

    def _size(self) -> str:
        return f"{self.n:,} facilit{'y' if self.n == 1 else 'ies'}"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Tour(PermutationProblem):
    def terms(self, state: Values) -> Reals:
        return np.append(self.distance[state, np.roll(state, -1)], self.offset)

    def _size(self) -> str:
        return f"{self.n:,} cit{'y' if self.n == 1 else 'ies'}"


def qap(flow: Any, distance: Any, *, sense: str = "min") -> Problem:
    """Make the quadratic assignment problem: give each facility a place of its own.

    ``state[i]`` is the place of facility i, from 0. The value is the sum, over all i and j, of
    ``flow[i, j] * distance[state[i], state[j]]``.

    Parameters
    ----------
    flow : matrix
        Between facilities: a square array, a pandas table or a SciPy sparse matrix. It is copied.
    distance : matrix
        Between places, of the same size. Neither matrix need be symmetric.
    sense : {"min", "max"}
        Whether a lower or a higher value is better.

    Returns
    -------
    Problem
        For `solve`. It keeps the matrices as ``flow`` and ``distance``.

    Examples
    --------
    >>> from research_lib import anneal
    >>> flow = [[0, 5, 1], [0, 0, 0], [0, 0, 0]]
    >>> distance = [[0, 1, 3], [1, 0, 2], [3, 2, 0]]
    >>> result = anneal.solve(anneal.qap(flow, distance), sweeps=100)
    >>> result.value, result.state
    (7.0, array([1, 0, 2]))
    """
    flow, distance = _square(flow, "flow"), _square(distance, "distance")
    if len(flow) != len(distance):
        raise ValueError(
            f"flow has {len(flow):,} facilities and distance has {len(distance):,} places: "
            "they must be as many. A facility with no flow leaves a place empty"
        )
    return Assignment("qap", *_no_terms(len(flow), sense), flow=flow, distance=distance)


def tsp(distances: Any, *, sense: str = "min") -> Problem:
    """Make the travelling salesman's problem: the shortest round trip through all cities.

    A state is the order of visits, from 0. Its value includes the way back to the first city.

    Parameters
    ----------
    distances : matrix
        From the row's city to the column's: a square array, a pandas table or a SciPy sparse
        matrix, whose missing entries are 0. It need not be symmetric, and its diagonal is ignored.
        To forbid a road, give it a length such as 1e30. It is copied.
    sense : {"min", "max"}
        Whether a shorter or a longer tour is better.

    Returns
    -------
    Problem
        For `solve`. It keeps the matrix as ``distance``.

    Examples
    --------
    >>> from scipy.spatial.distance import cdist
    >>> from research_lib import anneal
    >>> corners = [(0, 0), (4, 3), (0, 3), (4, 0)]
    >>> anneal.solve(anneal.tsp(cdist(corners, corners)), sweeps=100).value
    14.0
    """
    distance = _square(distances, "distances", has_diagonal=False)
    return Tour("tsp", *_no_terms(len(distance), sense), distance=distance)


def _no_terms(n: int, sense: str) -> tuple[Any, ...]:
    return check_sense(sense), np.zeros(n), sparse.csr_array((n, n)), 0.0, range(n)


def _square(source: Any, name: str, has_diagonal: bool = True) -> Reals:
    if is_pandas(source, 2):
        source, _ = square_table(source, name)
    matrix: Any = source if sparse.issparse(source) else as_real(source, name)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"{name} must be a square matrix, not of shape {matrix.shape}")
    n = matrix.shape[0]
    check_places(n)
    check_memory(8 * n * n, f"a copy of {name}")
    dense = as_real(matrix.toarray(), name) if sparse.issparse(matrix) else matrix
    copy = dense.astype(np.float64, order="C")
    if not has_diagonal:
        np.fill_diagonal(copy, 0)
    if (bad := first_bad(copy)) is not None:
        raise ValueError(f"{name}{list(divmod(bad, n))} is {copy.flat[bad]}: {ALLOWED}")
    return copy
