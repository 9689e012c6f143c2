"""The temperatures of parallel tempering, and the swaps between neighbouring ones."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class Ladder:
    """Which replica has which temperature. Each full set of temperatures is one ladder."""

    def __init__(self, levels: NDArray[np.float32], replicas: int, seed: int) -> None:
        self._levels, self._seed = levels, seed
        self._gaps = np.diff(1 / np.maximum(levels, 1e-30, dtype=np.float64))
        self.order = np.arange(replicas)  # the replica at each temperature, ladder after ladder
        self.rounds = 0
        self.accepted = np.zeros(len(levels) - 1, np.int64)

    @property
    def temperatures(self) -> NDArray[np.float32]:
        """The temperature that each replica has now."""
        return self._levels[np.argsort(self.order) % len(self._levels)]

    @property
    def swap_rates(self) -> NDArray[np.float64]:
        """NaN for a pair that has had no offer."""
        turns = (self.rounds + 1 - np.arange(len(self.accepted)) % 2) // 2
        offers = turns * (len(self.order) // len(self._levels))
        return self.accepted / np.where(offers, offers, np.nan)

    def swap(self, energies: NDArray[Any]) -> None:
        """Offer a swap to every other pair of neighbours. Even and odd pairs take turns."""
        ladders = self.order.reshape(-1, len(self._levels))
        pairs = slice(self.rounds % 2, None, 2)
        first, second = ladders[:, :-1][:, pairs], ladders[:, 1:][:, pairs]
        # A swap is accepted with probability min(1, exp(-cost)), as a flip is.
        costs = self._gaps[pairs] * (energies[first] - energies[second])
        # Keyed by the round, so that a resumed run draws the same.
        taken = costs < np.random.default_rng([self._seed, self.rounds]).exponential(1, costs.shape)
        first[taken], second[taken] = second[taken], first[taken]
        self.accepted[pairs] += taken.sum(axis=0)
        self.rounds += 1
