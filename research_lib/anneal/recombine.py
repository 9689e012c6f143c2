"""Takes the best parts of several states of a sparse problem.

On a large sparse graph each replica is good in some regions and poor in others. The variables on
which two states differ fall into connected clusters that share no coupling, so each cluster can be
taken from whichever state has it better. This is partition crossover (Tinos, Whitley and Chicano,
2015).
"""

from time import perf_counter

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .chains import Bits, Chains
from .encode import Encoding, Integers


class Population:
    """Chains, in which the best replica's best state can take parts from the others."""

    def __init__(self, chains: Chains, encoding: Encoding, replicas: int) -> None:
        self._chains, self._encoding = chains, encoding
        self.replicas, self.n = replicas, len(encoding.bias)
        self.is_dense = encoding.is_dense
        # What one partner costs, within a factor of two.
        self.partner_seconds = 3e-4 + 4e-8 * encoding.couplings.size
        self._child: tuple[int, Bits, int] | None = None  # its row, state and energy

    def run(
        self, temperatures: NDArray[np.float32], culls: Bits | None = None
    ) -> NDArray[np.int64]:
        self._energies = self._chains.run(temperatures, culls)
        if self._child is not None:
            row, _, energy = self._child
            if energy < self._energies[row]:
                self._energies[row] = energy
            else:
                self._child = None
        return self._energies

    def hold(self, temperatures: NDArray[np.float32], sweeps: int) -> tuple[Integers, Integers]:
        return self._chains.hold(temperatures, sweeps)

    def states(self, best: bool) -> Bits:
        states = self._chains.states(best)
        if best and self._child is not None:
            states[self._child[0]] = self._child[1]
        return states

    def recombining_pays(self, deadline: float) -> bool:
        """Whether one partner gains much, beside the spread among replicas.

        It gains one to three spreads on plane lattices, and under 0.3 on random graphs and cubes.
        """
        lowest, spread = self._energies.min(), self._energies.std()
        return bool(lowest - self.improve(1, deadline).min() > 0.6 * spread)

    def improve(self, partners: int, deadline: float) -> NDArray[np.int64]:
        """Recombine with up to this many replicas, the best first. Return all best energies."""
        if partners > 0:
            states = self.states(best=True)
            row, *others = np.argsort(self._energies, kind="stable")[: 1 + partners].tolist()
            state, patience = states[row].copy(), 3
            for other in others:
                if patience == 0 or perf_counter() + 2 * self.partner_seconds > deadline:
                    break
                state, change = recombine(self._encoding, state, states[other])
                patience += 3 if change else -1
                self._child = row, state, int(self._energies[row]) + change
                self._energies[row] += change
        return self._energies


def recombine(encoding: Encoding, state: Bits, other: Bits) -> tuple[Bits, int]:
    """Return `state` with the clusters flipped that improve it, and the change in energy."""
    graph, n = encoding.couplings, len(state)
    differs = state ^ other
    degrees = np.diff(graph.indptr)
    # Clusters on which the states agree are tried too: a cut and its mirror image are one cut.
    inside = np.repeat(differs, degrees) == differs.take(graph.indices)
    kept = np.flatnonzero(inside)
    row_start = np.append(np.int32(0), np.cumsum(inside, dtype=np.int32)).take(graph.indptr)
    within = sparse.csr_array((graph.data.take(kept), graph.indices.take(kept), row_start), (n, n))
    # The graph is symmetric, so its strong components are the plain ones, found with no transpose.
    count, cluster = connected_components(within, connection="strong")

    step = 1 - 2 * state.astype(np.int64)
    fields = (encoding.bias + graph @ state.astype(encoding.bias.dtype)).astype(np.int64)
    twice = np.zeros(count, np.int64)
    np.add.at(twice, cluster, step * (2 * fields + within @ step))
    gains = np.minimum(twice // 2, 0)
    side = np.zeros(count, np.bool_)
    side[cluster] = differs
    # Clusters of the two sorts touch, so only one sort can be flipped at a time.
    chosen = side if gains[side].sum() <= gains[~side].sum() else ~side
    return state ^ (chosen & (gains < 0)).take(cluster), int(gains[chosen].sum())
