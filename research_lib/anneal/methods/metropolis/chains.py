"""Metropolis chains in plain NumPy. `KernelChains` has the same methods."""

import numpy as np
from numpy.typing import NDArray

from ...encoding.arrays import Encoding, Integers
from ...model.problem import Bits
from .thresholds import METROPOLIS, SKIPPED, Rule


class NumpyChains:
    """Replicas of one encoded problem. Temperatures and energies are in the encoding's steps.

    It has no tables, cached fields or culling. It runs anywhere, and tests check the kernels by it.
    """

    compile_seconds = 0.0

    def __init__(self, encoding: Encoding, rule: Rule = METROPOLIS) -> None:
        self._rule, self._couplings = rule, encoding.couplings
        self._bias, self._is_dense, n = encoding.bias[:, None], encoding.is_dense, encoding.n
        if encoding.is_dense:
            self._blocks = [(np.array([i]), encoding.couplings[i : i + 1, :n]) for i in range(n)]
        else:
            self._blocks = [(b, encoding.couplings[b]) for b in _independent_blocks(encoding)]

    def natural_replicas(self) -> int:
        """How many replicas fill the device."""
        return 1 if self._is_dense else 8

    def start(self, states: Bits, seed: int) -> None:
        """Begin again, with one replica for each row."""
        self._random = np.random.default_rng(seed)
        self._x = states.T.astype(self._bias.dtype, order="C")
        twice = np.zeros(len(states), np.int64)
        for block, rows in self._blocks:
            fields = (self._bias[block] + rows @ self._x).astype(np.int64)
            twice += (self._x[block] * (self._bias[block] + fields)).sum(axis=0)
        self._energies = twice // 2
        self._best_x, self._best_energies = self._x.copy(), self._energies.copy()

    def run(self, temperatures: NDArray[np.float32], culls: Bits | None = None) -> Integers:
        """Sweep once at each temperature. Return each replica's lowest energy since `start`.

        `culls` marks the sweeps before which the worst replicas may become copies of the best.
        """
        x, rule, random = self._x, self._rule, self._random
        draw = random.logistic if rule.gibbs else random.exponential
        sweep = self._sweep_at_random if rule.random_order else self._sweep_in_order
        for temperature in temperatures:
            thresholds = temperature * draw(size=x.shape)
            if rule.skips and np.any(temperature):
                thresholds[(random.random(x.shape) < SKIPPED) & (temperature > 0)] = -np.inf
            sweep(thresholds)
            improved = self._energies < self._best_energies
            self._best_x[:, improved] = x[:, improved]
            self._best_energies[improved] = self._energies[improved]
        return self._best_energies.copy()

    def _sweep_in_order(self, thresholds: NDArray[np.float64]) -> None:
        x = self._x
        for block, rows in self._blocks:
            costs = (1 - 2 * x[block]) * (self._bias[block] + rows @ x)
            accepted = costs < thresholds[block]
            x[block] ^= accepted
            self._energies += (costs * accepted).sum(axis=0)

    def _sweep_at_random(self, thresholds: NDArray[np.float64]) -> None:
        x, replicas = self._x, np.arange(self._x.shape[1])
        drawn = self._random.integers(len(x), size=x.shape)
        for chosen, limits in zip(drawn, thresholds, strict=True):
            sums = self._couplings[chosen].multiply(x.T).sum(axis=1, dtype=np.int64)
            costs = (1 - 2 * x[chosen, replicas]) * (self._bias[chosen, 0] + sums)
            x[chosen, replicas] ^= costs < limits
            self._energies += costs * (costs < limits)

    def hold(self, temperatures: NDArray[np.float32], sweeps: int) -> tuple[Integers, Integers]:
        """Sweep each replica at a temperature of its own. Return its energy now, and its lowest."""
        lowest = self.run(np.broadcast_to(temperatures, (sweeps, len(temperatures))))
        return self._energies.copy(), lowest

    def states(self, best: bool) -> Bits:
        """Each replica's state now, or its best at the start or at the end of any sweep."""
        return (self._best_x if best else self._x).T != 0


def _independent_blocks(encoding: Encoding) -> list[NDArray[np.intp]]:
    """Cut a shuffled order into stretches without neighbours, which can flip together."""
    order = np.random.default_rng(0).permutation(encoding.n)
    rank = np.argsort(order)
    rows, columns = (rank[index] for index in encoding.couplings.tocoo().coords)
    latest_neighbour = np.full(encoding.n, -1)
    np.maximum.at(latest_neighbour, rows, np.where(columns < rows, columns, -1))
    cuts = [0]
    for position, neighbour in enumerate(latest_neighbour.tolist()):
        if neighbour >= cuts[-1]:
            cuts.append(position)
    return np.split(order, cuts[1:])
