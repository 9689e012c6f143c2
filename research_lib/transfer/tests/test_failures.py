"""Timeouts, limits, damage and bad input. Each test ends by using the channel again."""

import os
import resource
import signal
import threading
from contextlib import suppress
from types import SimpleNamespace
from unittest import mock

import numpy as np
import psutil
import pytest

from .. import Channel, TransferError
from .helpers import allocations, assert_same, noise, raises
from .ranks import barrier, on_ranks, until

LARGE = noise(100_000)


def still_works(channel):
    for root in range(channel.size):
        assert_same(channel.bcast(LARGE[root:], root), LARGE[root:])
    assert channel.poll() is None


class Tampered:
    """A channel's communicator, with some methods replaced."""

    def __init__(self, channel, **methods):
        self._comm = channel._link.comm
        vars(self).update(methods)

    def __getattr__(self, name):
        return getattr(self._comm, name)


def tampered(channel, **methods):
    return mock.patch.object(channel._link, "comm", Tampered(channel, **methods))


@on_ranks(2)
def test_recv_times_out_and_loses_nothing(comm):
    with Channel(comm, chunk_bytes=1000) as channel:
        for timeout in 0, 0.02:
            with raises(TimeoutError, "tagged 'x' came from any other rank.*usable"):
                channel.recv(tag="x", timeout=timeout)
        barrier(comm)
        channel.isend(LARGE, 1 - comm.rank, "x")
        until(channel.poll)
        assert_same(channel.recv(tag="x"), LARGE)
        still_works(channel)


@on_ranks(2)
def test_two_large_sends_time_out_and_are_never_delivered(comm):
    with Channel(comm, chunk_bytes=1000) as channel:
        with raises(TimeoutError, "withdrawn.*need isend"):
            channel.send(LARGE, 1 - comm.rank, timeout=0.02)
        channel.send("next", 1 - comm.rank)
        until(lambda: (found := channel.poll()) and found.nbytes < LARGE.nbytes)
        assert channel.recv() == "next"
        still_works(channel)


@on_ranks(2)
def test_recv_carries_on_after_a_timeout_in_mid_message(comm):
    def stall(done, total):
        if not stalled:
            stalled.append(barrier(comm))

    stalled = []
    with Channel(comm, chunk_bytes=1000) as channel:
        if comm.rank == 0:
            channel.send(LARGE, 1, progress=stall)
        else:
            until(channel.poll)
            # The sender stalls only after a chunk has arrived, so wait for one, however slow.
            with raises(ZeroDivisionError, "zero"):
                channel.recv(0, progress=lambda *_: 1 / 0)
            with raises(TimeoutError, "fell silent after .* of 100,000 bytes"):
                channel.recv(0, timeout=0)
            barrier(comm)
            assert_same(channel.recv(0), LARGE)
        still_works(channel)


@on_ranks(2)
def test_a_send_that_stops_in_mid_message_is_withdrawn(comm):
    with Channel(comm, chunk_bytes=1000) as channel:
        for send in channel.send, channel.isend:
            if comm.rank == 0:
                with raises(ZeroDivisionError, "zero"):
                    send(LARGE, 1, progress=lambda *_: 1 / 0).result()
                channel.send("next", 1)
            else:
                assert channel.recv(0) == "next"
        still_works(channel)


@on_ranks(2)
def test_ctrl_c_at_the_worst_moment_loses_no_chunk(comm):
    def probe_then_interrupt(source, tag, *status):
        message = real.Improbe(source, tag, *status)
        if message and source == 0:  # MPI has handed over a chunk, and nothing has noted it yet
            signal.raise_signal(signal.SIGINT)
        return message

    def send_then_interrupt(*arguments):
        request = real.Issend(*arguments)
        signal.raise_signal(signal.SIGINT)
        return request

    with Channel(comm, chunk_bytes=1000) as channel:
        real = channel._link.comm
        if comm.rank == 0:
            with tampered(channel, Issend=send_then_interrupt), raises(KeyboardInterrupt, None):
                channel.send(LARGE[::-1], 1)
            channel.send("next", 1)
            channel.send(LARGE, 1)
        else:
            assert channel.recv(0) == "next"
            until(lambda: channel._link.background.idle)
            with tampered(channel, Improbe=probe_then_interrupt), raises(KeyboardInterrupt, None):
                channel.recv(0)
            assert_same(channel.recv(0), LARGE)
        still_works(channel)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@on_ranks(2)
