"""Messages of any size between MPI ranks."""

import math
from concurrent.futures import Future
from types import TracebackType
from typing import Any, NamedTuple, Self

import numpy as np

from .._support.interrupts import HeldInterrupt
from . import sending
from .backends import mpi
from .flows import CLOSING, Outgoing, Progress
from .link import Link
from .packing import Array, pack
from .receiving import BROADCAST, RootFailed, broadcast_object, receive
from .waiting import Wait

_NO_LIMIT = 2**63 - 1


class Envelope(NamedTuple):
    source: int
    tag: str
    nbytes: int


class Message(NamedTuple):
    source: int
    tag: str
    obj: Any


class Channel:
    """Sends any picklable object, at any size. Every rank of `comm` must create it together.

    Any thread may call any method but `close`. A `timeout` is the longest wait without progress;
    it raises TimeoutError and leaves the channel usable. `progress(done, total)` counts bytes.
    """

    def __init__(
        self,
        comm: Any,
        *,
        chunk_bytes: int = 2**24,
        max_bytes: int | None = None,
        checksum: bool = False,
    ) -> None:
        check_communicator(comm)
        chunk_bytes = _whole_number("chunk_bytes", chunk_bytes, 1, 2**31 - 1)
        limit = _NO_LIMIT if max_bytes is None else _whole_number("max_bytes", max_bytes, 0)
        self._link = Link(comm, chunk_bytes, limit, bool(checksum))
        self._open = True
        self.rank: int = comm.rank
        self.size: int = comm.size

    def send(
        self,
        obj: object,
        dest: int,
        tag: str = "",
        *,
        timeout: float | None = None,
        progress: Progress | None = None,
    ) -> None:
        """Returns once `obj` may be changed. A large message waits for its `recv`."""
        self._check(None, None, progress)
        link, dest, tag = self._link, self._rank("dest", dest), _name(tag)
        wait, packed = None if timeout is None else Wait(timeout), pack(obj)
        if not sending.is_small(link, packed, dest):
            sending.send_large(link, packed, [dest], tag, wait or Wait(), progress)
            return
        if len(link.unsent.requests) >= sending.MOST_UNSENT:
            sending.wait_for_room(link, dest, wait or Wait())
        sending.post_whole(link, packed, dest, tag, progress)

    def isend(
        self, obj: object, dest: int, tag: str = "", *, progress: Progress | None = None
    ) -> "Future[None]":
        """Leaves the sending to a thread. Keep `obj`'s arrays as they are until it is done."""
        self._check(None, None, progress)
        dest, tag = self._rank("dest", dest), _name(tag)
        future: Future[None] = Future()
        future.set_running_or_notify_cancel()
        link, packed = self._link, pack(obj)
        if sending.is_small(link, packed, dest):
            sending.post_whole(link, packed, dest, tag, progress)
            future.set_result(None)
        else:
            with HeldInterrupt():
                flow = Outgoing(link, packed, dest, tag)
                link.courier.add(sending.Background(flow, future, progress))
        return future

    def recv(
        self,
        source: int | None = None,
        tag: str | None = None,
        timeout: float | None = None,
        *,
        out: Array | None = None,
        progress: Progress | None = None,
    ) -> Any:
        """The oldest message that matches; None matches all. With `out`, fills and returns it."""
        self._check(source, tag, progress)
        return receive(self._link, source, tag, timeout, out, progress)

    def recv_any(
        self,
        tag: str | None = None,
        timeout: float | None = None,
        *,
        out: Array | None = None,
        progress: Progress | None = None,
    ) -> Message:
        """The oldest message from any rank, as `(source, tag, obj)`."""
        self._check(None, tag, progress)
        message: Message = receive(self._link, None, tag, timeout, out, progress, Message)
        return message

    def poll(self, source: int | None = None, tag: str | None = None) -> Envelope | None:
        """Describes the message that `recv` would return, if one has come. Never waits."""
        self._check(source, tag, None)
        with self._link.lock:
            self._link.catch_up()
            found = self._link.find(source, tag)
        return None if found is None else Envelope(found.source, str(found.tag), found.nbytes)

    def bcast(
        self,
        obj: object = None,
        root: int = 0,
        *,
        timeout: float | None = None,
        out: Array | None = None,
        progress: Progress | None = None,
    ) -> Any:
        """Returns the root's `obj` on every rank. The root ignores `out`, the others `obj`."""
        self._check(self._rank("root", root), None, progress)
        if self.rank != root:
            return receive(self._link, root, BROADCAST, timeout, out, progress, broadcast_object)
        wait = Wait(timeout)
        others = [rank for rank in range(self.size) if rank != root]
        try:
            packed = pack(obj)
        except Exception as error:
            for rank in others:
                sending.post_whole(self._link, pack(RootFailed(str(error))), rank, BROADCAST)
            raise
        large = []
        for rank in others:
            if sending.is_small(self._link, packed, rank):
                sending.post_whole(self._link, packed, rank, BROADCAST)
            else:
                large.append(rank)
        if large:
            sending.send_large(self._link, packed, large, BROADCAST, wait, progress)
        elif progress:
            progress(packed.nbytes * len(others), packed.nbytes * len(others))
        return obj

    def close(self, timeout: float | None = None) -> None:
        """Waits for every rank to close, then frees the communicator. Drops what was not taken."""
        link, wait = self._link, Wait(timeout)
        self._announce_closing()
        while link.comm:
            # Freeing it with a frame under way would hand that frame to a later communicator.
            link.sign_off()
            if len(link.closed) == self.size and link.courier.idle:
                link.free()
            elif not link.pump():
                if wait.expired():
                    raise TimeoutError(f"not every rank closed the channel within {timeout} s")
                wait.pause()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if error is None:
            self.close()
        elif self._open:  # the other ranks may never get to their `close`, so do not wait
            self._announce_closing()
            self._link.courier.add(_Farewell(self._link))

    def __repr__(self) -> str:
        return f"<Channel, rank {self.rank} of {self.size}{'' if self._open else ', closed'}>"

    def _announce_closing(self) -> None:
        if self._open:
            with HeldInterrupt():
                self._open = False
                self._link.tell_all(CLOSING)

    def _rank(self, name: str, rank: int) -> int:
        if type(rank) is int and 0 <= rank < self.size:
            return rank
        return _whole_number(name, rank, 0, self.size - 1)

    def _check(self, source: int | None, tag: str | None, progress: Progress | None) -> None:
        if not self._open:
            raise ValueError("the channel is closed")
        if source is not None:
            self._rank("source", source)
        if tag is not None:
            _name(tag)
        if progress is not None and not callable(progress):
            raise ValueError(f"progress must be a function of (done, total), not {progress!r}")


