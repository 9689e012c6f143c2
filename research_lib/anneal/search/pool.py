"""The best states of a race, which its entrants share."""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .. import tuning
from ..encoding.arrays import Encoding, Integers
from ..model.problem import Bits
from .race import Entrant, Found


class BestStates:
    """A fixed number of rows, best first. `finder` names the entrant that first had the best.

    An offer's states stay on their device until they are needed, or are about to be replaced.
    """

    def __init__(self, encoding: Encoding, name: str, first: Found) -> None:
        self._encoding, self._rows, self.finder = encoding, len(first.energies), name
        self._offers: dict[Entrant | None, Found] = {}
        self._energies = np.empty(0, np.int64)
        self._states = np.empty((0, encoding.n), np.bool_)
        self._offers[None] = first
        self.energies = np.sort(first.energies)

    def offer(self, entrant: Entrant, found: Found) -> None:
        if found.energies.min() < self.energies[0]:
            self.finder = entrant.name
        self._offers[entrant] = found
        # While an easy target may still be met, states that last are not worth fetching.
        is_due = found.ends_run and not (found.lasts and entrant.pace.spent < tuning.RACE_OPENS)
        if is_due and found.energies.min() <= self.energies[-1]:
            self._gather()
            self._join_components(entrant.name)
        elif is_due:
            del self._offers[entrant]
        offered = (offer.energies for offer in self._offers.values())
        self.energies = np.sort(np.concatenate([self._energies, *offered]))[: self._rows]

    @property
    def best(self) -> tuple[int, Bits]:
        return int(self.energies[0]), self.states()[0]

    def states(self) -> Bits:
        """In the order of `energies`. It is the same array until they change: do not write to it."""
        self._gather()
        return self._states

    def _gather(self) -> None:
        offers, self._offers = list(self._offers.values()), {}
        parts = [(self._energies, lambda: self._states), *((o.energies, o.states) for o in offers)]
        energies = np.concatenate([part for part, _ in parts])
        kept = np.argsort(energies, kind="stable")[: self._rows]
        if kept.max() < len(self._energies):
            return
        merged, first = np.empty((len(kept), self._encoding.n), np.bool_), 0
        for part, states in parts:
            if (is_own := (first <= kept) & (kept < first + len(part))).any():
                merged[is_own] = states()[kept[is_own] - first]
            first += len(part)
        self._energies, self._states = energies[kept], merged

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
        if (members := self._members) is None:
            return
        states, encoding = self._states, self._encoding
        fields = encoding.fields(states, np.arange(encoding.n)).astype(np.int64)
        twice = members @ (states * (fields + encoding.bias)).T
        if (energy := twice.min(axis=1).sum() // 2) < self._energies[0]:
            joined = states[members.T @ twice.argmin(axis=1), np.arange(encoding.n)]
            self.finder = name if energy < self.energies[0] else self.finder
            self._offers[None] = Found(np.array([energy]), lambda: joined[None])
