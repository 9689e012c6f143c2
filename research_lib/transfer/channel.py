"""Messages of any size between MPI ranks."""

from concurrent.futures import Future
from typing import Any, NamedTuple, Self

from .._support.checks import whole_number
from .._support.interrupts import HeldInterrupt
from . import sending
from .backends import mpi
from .background import Task
from .flows import CLOSING, Progress
from .link import Link
from .packing import pack
from .receiving import BROADCAST, RootFailed, broadcast_object, receive
from .waiting import Wait

_NO_LIMIT = 2**63 - 1


class Envelope(NamedTuple):
    """What `Channel.poll` tells of a message that has not been received yet.

    Attributes
    ----------
    source : int
        The sender's rank.
    tag : str
        The tag that it was sent with.
    nbytes : int
        Its size in bytes, as it travels.

    Examples
    --------
    >>> import numpy as np
    >>> from mpi4py import MPI
    >>> from research_lib import transfer
    >>> with transfer.Channel(MPI.COMM_SELF) as channel:
    ...     channel.send(np.zeros(100), dest=0, tag="weights")
    ...     channel.poll()
    Envelope(source=0, tag='weights', nbytes=800)
    """

    source: int
    tag: str
    nbytes: int


class Message(NamedTuple):
    """What `Channel.recv_any` returns.

    Attributes
    ----------
    source : int
        The sender's rank.
    tag : str
        The tag that it was sent with.
    obj : object
        What was sent.

    Examples
    --------
    >>> from mpi4py import MPI
    >>> from research_lib import transfer
    >>> with transfer.Channel(MPI.COMM_SELF) as channel:
    ...     channel.send([3, 1], dest=0, tag="scores")
    ...     channel.recv_any()
    Message(source=0, tag='scores', obj=[3, 1])
    """

    source: int
    tag: str
    obj: Any


