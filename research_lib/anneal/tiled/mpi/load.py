"""Gives each rank its tile: made in place, read from the rank's own problem, or sent by rank 0."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, cast

import numpy as np

from ...._support.memory import check_memory
from ....compute import Device
from ....transfer import Channel
from ...encoding.arrays import Integers, aligned_zeros, dense_row_sums
from ...encoding.survey import Scale, Survey, choose_scale
from ...model.blocks import Floats, Source, pair_terms
from ...model.spans import as_slice, in_parts, pieces
from ...search.ranks import agree, on_root
from ...transforms.penalties import Bounds
from ..encode import Fill, Loaded, decide_scale, describe, filler, uniform_scale
from ..uniform import UniformQubo
from .grid import Grid
from .request import SharedProblem

# Called with each share of the loading, once that is done. It may raise KeyboardInterrupt.
Tick = Callable[[float], None]
_SENT_AT_ONCE = 2**23


def load(
    grid: Grid, problem: SharedProblem, device: Device, tick: Tick, below: float
) -> tuple[Loaded, Integers]:
    """Call it on all ranks, for the encoding and the rank's own tile.

    If the coefficients must be rounded, it is to a unit `below` this.
    """
    comm, source = grid.comm, cast(Source, problem.source)  # None only on ranks that fill nothing
    if generated := isinstance(source, UniformQubo):
        scale, linear = uniform_scale(source)
        _check_room(grid, scale)
    else:
        scale, linear = _choose(grid, problem, lambda share: tick(share / 2), below)
    fill = filler(source, scale, device)
    tile = agree(comm, lambda: aligned_zeros((len(grid.rows), len(grid.columns)), scale.dtype))

    def fill_tile() -> None:
        rows, columns = grid.unpadded(grid.rows), grid.unpadded(grid.columns)
        for count in fill(rows, columns, tile) if tile.size else ():
            tick(count / tile.size / (1 if generated else 2))

    agree(comm, partial(_scatter, grid, tile, fill) if problem.is_scattered else fill_tile)

    sums = np.zeros((2, grid.side), np.int64)
    if not generated:
        if tile.size:
            sums[:, as_slice(grid.rows)] = dense_row_sums(tile)
        sums = grid.total(sums)
    return describe(source, scale, linear, sums), tile


def _choose(grid: Grid, problem: SharedProblem, tick: Tick, below: float) -> tuple[Scale, Integers]:
    """The scale, and the linear terms in it."""
    comm, everything, convention = grid.comm, range(grid.n), problem.convention
    source: Any = problem.source  # None only on ranks that read nothing

    def guess() -> Scale:
        corner = Survey([pair_terms(source, *next(pieces(everything, everything)))])
        return choose_scale(convention, grid.n, Survey([]), [corner])

    # One piece shows the least that a coefficient needs, so a refusal need not wait for the rest.
    _check_room(grid, on_root(comm, guess))
    if problem.is_scattered:
        rows = columns = everything if comm.rank == 0 else range(0)
    else:
        rows, columns = grid.unpadded(grid.rows), grid.unpadded(grid.columns)

    def blocks() -> Iterator[Floats]:
        for i, j in pieces(rows, columns):
            yield pair_terms(source, i, j)
            tick(len(i) * len(j) / (len(rows) * len(columns)))

    def choose(bounds: Bounds | None) -> tuple[Scale, Integers, Bounds | None]:
        surveys = comm.gather(agree(comm, lambda: Survey(blocks(), bounds)))
        return on_root(comm, partial(decide_scale, source, surveys, bounds, below))

    scale, bias, bounds = choose(None)
    if bounds:
        scale, bias, _ = choose(bounds)
    _check_room(grid, scale)
    return scale, bias


def _check_room(grid: Grid, scale: Scale) -> None:
    """The tiles of all ranks on one machine must fit in it together."""
    size = grid.on_host.allreduce(len(grid.rows) * len(grid.columns) * scale.dtype.itemsize)
    purpose = f"this machine's tiles of {grid.n:,} variables, at {8 * scale.dtype.itemsize} bits,"
    agree(grid.comm, lambda: check_memory(size, purpose))


def _scatter(grid: Grid, tile: Integers, fill: Fill) -> None:
    """Rank 0 sends a few rows at a time, so that it holds no other rank's tile."""
    here = grid.comm.rank
    with Channel(grid.comm) as channel:
        for rank in range(grid.comm.size) if here == 0 else [here]:
            rows, columns = grid.tile_of(rank)
            for part in in_parts(rows, max(1, _SENT_AT_ONCE // len(columns))) if columns else ():
                if here == 0:
                    block = np.zeros((len(part), len(columns)), tile.dtype)
                    sum(fill(grid.unpadded(part), grid.unpadded(columns), block))
                else:
                    block = channel.recv(0, tag="tile")
                if rank == here:
                    tile[as_slice(part, rows.start)] = block
                else:
                    channel.send(block, rank, tag="tile")
