"""The couplings as whole numbers of the width that a PE holds them in."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...._support.memory import check_memory
from ....compute import get_device
from ...encoding.arrays import Integers, dense_row_sums
from ...encoding.encode import encodings
from ...encoding.pilot import pilot
from ...encoding.schedule import Levels
from ...encoding.survey import Scale, Survey
from ...encoding.units import keeps_values_apart
from ...methods.metropolis.prepared import ChainDescents
from ...model.blocks import Source, linear_terms, pair_terms
from ...model.objective import Objective
from ...model.problem import Problem
from ...model.spans import pieces, spread_sample
from ...transforms.penalties import Bounds, cap_penalties
from ..encode import Loaded, decide_scale, describe, filler, is_generated, uniform_scale
from ..stretches import Tiling
from ..uniform import UniformQubo
from .chains import OrderedChains


@dataclass(frozen=True)
class Words:
    couplings: Integers
    bias: Integers
    unit: float
    bits: int  # of a coupling
    sum_words: int
    precision: str
    derived: Levels
    loaded: Loaded | None = None


def as_in_the_article(problem: Problem) -> Words:
    """A PE works in 32 bits, so what has been rounded anyway is rounded to fit them.

    It is not, if that would make different coefficients alike.
    """
    n, host = problem.n, get_device("numpy")
    check_memory(32 * n * n, f"simulating {n:,} variables")
    candidates = encodings(cap_penalties(Objective(problem)))
    chosen, derived = pilot(ChainDescents(encoding, host) for encoding in candidates)
    encoding = chosen.encoding
    couplings = encoding.couplings[:n, :n] if encoding.is_dense else encoding.couplings.toarray()
    matrix = couplings.astype(np.int64)
    np.fill_diagonal(matrix, encoding.bias)
    bits = int((encoding.stiffness + np.abs(matrix.diagonal())).max()).bit_length()
    shift = max(0, bits - 29) if encoding.noise else 0
    if shift and not keeps_values_apart(spread_sample(matrix[matrix != 0]).astype(float), 2**shift):
        shift = 0
    if shift:
        matrix += 1 << shift - 1
        matrix >>= shift
    width, bias = 32 if max(matrix.max(), -matrix.min()) < 2**31 else 64, matrix.diagonal().copy()
    np.fill_diagonal(matrix, 0)
    unit, sum_words = encoding.unit * 2**shift, 1 if bits - shift <= 30 else 2
    return Words(matrix, bias, unit, width, sum_words, encoding.precision, derived)


def as_on_ranks(source: Source, tiling: Tiling, bits: int | None, wants_schedule: bool) -> Words:
    """The numbers that `solve_tiled` would choose, but rounded if they do not fit `bits`."""

    def candidates() -> Iterator[OrderedChains]:
        below = np.inf
        while True:
            loaded, couplings = _load(source, bits, below)
            below = loaded.scale.unit
            yield OrderedChains(loaded, couplings, tiling)

    chosen, derived = pilot(candidates(), wants_schedule)
    loaded, couplings = chosen.encoding, chosen.couplings
    width, sum_words = bits or 8 * couplings.itemsize, loaded.bias.itemsize // 4
    return Words(
        couplings, loaded.bias, loaded.unit, width, sum_words, loaded.precision, derived, loaded
    )


def _load(source: Source, bits: int | None, below: float) -> tuple[Loaded, Integers]:
    n, everything = source.n, range(source.n)

    def choose(bounds: Bounds | None) -> tuple[Scale, Integers, Bounds | None]:
        blocks = (pair_terms(source, *piece) for piece in pieces(everything, everything))
        return decide_scale(source, [Survey(blocks, bounds)], bounds, below)

    check_memory(n * n, f"simulating {n:,} variables")
    if isinstance(source, UniformQubo):
        scale, linear = uniform_scale(source)
    else:
        scale, linear, bounds = choose(None)
        scale, linear, _ = choose(bounds) if bounds else (scale, linear, None)
    weight = scale.convention.weight  # a PE need not store this factor
    if bits and scale.largest // weight > (top := 2 ** (bits - 1) - 1):
        unit = scale.unit * (scale.largest // weight) / top
        scale = replace(scale, unit=unit, largest=weight * top, exact=False, is_finest=True)
        linear = scale.whole(linear_terms(source), linear.dtype)
    check_memory(n * n * scale.dtype.itemsize, f"simulating {n:,} variables")
    couplings, sums = np.zeros((n, n), scale.dtype), np.zeros((2, n), np.int64)
    sum(filler(source, scale, get_device("numpy"))(everything, everything, couplings))
    if not is_generated(source, scale):
        sums[:] = dense_row_sums(couplings)
    return describe(source, scale, linear, sums), couplings