class Channel:
    """Sends any picklable object between MPI ranks, at any size, also past 2 GiB.

    Every rank of `comm` creates it together, as ``with Channel(comm) as channel:``. Then one rank
    calls `send` and another `recv`, or all call `bcast`. Ranks that send to each other at once
    use `isend`. Start a script with ``mpiexec -n 4 python -m mpi4py script.py``.

    Parameters
    ----------
    comm : mpi4py.MPI.Intracomm
        Such as ``MPI.COMM_WORLD``. The channel uses a duplicate, so its messages never meet yours.
    chunk_bytes : int, default 16 MiB
        The size of the MPI messages into which this rank cuts an object, below 2 GiB.
    max_bytes : int, optional
        The most that this rank accepts in one message. A larger one raises ValueError on both
        ranks, as does one that exceeds the available memory.
    checksum : bool, default False
        Whether to check all messages to and from this rank with CRC-32.

    Attributes
    ----------
    rank, size : int
        Those of `comm`.

    See Also
    --------
    Channel.send, Channel.recv : The two ends of a message.
    Farm : Deals tasks to ranks.
    engines : Ranks for a notebook.

    Notes
    -----
    Any thread may call any method but `close`. The channel stays usable after a timeout or
    Ctrl-C. Ranks must trust each other, as a pickle can run code.

    Examples
    --------
    Each rank passes a table to the next. This works on any number of ranks, also one:

    >>> import numpy as np
    >>> from mpi4py import MPI
    >>> from research_lib import transfer
    >>> with transfer.Channel(MPI.COMM_WORLD) as channel:
    ...     following = (channel.rank + 1) % channel.size
    ...     sending = channel.isend({"table": np.arange(3)}, following, tag="weights")
    ...     received = channel.recv(tag="weights", timeout=60)
    ...     sending.result()
    >>> received
    {'table': array([0, 1, 2])}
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
        chunk_bytes = _as_int("chunk_bytes", chunk_bytes, 1, 2**31 - 1)
        limit = _NO_LIMIT if max_bytes is None else _as_int("max_bytes", max_bytes, 0)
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
        """Sends an object, and returns once it may be changed.

        A message above 256 KiB (or `chunk_bytes`, if less) to another rank waits for its `recv`.

        Parameters
        ----------
        obj : object
            Anything that can be pickled. Arrays and PyTorch's tensors, also inside other objects,
            are not copied.
        dest : int
            The receiver's rank, which may be this one.
        tag : str, default ""
            A name by which the receiver can ask for it.
        timeout : float, optional
            The longest wait without progress, in seconds. By default there is no limit.
        progress : callable, optional
            Called as ``progress(done, total)``, in bytes, as chunks complete.

        Raises
        ------
        TimeoutError
            The message is then withdrawn, and is never delivered.
        TransferError
            If the receiver closes its channel before it has taken a large message.
        ValueError
            If `obj` cannot be pickled, or is too large for the receiver.
        """
        self._check(None, None, progress)
        link, dest, tag = self._link, self._rank("dest", dest), _checked_tag(tag)
        wait, packed = None if timeout is None else Wait(timeout), pack(obj)
        if not sending.is_small(link, packed, dest):
            sending.send_large(link, packed, [dest], tag, wait or Wait(), progress)
            return
        if len(link.unsent) >= sending.MOST_UNSENT:
            sending.wait_for_room(link, dest, wait or Wait())
        sending.post_whole(link, packed, dest, tag, progress)

    def isend(
        self, obj: object, dest: int, tag: str = "", *, progress: Progress | None = None
    ) -> "Future[None]":
        """Starts to send an object, and leaves the rest to a thread.

        Parameters
        ----------
        obj, dest, tag
            As for `send`: the object, the receiver's rank, and a name, by default "".
        progress : callable, optional
            Called by that thread as ``progress(done, total)``, in bytes.

        Returns
        -------
        concurrent.futures.Future
            Leave the object's arrays unchanged until it is done. Its ``result()`` waits for that,
            and raises what `send` would.
        """
        self._check(None, None, progress)
        dest, tag = self._rank("dest", dest), _checked_tag(tag)
        future: Future[None] = Future()
        future.set_running_or_notify_cancel()
        link, packed = self._link, pack(obj)
        if sending.is_small(link, packed, dest):
            sending.post_whole(link, packed, dest, tag, progress)
            future.set_result(None)
        else:
            sending.send_in_background(link, packed, dest, tag, progress, future)
        return future

    def recv(
        self,
        source: int | None = None,
        tag: str | None = None,
        timeout: float | None = None,
        *,
        out: Any = None,
        progress: Progress | None = None,
    ) -> Any:
        """Waits for the oldest message that matches, and returns its object.

        Parameters
        ----------
        source : int, optional
            The sender's rank. By default, any.
        tag : str, optional
            The message's tag. By default, any.
        timeout : float, optional
            The longest wait without progress, in seconds. By default there is no limit.
        out : array, tensor, module, optimiser, dict or list, optional
            What to fill and return: a writable array or memory map, or PyTorch's objects, alone or
            in dicts and lists. A module or an optimiser takes a ``state_dict``. If the names,
            dtypes or shapes do not fit, ValueError is raised and the message stays.
        progress : callable, optional
            Called as ``progress(done, total)``, in bytes, as chunks complete.

        Returns
        -------
        object
            What was sent, or `out`. Arrays are writable.

        Raises
        ------
        TimeoutError
            Nothing is lost: the next call carries on, even in mid-message.
        TransferError
            If the sender has closed its channel, or the message fails its checksum.
        """
        self._check(source, tag, progress)
        return receive(self._link, source, tag, timeout, out, progress)

    def recv_any(
        self,
        tag: str | None = None,
        timeout: float | None = None,
        *,
        out: Any = None,
        progress: Progress | None = None,
    ) -> Message:
        """Like `recv` from any rank, but also tells who sent the message, and with which tag.

        Parameters
        ----------
        tag : str, optional
            Only a message with this tag. By default, any.
        timeout, out, progress : optional
            As for `recv`: seconds without progress, what to fill, and a function of
            ``(done, total)``.

        Returns
        -------
        Message
            ``(source, tag, obj)``.
        """
        self._check(None, tag, progress)
        message: Message = receive(self._link, None, tag, timeout, out, progress, Message)
        return message

    def poll(self, source: int | None = None, tag: str | None = None) -> Envelope | None:
        """Describes the message that `recv` would return, without waiting or taking it.

        Parameters
        ----------
        source : int, optional
            The sender's rank. By default, any.
        tag : str, optional
            The message's tag. By default, any.

        Returns
        -------
        Envelope or None
            ``(source, tag, nbytes)``, or None if no such message has come.
        """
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
        out: Any = None,
        progress: Progress | None = None,
    ) -> Any:
        """Sends one rank's object to all. Every rank calls it.

        Parameters
        ----------
        obj : object, optional
            What the root sends. The other ranks ignore it.
        root : int, default 0
            The sender's rank.
        timeout : float, optional
            The longest wait without progress, in seconds. By default there is no limit.
        out : array, tensor, module, optimiser, dict or list, optional
            What to fill, as for `recv`. The root ignores it.
        progress : callable, optional
            Called as ``progress(done, total)``, in bytes. The root counts all receivers.

        Returns
        -------
        object
            The root's `obj`, on every rank.
        """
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
        """Finishes this rank's sends, waits for every rank to close, and frees the duplicate.

        Messages that were not received are dropped. The end of a ``with`` block calls it.

        Parameters
        ----------
        timeout : float, optional
            The longest wait, in seconds. After a TimeoutError it can be called again.
        """
        link, wait = self._link, Wait(timeout)
        self._announce_closing()
        while link.comm:
            # Freeing it with a frame under way would hand that frame to a later communicator.
            link.send_last_frame()
            if len(link.closed) == self.size and link.background.idle:
                link.free()
            elif not link.read_next():
                if wait.expired():
                    raise TimeoutError(f"not every rank closed the channel within {timeout} s")
                wait.pause()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.close()
        elif self._open:  # the other ranks may never get to their `close`, so do not wait
            self._announce_closing()
            link = self._link
            link.background.add(Task(link.send_last_frame, lambda: link.rank in link.closed))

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
        return _as_int(name, rank, 0, self.size - 1)

    def _check(self, source: int | None, tag: str | None, progress: Progress | None) -> None:
        if not self._open:
            raise ValueError("the channel is closed")
        if source is not None:
            self._rank("source", source)
        if tag is not None:
            _checked_tag(tag)
        if progress is not None and not callable(progress):
            raise ValueError(f"progress must be a function of (done, total), not {progress!r}")


def check_communicator(comm: Any) -> None:
    MPI = mpi()
    if not isinstance(comm, MPI.Intracomm) or comm == MPI.COMM_NULL:
        raise ValueError(f"comm must be an intracommunicator, as MPI.COMM_WORLD, not {comm!r}")
    if MPI.Query_thread() != MPI.THREAD_MULTIPLE:
        raise ValueError('a Channel needs mpi4py.rc.thread_level = "multiple", the default')


def _checked_tag(tag: str) -> str:
    if not isinstance(tag, str):
        raise ValueError(f'tag must be a name such as "weights", not {tag!r}')
    return str(tag)


def _as_int(name: str, value: Any, least: int, most: int = _NO_LIMIT) -> int:
    """Sizes are often written as floats, such as 1e9."""
    is_whole_float = isinstance(value, float) and value.is_integer()
    return whole_number(name, int(value) if is_whole_float else value, least, most)
