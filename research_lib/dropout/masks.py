"""Which values are kept. This is the definition that every kernel must match.

Value i has a 32-bit number, and is kept if that is at least round(p * 2**32). The number's high
half is the (i % 8)-th 16 bits of Philox4x32-10, with the seed as key and (i // 8, step, stream) as
counter. Its low half is found likewise at i // 8 + 2**63. That half matters only when the high one
ties, so a call serves eight values at the precision of a call for four.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._support.checks import is_number, whole_number
from ..compute import philox

BLOCK = 8  # values that one Philox call serves
_LOW_HALVES = np.uint64(2**63)


def unsigned(name: str, value: Any, bits: int) -> int:
    """A whole number that fits in so many bits. True counts as 1."""
    if isinstance(value, int) and 0 <= value < 1 << bits:
        return int(value)
    return whole_number(name, value, most=2**bits - 1)


def probability(p: Any) -> float:
    if not (isinstance(p, float) or is_number(p)) or not 0 <= p <= 1:
        raise ValueError(f"p, the chance of dropping a value, must be from 0 to 1, not {p!r}")
    return float(p)


def scale_for(p: float) -> float:
    """What kept values are multiplied by, so that the mean stays. At p = 1 none is kept."""
    return 1 / (1 - p) if p < 1 else 0.0


class Mask(NamedTuple):
    """The numbers from which a mask is computed."""

    p: float
    seed: int
    step: int
    stream: int
    offset: int = 0

    @classmethod
    def checked(cls, p: Any, seed: Any, step: Any, stream: Any, offset: Any) -> "Mask":
        return cls(
            probability(p),
            unsigned("seed", seed, 64),
            unsigned("step", step, 32),
            unsigned("stream", stream, 32),
            unsigned("offset", offset, 63),
        )

    def thresholds(self) -> tuple[int, int]:
        """The high and low halves of round(p * 2**32). At p = 1 the low is 2**16: none is kept."""
        threshold = round(self.p * 2**32)
        high = min(threshold >> 16, 0xFFFF)
        return high, threshold - (high << 16)

    def after(self, count: int) -> "Mask":
        """The mask of the values that follow the first `count`."""
        return self._replace(offset=self.offset + count)

    def kept(self, count: int) -> NDArray[np.bool_]:
        first, skip = divmod(self.offset, BLOCK)
        blocks = np.arange(first, first + -(-(skip + count) // BLOCK), dtype=np.uint64)
        high_cut, low_cut = self.thresholds()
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
