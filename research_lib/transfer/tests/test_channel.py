"""What arrives, and in which order."""

import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from itertools import product
from types import SimpleNamespace
from unittest import mock

import numpy as np

from .. import Channel, waiting
from .helpers import allocations, assert_same, awkward_arrays, noise, raises
from .ranks import barrier, on_ranks, until

MIB = 2**20


def pass_on(channel, objects):
    for obj in objects:
        if channel.rank == 0:
            channel.send(obj, 1)
        else:
            assert_same(channel.recv(0), obj)


def test_the_library_is_the_one_that_the_test_names(mpi):
    done = mpi.run("""
        seen = comm.gather((MPI.get_vendor()[0], comm.size))
        if comm.rank == 0:  # the output of ranks that print at once is mixed
            print(seen)
    """)
    assert done.stdout == f"{[(mpi.name, 2)] * 2}\n", done.stderr


@on_ranks(2)
def test_sizes_around_the_chunk_boundary(comm):
    for chunk, counts in (1, [0, 2, 17]), (64, [0, 1, 2, 3, 16, 17]), (2**18, [1, 2]):
        sizes = {max(count * chunk + extra, 0) for count, extra in product(counts, [-1, 0, 1])}
        with Channel(comm, chunk_bytes=chunk, checksum=chunk == 64) as channel:
            for array in map(noise, sorted(sizes)):
                pass_on(channel, [array, array.tobytes(), {"inside": array}])


@on_ranks(2)
def test_arrays_of_every_layout(comm):
    for chunk, rows in (100, 4), (50_001, 400), (MIB, 4):
        with Channel(comm, chunk_bytes=chunk) as channel:
            pass_on(channel, [*awkward_arrays(rows), awkward_arrays(rows)])
            fortran = np.ones((rows, 50), order="F")
            assert channel.bcast(fortran).flags.fnc
            assert channel.bcast([fortran])[0].flags.fnc


@on_ranks(2)
def test_other_objects_keep_their_types_and_their_sharing(comm):
    with Channel(comm, chunk_bytes=5000 * (1 + comm.rank)) as channel:
        many = list(range(50_000))
        pass_on(channel, [None, "", "棋譜" * 50_000, Fraction(1, 3), many, bytearray(noise(10**5))])
        table = noise(10**5)
        loop = [table, table, np.ma.masked_less(table, 9)]
        loop.append(loop)
        first, second, masked, itself = got = channel.bcast(loop)
        assert first is second
        assert itself is got
        assert_same(masked.mask, table < 9)


