import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from .. import FlatReader, FlatWriter
from .helpers import raises

MOVE = np.dtype([("code", "u2"), ("score", "f8")], align=True)
floats = st.floats(allow_nan=False)
VALUES = {
    "?": st.booleans(),
    "b": st.integers(-128, 127),
    "H": st.integers(0, 2**16 - 1),
    "q": st.integers(-(2**63), 2**63 - 1),
    "Q": st.integers(0, 2**64 - 1),
    "f": st.floats(allow_nan=False, width=32),
    "d": floats,
}
fields = st.one_of(
    [st.tuples(st.just(code), values | st.lists(values)) for code, values in VALUES.items()]
)


@given(st.lists(fields))
def test_the_bytes_are_those_of_struct_and_read_back(fields):
    writer, expected = FlatWriter(), b""
    for code, value in fields:
        if isinstance(value, list):
            writer.vector(value, code)
            expected += struct.pack(f"<Q{len(value)}{code}", len(value), *value)
        else:
            writer.scalar(value, code)
            expected += struct.pack(f"<{code}", value)
    assert bytes(writer) == expected
    reader = FlatReader(expected)
    for code, value in fields:
        read = reader.vector(code).tolist() if isinstance(value, list) else reader.scalar(code)
        assert read == value
    reader.finish()


def test_a_cpp_program_reads_and_answers(need_program, tmp_path):
    source, peer = Path(__file__).with_name("flat_peer.cpp"), tmp_path / "peer"
    subprocess.run([need_program("c++"), "-std=c++17", "-Wall", source, "-o", peer], check=True)

    @given(
        st.booleans(),
        st.integers(-(2**31), 2**31 - 1),
        st.lists(st.integers(-(2**15), 2**15 - 1)),
        st.lists(st.tuples(VALUES["H"], floats)),
    )
    def exchange(negate, offset, weights, moves):
        job = FlatWriter().scalar(negate, bool).scalar(offset, "int32")
        job.vector(weights, "int16").vector(moves, MOVE)
        answer = FlatReader(subprocess.check_output(peer, input=bytes(job)))
        assert answer.scalar("int64") == offset + sum(weights)
        assert answer.vector(MOVE).tolist() == [(c, -s if negate else s) for c, s in moves]
        assert answer.vector("int16").tolist() == weights[::-1]
        answer.finish()
        cut = subprocess.run(peer, input=bytes(job)[:-1], capture_output=True)
        assert (cut.returncode, cut.stderr) == (1, b"the data ends early\n")

    exchange()


def test_reading_past_the_end_is_refused_and_consumes_nothing():
    whole = bytes(FlatWriter().vector([1, 2, 3], "int32"))
    huge_counts = [struct.pack("<Q", count) + whole[8:] for count in (4, 2**62, 2**64 - 1)]
    for data in [whole[:cut] for cut in range(len(whole))] + huge_counts:
        reader = FlatReader(data)
        with raises(ValueError, "are left"):
            reader.vector("int32")
        assert reader.remaining == len(data)
    with raises(ValueError, "20 bytes are left unread"):
        FlatReader(whole).finish()
    with raises(ValueError, "data must be bytes"):
        FlatReader("text")


def test_structs_are_little_endian_with_zero_padding():
    expected = struct.pack("<H6xd", 7, 0.5)
    assert bytes(FlatWriter().scalar((7, 0.5), MOVE)) == expected
    assert bytes(FlatWriter().vector(np.array([(7, 0.5)], ">u2,>f4"), MOVE))[8:] == expected
    nested = np.dtype([("move", MOVE), ("line", "i1", 2)])
    assert bytes(FlatWriter().vector([((7, 0.5), [1, 2])], nested))[8:] == expected + b"\1\2"
    assert bytes(FlatWriter().vector([], nested)) == bytes(8)


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        *[(256, "u1"), (np.int64(-1), "u8"), (2**64, "u8"), (1.5, "i4"), (np.nan, "i4"), (2, bool)],
        *[(1e300, "f4"), (1j, "f8"), ("1", "f8"), (None, "f8"), ([1], "i4"), (b"x", "u1")],
        *[((1.5, 0), MOVE), ((-1, 0), MOVE), ((1, 2, 3), MOVE)],
        *[(1, object), (1, "U3"), (1, "nonsense"), (1, None)],
    ],
)
def test_a_value_that_would_change_is_refused(value, dtype):
    writer = FlatWriter()
    with raises(ValueError, "do not fit|dtype|shape"):
        writer.scalar(value, dtype)
    assert bytes(writer) == b""
