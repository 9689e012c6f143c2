"""Gives each rank its tile: made in place, read from the rank's own problem, or sent by rank 0."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ...._support.memory import check_memory
from ....compute import Device
from ....transfer import Channel, TransferError
from ...encoding.arrays import (
    BaseEncoding,
    Integers,
    aligned_zeros,
    bias_on_bits,
    dense_row_sums,
    narrowest,
    rounding_noise,
)
from ...encoding.survey import Scale, Survey, choose_scale, find_bounds
from ...model.blocks import Floats, Source, linear_terms, pair_terms
from ...model.objective import Convention
from ...model.spans import as_slice, diagonal_of, in_parts, pieces
from ...transforms.penalties import Bounds
from . import uniform
from .grid import Grid
from .ranks import agree, on_root, same_host

# Told each share of the work once it is done. It may raise KeyboardInterrupt.
Tick = Callable[[float], None]
_GENERATED_AT_ONCE = 2**21
_SENT_AT_ONCE = 2**23


@dataclass(frozen=True, kw_only=True)
class Loaded(BaseEncoding):
    scale: Scale
    stretches: list[range]
    bands: dict[range, Integers]  # for each stretch within the tile's rows, those rows
    tile_bytes: int


def load(
    grid: Grid, source: Source | None, scattered: bool, device: Device, tick: Tick, below: float
) -> Loaded:
    """Call it on all ranks. If `scattered`, only rank 0's `source` is read.

    A unit that rounds is finer than `below`.
    """
    comm, n = grid.comm, grid.n
    if generated := isinstance(source, uniform.UniformQubo):
        scale = Scale(Convention.of(source), uniform.UNIT, uniform.LARGEST, exact=True)
        _check_room(grid, scale)
        bias, bound = source.whole_linear.astype(np.int64), source.field_bound
        fill = partial(_generate, source, device)
    else:
        scale, bias = _choose(grid, source, scattered, lambda share: tick(share / 2), below)
        fill = partial(_encode, source, scale)

    stretches = grid.stretches(scale.dtype.itemsize)
    own = [stretch for stretch in stretches if stretch.start in grid.rows and grid.columns]
    bands = agree(
        comm, lambda: {s: aligned_zeros((len(s), len(grid.columns)), scale.dtype) for s in own}
    )

    def fill_bands() -> None:
        columns = grid.unpadded(grid.columns)
        for stretch, band in bands.items():
            for count in fill(grid.unpadded(stretch), columns, band):
                tick(count / len(grid.rows) / len(grid.columns) / (1 if generated else 2))

    if scattered:
        _agree_on_cause(comm, lambda: _scatter(grid, stretches, bands, scale, fill))
    else:
        agree(comm, fill_bands)

    sums = np.zeros((2, grid.side), np.int64)
    if not generated:
        for stretch, band in bands.items():
            sums[:, as_slice(stretch)] = dense_row_sums(band)
        sums = grid.total(sums)
        bias, bound = bias_on_bits(bias, sums[0, :n], sums[1, :n], scale.convention)
    # Sums over part of a row can span twice the bound, for which 32 and 64 bits have room.
    field_type = np.result_type(np.int32, scale.dtype, narrowest(bound))
    return Loaded(
        bias=bias.astype(field_type),
        stiffness=sums[1, :n],
        largest=scale.largest,
        unit=scale.convention.step * scale.unit,
        noise=0.0 if scale.exact else rounding_noise(n * n / 2),
        is_finest=scale.is_finest,
        scale=scale,
        stretches=stretches,
        bands=bands,
        tile_bytes=sum(band.nbytes for band in bands.values()),
    )


def _choose(
    grid: Grid, source: Any, scattered: bool, tick: Tick, below: float
) -> tuple[Scale, Integers]:
    """The scale, and the linear terms in it."""
    comm, everything = grid.comm, range(grid.n)

    def guess() -> Scale:
        corner = Survey([pair_terms(source, *next(pieces(everything, everything)))])
        return choose_scale(Convention.of(source), grid.n, Survey([]), [corner])

    # One piece shows the least that a coefficient needs, so a refusal need not wait for the rest.
    _check_room(grid, on_root(comm, guess))
    if scattered:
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
            linear, convention = linear_terms(source), Convention.of(source)
            seen = Survey([linear], bounds)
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
    with same_host(grid.comm) as host:
        size = host.allreduce(len(grid.rows) * len(grid.columns) * scale.dtype.itemsize)
    purpose = f"this machine's tiles of {grid.n:,} variables, at {8 * scale.dtype.itemsize} bits,"
    agree(grid.comm, lambda: check_memory(size, purpose))


def _encode(
    source: Any, scale: Scale, rows: range, columns: range, band: Integers
) -> Iterator[int]:
    for i, j in pieces(rows, columns):
        block = scale.whole(pair_terms(source, i, j), band.dtype) * scale.convention.weight
        band[as_slice(i, rows.start), as_slice(j, columns.start)] = block
        yield block.size


def _generate(
    source: uniform.UniformQubo, device: Device, rows: range, columns: range, band: Integers
) -> Iterator[int]:
    generate, count = source.generator(device), max(1, _GENERATED_AT_ONCE // len(columns))
    for part in in_parts(rows, count):
        band[as_slice(part, rows.start), : len(columns)] = generate(part, columns)
        yield len(part) * len(columns)
    band[diagonal_of(rows, columns)] = 0


def _agree_on_cause(comm: Any, work: Callable[[], None]) -> None:
    """A rank that fails closes its channel. The others raise its error, and not that effect."""
    effects = []

    def attempt() -> None:
        try:
            work()
        except TransferError as error:
            effects.append(error)

    def raise_effect() -> None:
        if effects:
            raise effects[0]

    agree(comm, attempt)
    agree(comm, raise_effect)


def _scatter(
    grid: Grid,
    stretches: list[range],
    bands: dict[range, Integers],
    scale: Scale,
    fill: Callable[[range, range, Integers], Iterator[int]],
) -> None:
    """Rank 0 sends a few rows at a time, so that it holds no other rank's tile."""
    here = grid.comm.rank
    with Channel(grid.comm) as channel:
        for rank in range(grid.comm.size) if here == 0 else [here]:
            rows, columns = grid.tile_of(rank)
            for stretch in (s for s in stretches if s.start in rows and columns):
                for part in in_parts(stretch, max(1, _SENT_AT_ONCE // len(columns))):
                    if here == 0:
                        block = np.zeros((len(part), len(columns)), scale.dtype)
                        sum(fill(grid.unpadded(part), grid.unpadded(columns), block))
                    else:
                        block = channel.recv(0, tag="tile")
                    if rank == here:
                        bands[stretch][as_slice(part, stretch.start)] = block
                    else:
                        channel.send(block, rank, tag="tile")
