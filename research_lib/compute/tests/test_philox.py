import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from research_lib import compute

# Random123's known answers: counter, key, output.
KNOWN = [
    ("0 0 0 0", "0 0", "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
    ("ffffffff " * 4, "ffffffff " * 2, "408f276d 41c83b0e a20bc7c6 6d5451fd"),
    (
        "243f6a88 85a308d3 13198a2e 03707344",
        "a4093822 299f31d0",
        "d16cfe09 94fdcceb 5001e420 24126ea1",
    ),
]


@pytest.mark.parametrize("case", KNOWN)
def test_known_answers(device, case):
    counter, (low, high), expected = ([int(word, 16) for word in text.split()] for text in case)
    assert compute.philox(counter, high << 32 | low, device).tolist() == expected


@given(arrays(np.uint32, st.tuples(st.integers(0, 200), st.just(4))), st.integers(0, 2**64 - 1))
def test_device_agrees_with_numpy(kernel_device, counters, key):
    on_device = compute.philox(counters, key, kernel_device)
    assert np.array_equal(on_device, compute.philox(counters, key))


@pytest.mark.parametrize(
    ("counter", "key", "cause"),
    [([1, 2, 3], 0, "rows of 4"), ([0, 0, 0, 2**32], 0, "each word"), ([0] * 4, -1, "key")],
)
def test_bad_input(counter, key, cause):
    with pytest.raises(ValueError, match=cause):
        compute.philox(counter, key)
