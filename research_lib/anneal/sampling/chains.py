"""Chains that stay at their temperatures, and how long they take to forget where they were."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...compute import Device
from .. import tuning
from ..encoding.arrays import Integers
from ..encoding.encode import encodings
from ..encoding.pilot import pilot, random_states
from ..encoding.schedule import Levels, in_steps
from ..methods.metropolis.prepared import ChainDescents
from ..methods.metropolis.temperatures import Ladder
from ..methods.metropolis.thresholds import Rule
from ..model.objective import Objective
from ..model.problem import Bits
from ..transforms.penalties import cap_penalties

# When hot, Metropolis's rule flips nearly every variable in every sweep, and so hardly mixes.
_HEAT_BATH = Rule(skips=False, gibbs=True)
_MOST_ROUNDING = 0.005  # of an energy, as a share of the temperature
_COOLING_STAGES, _MOST_SWEEPS_BETWEEN_SWAPS = 32, 8


class ThermalChains:
    """Each chain is a ladder, with a replica at each of the `levels`, which rise.

    `tick` gets the sweeps of each launch, and may raise KeyboardInterrupt.
    """

    def __init__(
        self,
        objective: Objective,
        levels: Levels,
        chains: int,
        seed: int,
        device: Device,
        tick: Callable[[int], None],
    ) -> None:
        fine_enough = (
            encoding
            for encoding in encodings(cap_penalties(objective, levels[-1]))
            if encoding.is_finest or encoding.noise * encoding.unit <= _MOST_ROUNDING * levels[0]
        )
        chosen, derived = pilot(ChainDescents(e, device, _HEAT_BATH) for e in fine_enough)
        self.encoding, self._chains, self._tick = chosen.encoding, chosen.chains, tick
        self._shape, unit, replicas = (
            (chains, len(levels)),
            self.encoding.unit,
            chains * len(levels),
        )
        self._hot = in_steps(derived[:1], unit)
        self.ladder, self.sweeps = Ladder(in_steps(levels, unit), replicas, seed), 0
        self.terms_in_a_sweep = replicas * (self.encoding.n + self.encoding.couplings.size)
        self._chains.start(random_states(replicas, self.encoding.n, seed), seed)
        self._reference: Bits | None = None
        self._is_mirrored = self.encoding.is_mirrored

    def cool(self, sweeps: int) -> None:
        """From hot down to the temperatures. A sudden drop would leave chains in poor valleys."""
        own = self.ladder.temperatures
        for stage, count in enumerate(
            np.diff(np.linspace(0, sweeps, _COOLING_STAGES + 1, dtype=int))
        ):
            share = stage / _COOLING_STAGES
            self._hold(np.maximum(own, self._hot) ** (1 - share) * own**share, int(count))

    def _hold(self, temperatures: NDArray[Any], sweeps: int) -> None:
        most = math.ceil(tuning.TERMS_IN_A_SAMPLING_LAUNCH / self.terms_in_a_sweep)
        for done in range(0, sweeps, most):
            self._energies, _ = self._chains.hold(temperatures, count := min(most, sweeps - done))
            self.sweeps += count
            self._tick(count)

    def advance(self, sweeps: int) -> None:
        if self._shape[1] == 1:
            return self._hold(self.ladder.temperatures, sweeps)
        for done in range(0, sweeps, _MOST_SWEEPS_BETWEEN_SWAPS):
            self._hold(self.ladder.temperatures, min(_MOST_SWEEPS_BETWEEN_SWAPS, sweeps - done))
            self.ladder.swap(self._energies)

    def draw(self) -> tuple[Bits, Integers]:
        """By temperature and chain: the state, and the numbers by which mixing is judged.

        Those are its energy and, as two valleys can be equally deep, its distance from one state.
        """
        order = self.ladder.order.reshape(self._shape).T
        states = self._chains.states(best=False)[order]
        if self._reference is None:
            self._reference = states[:, :1].copy()
        distances = np.count_nonzero(states != self._reference, axis=2)
        if self._is_mirrored:
            distances = np.minimum(distances, self.encoding.n - distances)
        return states, np.stack([self._energies[order], distances])


def effective_sizes(numbers: list[Integers]) -> NDArray[np.float64]:
    """For each temperature, from the numbers of successive draws. It is the lesser of the two."""
    from arviz_stats.base import array_stats  # slow to import

    by_chain = np.stack(numbers, axis=-1)
    by_chain = (by_chain - by_chain[..., :1, :1]).astype(np.float64)
    return np.asarray(array_stats.ess(by_chain, method="mean")).min(axis=0)
