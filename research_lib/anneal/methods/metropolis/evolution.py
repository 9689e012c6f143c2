"""A population of good states that are far apart. Two are mixed, and the child is annealed again.

Where two good states agree, a better one often does too. The child's anneal starts warm, so that it
keeps much of that. A child that lands near a member can replace only that member, or else the whole
population would soon sit in one valley.
"""

from collections.abc import Generator, Iterator
from itertools import count

import numpy as np
from numpy.typing import NDArray

from ... import tuning
from ...encoding.arrays import Integers
from ...model.problem import Bits
from ...search.pace import Pace
from ...search.race import Found
from ..shared import Shared
from .anneals import anneal


def evolution(shared: Shared, pace: Pace) -> Iterator[Found]:
    """Once a population stops gaining, a new one starts with longer anneals."""
    chains, levels, random = shared.chains.copy(), shared.temperatures, shared.random
    litter = shared.replicas or chains.natural_replicas() * (1 + shared.encoding.is_dense)
    pace.sweep_seconds = shared.sweep_seconds * litter / len(shared.pool.energies)
    left = shared.budget.sweeps

    def raise_(
        states: Bits, heat: float, sweeps: int
    ) -> Generator[Found, None, tuple[Integers, Bits]]:
        chains.start(states, shared.seed())
        began, warm = pace.spent, levels[int((1 - heat) * len(levels)) :]
        for found in anneal(chains, warm, pace, sweeps, culls=False, ends_run=True):
            yield found
        if left is None:
            pace.sweep_seconds = (pace.spent - began) / sweeps
        return found.energies, found.states()

    for run in count():
        sweeps = tuning.FIRST_CHILD_SWEEPS << run
        first = []
        for _ in range(-(-tuning.NICHES // litter)):
            first.append((yield from raise_(shared.random_states(litter), 1, sweeps)))
        niches = Niches(*map(np.concatenate, zip(*first, strict=True)), shared.is_mirrored)
        while not niches.is_stale:
            heat = random.uniform(*tuning.CHILD_HEAT)
            niches.take(*(yield from raise_(niches.children(litter, random), heat, sweeps)))


class Niches:
    """Under `is_mirrored`, a state and its mirror image are one."""

    def __init__(self, energies: Integers, states: Bits, is_mirrored: bool) -> None:
        best = np.argsort(energies, kind="stable")[: tuning.NICHES]
        self._n, self._is_mirrored = states.shape[1], is_mirrored
        self._energies, self._packed = energies[best], np.packbits(states[best], axis=1)
        self._radius = tuning.NICHE_RADIUS * self._distances(self._packed[0])[1:].mean()
        self._born = self._last_gain = 0

    def _distances(self, packed: NDArray[np.uint8]) -> Integers:
        differing = np.bitwise_count(self._packed ^ packed).sum(axis=1, dtype=np.int64)
        return np.minimum(differing, self._n - differing) if self._is_mirrored else differing

    @property
    def is_stale(self) -> bool:
        return self._born > 2 * self._last_gain + tuning.CHILDREN_BEFORE_RESTART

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
        self._born += len(energies)
        if energies.min() < self._energies.min():
            self._last_gain = self._born
        for row in np.flatnonzero(energies <= self._energies.max()):
            distances = self._distances(packed := np.packbits(states[row]))
            is_near = distances <= self._radius
            place = distances.argmin() if is_near.any() else self._energies.argmax()
            if energies[row] <= self._energies[is_near].min(initial=self._energies[place]):
                self._energies[place], self._packed[place] = energies[row], packed
