"""One replica on a block of PEs: the steps of the protocol, and what a PE must hold for them."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from ....compute import philox
from ...encoding.arrays import Integers
from ..layout import DELTA, RANDOM, UPDATE
from .costs import DRAWS, MeshCosts, flight, state_words
from .fabric import Element, reduce, send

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


class TileElement(Element):
    """Holds a tile of the symmetric couplings, whose diagonal holds the linear terms."""

    rows: range
    columns: range
    tile: Integers
    state: NDArray[np.int64]  # only in the top row, as is `best`
    best: NDArray[np.int64]

    def part(self, costs: MeshCosts) -> int:
        """This tile's share of the proposed variable's field, with its bit as the lowest digit."""
        position, state = self.inbox
        if position not in self.rows:
            return 0
        self.work(DELTA, len(self.columns) * costs.multiply_add)
        row = self.tile[position - self.rows.start]
        share, bit = int(row @ state), 0
        if position in self.columns:
            bit = int(state[position - self.columns.start])
            share += 0 if bit else int(row[position - self.columns.start])
        return 2 * share + bit


class Block:
    """The PEs of one replica. Its steps are numbered as in the article."""

    def __init__(
        self, replica: int, rows: list[int], columns: list[int], drawers: int, costs: MeshCosts
    ) -> None:
        self._replica, self._costs, self._cuts = replica, costs, (rows, columns)
        height, width = len(rows) - 1, len(columns) - 1
        left = replica * width
        xs = range(left, left + width)
        self.grid = [[TileElement(f"PE ({y},{x})", y, x) for x in xs] for y in range(height)]
        self._columns = list(zip(*self.grid, strict=True))
        self.top, self.corner = self.grid[0], self.grid[0][0]
        # The spare PEs that draw random numbers stand in a line above the corner.
        self._drawers = [Element(f"spare ({-k},{left})", -k, left) for k in range(1, drawers + 1)]
        self.elements: list[Element] = [*self._drawers, *(pe for row in self.grid for pe in row)]
        self.steps = self.flips = 0

    def load(self, matrix: Integers, state: NDArray[np.bool_], sum_words: int, seed: int) -> None:
        """Step 1: the host loads the tiles, the state and its energy."""
        rows, columns = self._cuts
        for y, row in enumerate(self.grid):
            for x, pe in enumerate(row):
                pe.rows, pe.columns = range(*rows[y : y + 2]), range(*columns[x : x + 2])
                pe.tile = matrix[rows[y] : rows[y + 1], columns[x] : columns[x + 1]].copy()
        for pe in self.top:
            pe.state = state[pe.columns.start : pe.columns.stop].astype(np.int64)
            pe.best = pe.state.copy()
        twice = sum(int(matrix[i, state].sum()) + int(matrix[i, i]) for i in np.flatnonzero(state))
        self.energy = self._lowest = twice // 2
        self._sum_words, self._draws = sum_words, draws(seed, self._replica, len(state))

    def step(self, temperature: float) -> None:
        costs, corner, words = self._costs, self.corner, self._sum_words
        # 2. The corner draws a position and sends it along the top row.
        position, minus_log_u = self._draw()
        send(corner, self.top[1:], position, 1, costs)
        # 3. State and position go down the columns.
        for top, *below in self._columns:
            send(top, below, (top.inbox, top.state), 1 + state_words(len(top.state)), costs)
        # 4. The PEs that own the position compute their parts, which are summed along x.
        sums = [reduce(row, [pe.part(costs) for pe in row], words, costs) for row in self.grid]
        # 5. The sums are summed along y.
        field, bit = divmod(reduce(self._columns[0], sums, words, costs), 2)
        # 6. The corner accepts or rejects, and tells the row that holds the state.
        corner.work(UPDATE, costs.decide)
        cost = -field if bit else field
        accepted = cost < temperature * minus_log_u
        self.energy += cost * accepted
        send(corner, self.top[1:], (position, accepted, self.energy < self._lowest), 1, costs)
        for pe in self.top:
            self._update(pe)
        self._lowest = min(self._lowest, self.energy)
        self.steps, self.flips = self.steps + 1, self.flips + accepted

    def _draw(self) -> tuple[int, float]:
        costs = self._costs
        if not self._drawers:
            self.corner.work(RANDOM, DRAWS * costs.random)
            return next(self._draws)
        # They take turns. The fabric holds one message, so each waits until its last was taken.
        drawer = self._drawers[self.steps % len(self._drawers)]
        drawer.work(RANDOM, DRAWS * costs.random)
        drawer.wait_until(self.corner.time - flight(costs, -drawer.y))
        send(drawer, [self.corner], next(self._draws), DRAWS, costs)
        return self.corner.inbox

    def _update(self, pe: TileElement) -> None:
        position, accepted, is_best = pe.inbox
        if accepted and position in pe.columns:
            pe.work(UPDATE, self._costs.add)
            pe.state[position - pe.columns.start] ^= 1
        if is_best:
            pe.work(UPDATE, state_words(len(pe.state)) * self._costs.word)
            pe.best[:] = pe.state

    def collect(self, best: bool) -> NDArray[np.bool_]:
        """Step 8: the state returns to the host."""
        return np.concatenate([pe.best if best else pe.state for pe in self.top]) != 0
