"""What the entrants of one race have in common."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...compute.driver import DriverDevice
from ..encoding.arrays import Encoding, Integers
from ..encoding.pilot import random_states
from ..model.problem import Bits
from ..search.budget import Budget
from ..search.pool import BestStates
from ..search.race import Found
from .elimination.graph import spin_fields
from .metropolis.kernel_chains import KernelChains

_DESCENT = np.zeros(6, np.float32)


@dataclass(frozen=True)
class Shared:
    """`chains` are loaded with the problem, and each entrant that wants some takes a `copy`."""

    encoding: Encoding
    device: DriverDevice
    budget: Budget
    pool: BestStates
    chains: KernelChains
    temperatures: NDArray[np.float32]  # the derived schedule, in the encoding's steps
    sweep_seconds: float  # of the chains, roughly
    spread: int  # of the energies of quick descents
    replicas: int | None  # None leaves it to each entrant
    random: np.random.Generator

    @cached_property
    def is_mirrored(self) -> bool:
        """Whether every state has the energy of its mirror image, as in a cut."""
        return not spin_fields(self.encoding).any()

    def groups(self, replicas_in_group: int) -> int:
        """One for each core, unless the replicas are given."""
        wanted = self.replicas or self.device.compute_units * replicas_in_group
        return -(-wanted // replicas_in_group)

    def seed(self) -> int:
        return int(self.random.integers(2**63))

    def random_states(self, count: int) -> Bits:
        return random_states(count, self.encoding.n, self.seed())

    def descend(self, states: Bits, sweeps: int = 0) -> Found:
        """End a run, by taking each state down to a local minimum."""
        chains = self.chains.copy()
        chains.start(states, self.seed())
        return Found(chains.run(_DESCENT), partial(chains.states, best=True), sweeps, True)

    def nothing_new(self, sweeps: int = 0) -> Found:
        """For a launch after which there are no states to show."""
        return Found(np.array([np.iinfo(np.int64).max]), self.pool.states, sweeps)