def test_the_size_limit_refuses_before_allocating(comm):
    huge = np.broadcast_to(np.uint8(0), 2**40)
    for limit, sent, reason in [
        (10**6, huge[: 2**30], "1,073,741,824 bytes are past max_bytes, 1,000,000"),
        (10**6, {"inside": huge}, "past max_bytes"),
        (99, noise(100), "100 bytes are past max_bytes, 99"),
        (None, huge[: 2 * psutil.virtual_memory().total], "of memory available"),
    ]:
        with Channel(comm, max_bytes=limit if comm.rank else None) as channel:
            with allocations() as taken, raises(ValueError, reason):
                channel.recv(0) if comm.rank else channel.send(sent, 1)
            assert taken.peak < 10**6
            assert_same(channel.bcast(noise(99)), noise(99))


@on_ranks(2)
def test_a_limit_on_the_address_space_counts(comm):
    limits, huge = resource.getrlimit(resource.RLIMIT_AS), np.broadcast_to(np.uint8(0), 2**29)
    with Channel(comm) as channel:
        room = psutil.Process().memory_info().vms + 2**28
        resource.setrlimit(resource.RLIMIT_AS, (room, limits[1]) if comm.rank else limits)
        with raises(ValueError, "536,870,912 bytes are more than the .* of memory available"):
            channel.recv(0) if comm.rank else channel.send(huge, 1)
        resource.setrlimit(resource.RLIMIT_AS, limits)
        still_works(channel)


@on_ranks(3)
def test_one_ranks_refusal_does_not_keep_a_broadcast_from_the_others(comm):
    with Channel(comm, chunk_bytes=1000, max_bytes=5000 if comm.rank == 1 else None) as channel:
        if comm.rank == 2:
            assert_same(channel.bcast(), LARGE)
        else:
            with raises(ValueError, "past max_bytes"):
                channel.bcast(LARGE)
        assert channel.bcast("next") == "next"


@on_ranks(2)
def test_the_checksum_catches_damage(comm):
    def damaging(send):
        return lambda data, *to: send(bytes(data).replace(b"intact", b"broken"), *to)

    for checked in True, False:
        with Channel(comm, chunk_bytes=1000, checksum=checked and comm.rank == 1) as channel:
            real = channel._link.comm
            for text in "intact", "intact" + "." * 5000:
                if comm.rank == 0:
                    with tampered(
                        channel, Isend=damaging(real.Isend), Issend=damaging(real.Issend)
                    ):
                        channel.send(text, 1)
                elif checked:
                    with raises(TransferError, "from rank 0 failed its checksum"):
                        channel.recv(0)
                else:
                    assert channel.recv(0).startswith("broken")
            still_works(channel)


class Unloadable:
    def __reduce__(self):
        return int, ("not a number",)


@on_ranks(2)
def test_objects_that_cannot_travel(comm):
    with Channel(comm) as channel:
        with raises(ValueError, "cannot be pickled"):
            channel.send([LARGE, lambda: 0], 1 - comm.rank)
        for out in None, np.zeros(3):
            with raises(TransferError if comm.rank else ValueError, "cannot be pickled"):
                channel.bcast(threading.Lock(), out=out)
        channel.send(Unloadable(), 1 - comm.rank)
        with raises(ValueError, "not a number"):
            channel.recv()
        still_works(channel)


@on_ranks(2)
def test_nobody_waits_for_a_rank_that_has_left(comm):
    for fails in False, True:
        with suppress(ZeroDivisionError), Channel(comm, chunk_bytes=1000) as channel:
            if comm.rank == 0:
                channel.send("last words", 1)
                if fails:
                    raise ZeroDivisionError
            else:
                for call in lambda: channel.send(LARGE, 0), channel.isend(LARGE, 0).result:
                    with raises(TransferError, "rank 0 closed its channel"):
                        call()
                assert channel.recv(0) == "last words"
                for call in channel.recv, channel.bcast, lambda: channel.recv(0):
                    with raises(TransferError, "closed its channel"):
                        call()
        with raises(ValueError, "the channel is closed"):
            channel.poll()
        channel.close()


