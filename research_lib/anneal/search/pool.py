"""The best states of a race, which its entrants share."""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ..encoding.arrays import Encoding, Integers
from ..model.problem import Bits
from .race import Entrant, Found


class BestStates:
    """A fixed number of rows, best first. `finder` names the entrant that first had the best.

    An offer's states stay on their device until they are needed, or are about to be replaced.
    """

    def __init__(self, encoding: Encoding, name: str, first: Found) -> None:
        self._encoding, self._rows, self.finder = encoding, len(first.energies), name
        self._offers: dict[Entrant, Found] = {}
        order = np.argsort(first.energies, kind="stable")
        self._energies, self._states = first.energies[order], first.states()[order]
        self.energies = self._energies

    def offer(self, entrant: Entrant, found: Found) -> None:
        if found.energies.min() < self.energies[0]:
            self.finder = entrant.name
        self._offers[entrant] = found
        if found.ends_run:
            self._take(self._offers.pop(entrant))
            self._join_components(entrant.name)
        offered = (offer.energies for offer in self._offers.values())
        self.energies = np.sort(np.concatenate([self._energies, *offered]))[: self._rows]

    @property
    def best(self) -> tuple[int, Bits]:
        return int(self.energies[0]), self.states()[0]

    def states(self) -> Bits:
        """In the order of `energies`."""
        energies, states = self._energies, self._states
        for found in self._offers.values():
            energies, states = self._best_of(energies, states, found)
        return states.copy()

    def _take(self, found: Found) -> None:
        before = self._states
        self._energies, self._states = self._best_of(self._energies, before, found)
        self._has_changed = self._states is not before

    def _best_of(self, energies: Integers, states: Bits, found: Found) -> tuple[Integers, Bits]:
        if found.energies.min() >= energies[-1]:
            return energies, states
        energies = np.append(energies, found.energies)
        kept = np.argsort(energies, kind="stable")[: self._rows]
        is_new = kept >= self._rows
        merged = states[np.where(is_new, 0, kept)]
        merged[is_new] = found.states()[kept[is_new] - self._rows]
        return energies[kept], merged

    @cached_property
    def _members(self) -> sparse.csr_array | None:
        """A row for each connected component, which marks its variables. None if there is one."""
        if self._encoding.is_dense:
            return None
        # The graph is symmetric, so its strong components are the plain ones, found sooner.
        count, labels = connected_components(self._encoding.couplings, connection="strong")
        marks = np.ones(len(labels), np.int64), (labels, np.arange(len(labels)))
        return sparse.csr_array(marks) if count > 1 else None

    def _join_components(self, name: str) -> None:
        """Make a state that takes each component from the row that has it best."""
        if not self._has_changed or (members := self._members) is None:
            return
        states, encoding = self._states, self._encoding
        fields = encoding.fields(states, np.arange(encoding.n)).astype(np.int64)
        twice = members @ (states * (fields + encoding.bias)).T
        if (energy := twice.min(axis=1).sum() // 2) < self._energies[0]:
            joined = states[members.T @ twice.argmin(axis=1), np.arange(encoding.n)]
            self.finder = name if energy < self.energies[0] else self.finder
            self._take(Found(np.array([energy]), lambda: joined[None]))
