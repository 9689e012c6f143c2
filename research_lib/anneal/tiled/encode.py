"""A problem's coefficients as the whole numbers of tiles, which ranks and the mesh choose alike."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...compute import Device
from ..encoding import arrays
from ..encoding.arrays import BaseEncoding, Integers, narrowest
from ..encoding.survey import Scale, Survey, choose_scale, find_bounds
from ..model.blocks import Source, linear_terms, pair_terms
from ..model.objective import Convention
from ..model.spans import as_slice, diagonal_of, in_parts, pieces
from ..transforms.penalties import Bounds
from .uniform import LARGEST, UNIT, UniformQubo

# Writes these rows and columns to an array, and yields the size of each part once it is written.
Fill = Callable[[range, range, Integers], Iterator[int]]
_GENERATED_AT_ONCE = 2**21


@dataclass(frozen=True, kw_only=True)
class Loaded(BaseEncoding):
    scale: Scale


def uniform_scale(source: UniformQubo) -> tuple[Scale, Integers]:
    scale = Scale(Convention.of(source), UNIT, LARGEST, exact=True)
    return scale, source.whole_linear.astype(np.int64)


def decide_scale(
    source: Source, surveys: Sequence[Survey], bounds: Bounds | None, below: float
) -> tuple[Scale, Integers, Bounds | None]:
    """The scale, the linear terms in it, and any bounds with which to survey and decide again."""
    convention, seen = Convention.of(source), Survey([linear := linear_terms(source)], bounds)
    scale = replace(choose_scale(convention, source.n, seen, surveys, below), bounds=bounds)
    better = None if scale.exact else find_bounds(convention, seen, surveys)
    return scale, scale.whole(linear, np.dtype(np.int64)), better


def is_generated(source: Source | None, scale: Scale) -> bool:
    return isinstance(source, UniformQubo) and scale.exact


def filler(source: Source, scale: Scale, device: Device) -> Fill:
    if is_generated(source, scale):
        assert isinstance(source, UniformQubo)
        return partial(_generate, source, device)
    return partial(_encode, source, scale)


def describe(source: Source | None, scale: Scale, linear: Integers, sums: Integers) -> Loaded:
    """`sums` has the rows' sums, and their sums of sizes. A generated problem needs none."""
    n = len(linear)
    if is_generated(source, scale):
        assert isinstance(source, UniformQubo)
        bias, bound = linear, source.field_bound
    else:
        bias, bound = arrays.bias_on_bits(linear, sums[0, :n], sums[1, :n], scale.convention)
    # Sums over part of a row can span twice the bound, for which 32 and 64 bits have room.
    return Loaded(
        bias=bias.astype(np.result_type(np.int32, scale.dtype, narrowest(bound))),
        stiffness=sums[1, :n],
        largest=scale.largest,
        unit=scale.convention.step * scale.unit,
        noise=0.0 if scale.exact else arrays.rounding_noise(n * n / 2),
        is_finest=scale.is_finest,
        scale=scale,
    )


def _encode(
    source: Source, scale: Scale, rows: range, columns: range, tile: Integers
) -> Iterator[int]:
    for i, j in pieces(rows, columns):
        block = scale.whole(pair_terms(source, i, j), tile.dtype) * scale.convention.weight
        tile[as_slice(i, rows.start), as_slice(j, columns.start)] = block
        yield block.size


def _generate(
    source: UniformQubo, device: Device, rows: range, columns: range, tile: Integers
) -> Iterator[int]:
    generate, count = source.generator(device), max(1, _GENERATED_AT_ONCE // len(columns))
    for part in in_parts(rows, count):
        tile[as_slice(part, rows.start), : len(columns)] = generate(part, columns)
        yield len(part) * len(columns)
    tile[diagonal_of(rows, columns)] = 0
