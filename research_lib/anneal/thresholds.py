"""What a proposal may cost: the host's side of kernels/metropolis.h."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from ..compute import philox
from .encode import RUN

TABLE_BITS = 13
# The share of proposals that are skipped. Without it, flips that cost nothing always happen, and
# on a ring every domain wall then moves one step a sweep and never meets another.
SKIPPED = 1 / 32


@cache
def threshold_table() -> NDArray[np.float32]:
    """Evenly spaced quantiles of -ln u, shuffled, with its start repeated at its end."""
    size = 2**TABLE_BITS
    drawn = round(size * (1 - SKIPPED))
    # So far below zero that even a downhill flip is refused, unless the temperature is 0.
    table = np.full(size, -1e30)
    table[:drawn] = -np.log((np.arange(drawn) + 0.5) / drawn)
    table = np.random.default_rng(0).permutation(table)
    return np.concatenate([table, table[:RUN]], dtype=np.float32)


def dense_thresholds(
    seed: int, sweep: int, temperatures: NDArray[np.float32], variables: range
) -> NDArray[np.int64]:
    """Those that the dense kernels draw in one sweep, with a row for each replica."""
    counters = [[sweep % 2**32, sweep >> 32, replica, 0] for replica in range(len(temperatures))]
    keys = philox(counters, seed)
    runs, lanes = np.divmod(np.arange(variables.start, variables.stop, dtype=np.uint32), RUN)
    bits = (runs ^ keys[:, :1]) * np.uint32(0x9E3779B1)
    slots = (bits ^ bits >> 15 ^ keys[:, 1:2]) * np.uint32(0x85EBCA6B) >> 32 - TABLE_BITS
    with np.errstate(over="ignore"):
        exact = temperatures[:, None] * threshold_table()[slots + lanes]
    return np.ceil(exact.clip(-(2.0**62), 2.0**62)).astype(np.int64)
