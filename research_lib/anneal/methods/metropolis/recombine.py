"""Takes the best parts of several states of a sparse problem.

On a large sparse graph each replica is good in some regions and poor in others. The variables on
which two states differ fall into connected clusters that share no coupling, so each cluster can be
taken from whichever state has it better. This is partition crossover (Tinos, Whitley and Chicano,
2015).
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ... import tuning
from ...encoding.arrays import Encoding, Integers
from ...model.problem import Bits


class Recombiner:
    """Improves the best replica's best state with parts of the others.

    The chains do not get this `child` back. It stands in for that replica until it is beaten.
    """

    def __init__(self, encoding: Encoding) -> None:
        self._encoding = encoding
        by_size = tuning.PARTNER_SECONDS_PER_COUPLING * encoding.couplings.size
        self.partner_seconds = tuning.PARTNER_SECONDS + by_size
        self._child: tuple[int, Bits, int] | None = None  # its row, state and energy

    def with_child(self, energies: Integers) -> Integers:
        """Take the replicas' lowest energies, and put the child's among them if it is lower."""
        self.energies = energies
        if self._child is not None:
            row, _, energy = self._child
            if energy < energies[row]:
                energies[row] = energy
            else:
                self._child = None
        return energies

    def states_with_child(self, states: Bits) -> Bits:
        if self._child is not None:
            states[self._child[0]] = self._child[1]
        return states

    def improve(self, states: Bits, partners: int, seconds_left: Callable[[], float]) -> None:
        """Recombine with up to this many replicas, the best first, for as long as that gains."""
        row, *others = np.argsort(self.energies, kind="stable")[: 1 + partners].tolist()
        state, patience = states[row].copy(), 3
        for other in others:
            if patience == 0 or seconds_left() < 2 * self.partner_seconds:
                break
            state, change = recombine(self._encoding, state, states[other])
            patience += 3 if change else -1
            self._child = row, state, int(self.energies[row]) + change
            self.energies[row] += change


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
    # Clusters that differ are coupled to clusters that agree, so only one sort can be flipped.
    chosen = side if gains[side].sum() <= gains[~side].sum() else ~side
    return state ^ (chosen & (gains < 0)).take(cluster), int(gains[chosen].sum())
