"""Two ways for the ranks to make one sweep. They make the same flips, and so give one answer."""

import numpy as np
from numpy.typing import NDArray

from ...encoding.arrays import LIMITS, Integers
from ...encoding.schedule import Scales
from ...methods.metropolis.thresholds import dense_thresholds
from ...model.problem import Bits
from ...model.spans import as_slice
from ...search.ranks import wait
from ..encode import Loaded
from ..layout import BROADCAST, DELTA, RANDOM, REDUCTION, UPDATE, WAITING
from .grid import Grid
from .plan import Plan, Work
from .tile import Tile
from .timing import RankClock


class Stretches:
    """The owner of a stretch proposes all its flips, and broadcasts the accepted ones together.

    A stretch is a range of variables, and its owner the rank that holds its part of the diagonal.
    Every rank knows the whole of `states`, which is small. A variable's field is the sum of the
    parts that the ranks of its column keep.
    """

    def __init__(self, grid: Grid, loaded: Loaded, tile: Tile) -> None:
        self._grid, self.tile = grid, tile
        self._plan = Plan(grid)
        self._turns = [
            (stretch, *grid.owner(stretch.start), work, Work(work.jobs), Work([], work.proposes))
            for stretch, work in self._plan.turns.items()
        ]
        # No threshold is above the limit, so the padding never flips.
        self._bias = np.full(grid.side, LIMITS[loaded.bias.dtype], loaded.bias.dtype)
        self._bias[: grid.n] = loaded.bias
        self.encoding, self.sample_size = loaded, grid.n  # for the pilot
        self.scales: Scales | None = None
        self.restart_clock()

    def restart_clock(self) -> None:
        self.clock = RankClock(self._grid.comm.rank)

    def end_sweep(self) -> None:
        self.clock.end_step()
        if self.clock.is_tracing and self._grid.comm.rank == 0:
            self.clock.flips.append(list(map(np.count_nonzero, self.tile.changes.values())))

    def descend(self, starts: Bits, sweeps: int) -> tuple[Integers, Bits]:
        self.start(starts, seed=0)
        for sweep in range(sweeps):
            part = self.sweep(sweep, np.zeros(len(starts), np.float32))
        return self._grid.total(part)[:-1], self.states

    def sample_fields(self, minima: Bits, variables: Integers) -> Integers:
        return self.fields()[:, variables]

    @property
    def states(self) -> Bits:
        return self._states[:, : self._grid.n].copy()

    def start(self, states: Bits, seed: int) -> NDArray[np.int64]:
        """Begin again. Return the energies, which are summed afresh from the tiles."""
        grid, columns = self._grid, as_slice(self._grid.columns)
        self._seed, self._states = seed, np.zeros((len(states), grid.side), np.bool_)
        self._states[:, : grid.n] = states
        fields = np.tile(self._bias[columns] * (grid.y == 0), (len(states), 1))
        self.tile.start(self._states[:, columns], fields, seed)
        for stretch, changes in self.tile.changes.items():
            changes[:] = self._states[:, as_slice(stretch)]
        self._catch_up(self._plan.everything)
        twice = (states * (self.fields() + self.encoding.bias)).sum(axis=1)
        self._start_energies = twice // 2
        return self._start_energies

    def fields(self) -> NDArray[np.int64]:
        self._catch_up(self._plan.left)
        parts = np.zeros(self._states.shape, np.int64)
        parts[:, as_slice(self._grid.columns)] = self.tile.fields()
        return self._grid.total(parts)[:, : self._grid.n]

    def sweep(self, sweep: int, temperatures: NDArray[np.float32]) -> NDArray[np.int64]:
        """Return this rank's part of the energies. It has one column more, for the flips."""
        grid, tile, mark = self._grid, self.tile, self.clock.end
        tile.begin_sweep(sweep, temperatures)
        for stretch, owner, owner_y, work, adding, proposing in self._turns:
            if grid.height > 1 and stretch.start in grid.columns:
                tile.do(adding)
                mark(UPDATE)
                self._gather_fields(stretch, owner_y)
                mark(REDUCTION)
                work = proposing
            if work.jobs or work.proposes:
                tile.do(work)
                mark(DELTA if work.proposes else UPDATE)
            wait(grid.comm.Ibcast(tile.changes[stretch], owner))
            mark(BROADCAST if work.proposes else WAITING)
        for stretch, changes in tile.changes.items():
            self._states.view(np.int8)[:, stretch.start : stretch.stop] += changes
        flips = int(np.count_nonzero(tile.messages)) if grid.comm.rank == 0 else 0
        mark(UPDATE)
        return self._report(tile.energy_change(), flips)

    def _report(self, change: NDArray[np.int64], flips: int) -> NDArray[np.int64]:
        return np.concatenate(
            [change + self._start_energies * (self._grid.comm.rank == 0), [flips]]
        )

    def _catch_up(self, work: Work) -> None:
        """After this work nothing is put off, so the next sweep must find no flips to add."""
        self.tile.do(work)
        self.tile.messages[:] = 0

    def _gather_fields(self, stretch: range, owner_y: int) -> None:
        """Move the column's parts of these fields to the owner. The others' become 0."""
        fields, window = self.tile.fields(), as_slice(stretch, self._grid.columns.start)
        part = fields[:, window].astype(np.int64, order="C")
        total = np.zeros_like(part)
        wait(self._grid.along_column.Ireduce(part, total, root=owner_y))
        fields[:, window] = total if self._grid.y == owner_y else 0
        self.tile.set_fields(fields)


