"""The mask written out from the manual, with none of the package's shortcuts."""

import numpy as np

from research_lib import compute

DTYPES = [np.float32, np.float64]


def numbers(count, seed=0, step=0, stream=0, offset=0):
    """Each value's whole 32-bit number."""
    index = np.uint64(offset) + np.arange(count, dtype=np.uint64)

    def half(block):
        rest = np.broadcast_to(np.uint64([step, stream]), (count, 2))
        words = compute.philox(np.column_stack([block % 2**32, block // 2**32, rest]), seed)
        return words[np.arange(count), index % 8 // 2] // 65536 ** (index % 2) % 65536

    return (half(index // 8) * 65536 + half(index // 8 + 2**63)).astype(np.int64)


@np.errstate(all="ignore")
def expected(x, p, bias=None, **key):
    if bias is not None:
        x = np.where(x + bias <= 0, 0, x + bias)
    kept = numbers(x.size, **key).reshape(x.shape) >= round(p * 2**32)
    return np.where(kept, x * x.dtype.type(1 / (1 - p) if p < 1 else 1), 0)


def awkward(shape, dtype=np.float32, seed=0):
    """Ordinary numbers, with one in eight from the edges of the type."""
    rng, limits = np.random.default_rng(seed), np.finfo(dtype)
    edges = [np.nan, np.inf, -np.inf, 0.0, -0.0, limits.max, limits.tiny / 8, -limits.tiny / 8]
    values = np.where(rng.random(shape) < 1 / 8, rng.choice(edges, shape), rng.normal(size=shape))
    return values.astype(dtype)


def to_host(array):
    return array if isinstance(array, np.ndarray) else array.get()


def assert_same_bits(actual, wanted):
    """Zeros must have the same sign. Any NaN counts as any other, since GPUs have only one."""
    actual = to_host(actual)
    assert (actual.shape, actual.dtype) == (wanted.shape, wanted.dtype)
    bits = [
        np.where(np.isnan(array), np.nan, array).view(f"u{array.itemsize}")
        for array in (actual, wanted)
    ]
    np.testing.assert_array_equal(*bits)


def seeded(torch, function):
    def run(*arguments):
        torch.manual_seed(1)
        return function(*arguments)

    return run
