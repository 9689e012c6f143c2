"""A population of good states that are far apart. Two are mixed, and the child is annealed again.

Where two good states agree, a better one often does too. The child's anneal starts warm, so that it
keeps much of that. A child that lands near a member can replace only that member, or else the whole
population would soon sit in one valley.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ... import tuning
from ...encoding.arrays import Integers
from ...model.problem import Bits
from ...search.pace import Pace
from ...search.race import Found
from .anneals import anneal
from .shared import Shared


def evolution(shared: Shared, pace: Pace) -> Iterator[Found]:
    """Once a population stops gaining, a new one starts with longer anneals."""
    chains, levels, random = shared.chains.copy(), shared.temperatures, shared.random
    at_once = shared.replicas or chains.natural_replicas() * (1 + shared.encoding.is_dense)
    pace.sweep_seconds, left = shared.sweep_seconds(at_once), shared.budget.sweeps or math.inf
    n, is_mirrored = shared.encoding.n, shared.encoding.is_mirrored
    niches, sweeps = Niches(n, is_mirrored), tuning.FIRST_CHILD_SWEEPS
    while left and pace.has_time:
        if niches.is_stale:
            yield niches.found()
            niches, sweeps = Niches(n, is_mirrored), 2 * sweeps
        if niches.is_full:
            states, skipped = niches.children(at_once, random), random.uniform(*tuning.CHILD_STARTS)
        else:
            states, skipped = shared.random_states(at_once), 0
        chains.start(states, shared.seed())
        warm = levels[int(skipped * len(levels)) :]
        count, began = int(min(sweeps, left)), pace.spent
        for found in anneal(chains, warm, pace, count, culls=False):
            # A population starts slowly, so until it is done, it is judged only if it leads.
            yield replace(found, is_own=found.energies.min() < shared.pool.energies[0])
        pace.note_run(count, began)
        niches.take(found.energies, found.states())
        left -= count


class Niches:
    """Under `is_mirrored`, a state and its mirror image are one."""

    def __init__(self, n: int, is_mirrored: bool) -> None:
        self._n, self._is_mirrored = n, is_mirrored
        self._energies, self._packed = np.empty(0, np.int64), np.empty((0, -(-n // 8)), np.uint8)
        self._born = self._last_gain = 0

    def _distances(self, packed: NDArray[np.uint8]) -> Integers:
        differing = np.bitwise_count(self._packed ^ packed).sum(axis=1, dtype=np.int64)
        return np.minimum(differing, self._n - differing) if self._is_mirrored else differing

    @property
    def is_full(self) -> bool:
        return len(self._energies) == tuning.NICHES

    @property
    def is_stale(self) -> bool:
        return self._born > 2 * self._last_gain + tuning.CHILDREN_BEFORE_RESTART

    def found(self) -> Found:
        states = np.unpackbits(self._packed, axis=1, count=self._n).view(np.bool_)
        return Found(self._energies, lambda: states, ends_run=True)

    def children(self, count: int, random: np.random.Generator) -> Bits:
        size, width = self._packed.shape
        first, second = self._packed[random.integers(size, size=(2, count))]
        if self._is_mirrored:
            is_far = 2 * np.bitwise_count(first ^ second).sum(axis=1) > self._n
            second[is_far] = ~second[is_far]
        mixed = first ^ (first ^ second) & random.integers(256, size=(count, width), dtype=np.uint8)
        # Some are copies, most often of the best, which searches their own valleys.
        is_copy = random.random(count) < tuning.SHARE_OF_COPIES
        ranks = (size * random.random(count) ** 3).astype(np.intp)
        mixed[is_copy] = self._packed[np.argsort(self._energies, kind="stable")[ranks[is_copy]]]
        return np.unpackbits(mixed, axis=1, count=self._n).view(np.bool_)

    def take(self, energies: Integers, states: Bits) -> None:
        if not self.is_full:
            best = np.argsort(energies, kind="stable")[: tuning.NICHES - len(self._energies)]
            self._energies = np.append(self._energies, energies[best])
            self._packed = np.vstack([self._packed, np.packbits(states[best], axis=1)])
            self._radius = tuning.NICHE_RADIUS * self._distances(self._packed[0]).mean()
            return
        self._born += len(energies)
        if energies.min() < self._energies.min():
            self._last_gain = self._born
        for row in np.flatnonzero(energies <= self._energies.max()):
            distances = self._distances(packed := np.packbits(states[row]))
            is_near = distances <= self._radius
            place = distances.argmin() if is_near.any() else self._energies.argmax()
            if energies[row] <= self._energies[is_near].min(initial=self._energies[place]):
                self._energies[place], self._packed[place] = energies[row], packed
