"""The cycles of the article's protocol, in which a step proposes one flip. Its numbers are used."""

from functools import lru_cache

import numpy as np

from ...encoding.arrays import Integers
from ..layout import DELTA, RANDOM, REDUCTION, UPDATE
from ..stretches import Tiling
from .costs import flight, in_words
from .fabric import Episode, Fabric

_REMEMBERED_PE_STEPS = 200_000


class ArticleSteps:
    """`meshes` has a grid of lanes for each mesh, and `spares` the PEs that draw ahead for it.

    A step takes `draws` random numbers.
    """

    def __init__(
        self, fabric: Fabric, tiling: Tiling, meshes: Integers, spares: Integers, draws: int
    ) -> None:
        self._fabric, self._tiling, self._spares, self._draws = fabric, tiling, spares, draws
        self._corners = meshes[:, 0, 0]
        self._lanes = [slice(corner, corner + meshes[0].size) for corner in self._corners.tolist()]
        self._grid, self._steps = meshes[0] - self._corners[0], [0] * len(meshes)
        self._row_of, self._column_of = (
            np.repeat(np.arange(len(cuts) - 1), np.diff(cuts)).tolist()
            for cuts in (tiling.rows, tiling.columns)
        )
        # A small mesh has few different steps, so each is worked out once.
        self._episode = lru_cache(_REMEMBERED_PE_STEPS // self._grid.size)(self._work_out)

    def step(self, mesh: int, position: int, flips: int, bests: int) -> None:
        """Of the mesh's replicas, `flips` accept, and `bests` keep their state as their best."""
        fabric, lanes = self._fabric, self._lanes[mesh]
        if self._spares.size:
            self._take_drawn(mesh)
        moment = fabric.time[lanes.start]
        behind = np.maximum(fabric.time[lanes] - moment, 0).tobytes()
        flipped = self._column_of[position] if flips else 0
        episode = self._episode(behind, self._row_of[position], flipped, flips, bests)
        fabric.replay(episode, lanes, moment)

    def _take_drawn(self, mesh: int) -> None:
        """They take turns. The fabric holds one message, so each waits until its last was taken."""
        fabric, corner = self._fabric, self._corners[mesh : mesh + 1]
        turn = self._steps[mesh] % self._spares.shape[1]
        spare = self._spares[mesh, turn]
        self._steps[mesh] += 1
        fabric.work(spare, RANDOM, self._draws * fabric.costs.random)
        in_time = fabric.time[corner[0]] - flight(fabric.costs, turn + 1)
        fabric.time[spare] = max(fabric.time[spare], in_time)
        fabric.send(spare, corner, self._draws)

    def _work_out(self, behind: bytes, row: int, flipped: int, flips: int, bests: int) -> Episode:
        tiling, grid, costs = self._tiling, self._grid, self._fabric.costs
        fabric = Fabric(self._fabric.places[self._lanes[0]], costs)
        fabric.time[:] = np.frombuffer(behind)
        top, corner, widths, replicas = (
            grid[0],
            grid[0, 0],
            np.diff(tiling.columns),
            tiling.replicas,
        )
        # 2. The corner draws a position and sends it along the top row.
        if not self._spares.size:
            fabric.work(corner, RANDOM, self._draws * costs.random)
        fabric.send(corner, top[1:], 1)
        # 3. State and position go down the columns.
        fabric.send(top, grid[1:], 1 + replicas * in_words(widths))
        # 4. The PEs that own the position compute their parts, which are summed along x.
        terms = replicas * in_words(widths, tiling.bits) * costs.multiply_add
        fabric.work(grid[row], DELTA, terms + costs.launch * (widths > 0))
        fabric.reduce(grid.T[::-1], tiling.sum_words, replicas)
        # 5. The sums are summed along y.
        fabric.reduce(grid[::-1, 0], tiling.sum_words, replicas)
        # 6. The corner accepts or rejects, and tells the row that holds the state.
        fabric.work(corner, UPDATE, replicas * costs.decide)
        fabric.send(corner, top[1:], in_words(replicas, 2))
        fabric.work(top[flipped], UPDATE, flips * costs.add)
        fabric.work(top, UPDATE, bests * in_words(widths) * costs.word)
        return fabric.episode()

    def swap(self, pairs: int) -> None:
        """The first corner hears every energy, offers the swaps, and sends the temperatures."""
        fabric, first, others = self._fabric, self._corners[:1], self._corners[1:]
        for corner in others:
            fabric.send(corner, first, 2, REDUCTION)
        fabric.work(first, RANDOM, pairs * fabric.costs.random)
        fabric.work(first, UPDATE, pairs * fabric.costs.decide)
        fabric.send(first[0], others, len(self._corners))
