"""The best states of a race, which its entrants share."""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ..encoding.arrays import Encoding
from ..model.problem import Bits
from .race import Found


class BestStates:
    """A fixed number of rows, best first. `finder` names the entrant that first had the best.

    An offer's states stay on their device until they are needed, or are about to be replaced.
    If it `joins`, each connected component comes from whichever state has it best.
    """

    def __init__(self, encoding: Encoding, name: str, first: Found, joins: bool = True) -> None:
        self._joins = joins and not encoding.is_dense
        self._encoding, self._rows, self.finder = encoding, len(first.energies), name
        self._offers: dict[object, Found] = {None: first}
        self._energies = np.empty(0, np.int64)
        self._states = np.empty((0, encoding.n), np.bool_)
        self.energies = np.sort(first.energies)

    def offer(self, name: str, source: object, found: Found) -> None:
        """An offer replaces the one before it from the same `source`."""
        self._offers[source] = found
        if found.ends_run:
            if self._members is not None:
                self._offers[self] = self._join_components(self._members, found)
            self._gather()
        offered = (offer.energies for offer in self._offers.values())
        energies = np.sort(np.concatenate([self._energies, *offered]))[: self._rows]
        self.finder = name if energies[0] < self.energies[0] else self.finder
        self.energies = energies

    @property
    def best(self) -> tuple[int, Bits]:
        return int(self.energies[0]), self.states()[0]

    def states(self) -> Bits:
        """In the order of `energies`. It is one array until they change: do not write to it."""
        self._gather()
        return self._states

    def _gather(self) -> None:
        offers = [Found(self._energies, lambda: self._states), *self._offers.values()]
        self._offers = {}
        energies = np.concatenate([offer.energies for offer in offers])
        kept = np.argsort(energies, kind="stable")[: self._rows]
        if kept.max() < len(self._energies):
            return
        merged, first = np.empty((len(kept), self._encoding.n), np.bool_), 0
        for offer in offers:
            end = first + len(offer.energies)
            if (is_own := (first <= kept) & (kept < end)).any():
                merged[is_own] = offer.states()[kept[is_own] - first]
            first = end
        self._energies, self._states = energies[kept], merged

    @cached_property
    def _members(self) -> sparse.csr_array | None:
        """A row for each connected component, which marks its variables. None if there is one."""
        if not self._joins:
            return None
        # The graph is symmetric, so its strong components are the plain ones, found sooner.
        count, labels = connected_components(self._encoding.couplings, connection="strong")
        # A variable on its own is at its best already.
        if count == 1 or np.count_nonzero(np.bincount(labels) > 1) < 2:
            return None
        return sparse.csr_array((np.ones(len(labels), np.int64), (labels, np.arange(len(labels)))))

    def _join_components(self, members: sparse.csr_array, found: Found) -> Found:
        """A state that takes each component from the best state or the new one that has it best."""
        states, encoding = np.vstack([self._states[:1], found.states()]), self._encoding
        fields = encoding.fields(states, np.arange(encoding.n)).astype(np.int64)
        twice = members @ (states * (fields + encoding.bias)).T
        joined = states[members.T @ twice.argmin(axis=1), np.arange(encoding.n)]
        return Found(np.array([twice.min(axis=1).sum() // 2]), lambda: joined[None])
