"""The masks look random. Seeds are fixed, and each check is shown to catch a planted fault."""

import itertools

import numpy as np
import pytest
from scipy import stats

from research_lib import dropout

LEVEL = 1e-4
ONES = np.ones(2**18, np.float32)


def kept(device, p=0.5, ones=ONES, **key):
    return dropout.forward(ones, p, device=device, **key) != 0


def chance_if_independent(a, b):
    table = np.bincount(2 * a.ravel() + b.ravel(), minlength=4).reshape(2, 2)
    return stats.chi2_contingency(table).pvalue


@pytest.mark.parametrize("p", [0.001, 0.1, 1 / 3, 0.5, 0.9, 0.999])
def test_keep_rate_and_mean(device, p):
    y = dropout.forward(np.ones(2**21, np.float32), p, seed=1, device=device)
    assert stats.binomtest(np.count_nonzero(y), y.size, 1 - p).pvalue > LEVEL
    assert y.mean(dtype=float) == pytest.approx(1, abs=4 * np.sqrt(p / (1 - p) / y.size))


@pytest.mark.parametrize("drop_is_rare", [True, False])
def test_a_rate_that_16_bits_cannot_express(kernel_device, drop_is_rare):
    rare, ones = 0.5 / 2**16, np.ones(2**22, np.float32)
    p = rare if drop_is_rare else 1 - rare
    masks = (kept(kernel_device, p, ones, step=step) for step in range(16))
    count, total = sum(np.count_nonzero(mask != drop_is_rare) for mask in masks), 16 * ones.size
    assert stats.binomtest(count, total, rare).pvalue > LEVEL
    for rounded in 0, 1 / 2**16:
        assert stats.binomtest(count, total, rounded).pvalue < LEVEL


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("seed", [0, 1, 2, 2**32, 2**63]),
        ("step", [0, 1, 2, 2**31]),
        ("stream", [0, 1, 2**16, 2**16 + 1]),
        ("offset", [0, 2**32, 2**35, 2**62]),
    ],
)
def test_masks_are_independent(device, name, values):
    masks = [kept(device, **{name: value}) for value in values]
    for a, b in itertools.combinations(masks, 2):
        assert chance_if_independent(a, b) > LEVEL
    assert chance_if_independent(masks[0], np.r_[masks[0][:8000], masks[1][8000:]]) < LEVEL


def test_seed_step_and_stream_cannot_stand_in_for_each_other(device):
    masks = [kept(device, **{name: 1}) for name in ("seed", "step", "stream")]
    for a, b in itertools.combinations([*masks, kept(device, offset=8)], 2):
        assert chance_if_independent(a, b) > LEVEL


def test_no_lag_is_correlated(device):
    def worst_lag(mask):
        spectrum = np.abs(np.fft.rfft(2.0 * mask - 1)) ** 2
        return np.abs(np.fft.irfft(spectrum)[1 : mask.size // 2]).max() / np.sqrt(mask.size)

    mask = kept(device, seed=2)
    limit = stats.norm.isf(LEVEL / mask.size)
    assert worst_lag(mask) < limit
    mask[-8000:] = mask[:8000]
    assert worst_lag(mask) > limit


def test_all_patterns_within_a_block_are_as_common_as_they_should_be(device):
    patterns = np.packbits(kept(device, 0.4, seed=3))
    ones = np.bitwise_count(np.arange(256)).astype(int)
    wanted = patterns.size * 0.6**ones * 0.4 ** (8 - ones)
    assert stats.chisquare(np.bincount(patterns, minlength=256), wanted).pvalue > LEVEL


def test_each_place_is_kept_at_the_same_rate_over_steps(device):
    counts = sum(kept(device, 0.3, ONES[:512], step=step).astype(int) for step in range(400))
    spread = ((counts - 400 * 0.7) ** 2 / (400 * 0.7 * 0.3)).sum()
    assert LEVEL < stats.chi2.cdf(spread, 512) < 1 - LEVEL
