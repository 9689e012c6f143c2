"""Real messages past 2 GiB and 4 GiB. Zeros that nobody wrote take no memory on the sender."""

import mmap

import numpy as np
import pytest

from .. import Channel
from .helpers import raises
from .ranks import on_ranks

pytestmark = pytest.mark.slow

GIB = 2**30


def marks(nbytes):
    """Places to write in a sea of zeros: all along it, and wherever a 32-bit count would wrap."""
    edges = [edge + step for edge in (2 * GIB, 4 * GIB, nbytes) for step in (-1, 0, 1)]
    places = np.union1d(np.arange(0, nbytes, 100_000_007), [x for x in edges if x < nbytes])
    return places, np.arange(1, len(places) + 1, dtype=np.uint8)


def marked(nbytes):
    array = np.zeros(nbytes, np.uint8)
    np.put(array, *marks(nbytes))
    return array


def check(array, start, stop):
    places, values = marks(len(array))
    inside = (start <= places) & (places < stop)
    assert array[places[inside]].tolist() == values[inside].tolist()
    assert np.count_nonzero(array[start:stop]) == inside.sum()


@on_ranks(2)
def test_an_object_above_2_gib(comm):
    from mpi4py import MPI

    nbytes = 2 * GIB + 12_345
    with Channel(comm) as channel:
        if comm.rank == 0:
            table = marked(nbytes)
            if MPI.get_vendor()[0] == "Open MPI" and MPI.Get_version() < (4, 0):
                with raises(MPI.Exception, "MPI_ERR_ARG"):
                    comm.Send(table, 1)
            channel.send({"table": table, "epoch": 3}, 1)
        else:
            got = channel.recv(0)
            assert (got["epoch"], got["table"].shape) == (3, (nbytes,))
            check(got["table"], 0, nbytes)


@on_ranks(2)
def test_an_array_above_4_gib(comm):
    def check_and_give_back(done, total):
        check(out, checked[-1], done)
        memory.madvise(mmap.MADV_DONTNEED, checked[-1], done - checked[-1])
        checked.append(done)

    nbytes, checked = 4 * GIB + 12_345, [0]
    with Channel(comm) as channel:
        if comm.rank == 0:
            channel.send(marked(nbytes), 1)
        else:
            memory = mmap.mmap(-1, nbytes, mmap.MAP_PRIVATE)
            if hasattr(mmap, "MADV_HUGEPAGE"):
                memory.madvise(mmap.MADV_HUGEPAGE)
            out = np.frombuffer(memory, np.uint8)
            channel.recv(0, out=out, progress=check_and_give_back)
            assert checked[-1] == nbytes
