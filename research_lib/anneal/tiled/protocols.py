"""Two ways for the ranks to make one sweep. They make the same flips, and so give one answer."""

import numpy as np
from numpy.typing import NDArray

from ...trace import Span, now
from ..chains import Bits
from ..encode import LIMITS, Integers
from ..thresholds import dense_thresholds
from ..tiling import BROADCAST, DELTA, PHASES, RANDOM, REDUCTION, UPDATE, WAITING
from .grid import Grid, wait
from .lazy import as_slice
from .load import Loaded
from .tile import Tile

_MOST_SPANS = 10_000  # for each rank
_NONE = slice(0, 0)


class Stopwatch:
    """Gives the time since the last mark to a phase, so that no time goes uncounted."""

    def __init__(self, lane: str) -> None:
        self._lane, self._zero = lane, now()
        self.elapsed = 0.0
        self.totals = dict.fromkeys(PHASES, 0.0)
        self.spans: list[Span] = []

    def mark(self, phase: str) -> None:
        start, self.elapsed = self.elapsed, now() - self._zero
        self.totals[phase] += self.elapsed - start
        if len(self.spans) < _MOST_SPANS:
            self.spans.append(Span(self._lane, phase, start, self.elapsed))


class Stretches:
    """The owner of a diagonal block makes its proposals, and broadcasts the flips together.

    Every rank knows the whole of `states`, which is small. A variable's field is the sum of the
    parts that the ranks of its column keep.
    """

    def __init__(self, grid: Grid, loaded: Loaded, tile: Tile) -> None:
        self._grid, self._loaded, self._tile = grid, loaded, tile
        self._owners = {stretch: grid.owner(stretch.start) for stretch in loaded.stretches}
        # No threshold is above the limit, so the padding never flips.
        self._bias = np.full(grid.side, LIMITS[loaded.bias.dtype], loaded.bias.dtype)
        self._bias[: grid.n] = loaded.bias
        self.stopwatch = Stopwatch("")

    @property
    def states(self) -> Bits:
        return self._states[:, : self._grid.n] != 0

    def start(self, states: Bits, seed: int) -> NDArray[np.int64]:
        """Begin again. Return the energies, which are summed afresh from the tiles."""
        grid, columns = self._grid, as_slice(self._grid.columns)
        self._seed, self._states = seed, np.zeros((len(states), grid.side), np.int8)
        self._states[:, : grid.n] = states
        own = self._states[:, columns]
        self._tile.start(
            own != 0, np.tile(self._bias[columns] * (grid.y == 0), (len(states), 1)), seed
        )
        self._put_off: list[tuple[range, NDArray[np.int8], slice]] = []
        for stretch in self._owners:
            self._add_rows(stretch, self._states[:, as_slice(stretch)], _NONE)
        twice = (states * (self.fields() + self._loaded.bias)).sum(axis=1)
        self._start_energies = twice // 2
        return self._start_energies

    def fields(self) -> NDArray[np.int64]:
        self._catch_up()
        parts = np.zeros(self._states.shape, np.int64)
        parts[:, as_slice(self._grid.columns)] = self._tile.fields()
        return self._grid.total(parts)[:, : self._grid.n]

    def sweep(self, sweep: int, temperatures: NDArray[np.float32]) -> NDArray[np.int64]:
        """Return this rank's part of the energies. It has one column more, for the flips."""
        grid, tile, mark = self._grid, self._tile, self.stopwatch.mark
        tile.begin_sweep(sweep, temperatures)
        flips, was_owner = 0, False
        for stretch, (owner, owner_y) in self._owners.items():
            is_owner, states = owner == grid.comm.rank, self._states[:, as_slice(stretch)]
            if self._put_off and not (is_owner and was_owner):
                self._catch_up()
                mark(UPDATE)
            if grid.height > 1 and stretch.start in grid.columns:
                self._gather_fields(stretch, owner_y)
                mark(REDUCTION)
            changes = np.empty(states.shape, np.int8)
            if is_owner:
                np.subtract(tile.propose(stretch), states, out=changes)
                flips += int(np.count_nonzero(changes))
                mark(DELTA)
            wait(grid.comm.Ibcast(changes, owner))
            mark(BROADCAST if is_owner else WAITING)
            states += changes
            self._take(stretch, changes, is_owner)
            was_owner = is_owner
            mark(UPDATE)
        return self._report(tile.energy_change(), flips)

    def _report(self, change: NDArray[np.int64], flips: int) -> NDArray[np.int64]:
        return np.append(change + self._start_energies * (self._grid.comm.rank == 0), flips)

    def _take(self, stretch: range, changes: NDArray[np.int8], is_owner: bool) -> None:
        """All wait for the owner, so it adds now only what its next proposals need."""
        columns = self._grid.columns
        own = as_slice(stretch, columns.start)
        if not is_owner:
            self._put_off.append((stretch, changes, _NONE))
        elif self._grid.width == 1:
            self._add_rows(stretch, changes, own)
        else:
            self._add_rows(stretch, changes, slice(0, own.stop))
            self._put_off.append((stretch, changes, slice(own.start, len(columns))))

    def _catch_up(self) -> None:
        while self._put_off:
            self._add_rows(*self._put_off.pop())

    def _add_rows(self, stretch: range, changes: NDArray[np.int8], skipped: slice) -> None:
        has_columns = skipped.stop - skipped.start < len(self._grid.columns)
        if stretch.start in self._grid.rows and has_columns and changes.any():
            self._tile.add_rows(stretch, changes, skipped)

    def _gather_fields(self, stretch: range, owner_y: int) -> None:
        """The others hand over their parts for good, and start them again from 0."""
        fields, window = self._tile.fields(), as_slice(stretch, self._grid.columns.start)
        part = fields[:, window].astype(np.int64, order="C")
        total = np.zeros_like(part)
        wait(self._grid.along_column.Ireduce(part, total, root=owner_y))
        fields[:, window] = total if self._grid.y == owner_y else 0
        self._tile.set_fields(fields)


class SingleFlips(Stretches):
    """The article's protocol: a round trip for each proposal, and ΔE from a row of the tiles."""

    def sweep(self, sweep: int, temperatures: NDArray[np.float32]) -> NDArray[np.int64]:
        grid, mark, states = self._grid, self.stopwatch.mark, self._states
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
            for line, takes_part in (
                (grid.along_row, position in grid.rows),
                (grid.along_column, grid.x == 0),
            ):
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
        return self._report(np.zeros(replicas, np.int64), flips)

    def _rows(self) -> list[Integers | None]:
        """For each variable, its row of this tile, if it has one."""
        bands = self._loaded.bands
        rows = [row for s in self._owners for row in bands.get(s, [None] * len(s))]
        return rows[: self._grid.n]
