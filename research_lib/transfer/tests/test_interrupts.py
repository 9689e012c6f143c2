"""Ctrl-C at every point of a call, and while ranks wait for one that never comes."""

import _thread
import dis
import itertools
import signal
import sys
from collections import defaultdict
from contextlib import contextmanager
from functools import partial
from unittest import mock

import numpy as np
import pytest

from .. import Channel, Farm, duplicating, receiving, waiting
from .helpers import assert_same, noise
from .ranks import barrier, on_ranks, until

_CHECKS = {code for name, code in dis.opmap.items() if name.startswith(("CALL", "JUMP_BACKWARD"))}


def interrupted_at(moment, call):
    """Makes Ctrl-C pending before the moment-th call or loop. Python itself then delivers it.

    Returns whether that moment came, and a list with the result, if there was one.
    """
    # Calling a function would deliver the signal here, in the tracer. A subscript does not.
    trigger, points, results = defaultdict(_thread.interrupt_main), itertools.count(), []

    def trace(frame, event, _):
        frame.f_trace_opcodes = True
        can_deliver = event == "opcode" and frame.f_code.co_code[frame.f_lasti] in _CHECKS
        if can_deliver and next(points) == moment:
            sys.settrace(None)
            trigger["now"]
        return trace

    sys._getframe().f_trace_opcodes = True  # Python 3.12 needs it before tracing starts
    raised = False
    try:
        sys.settrace(trace)
        try:
            results += [call()]
        finally:
            sys.settrace(None)
    except KeyboardInterrupt:
        raised = True
    assert raised == bool(trigger)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    return raised, results


def at_every_moment(comm, lead, follow):
    """Rank 1 runs `lead(moment)` until it was not interrupted, and rank 0 `follow(moment)`."""
    for moment in itertools.count():
        goes_on = np.array([lead(moment) if comm.rank else follow(moment) or False])
        waiting.complete(comm.Ibcast(goes_on, 1))
        if not goes_on:
            assert moment > 10
            return


def receives_once_and_in_order(comm, channel, receive, before=(), size=10):
    """`receive` gets the first message tagged "wanted", which follows those tagged `before`."""

    def follow(moment):
        for tag in *before, "wanted":
            channel.isend(noise(size, moment), 1, tag)
        channel.send("last", 1, "wanted")

    def lead(moment):
        until(partial(channel._link.comm.Iprobe, 0, 0))
        raised, results = interrupted_at(moment, receive)
        results += [channel.recv(0, "wanted") for _ in range(2 - len(results))]
        assert_same(getattr(results[0], "obj", results[0]), noise(size, moment))
        assert results[1] == "last"
        for tag in before:
            assert channel.recv_any().tag == tag
        assert channel.poll() is None
        return raised

    at_every_moment(comm, lead, follow)


@on_ranks(2)
def test_recv_loses_and_repeats_no_small_message(comm):
    with Channel(comm, checksum=True) as checked, Channel(comm) as channel:
        check = partial(receives_once_and_in_order, comm, channel)
        check(lambda: channel.recv(0))
        check(lambda: channel.recv_any())
        check(lambda: channel.recv(0, "wanted"), before=["other"])
        check(lambda: channel.recv(out=np.empty(10, np.uint8)))
        check(lambda: channel.recv(0), size=200_000)  # MPI moves this in several steps
        receives_once_and_in_order(comm, checked, lambda: checked.recv(0))


@on_ranks(2)
def test_recv_loses_and_repeats_no_large_message(comm):
    # How long the receiver spins depends on the machine, so only the moments outside are counted.
    take_body = receiving._take_body

    def untraced(*arguments):
        tracer = sys.gettrace()
        sys.settrace(None)
        take_body(*arguments)
        sys.settrace(tracer)

    with (
        Channel(comm, chunk_bytes=100) as channel,
        mock.patch.object(receiving, "_take_body", untraced),
    ):
        receives_once_and_in_order(comm, channel, lambda: channel.recv(0), size=150)


