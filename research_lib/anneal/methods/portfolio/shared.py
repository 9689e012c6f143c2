"""What the entrants of one race have in common."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ....compute.driver import DriverDevice
from ... import tuning
from ...encoding.arrays import MAX_LANES, Encoding
from ...encoding.pilot import random_states
from ...model.problem import Bits
from ...search.budget import Budget
from ...search.pool import BestStates
from ...search.race import NOTHING, Found
from ..metropolis.kernel_chains import KernelChains
from ..metropolis.prepared import ChainDescents

_DESCENT = np.zeros(6, np.float32)


@dataclass(frozen=True)
class Shared:
    """`chains` are loaded with the problem, and each entrant that wants some takes a `copy`."""

    encoding: Encoding
    device: DriverDevice
    budget: Budget
    pool: BestStates
    chains: KernelChains
    descents: ChainDescents  # the pilot's
    temperatures: NDArray[np.float32]  # the derived schedule, in the encoding's steps
    replicas: int | None  # None leaves it to each entrant
    random: np.random.Generator

    def sweep_seconds(self, replicas: int | None = None) -> float:
        """Of the chains, roughly. With a budget of sweeps it must not depend on the machine."""
        replicas = replicas or len(self.pool.energies)
        if self.budget.sweeps is not None:
            terms = self.encoding.n + self.encoding.couplings.size
            return tuning.SWEEP_SECONDS_PER_TERM * terms * max(1, replicas / MAX_LANES)
        return self.descents.sweep_seconds * max(1, replicas / self.chains.natural_replicas())

    def groups(self, replicas_in_group: int) -> int:
        """One for each core, unless the replicas are given."""
        wanted = self.replicas or self.device.compute_units * replicas_in_group
        return -(-wanted // replicas_in_group)

    def rounds(self, groups: int) -> float:
        """How many of these groups each core runs in turn."""
        return max(1, groups / (2 if self.budget.sweeps else self.device.compute_units))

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
        return Found(np.array([NOTHING]), self.pool.states, sweeps)
