"""One rank's tile in NumPy, with its part of the fields of its columns."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...encoding.arrays import LIMITS, Integers, aligned_zeros
from ...methods.metropolis.thresholds import dense_thresholds
from ...model.problem import Bits
from ...model.spans import as_slice
from ..stretches import propose_in_order
from .grid import Grid
from .plan import Work


class Tile:
    """It runs anywhere, tests check the kernels by it, and the article's protocol uses it.

    `changes` has, for each stretch, what its latest proposals added to each replica's bits: 1, 0
    or -1. These are the messages between the ranks, and lie one after the other in `messages`.
    """

    def __init__(self, grid: Grid, matrix: Integers) -> None:
        self._grid, self.matrix = grid, matrix

    def start(self, states: Bits, fields: Integers, seed: int) -> None:
        """Begin again, with a row of the tile's columns for each replica."""
        replicas, self._seed = len(states), seed
        self.messages = aligned_zeros((replicas, self._grid.side), np.dtype(np.int8)).ravel()
        self.changes = {
            s: self.messages[replicas * s.start : replicas * s.stop].reshape(replicas, -1)
            for s in self._grid.stretches
        }
        self._states, self._fields = states.copy(), fields.copy()
        self._change = np.zeros(replicas, np.int64)

    def begin_sweep(self, sweep: int, temperatures: NDArray[np.float32]) -> None:
        self._sweep, self._temperatures = sweep, temperatures

    def do(self, work: Work) -> None:
        """A stretch's own fields must be whole before it is proposed."""
        for stretch, start, stop in work.jobs:
            changes = self.changes[stretch]
            rows = self.matrix[as_slice(stretch, self._grid.rows.start), start:stop]
            for k, i in zip(*np.nonzero(changes), strict=True):
                self._fields[k, start:stop] += changes[k, i] * rows[i]
        if work.proposes:
            self._propose(work.proposes)

    def _propose(self, stretch: range) -> None:
        window = as_slice(stretch, self._grid.columns.start)
        thresholds = dense_thresholds(self._seed, self._sweep, self._temperatures, stretch)
        thresholds = np.minimum(thresholds, LIMITS[self._fields.dtype])  # the padding's field
        block = self.matrix[as_slice(stretch, self._grid.rows.start), window]
        fields, states = self._fields[:, window], self._states[:, window]
        before = states.astype(np.int8)
        for k, limits in enumerate(thresholds):
            self._change[k] += propose_in_order(block, fields[k], states[k], limits)
        self.changes[stretch][:] = states - before

    def energy_change(self) -> NDArray[np.int64]:
        """What the flips that were proposed here have changed since `start`."""
        return self._change

    def fields(self) -> NDArray[Any]:
        return self._fields.copy()

    def set_fields(self, fields: Integers) -> None:
        self._fields[:] = fields