@on_ranks(2)
def test_poll_and_bcast_lose_nothing(comm):
    def lead(call, moment):
        until(partial(channel._link.comm.Iprobe, 0, 0))
        raised, results = interrupted_at(moment, call)
        assert (results if results not in ([], [None]) else [channel.bcast()]) == [moment]
        return raised

    with Channel(comm) as channel:
        for call in channel.poll, channel.bcast:
            at_every_moment(comm, partial(lead, call), lambda n: channel.bcast(n) is None)


@on_ranks(2)
def test_a_send_delivers_its_message_whole_or_not_at_all(comm):
    def lead(moment):
        sent = noise(size, moment)
        raised, results = interrupted_at(moment, lambda: send(sent, 0))
        _ = [b"\xff" * (size + extra) for extra in range(0, 200, 20)]  # overwrites freed memory
        channel.send(bool(results), 0, "end")
        return raised and moment < 150  # later moments only repeat the waiting

    def follow(moment):
        _, tag, obj = channel.recv_any()
        if tag == "end":
            assert not obj, "send returned, and nothing came"
        else:
            assert_same(obj, noise(size, moment))
            channel.recv(1, "end")

    with Channel(comm) as channel:
        for size, send in itertools.product([200_000, 300_000], [channel.send, channel.isend]):  # noqa: B007
            at_every_moment(comm, lead, follow)


def use_channel(comm, **options):
    with Channel(comm, **options) as channel:
        assert channel.bcast(comm.rank, 1) == 1
        assert channel._link.limits == [options.get("max_bytes", 2**63 - 1)] * comm.size


def use_farm(comm):
    with Farm(comm) as farm:
        assert farm is None or farm.map(abs, [-1, -2]) == [1, 2]


def gives_up_without(comm, absent, use):
    """The others get Ctrl-C once they have waited a few times."""
    pauses = itertools.count()

    def pause(*_):
        if next(pauses) == 5:
            signal.raise_signal(signal.SIGINT)

    if comm.rank != absent:
        with mock.patch.object(waiting.Wait, "pause", pause), pytest.raises(KeyboardInterrupt):
            use(comm)


@contextmanager
def as_on_engines():
    from mpi4py import MPI

    with mock.patch.object(MPI, duplicating.SET_ASIDE, MPI.COMM_WORLD.Dup(), create=True):
        yield


@on_ranks(3)
def test_ranks_that_gave_up_waiting_can_start_again(comm):
    aside = comm.Dup()
    for absent, use in itertools.product(range(3), [use_channel, use_farm]):
        gives_up_without(comm, absent, partial(use_channel, max_bytes=99))
        gives_up_without(comm, absent, use)
        barrier(aside)
        use(comm)


@on_ranks(3)
def test_on_engines_they_leave_nothing_pending(comm):
    with as_on_engines():
        pair = comm.Split(comm.rank == 0, -comm.rank)
        for absent, use in itertools.product(range(3), [use_channel, use_farm]):
            for missing in absent, (absent + 1) % 3:
                gives_up_without(comm, missing, use)
                barrier(comm)
            comm.Dup().Free()
            if pair.size == 2:
                use(pair)
            use(comm)
            assert not comm.Iprobe()


@on_ranks(3)
def test_on_engines_all_ranks_go_on_or_none_does(comm):
    """Rank 0 asks the others. One of the three is interrupted at each of its checks in turn."""
    with as_on_engines():
        for leaver, moment in itertools.product(range(3), range(8)):
            if comm.rank == leaver:
                interrupted = itertools.chain([False] * moment, itertools.repeat(True)).__next__
            else:
                interrupted = partial(comm.Iprobe, leaver)
            copy = duplicating.duplicate(comm, interrupted)
            for rank in set(range(3)) - {leaver} if comm.rank == leaver else ():
                comm.send("I am past it", rank)
            if comm.rank != leaver:
                comm.recv(source=leaver)
            barrier(comm)
            assert len(set(comm.allgather(copy is None))) == 1
            if copy is not None:
                copy.Free()
        use_channel(comm)