@on_ranks(2)
def test_arrays_are_not_copied(comm):
    table = noise(16 * MIB).reshape(4096, -1)
    with Channel(comm, chunk_bytes=MIB // 4) as channel:
        for obj in table, table.T, table[:, ::2], {"a": [table[::-1]]}, {"a": table.view("M8[s]")}:
            with allocations() as taken:
                channel.bcast(obj)
            kept = 0 if comm.rank == 0 else getattr(obj, "nbytes", table.nbytes)
            assert kept <= taken.peak < kept + 2 * MIB
        with allocations() as taken:
            channel.bcast(table, out=table)
        assert taken.peak < MIB


@on_ranks(2)
def test_receiving_into_an_array_or_a_memory_map(comm):
    with Channel(comm, chunk_bytes=1000) as channel, tempfile.TemporaryFile() as file:
        for rows, order in product([2, 40], "CF"):
            sent = np.arange(rows * 30.0).reshape(rows, 30).copy(order)
            wide = np.zeros((rows, 60))
            mapped = np.memmap(file, float, "w+", shape=sent.shape)
            for out in np.zeros(sent.shape), np.zeros(sent.shape, order="F"), wide[:, ::2], mapped:
                if comm.rank == 0:
                    channel.send(sent, 1)
                else:
                    assert channel.recv(0, out=out) is out
                    assert_same(out, sent)
            assert not wide[:, 1::2].any()
        assert_same(channel.bcast(mapped, root=1), sent)


@on_ranks(2)
def test_a_message_that_does_not_fit_out_can_still_be_received(comm):
    with Channel(comm, chunk_bytes=100) as channel:
        for sent in np.ones(3), np.ones(300), np.ones(4, "f4"), [1.0] * 4:
            if comm.rank == 0:
                channel.send(sent, 1)
            else:
                with raises(ValueError, r"out is float64 of shape \(4,\)"):
                    channel.recv(0, out=np.zeros(4))
                assert_same(channel.recv(0), sent)


@on_ranks(3)
def test_any_source_tells_who_sent_and_keeps_each_senders_order(comm):
    def message(rank, number):
        return number, noise(5000 if number % 3 else 5, rank)

    with Channel(comm, chunk_bytes=1000) as channel:
        sends = [channel.isend(message(comm.rank, k), 0, f"tag {k % 2}") for k in range(20)]
        counts = [0, 0, 0]
        for _ in range(60 if comm.rank == 0 else 0):
            source, tag, obj = channel.recv_any()
            assert tag == f"tag {counts[source] % 2}"
            assert_same(obj, message(source, counts[source]))
            counts[source] += 1
        assert [send.result() for send in sends] == [None] * 20


@on_ranks(2)
def test_tags_skip_ahead_and_poll_takes_nothing(comm):
    with Channel(comm, chunk_bytes=1000) as channel:
        assert channel.poll() is None
        barrier(comm)
        if comm.rank == 0:
            channel.isend(noise(5000), 1, "large")
            channel.send(1, 1, "評価")
            channel.send(2, 1, "")
        else:
            assert until(channel.poll) == channel.poll(0, "large") == (0, "large", 5000)
            assert channel.recv(tag="") == 2
            assert channel.poll(1) is channel.poll(tag="other") is None
            assert channel.recv(0, "評価") == 1
            assert_same(channel.recv(), noise(5000))
            assert channel.poll() is None


@on_ranks(2)
def test_channels_and_plain_mpi_do_not_meet(comm):
    with Channel(comm) as first, Channel(comm) as second:
        if comm.rank == 0:
            comm.send("plain", 1, 0)
            first.bcast("broadcast")
            first.send("first", 1)
            second.send("second", 1)
        else:
            got = second.recv(), first.recv(), first.bcast(), comm.recv()
            assert got == ("second", "first", "broadcast", "plain")


@on_ranks(2)
def test_an_array_may_change_once_send_has_returned(comm):
    with Channel(comm) as channel:
        for nbytes, dest in product([10, 200_000, MIB], [0, 1]):
            if comm.rank == 0:
                channel.send(array := noise(nbytes), dest)
                array[:] = 0
            if comm.rank == dest:
                assert_same(channel.recv(0), noise(nbytes))


@on_ranks(3)
def test_broadcast_from_any_root(comm):
    with Channel(comm, chunk_bytes=1000) as channel:
        for root, nbytes in product(range(3), [0, 10, 5500]):
            sent, out = noise(nbytes, root), np.zeros(nbytes, np.uint8)
            assert_same(channel.bcast([sent] if comm.rank == root else None, root), [sent])
            channel.bcast(sent if comm.rank == root else None, root, out=out)
            assert_same(sent if comm.rank == root else out, sent)


@on_ranks(2)
def test_threads_send_and_receive_at_once(comm):
    def message(rank, thread, number):
        return thread, number, noise([7, 3000, 40_000][number % 3], 10 * rank + thread)

    def send(thread):
        together.wait()
        for number in range(15):
            channel.send(message(comm.rank, thread, number), other)

    def receive(_):
        return [channel.recv(other) for _ in range(30)]

    other, together = 1 - comm.rank, threading.Barrier(4)
    with Channel(comm, chunk_bytes=2000) as channel, ThreadPoolExecutor(6) as pool:
        sending, received = pool.map(send, range(4)), list(pool.map(receive, range(2)))
        list(sending)
    for messages in received:
        for got in messages:
            assert_same(got, message(other, *got[:2]))
        for thread in range(4):
            numbers = [number for sender, number, _ in messages if sender == thread]
            assert numbers == sorted(numbers)
    assert len({got[:2] for messages in received for got in messages}) == 60


@on_ranks(2)
def test_isend_lets_two_ranks_swap_large_messages_with_one_thread(comm):
    other, before = 1 - comm.rank, set(threading.enumerate())
    with Channel(comm, chunk_bytes=MIB) as channel:
        sends = [channel.isend(noise(3 * MIB + k, comm.rank), other) for k in range(3)]
        assert len(set(threading.enumerate()) - before) == 1
        barrier(comm)
        for k in range(3):
            assert_same(channel.recv(other), noise(3 * MIB + k, other))
    assert all(send.done() for send in sends)
    assert set(threading.enumerate()) <= before


@on_ranks(2)
def test_a_flood_of_small_messages_keeps_its_order(comm):
    with Channel(comm) as channel:
        for number in range(1500):
            channel.send((number, bytes(number % 4 * 10_000)), 1 - comm.rank)
        assert [channel.recv()[0] for _ in range(1500)] == list(range(1500))


@on_ranks(2)
def test_progress_rises_to_the_total(comm):
    def note(done, total):
        calls.append((done, total))

    with Channel(comm, chunk_bytes=1000) as channel:
        for nbytes, send in product([0, 10, 40_500], [channel.send, channel.isend]):
            calls = []
            if comm.rank == 1:
                channel.recv(0, progress=note)
                assert len(calls) == max(-(-nbytes // 1000), 1)
            elif future := send(noise(nbytes), 1, progress=note):
                future.result()
            assert calls == sorted(set(calls))
            assert calls[-1] == (nbytes, nbytes)


@on_ranks(2)
def test_a_waiting_rank_sleeps(comm):
    clock = SimpleNamespace(now=0.0, slept=0.0)

    def perf_counter():
        clock.now += 1e-6
        return clock.now

    def sleep(seconds):
        clock.now += seconds
        clock.slept += seconds

    fake_time = SimpleNamespace(perf_counter=perf_counter, sleep=sleep)
    with Channel(comm) as channel:
        fake = mock.patch.object(waiting, "time", fake_time)
        with fake, raises(TimeoutError, "no message"):
            channel.recv(timeout=0.3)
        assert 0.29 < clock.slept < 0.31
        barrier(comm)
