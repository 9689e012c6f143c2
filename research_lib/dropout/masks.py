"""Which values are kept. This is the definition that every kernel must match.

Value i has a 32-bit number, and is kept if that is at least round(p * 2**32). The number's high
half is the (i % 8)-th 16 bits of Philox4x32-10, with the seed as key and (i // 8, step, stream) as
counter. Its low half is found likewise at i // 8 + 2**63. That half matters only when the high one
ties, so a call serves eight values at the precision of a call for four.
"""

import operator
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..compute import philox

BLOCK = 8
_LOW_HALVES = np.uint64(2**63)


def whole_number(name: str, value: Any, bits: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        number = -1
    if not 0 <= number < 1 << bits:
        raise ValueError(f"{name} must be a whole number from 0 to 2**{bits} - 1, not {value!r}")
    return number


def probability(p: Any) -> float:
    is_number = isinstance(p, float | Real) and not isinstance(p, bool)
    if not is_number or not 0 <= p <= 1:
        raise ValueError(f"p, the chance of dropping a value, must be from 0 to 1, not {p!r}")
    return float(p)


def scale_for(p: float) -> float:
    """1/q, which keeps the mean. At p = 1 nothing is left to scale."""
    return 1 / (1 - p) if p < 1 else 0.0


class Mask(NamedTuple):
    """Names a mask without holding it."""

    p: float
    seed: int
    step: int
    stream: int
    offset: int = 0

    @classmethod
    def checked(cls, p: Any, seed: Any, step: Any, stream: Any, offset: Any) -> "Mask":
        return cls(
            probability(p),
            whole_number("seed", seed, 64),
            whole_number("step", step, 32),
            whole_number("stream", stream, 32),
            whole_number("offset", offset, 63),
        )

    def cuts(self) -> tuple[int, int]:
        """The threshold's two halves. At p = 1 the low one is 2**16, which no half reaches."""
        threshold = round(self.p * 2**32)
        high = min(threshold >> 16, 0xFFFF)
        return high, threshold - (high << 16)

    def after(self, count: int) -> "Mask":
        """The rest of this mask, once `count` values have had theirs."""
        return self._replace(offset=self.offset + count)

    def kept(self, count: int) -> NDArray[np.bool_]:
        first, skip = divmod(self.offset, BLOCK)
        blocks = np.arange(first, first + -(-(skip + count) // BLOCK), dtype=np.uint64)
        high_cut, low_cut = self.cuts()
        high = self._halves(blocks)
        kept = high > high_cut
        if (ties := np.flatnonzero(high == high_cut)).size:
            row, column = np.divmod(ties, BLOCK)
            low = self._halves(blocks[row] | _LOW_HALVES)[np.arange(ties.size), column]
            kept[row, column] = low.astype(np.uint32) >= low_cut
        return kept.reshape(-1)[skip : skip + count]

    def _halves(self, blocks: NDArray[np.uint64]) -> NDArray[np.uint16]:
        counters = np.empty((4, blocks.size), np.uint32)
        counters[0], counters[1] = blocks & 0xFFFF_FFFF, blocks >> 32
        counters[2], counters[3] = self.step, self.stream
        return np.ascontiguousarray(philox(counters.T, self.seed), "<u4").view("<u2")
