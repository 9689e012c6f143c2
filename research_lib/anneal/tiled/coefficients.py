"""Chooses whole numbers for a problem that no rank may see whole, as encode.py does for others."""

import math
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..encode import LIMITS, RUN, SMALL, Integers, narrowest, spread_sample
from ..model.problem import Problem
from ..units import (
    SMALLEST_FLOAT,
    SMALLEST_NORMAL,
    Bounds,
    common_unit,
    keeps_values_apart,
    loses_most,
    misfits,
    penalty_bounds,
)
from .lazy import LazyQubo, as_slice, pieces

Source: TypeAlias = Problem | LazyQubo
Floats: TypeAlias = NDArray[np.float64]


def linear_terms(source: Source) -> Floats:
    if isinstance(source, Problem):
        return source.linear
    spans = (range(first, min(first + RUN, source.n)) for first in range(0, source.n, RUN))
    return np.concatenate([source.block(span, span).diagonal().copy() for span in spans])


def fingerprint(source: Source) -> int:
    """Tells ranks that have different problems. Of a lazy one it reads only a corner."""
    if isinstance(source, LazyQubo):
        corner = range(min(source.n, RUN))
        parts = [source.block(corner, corner)]
    else:
        matrix = source.couplings
        parts = [source.linear, *([matrix.data, matrix.nonzero()] if source.is_sparse else matrix)]
    return reduce(lambda crc, part: zlib.crc32(np.ascontiguousarray(part).data, crc), parts, 0)


def clear_diagonal(block: NDArray[Any], rows: range, columns: range) -> None:
    both = np.arange(max(rows.start, columns.start), min(rows.stop, columns.stop))
    block[both - rows.start, both - columns.start] = 0


def pair_terms(source: Source, rows: range, columns: range) -> Floats:
    """A block of Q + Q.T, without its diagonal."""

    def block(i: range, j: range) -> Floats:
        if isinstance(source, LazyQubo):
            return source.block(i, j)
        part = source.couplings[as_slice(i), as_slice(j)]
        return part.toarray() if source.is_sparse else part.astype(np.float64)

    pairs = block(rows, columns)
    pairs += block(columns, rows).T
    clear_diagonal(pairs, rows, columns)
    return pairs


class Survey:
    """What one rank has seen of the coefficients."""

    def __init__(self, blocks: Iterable[Floats], bounds: Bounds | None = None) -> None:
        # Of the positive values, and of the negative ones in size.
        self.sums, self.extremes = np.zeros(2), np.zeros(2)
        self.unit: float | None = 0.0  # 0 while all were zero, and None if no unit serves all
        samples = [np.zeros(0)]
        for block in blocks:
            values = block[block != 0]
            if values.size:
                values = values.clip(*bounds) if bounds else values
                self.sums += values.clip(0).sum(), -values.clip(None, 0).sum()
                self.extremes = np.maximum(self.extremes, [values.max(), -values.min()])
                samples.append(spread_sample(values, 256))
                self._refine(values, samples[-1])
        self.sample = spread_sample(np.concatenate(samples))

    @property
    def largest(self) -> float:
        return float(self.extremes.max())

    def _refine(self, values: Floats, sample: Floats) -> None:
        if self.unit == 0:
            self.unit = common_unit(sample)
        while self.unit is not None:
            with np.errstate(over="ignore", invalid="ignore"):
                scaled = values / self.unit
                bad = misfits(scaled, np.rint(scaled))
            if bad is None:
                return
            finer = common_unit(np.append(spread_sample(values[bad]), self.unit))
            self.unit = finer if finer is not None and finer < self.unit else None


def survey_tile(
    source: Source,
    rows: range,
    columns: range,
    tick: Callable[[float], None],
    bounds: Bounds | None,
) -> Survey:
    def blocks() -> Iterable[Floats]:
        for i, j in pieces(rows, columns):
            yield pair_terms(source, i, j)
            tick(len(i) * len(j) / (len(rows) * len(columns)))

    return Survey(blocks(), bounds)


def find_bounds(source: Source, linear: Survey, pairs: Sequence[Survey]) -> Bounds | None:
    """As `cap_penalties` finds them. The tiles hold every pair twice."""
    if source.kind != "qubo":
        return None
    bad, good = (0, 1) if source.sense == "min" else (1, 0)
    gain = linear.sums[good] + sum(part.sums[good] for part in pairs) / 2
    return penalty_bounds(gain, max(part.extremes[bad] for part in (linear, *pairs)), good - bad)


@dataclass(frozen=True)
class Scale:
    unit: float  # of a coefficient, signed so that lower is better
    weight: int  # 2 for spins, from s = 2x - 1
    step: float  # of energy, in the problem's terms
    largest: int
    exact: bool
    is_finest: bool = True
    loses_most: bool = False
    bounds: Bounds | None = None

    @property
    def dtype(self) -> np.dtype[Any]:
        return narrowest(self.largest - 1)  # only fields must stay below their limit

    def whole(self, values: Floats, dtype: np.dtype[Any]) -> Integers:
        values = values.clip(*self.bounds) if self.bounds else values
        return np.rint(values / self.unit).astype(dtype)


def choose_scale(
    source: Source, linear: Survey, pairs: Sequence[Survey], below: float = np.inf
) -> Scale:
    """Exact where one unit serves; else the fewest bits that keep different coefficients apart.

    A unit that rounds is smaller than `below`.
    """
    weight, largest = 1 if source.kind == "qubo" else 2, max(part.largest for part in pairs)
    total = weight * sum(float(part.sums.sum()) for part in (linear, *pairs))
    # A power of two, since the last digits of the total depend on the grid.
    finest = 2.0 ** math.ceil(math.log2(max(total / 2**60, SMALLEST_FLOAT)))
    samples = linear.sample, spread_sample(np.concatenate([part.sample for part in pairs]))
    units = [part.unit for part in (linear, *pairs)]
    unit = None if None in units else common_unit(np.array(units))
    exact = unit is not None and unit >= finest
    if unit is None or not exact:
        coarse = [weight * largest / (0.999 * LIMITS[np.dtype(t)]) for t in ("i2", "i4")]
        serving = (
            step
            for step in coarse
            if source.n > SMALL and max(finest, SMALLEST_NORMAL) < step < below
            if all(keeps_values_apart(sample, step) for sample in samples)
        )
        unit = next(serving, finest)
    # Maximising a cut is minimising an Ising energy with the same weights.
    sign = 1 if (source.sense == "min") != (source.kind == "maxcut") else -1
    step = 2 * unit if source.kind == "ising" else unit
    is_finest = exact or unit == finest
    lossy = not exact and loses_most(np.concatenate(samples), unit)
    return Scale(sign * unit, weight, step, weight * round(largest / unit), exact, is_finest, lossy)
