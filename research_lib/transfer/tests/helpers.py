import tracemalloc
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest

RECORD = np.dtype([("move", "<u2"), ("score", ">f8"), ("line", "i1", (3,))])


def noise(nbytes, seed=0):
    return np.random.default_rng([seed, nbytes]).integers(256, size=nbytes, dtype=np.uint8)


def assert_same(got, sent):
    if isinstance(sent, np.ndarray):
        np.testing.assert_array_equal(got, sent, strict=True)
        assert got.flags.writeable
        assert got.flags.aligned
    elif isinstance(sent, list | tuple | dict):
        assert type(got) is type(sent)
        assert len(got) == len(sent)
        for key in sent if isinstance(sent, dict) else range(len(sent)):
            assert_same(got[key], sent[key])
    else:
        assert type(got) is type(sent)
        assert got == sent


def awkward_arrays(rows):
    grid = np.arange(rows * 35.0).reshape(rows, 7, 5)
    records = np.zeros(rows * 20, RECORD)
    records["move"], records["score"] = np.arange(rows * 20), np.arange(rows * 20) / 3
    records["line"] = noise(rows * 60).reshape(-1, 3)
    frozen = grid.copy()
    frozen.flags.writeable = False
    return [
        *(np.empty(0), np.empty((3, 0, 2), "i2"), records[:0], np.array(2.5)),
        *(grid, frozen, np.asfortranarray(grid), grid.astype(">f4"), grid > 9, grid * 1j),
        *(grid[::2], grid[::-1, 1:, ::3], grid.transpose(1, 0, 2), grid.T[:, ::2]),
        np.broadcast_to(grid[0], grid.shape),
        *(records, records[::3], records["score"], records[["line", "move"]]),
        records.astype(np.dtype(RECORD.descr, align=True))[::-2],
        *(grid.astype("i8").astype("M8[ms]"), grid.astype("U7")[::2], grid.astype(object)),
    ]


def raises(kind, text):
    return pytest.raises(kind, match=text)


@contextmanager
def allocations():
    """The most memory that Python and NumPy took at once within the block."""
    taken = SimpleNamespace()
    tracemalloc.start()
    try:
        yield taken
        taken.peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
