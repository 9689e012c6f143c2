"""The few cities to which a tour's moves try to join each city."""

import numpy as np

from ...model.constraints import Reals
from ...model.problem import Values


def choose_neighbours(distance: Reals, width: int, random: np.random.Generator) -> Values:
    """A row of `width` cities for each, the nearest first. The diagonal must be infinite.

    Half are the nearest. Those alone would never leave a cluster, so the rest are the edges that
    would add least to a minimum spanning tree: Helsgaun's alpha-nearness.
    """
    n, half = len(distance), width // 2
    order, links = _spanning_order(distance)
    neighbours = np.empty((n, width), np.int64)
    shuffled = np.tile(random.permutation(n), 2)
    replaced = np.zeros(n)
    for k, city in enumerate(order):
        # An edge would replace the longest on the tree's path between its ends. In Prim's order,
        # that is the longest link between them.
        replaced[order[k + 1 :]] = np.maximum.accumulate(links[k + 1 :])
        replaced[order[:k][::-1]] = np.maximum.accumulate(links[k:0:-1])
        others = shuffled[k : k + n]  # so that ties do not all go to the same cities
        row = distance[city].take(others)
        added = row - replaced.take(others)
        added[np.argpartition(row, half)[:half]] = -np.inf
        chosen = np.argpartition(added, width)[:width]
        neighbours[city] = others[chosen[np.argsort(row[chosen])]]
    return neighbours


def _spanning_order(distance: Reals) -> tuple[Values, Reals]:
    """The order in which Prim's algorithm takes the cities, and the length of each one's link."""
    n = len(distance)
    order, links = np.zeros(n, np.int64), np.zeros(n)
    nearest, taken = np.full(n, np.inf), np.zeros(n)
    for k in range(1, n):
        taken[order[k - 1]] = np.inf
        nearest = np.minimum(nearest, distance[order[k - 1]]) + taken
        order[k] = nearest.argmin()
        links[k] = nearest[order[k]]
    return order, links
