"""The flips that a mesh makes, from its tiles' parts of each sum. No clock affects them."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from ....compute import philox
from ...encoding.arrays import Integers
from ...encoding.schedule import Scales
from ...methods.metropolis.thresholds import dense_thresholds
from ...model.problem import Bits
from ...model.spans import as_slice
from ..encode import Loaded
from ..stretches import Tiling, propose_in_order

_BATCH = 1024


def draws(seed: int, replica: int, n: int) -> Iterator[tuple[int, float]]:
    """Each step's position and -ln u. They depend on nothing but the seed, replica and step."""
    for first in range(0, 2**62, _BATCH):
        high, low = np.divmod(first + np.arange(_BATCH), 2**32)
        counters = np.column_stack([low, high, np.full(_BATCH, replica), np.ones(_BATCH, int)])
        words = philox(counters, seed).astype(np.uint64)
        positions = (words[:, 0] << 32 | words[:, 1]) % np.uint64(n)
        minus_log_u = -np.log((words[:, 2] + 0.5) / 2**32)
        yield from zip(positions.tolist(), minus_log_u.tolist(), strict=True)


class DrawnChains:
    """The article's: each replica draws the variable to flip."""

    def __init__(self, couplings: Integers, bias: Integers, columns: list[int]) -> None:
        self._couplings, self._bias = couplings, bias.tolist()
        self._pieces = [slice(*ends) for ends in pairwise(columns)]

    def start(self, states: Bits, seed: int) -> None:
        self.states, self.best_states = states.astype(np.int64), states.copy()
        self._draws = [draws(seed, k, states.shape[1]) for k in range(len(states))]
        self.energies = [
            sum(self._field(i, state) + self._bias[i] for i in np.flatnonzero(state).tolist()) // 2
            for state in self.states
        ]
        self._lowest = list(self.energies)

    def _field(self, i: int, state: Integers) -> int:
        row = self._couplings[i]
        return self._bias[i] + sum(int(row[piece] @ state[piece]) for piece in self._pieces)

    def step(self, k: int, temperature: float) -> tuple[int, bool, bool]:
        """Return replica k's position, whether it flipped, and whether that made its best state."""
        (position, minus_log_u), state = next(self._draws[k]), self.states[k]
        cost = self._field(position, state) * (-1 if state[position] else 1)
        if is_accepted := cost < temperature * minus_log_u:
            state[position] ^= 1
            self.energies[k] += cost
        if is_best := self.energies[k] < self._lowest[k]:
            self._lowest[k], self.best_states[k] = self.energies[k], state
        return position, is_accepted, is_best


class OrderedChains:
    """Those of `solve_tiled`, down to its random numbers. They serve the pilot too."""

    scales: Scales | None = None

    def __init__(self, encoding: Loaded, couplings: Integers, tiling: Tiling) -> None:
        self.encoding, self.couplings, self.sample_size = encoding, couplings, encoding.n
        rows = np.searchsorted(tiling.rows, [s.start for s in tiling.stretches], "right") - 1
        self._stretches = list(
            zip(tiling.stretches, np.unique(rows).searchsorted(rows), strict=True)
        )

    def start(self, states: Bits, seed: int) -> None:
        self.states, self.best_states, self._seed = states.copy(), states.copy(), seed
        # Each row of tiles has a part of every field. The first also has the linear terms.
        self._parts = np.zeros(
            (self._stretches[-1][1] + 1, *states.shape), self.encoding.bias.dtype
        )
        self._parts[0] = self.encoding.bias
        for stretch, y in self._stretches:
            self._add_rows(stretch, y, states[:, as_slice(stretch)])
        self.energies = (states * (self._fields(slice(None)) + self.encoding.bias)).sum(axis=1) // 2
        self._lowest = self.energies.copy()

    def _fields(self, variables: slice | Integers) -> Integers:
        return self._parts[:, :, variables].sum(axis=0, dtype=np.int64)

    def _add_rows(self, stretch: range, y: int, flipped: Bits) -> None:
        for k, i in (np.argwhere(flipped) + np.array([0, stretch.start])).tolist():
            self._parts[y, k] += self.couplings[i] if self.states[k, i] else -self.couplings[i]

    def sweep(self, sweep: int, temperatures: NDArray[np.float32]) -> tuple[Bits, int]:
        """Return which variables of each replica flipped, and how many ended at their best."""
        limits = dense_thresholds(self._seed, sweep, temperatures, range(self.encoding.n))
        before = self.states.copy()
        for stretch, y in self._stretches:
            own = as_slice(stretch)
            block, states = self.couplings[own, own], self.states[:, own]
            for k, fields in enumerate(self._fields(own)):
                self.energies[k] += propose_in_order(block, fields, states[k], limits[k, own])
            self._add_rows(stretch, y, states != before[:, own])
        is_best = self.energies < self._lowest
        self._lowest[is_best], self.best_states[is_best] = (
            self.energies[is_best],
            self.states[is_best],
        )
        return self.states != before, int(is_best.sum())

    def descend(self, starts: Bits, sweeps: int) -> tuple[Integers, Bits]:
        self.start(starts, seed=0)
        for sweep in range(sweeps):
            self.sweep(sweep, np.zeros(len(starts), np.float32))
        return self.energies, self.states

    def sample_fields(self, minima: Bits, variables: Integers) -> Integers:
        return self._fields(variables)
