"""Gives each rank its tile: made in place, read from the rank's own problem, or sent by rank 0."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ...._support.memory import check_memory
from ....compute import Device
from ....transfer import Channel
from ...encoding import arrays
from ...encoding.arrays import BaseEncoding, Integers, aligned_zeros, narrowest
from ...encoding.survey import Scale, Survey, choose_scale, find_bounds
from ...model.blocks import Floats, linear_terms, pair_terms
from ...model.spans import as_slice, diagonal_of, in_parts, pieces
from ...transforms.penalties import Bounds
from .. import uniform
from .grid import Grid
from .ranks import agree, on_root
from .request import SharedProblem

# Called with each share of the loading, once that is done. It may raise KeyboardInterrupt.
Tick = Callable[[float], None]
# Writes these rows and columns to an array, and yields the size of each part once it is written.
Fill = Callable[[range, range, Integers], Iterator[int]]
_GENERATED_AT_ONCE = 2**21
_SENT_AT_ONCE = 2**23


@dataclass(frozen=True, kw_only=True)
class Loaded(BaseEncoding):
    scale: Scale
    tile_bytes: int


def load(
    grid: Grid, problem: SharedProblem, device: Device, tick: Tick, below: float
) -> tuple[Loaded, Integers]:
    """Call it on all ranks, for the encoding and the rank's own tile.

    If the coefficients must be rounded, it is to a unit `below` this.
    """
    comm, n, source, scattered = grid.comm, grid.n, problem.source, problem.is_scattered
    if generated := isinstance(source, uniform.UniformQubo):
        scale = Scale(problem.convention, uniform.UNIT, uniform.LARGEST, exact=True)
        _check_room(grid, scale)
        bias, bound = source.whole_linear.astype(np.int64), source.field_bound
        fill = partial(_generate, source, device)
    else:
        scale, bias = _choose(grid, problem, lambda share: tick(share / 2), below)
        fill = partial(_encode, source, scale)

    tile = agree(comm, lambda: aligned_zeros((len(grid.rows), len(grid.columns)), scale.dtype))

    def fill_tile() -> None:
        rows, columns = grid.unpadded(grid.rows), grid.unpadded(grid.columns)
        for count in fill(rows, columns, tile) if tile.size else ():
            tick(count / tile.size / (1 if generated else 2))

    agree(comm, partial(_scatter, grid, tile, fill) if scattered else fill_tile)

    sums = np.zeros((2, grid.side), np.int64)
    if not generated:
        if tile.size:
            sums[:, as_slice(grid.rows)] = arrays.dense_row_sums(tile)
        sums = grid.total(sums)
        bias, bound = arrays.bias_on_bits(bias, sums[0, :n], sums[1, :n], scale.convention)
    # Sums over part of a row can span twice the bound, for which 32 and 64 bits have room.
    field_type = np.result_type(np.int32, scale.dtype, narrowest(bound))
    loaded = Loaded(
        bias=bias.astype(field_type),
        stiffness=sums[1, :n],
        largest=scale.largest,
        unit=scale.convention.step * scale.unit,
        noise=0.0 if scale.exact else arrays.rounding_noise(n * n / 2),
        is_finest=scale.is_finest,
        scale=scale,
        tile_bytes=tile.nbytes,
    )
    return loaded, tile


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

        def decide() -> tuple[Scale, Integers, Bounds | None]:
            seen = Survey([linear := linear_terms(source)], bounds)
            scale = replace(choose_scale(convention, grid.n, seen, surveys, below), bounds=bounds)
            better = None if scale.exact else find_bounds(convention, seen, surveys)
            return scale, scale.whole(linear, np.dtype(np.int64)), better

        return on_root(comm, decide)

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


def _encode(
    source: Any, scale: Scale, rows: range, columns: range, tile: Integers
) -> Iterator[int]:
    for i, j in pieces(rows, columns):
        block = scale.whole(pair_terms(source, i, j), tile.dtype) * scale.convention.weight
        tile[as_slice(i, rows.start), as_slice(j, columns.start)] = block
        yield block.size


def _generate(
    source: uniform.UniformQubo, device: Device, rows: range, columns: range, tile: Integers
) -> Iterator[int]:
    generate, count = source.generator(device), max(1, _GENERATED_AT_ONCE // len(columns))
    for part in in_parts(rows, count):
        tile[as_slice(part, rows.start), : len(columns)] = generate(part, columns)
        yield len(part) * len(columns)
    tile[diagonal_of(rows, columns)] = 0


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
