"""The kinds of frame that ranks exchange, and a message on its way in.

A small message is one WHOLE frame. A large one goes: OFFER, then ACCEPT or REFUSE, then its chunks,
then DONE. Until DONE the sender may WITHDRAW it, so a message is delivered exactly if its `send`
returns. PULLING tells the sender that the receiver fetches the chunks unaided, so it may sleep.
A rank that closes its channel sends CLOSING to all, and CLOSED once its sends have ended.
"""

import sys
import zlib
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from .packing import Array, Chunk, Layout, chunks, raw, scatter

WHOLE, OFFER, ACCEPT, REFUSE, DONE, WITHDRAW, CLOSING, CLOSED, PULLING = range(9)

Frame = tuple[Any, ...]  # its kind comes first
Progress = Callable[[int, int], object]
Tag = str | int  # numbers are the library's own

# No MPI buffers this much, so such a chunk can arrive in one call only if the receiver fetches it.
_PULLED_BYTES = 2**22


class TransferError(ConnectionError):
    """The other rank closed its channel or failed to broadcast, or a checksum did not match.

    It is a ``ConnectionError``. The channel still works with the other ranks.

    Examples
    --------
    >>> from mpi4py import MPI
    >>> from research_lib import transfer
    >>> issubclass(transfer.TransferError, ConnectionError)
    True

    On two ranks, of which rank 1 leaves without sending:

    >>> with transfer.Channel(MPI.COMM_WORLD) as channel:  # doctest: +SKIP
    ...     if channel.rank == 0:
    ...         try:
    ...             channel.recv(1)
    ...         except transfer.TransferError as error:
    ...             print(error)
    no message can come from rank 1: it closed its channel
    """


class Offer(NamedTuple):
    serial: int  # also the MPI tag of its chunks, so that messages cannot mix
    chunk_bytes: int
    sizes: list[tuple[int, int]]  # of each part: its bytes, and those of one item
    pieces: int  # how many of the first parts make up the pickle
    checked: bool  # whether DONE brings a checksum
    contents: Any  # its tensors, if it has any, so that their chunks can go straight to them


def checksum(buffers: list[Any]) -> int:
    crc = 0
    for buffer in buffers:
        crc = zlib.crc32(buffer, crc)
    return crc


class Incoming:
    """A message in the inbox. It keeps its place and its progress when a `recv` gives up."""

    offer: Offer | None = None
    buffers: list[Any] | None = None
    sent_crc: int | None = None
    out: Array | None = None
    claimed = False  # a thread is receiving it
    finished = withdrawn = False  # the sender has committed it, or taken it back
    moved = crc = 0

    def __init__(self, order: int, source: int, tag: Tag, nbytes: int, layout: Layout | None):
        self.order, self.source, self.tag = order, source, tag
        self.nbytes, self.layout = nbytes, layout


class Offered(Incoming):
    """A large message, whose chunks come once it is accepted."""

    offer: Offer
    reply: Callable[[Frame], None]  # sends a frame to its source
    posted = 0  # how many chunks the sender had posted when it withdrew
    _taken = 0
    _pulling = False
    _in_flight: tuple[Any, Chunk, Array] | None = None
    _chunks: Iterator[Chunk]
    _parts: list[Array]

    def accept(self, out: Any) -> None:
        """Makes room for the chunks, unless they go to `out`, and asks for them."""
        sizes, pieces = [nbytes for nbytes, _ in self.offer.sizes], self.offer.pieces
        buffers: list[Any]
        if out is not None and self.layout is not None:
            self._parts, buffers = [np.asarray(out.T if self.layout[2] else out)], []
        else:
            buffers, self._parts = self._make_room(sizes[pieces:], out)
            out = None  # its tensors are among the buffers, and the rest follows from the pickle
            if pieces:
                buffers.insert(0, np.empty(sum(sizes[:pieces]), np.uint8))
                ends = np.cumsum(sizes[: pieces - 1], dtype=int)
                self._parts[:0] = np.split(buffers[0], ends)
        self._chunks = chunks(self.offer.sizes, self.offer.chunk_bytes)
        self.buffers, self.out = buffers, out
        self.reply((ACCEPT, self.offer.serial))

    def _make_room(self, sizes: list[int], out: Any) -> tuple[list[Any], list[Array]]:
        """What pickle gets for each buffer, and the same memory as an array."""
        places, arrays = {}, {}
        # Without PyTorch the message must still be taken, and then fails to unpack.
        if self.offer.contents and (sys.modules.get("torch") or find_spec("torch")):
            from . import tensor_out, tensors

            places = tensor_out.destinations(self.offer.contents, out)
            arrays = {number: tensors.as_array(tensor) for number, tensor in places.items()}
        # NumPy asks for huge pages, which makes fresh memory much cheaper to fill.
        parts = [arrays[k] if k in arrays else np.empty(n, np.uint8) for k, n in enumerate(sizes)]
        return [places.get(k, part) for k, part in enumerate(parts)], parts

    def step(self, comm: Any) -> bool:
        """Takes at most one chunk, without waiting. Returns whether it got anywhere."""
        progressed = False
        expecting = self._in_flight is None and self.moved < self.nbytes
        if expecting and (message := comm.Improbe(self.source, self.offer.serial)):
            chunk = next(self._chunks)
            part = self._parts[chunk.part]
            if part.flags.c_contiguous and not self.withdrawn:
                data = raw(part)[chunk.start : chunk.stop]
            else:
                data = np.empty(chunk.stop - chunk.start, np.uint8)
            self._in_flight, progressed = (message.Irecv(data), chunk, data), True
        if self._in_flight is not None and self._in_flight[0].Test():
            _, chunk, data = self._in_flight
            if progressed and len(data) >= _PULLED_BYTES and not (self._pulling or self.withdrawn):
                self._pulling = True
                self.reply((PULLING, self.offer.serial))
            if not self._parts[chunk.part].flags.c_contiguous and not self.withdrawn:
                scatter(data, self._parts[chunk.part], chunk)
            if self.offer.checked:
                self.crc = zlib.crc32(data.data, self.crc)
            self._in_flight, self._taken, self.moved = None, self._taken + 1, self.moved + len(data)
            progressed = True
        return progressed

    @property
    def drained(self) -> bool:
        """Whether it is withdrawn, and the chunks that MPI could not take back are all read."""
        return self.withdrawn and self._taken == self.posted