@on_ranks(2)
def test_close_can_time_out_and_leaves_nothing_for_the_next_channel(comm):
    channel = Channel(comm, chunk_bytes=50_000)
    for obj in "unread", LARGE[:40_000], LARGE:
        channel.isend(obj, 1 - comm.rank)
    if comm.rank == 0:
        with raises(TimeoutError, "not every rank closed"):
            channel.close(timeout=0.01)
    barrier(comm)
    channel.close()
    with Channel(comm) as channel:
        still_works(channel)


@on_ranks(1)
def test_bad_arguments_are_named(comm):
    with raises(ValueError, "comm must be"):
        Channel(SimpleNamespace())
    for name, value in [("chunk_bytes", x) for x in (0, 2**31, 1.5, "1")] + [("max_bytes", -1)]:
        with raises(ValueError, f"{name} must be a whole number"):
            Channel(comm, **{name: value})
    with Channel(comm, max_bytes=1e6) as channel:
        for name, call in [
            ("dest", lambda: channel.send(0, 1)),
            ("dest", lambda: channel.isend(0, None)),
            ("source", lambda: channel.recv(-1)),
            ("root", lambda: channel.bcast(0, True)),
            ("tag", lambda: channel.send(0, 0, 7)),
            ("tag", lambda: channel.poll(tag=7)),
            ("timeout", lambda: channel.recv(timeout=-1)),
            ("timeout", lambda: channel.send(0, 0, timeout=float("nan"))),
            ("progress", lambda: channel.recv(progress=True)),
            ("out", lambda: channel.recv(out=[])),
        ]:
            with raises(ValueError, f"^{name} must be"):
                call()
        with raises(ValueError, "past max_bytes"):
            channel.send(noise(10**6 + 1), 0)
        channel.send("to myself", np.int64(0))
        assert channel.recv_any(timeout=0) == (0, "", "to myself")


def test_an_isend_outlives_the_end_of_the_script(mpi):
    done = mpi.run("""
        import atexit
        from research_lib.transfer import background
        background._EXIT_PATIENCE = 100
        channel = transfer.Channel(comm)
        if comm.rank == 0:
            channel.isend(b"x" * 10**6, 1)
            atexit.register(comm.send, "the script has ended", 1)
        else:
            comm.recv()
            print(channel.recv(0).count(b"x"))
    """)
    assert (done.returncode, done.stdout, done.stderr) == (0, "1000000\n", "")


def test_an_exception_on_one_rank_ends_the_job(mpi):
    done = mpi.run("""
        channel = transfer.Channel(comm)
        if comm.rank == 0:
            channel.isend(bytes(10**6), 1)
            raise KeyError("the cause")
        channel.recv(0, "never sent")
    """)
    assert done.returncode != 0
    assert "KeyError: 'the cause'" in done.stderr


@pytest.mark.parametrize("ending", ["os.kill(os.getpid(), 9)", "raise KeyboardInterrupt", "pass"])
def test_a_job_leaves_no_file_in_shared_memory(mpi, tmp_path, ending):
    done = mpi.run(f"""
        import os, pathlib, psutil
        mapped = [m.path for m in psutil.Process().memory_maps() if m.path.startswith("/dev/shm/")]
        files = comm.allreduce([path for path in mapped if os.path.exists(path)])
        with transfer.Channel(comm) as channel:
            if comm.rank == 0:
                pathlib.Path({str(tmp_path / "files")!r}).write_text(" ".join(files))
                {ending}
            assert len(channel.bcast(bytes(10**6))) == 10**6
    """)
    assert (done.returncode == 0) == (ending == "pass"), done.stderr
    files = (tmp_path / "files").read_text().split()
    assert files or mpi.name == "MPICH"  # before version 5, MPICH names no file
    assert not [path for path in files if os.path.exists(path)]


def test_mpi_is_loaded_only_when_used_and_its_extra_is_named(run_python):
    code = """
        from research_lib import transfer
        with transfer.Farm() as farm:
            assert farm.map(abs, [-1]) == [1]
        for use in lambda: transfer.Channel(None), transfer.engines:
            try:
                use()
            except ImportError as error:
                print(error)
    """
    assert run_python(code, hidden=["mpi4py", "ipyparallel"]).stdout.count('".[mpi]"') == 2
