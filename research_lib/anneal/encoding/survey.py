"""Chooses the unit of a problem that no rank may see whole, from what each has seen of it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..model.blocks import Floats
from ..model.objective import Convention
from ..model.spans import spread_sample
from ..transforms.penalties import Bounds, penalty_bounds
from .arrays import LIMITS, Integers, narrowest
from .units import SMALLEST_FLOAT, common_unit, loses_most, misfits, rounding_units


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


def find_bounds(convention: Convention, linear: Survey, pairs: Sequence[Survey]) -> Bounds | None:
    """Where to cap the penalties, if anywhere. The tiles hold every pair twice."""
    bad, good = (0, 1) if convention.sign == 1 else (1, 0)
    gain = linear.sums[good] + sum(part.sums[good] for part in pairs) / 2
    return penalty_bounds(convention, gain, max(part.extremes[bad] for part in (linear, *pairs)))


@dataclass(frozen=True)
class Scale:
    """How coefficients become whole numbers."""

    convention: Convention
    unit: float
    largest: int  # no encoded coupling is larger in size
    exact: bool
    is_finest: bool = True
    loses_most: bool = False
    bounds: Bounds | None = None

    @property
    def dtype(self) -> np.dtype[Any]:
        return narrowest(self.largest - 1)  # unlike a field, a coupling may equal the limit

    def whole(self, values: Floats, dtype: np.dtype[Any]) -> Integers:
        values = values.clip(*self.bounds) if self.bounds else values
        return np.rint(values / (self.convention.term_sign * self.unit)).astype(dtype)


def choose_scale(
    convention: Convention, n: int, linear: Survey, pairs: Sequence[Survey], below: float = np.inf
) -> Scale:
    """An exact scale if there is one. If not, the coarsest worth a trial with a unit `below` this.

    A checkpoint holds energies in this unit, so a stored run goes on only if the choice stays.
    """
    weight, largest = convention.weight, max(part.largest for part in pairs)
    total = weight * sum(float(part.sums.sum()) for part in (linear, *pairs))
    # A power of two, since the last digits of the total depend on the grid.
    finest = 2.0 ** math.ceil(math.log2(max(total / 2**60, SMALLEST_FLOAT)))
    samples = linear.sample, spread_sample(np.concatenate([part.sample for part in pairs]))
    units = [part.unit for part in (linear, *pairs)]
    unit = None if None in units else common_unit(np.array(units))
    if unit is not None and unit >= finest:
        return Scale(convention, unit, weight * round(largest / unit), exact=True)
    coarse = [weight * largest / (0.999 * LIMITS[np.dtype(t)]) for t in ("i2", "i4")]
    untried = [step for step in coarse if finest < step < below]
    unit = next(rounding_units(n, untried, samples), finest)
    is_lossy = loses_most(np.concatenate(samples), unit)
    return Scale(convention, unit, weight * round(largest / unit), False, unit == finest, is_lossy)