class _Farewell:
    """Sends the last frame of a channel that an exception closed, once its sends have ended."""

    mid_message = finished = False

    def __init__(self, link: Link) -> None:
        self._link = link

    def step(self) -> bool:
        self.finished = self._link.sign_off()
        return self.finished


def check_communicator(comm: Any) -> None:
    MPI = mpi()
    if not isinstance(comm, MPI.Intracomm) or comm == MPI.COMM_NULL:
        raise ValueError(f"comm must be an intracommunicator, as MPI.COMM_WORLD, not {comm!r}")
    if MPI.Query_thread() != MPI.THREAD_MULTIPLE:
        raise ValueError('a Channel needs mpi4py.rc.thread_level = "multiple", the default')


def _name(tag: str) -> str:
    if not isinstance(tag, str):
        raise ValueError(f'tag must be a name such as "weights", not {tag!r}')
    return str(tag)


def _whole_number(name: str, value: Any, least: int, most: int = _NO_LIMIT) -> int:
    whole = isinstance(value, int | np.integer) and not isinstance(value, bool)
    whole |= isinstance(value, float) and math.isfinite(value) and value.is_integer()
    if not (whole and least <= value <= most):
        bounds = f"from {least}" + (f" to {most:,}" if most < _NO_LIMIT else "")
        raise ValueError(f"{name} must be a whole number {bounds}, not {value!r}")
    return int(value)