class SingleFlips(Stretches):
    """The article's protocol: a round trip for each proposal, and ΔE from a row of the tiles."""

    def sweep(self, sweep: int, temperatures: NDArray[np.float32]) -> NDArray[np.int64]:
        grid, mark, states = self._grid, self.clock.end, self._states
        is_corner, replicas = grid.comm.rank == 0, len(states)
        if is_corner:
            thresholds = dense_thresholds(self._seed, sweep, temperatures, range(grid.n))
            mark(RANDOM)
        own = states[:, as_slice(grid.columns)].astype(self._bias.dtype)
        message, flips = np.zeros(1 + replicas, np.int64), 0  # a position, and the last decisions
        for position, row in enumerate([*self._rows(), None]):
            message[0] = position
            wait(grid.comm.Ibcast(message, 0))
            mark(BROADCAST if is_corner else WAITING)
            if message[1:].any():
                last = int(message[0]) - 1
                states[:, last] ^= message[1:] != 0
                if last in grid.columns:
                    own[:, last - grid.columns.start] = states[:, last]
                mark(UPDATE)
            if position == grid.n:
                break
            field = np.zeros(replicas, np.int64)
            if row is not None:
                field[:] = np.einsum("kj,j->k", own, row.astype(own.dtype))
                mark(DELTA)
            lines = (grid.along_row, position in grid.rows), (grid.along_column, grid.x == 0)
            for line, takes_part in lines:
                if takes_part and line.size > 1:
                    part, field = field, np.zeros(replicas, np.int64)
                    wait(line.Ireduce(part, field, root=0))
                    mark(REDUCTION)
            if is_corner:
                costs = (field + self._bias[position]) * (1 - 2 * states[:, position])
                message[1:] = costs < thresholds[:, position]
                self._start_energies = self._start_energies + costs * message[1:]
                flips += int(message[1:].sum())
                mark(UPDATE)
                self.clock.end_step()
        return self._report(np.zeros(replicas, np.int64), flips)

    def end_sweep(self) -> None:
        """Here a step is one proposal."""

    def _rows(self) -> list[Integers | None]:
        """For each variable, its row of this tile, if it has one."""
        grid = self._grid
        rows: list[Integers | None] = [None] * grid.side
        if grid.columns:
            rows[as_slice(grid.rows)] = self.tile.matrix
        return rows[: grid.n]
