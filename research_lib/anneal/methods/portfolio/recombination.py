"""A population of quick anneals, whose members take the best parts of each other.

On a graph whose couplings are local, as on a lattice, each state is good in some regions and poor
in others. kernels/recombine.cl finds a good mixture of several. This is after the genetic
renormalisation of Houdayer and Martin (1999), with exact reductions in place of their recursion.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import count

import numpy as np

from ...._support.memory import check_memory
from ....compute.device import NoRoomError
from ... import tuning
from ...encoding.arrays import Integers
from ...model.problem import Bits
from ...search.pace import Pace
from ...search.race import Found
from ..elimination.graph import make_room, upload_problem
from ..loading import load_kernel
from .anneals import anneal
from .shared import Shared


def recombination(shared: Shared, pace: Pace) -> Iterator[Found]:
    """Each run has a larger population than the last, or longer anneals."""
    children, n, by_sweeps = Children(shared), shared.encoding.n, shared.budget.sweeps is not None
    winners: list[tuple[int, Bits]] = []
    for run in count():
        size = shared.replicas or tuning.FIRST_POPULATION << (run + 1) // 2
        sweeps = shared.budget.sweeps or tuning.FIRST_POPULATION_SWEEPS << run // 2
        if not by_sweeps:
            affordable = pace.seconds_left / children.seconds / tuning.USUAL_GENERATIONS
            size = int(max(2, min(size, affordable, tuning.POPULATION_BYTES / n)))
        check_memory(8 * size * n, f"a population of {size:,} states", NoRoomError)
        chains = shared.chains.copy()
        chains.start(shared.random_states(size), shared.seed())
        pace.sweep_seconds = shared.sweep_seconds(size)
        if not by_sweeps:
            sweeps = int(max(1, min(sweeps, pace.seconds_left / 2 / pace.sweep_seconds)))
        for found in anneal(chains, shared.temperatures, pace, sweeps, culls=False):
            yield replace(found, ends_run=False)
        population = Population(children, found.energies, found.states(), shared.random)
        yield from population.evolve(pace, math.inf if by_sweeps else shared.pool.energies[0])
        yield population.found(ends_run=True)
        if by_sweeps or not pace.has_time:
            return
        winners = sorted([*winners, population.best], key=lambda winner: winner[0])[
            : tuning.PARENTS
        ]
        if winners[0][0] <= shared.pool.energies[0] + shared.descents.spread:
            # The winners of all runs, and the best state of any method, are one more population.
            energies, states = map(np.array, zip(*winners, shared.pool.best, strict=True))
            final = Population(children, energies, states, shared.random)
            yield from final.evolve(pace, rival=math.inf)
            yield replace(final.found(ends_run=True), is_own=False)


class Children:
    """The host's side of kernels/recombine.cl. `seconds` is about what a child takes."""

    def __init__(self, shared: Shared) -> None:
        encoding, self._device = shared.encoding, shared.device
        self.groups = self._device.compute_units
        room = make_room(encoding, self._device, self.groups)
        blocks = self._device.empty((self.groups, 2, encoding.n + 1), np.int32)
        self._arguments = *upload_problem(encoding, self._device), *room, blocks
        self._kernel = load_kernel(self._device, shared.budget, "recombine.cl", "recombine")
        terms = encoding.n + encoding.couplings.nnz
        self._by_sweeps = shared.budget.sweeps is not None
        self.seconds = tuning.CHILD_SECONDS_PER_TERM * terms / self.groups

    def in_a_launch(self, pace: Pace) -> int:
        if self._by_sweeps:  # where a target is noticed must not depend on the cores
            return 8
        return math.ceil(pace.launch_seconds / self.seconds / self.groups) * self.groups

    def make(self, states: Bits, parents: Integers, seeds: Integers) -> tuple[Bits, Integers]:
        """A child for each row of `parents`, and its energy less that of the first in the row."""
        device, count = self._device, len(parents)
        used, rows = np.unique(parents, return_inverse=True)
        arrays = device.argument(states[used]), device.argument(rows.astype(np.int32))
        children = device.empty((count, states.shape[1]), np.int8)
        changes = device.empty(count, np.int64)
        more = (
            np.int32(parents.shape[1]),
            device.argument(seeds),
            np.int32(count),
            children,
            changes,
        )
        self._kernel(self.groups, *self._arguments, *arrays, *more)
        return device.download(children).view(np.bool_), device.download(changes)


class Population:
    def __init__(
        self, children: Children, energies: Integers, states: Bits, random: np.random.Generator
    ) -> None:
        self._children, self._random = children, random
        self._energies, self._states = np.array(energies), np.array(states, order="C")

    @property
    def best(self) -> tuple[int, Bits]:
        row = int(self._energies.argmin())
        return int(self._energies[row]), self._states[row].copy()

    def found(self, ends_run: bool = False) -> Found:
        return Found(self._energies.copy(), lambda: self._states, ends_run=ends_run)

    def evolve(self, pace: Pace, rival: float) -> Iterator[Found]:
        """Until it stops gaining, or gains too slowly to catch up with the `rival` energy."""
        while len(self._states) > 1:
            needed = max(0, self._energies.mean() - rival) / tuning.GENERATIONS_TO_CATCH_UP
            gains = np.empty(0)
            for changes in self._generation(pace):
                yield self.found()
                gains = np.append(gains, -changes)
                if len(gains) >= tuning.PARENTS and gains.mean() < needed / 2:
                    return
            if gains.mean() <= needed:
                return

    def _generation(self, pace: Pace) -> Iterator[Integers]:
        """Each state, the best first, gives way to its child. Yield each launch's changes."""
        size, children, old = len(self._states), self._children, self._states.copy()
        places = np.arange(size)[:, None] + np.arange(min(size, tuning.PARENTS))
        parents = self._random.permutation(size)[places % size]
        parents = parents[np.argsort(self._energies[parents[:, 0]], kind="stable")]
        seeds, done = self._random.integers(1, 2**63, (size, 4)), 0
        while done < size:
            part = slice(done, done := done + children.in_a_launch(pace))
            rows = parents[part, 0]
            self._states[rows], changes = children.make(old, parents[part], seeds[part])
            self._energies[rows] += changes
            yield changes
