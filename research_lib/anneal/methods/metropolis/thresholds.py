"""The most that a flip may cost and be accepted: kernels/metropolis.h explains the table."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....compute import philox
from ...encoding.arrays import MAX_LANES

TABLE_BITS = 13
# The share of proposals that are skipped. Without it, flips that cost nothing always happen, and
# on a ring every domain wall then moves one step a sweep and never meets another.
SKIPPED = 1 / 32
_FINE_BITS, _LOG_BITS = 45, 20
# So far below zero that even a downhill flip is refused, unless the temperature is 0.
_NEVER = np.float32(-1e30)


@dataclass(frozen=True)
class Rule:
    """How flips are proposed and accepted."""

    # Each of the first two, if False, takes a shortcut that biases samples but not a search.
    exact_sparse: bool = True  # if False, the CPU kernel rounds probabilities down, by up to 1e-4
    exact_dense: bool = True  # if False, the kernels read 32 entries of the table in a row
    skips: bool = True  # the SKIPPED share of proposals
    gibbs: bool = False  # in place of Metropolis
    random_order: bool = False  # each proposal draws its variable

    @property
    def intervals(self) -> int:
        return round(2**TABLE_BITS * (1 - SKIPPED * self.skips))


METROPOLIS = Rule()
SEARCHING = Rule(exact_sparse=False, exact_dense=False)


@cache
def threshold_table(rule: Rule = METROPOLIS) -> NDArray[np.float32]:
    """Each interval's highest variate, then each one's lowest, then their ranks, then the rule."""
    ranks = _ranks()
    high, low = (_variates(rule, ranks, np.uint64(fine)) for fine in (0, 2**_FINE_BITS - 1))
    return np.concatenate([high, low, ranks, [rule.intervals, rule.gibbs]], dtype=np.float32)


@cache
def _ranks() -> NDArray[np.uint64]:
    """The intervals, shuffled. The first few repeat at the end, so that a vector can read past."""
    ranks = np.random.default_rng(0).permutation(2**TABLE_BITS).astype(np.uint64)
    return np.append(ranks, ranks[:MAX_LANES])


def _variates(rule: Rule, ranks: NDArray[np.uint64], fine: Any) -> NDArray[np.float32]:
    """Thresholds at a temperature of 1, for the u that lie `fine` steps into these intervals."""
    total = np.uint64(rule.intervals << _FINE_BITS)
    u = np.minimum(ranks << np.uint64(_FINE_BITS) | fine | np.uint64(1), total - np.uint64(1))
    logs = _fixed_log2(total - u if rule.gibbs else np.atleast_1d(total)) - _fixed_log2(u)
    variates = logs.astype(np.float32) * np.float32(0.693147182 / 2**_LOG_BITS)
    return np.where(ranks < rule.intervals, variates, _NEVER)


def _fixed_log2(values: NDArray[np.uint64]) -> NDArray[np.int64]:
    logs = np.searchsorted(np.uint64(1) << np.arange(64, dtype=np.uint64), values, "right") - 1
    mantissas = values << (63 - logs).astype(np.uint64) >> np.uint64(32)
    for _ in range(_LOG_BITS):
        mantissas = mantissas * mantissas >> np.uint64(31)
        carries = mantissas >> np.uint64(32)
        mantissas, logs = mantissas >> carries, 2 * logs + carries.astype(np.int64)
    return logs


def dense_thresholds(
    seed: int, sweep: int, temperatures: NDArray[np.float32], variables: range
) -> NDArray[np.int64]:
    """The thresholds that a tile's kernel draws in one sweep, with a row for each replica."""
    positions = np.arange(variables.start, variables.stop, dtype=np.uint32)
    counters = np.zeros((len(temperatures), 1 + len(positions), 4), np.uint32)
    counters[..., :2] = sweep % 2**32, sweep >> 32
    counters[..., 2] = np.arange(len(temperatures))[:, None]
    counters[:, 1:, 3] = 1 + positions
    words = philox(counters, seed)
    keys, own = words[:, 0], words[:, 1:].astype(np.uint64)
    vectors, lanes = np.divmod(positions, MAX_LANES)
    bits = (vectors ^ keys[:, :1]) * np.uint32(0x9E3779B1)
    slots = (bits ^ bits >> 15 ^ keys[:, 1:2]) * np.uint32(0x85EBCA6B) >> 32 - TABLE_BITS
    extra = np.uint64(2 ** (_FINE_BITS - 32))
    fine = own[..., 0] * extra + own[..., 1] % extra
    with np.errstate(over="ignore"):
        exact = temperatures[:, None] * _variates(METROPOLIS, _ranks()[slots + lanes], fine)
    return np.ceil(exact.clip(-(2.0**62), 2.0**62)).astype(np.int64)
