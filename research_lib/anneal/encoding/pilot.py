"""A few quick descents before a search. Their local minima choose the encoding and the schedule.

They do not depend on the user's seed, so neither does the schedule.
"""

from collections.abc import Iterable
from typing import Protocol, TypeVar

import numpy as np

from .. import tuning
from ..model.problem import Bits
from ..model.spans import spread_sample
from .arrays import BaseEncoding, Integers
from .schedule import Levels, Scales, derive_schedule

_STIFFEST = 16  # how many of the most strongly coupled variables are sampled as well


class Descents(Protocol):
    """One encoding of a problem, ready to run on a device or over ranks."""

    sample_size: int  # of how many variables `sample_fields` can afford to give the fields
    scales: Scales | None

    @property
    def encoding(self) -> BaseEncoding: ...

    def descend(self, starts: Bits, sweeps: int) -> tuple[Integers, Bits]:
        """Sweep at temperature 0. Return the energies and the states that this ends at."""

    def sample_fields(self, minima: Bits, variables: Integers) -> Integers: ...


D = TypeVar("D", bound=Descents)


def pilot(candidates: Iterable[D], wants_schedule: bool = True) -> tuple[D, Levels]:
    """The first of these ever finer encodings that serves, and a schedule in units of value."""
    for candidate in candidates:
        encoding = candidate.encoding
        if encoding.is_finest and not wants_schedule:
            return candidate, np.empty(0)
        starts = random_states(tuning.PILOT_REPLICAS, encoding.n, seed=0)
        energies, minima = candidate.descend(starts, tuning.PILOT_SWEEPS)
        # Minima closer than one coupling mean that large terms cancel, as penalties do. What
        # decides then lies in their low digits, which rounding has dropped.
        least_spread = max(encoding.largest, tuning.SPREAD_OVER_NOISE * encoding.noise)
        if encoding.is_finest or np.ptp(energies) > least_spread:
            return candidate, schedule_at(candidate, minima, candidate.scales) * encoding.unit
        del candidate, encoding  # so that two encodings are never held at once
    raise AssertionError("the last encoding is always the finest")


def schedule_at(descents: Descents, minima: Bits, scales: Scales | None) -> Levels:
    n, stiffness = descents.encoding.n, descents.encoding.stiffness
    sampled = spread_sample(np.arange(n), descents.sample_size)
    stiffest = np.argpartition(-stiffness, min(n - 1, _STIFFEST))[:_STIFFEST]
    variables = np.append(sampled, stiffest)
    fields = descents.sample_fields(minima, variables).astype(np.float64)
    costs = np.where(minima[:, variables], -fields, fields)
    if scales is not None:
        costs /= scales[variables]
    stiff_cost = float(np.median(costs[:, len(sampled) :]))
    return derive_schedule(costs[:, : len(sampled)], minima[:, sampled], stiff_cost)


def random_states(replicas: int, n: int, seed: int) -> Bits:
    packed = np.random.default_rng(seed).integers(256, size=-(-replicas * n // 8), dtype=np.uint8)
    return np.unpackbits(packed, count=replicas * n).view(np.bool_).reshape(n, replicas).T
