"""The search for a short tour: the host's side of kernels/tour.cl."""

import numpy as np

from ...._support.memory import check_memory
from ....compute import KernelDevice
from ... import tuning
from ...model.constraints import Reals
from ...model.permutations import Tour
from ...model.problem import Values
from ...search.budget import Budget
from ...search.start import Start
from .neighbours import choose_neighbours
from .replicas import PermutationReplicas


class TourSearch(PermutationReplicas):
    """A `CyclicMethod`. A sweep looks for moves at 100 cities, and one more for every 16."""

    def __init__(self, problem: Tour, device: KernelDevice, start: Start, budget: Budget) -> None:
        super().__init__(problem, device, start, rows=6)
        n, self._cycle = problem.n, 0
        check_memory(16 * n * n, "the search's distances")
        distance = problem.sign * problem.distance
        is_symmetric = _make_symmetric(distance)
        np.fill_diagonal(distance, np.inf)
        self.description = f"chains of 3-opt moves, {'' if is_symmetric else 'a'}symmetric"
        if not is_symmetric:
            _reduce(distance)
        # A kernel takes no empty array, so a lone city is its own neighbour.
        width = min(tuning.TOUR_NEIGHBOURS, n - 1)
        neighbours = np.zeros((n, max(width, 1)), np.int32)
        if width:
            neighbours[:] = choose_neighbours(distance, width, self._random)
        lengths = np.take_along_axis(distance, neighbours, axis=1)
        spans = (lengths[:, -1] - lengths[:, 0]) if width else np.zeros(1)
        cap = np.median(spans[spans > 0]) / 4 if spans.any() else np.float64(np.inf)
        first = _nearest_first(distance) if start.given is None else start.given
        arrays = device.share(distance), device.share(neighbours), device.share(lengths)
        sizes = np.int32(width), np.int32(is_symmetric)
        self._load("tour.cl", first, budget, *sizes, *arrays, lengths[:, 0].mean(), cap)

    def begin_cycle(self) -> None:
        self._cycle += 1
        self._take_adopted(row=1)  # a cycle begins at the best tour

    def advance(self, progress: float, sweeps: int, temperature: float | None) -> None:
        heat = tuning.TOUR_HEAT * (1 - progress) if temperature is None else 0
        self._launch(sweeps, np.int64(self._cycle), np.float64(temperature or 0), np.float64(heat))


def _make_symmetric(distance: Reals) -> bool:
    """Return whether it is symmetric but for rounding, which is then removed."""
    for i, row in enumerate(distance):
        there, back = row[:i], distance[:i, i].copy()
        if (there != back).any():
            if (abs(there - back) > 1e-14 * abs(back)).any():
                return False
            there[:] = back
    return True


def _nearest_first(distance: Reals) -> Values:
    """The tour that always goes on to the nearest city not yet visited."""
    tour, visited = np.zeros(len(distance), np.int64), np.zeros(len(distance))
    for k in range(1, len(tour)):
        visited[tour[k - 1]] = np.inf
        tour[k] = (distance[tour[k - 1]] + visited).argmin()
    return tour


def _reduce(distance: Reals) -> None:
    """Take a price off each row and column, so that the edges of short tours come near 0.

    All tours change by the same amount. The best prices are those that prove which choice of a
    successor for each city is the cheapest, and Bellman and Ford's rounds find them.
    """
    distance -= distance.min(axis=1, keepdims=True)
    distance -= distance.min(axis=0)
    if len(distance) > tuning.MOST_PRICED_CITIES:
        return
    from scipy.optimize import linear_sum_assignment  # slow to import

    cities, successors = linear_sum_assignment(distance)
    for _ in range(64):
        distance -= distance[cities, successors][:, None]
        lowest = distance.min(axis=0)
        if not lowest.any():
            return
        distance -= lowest
