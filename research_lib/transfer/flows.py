"""One message on its way, as each end sees it. `step` does what it can and never waits.

A large message goes: OFFER, then ACCEPT or REFUSE, then its chunks, then DONE. Until DONE the
sender may WITHDRAW it, so a message is delivered exactly if its `send` returns.
PULLING tells the sender that the receiver fetches the chunks unaided, so that it may sleep.
"""

import zlib
from collections import deque
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .packing import Array, Chunk, Layout, Packed, chunks, gather, raw, scatter

if TYPE_CHECKING:
    from .link import Link

WHOLE, OFFER, ACCEPT, REFUSE, DONE, WITHDRAW, CLOSING, CLOSED, PULLING = range(9)

Progress = Callable[[int, int], object]
Tag = str | int  # numbers are the library's own

# Chunks in flight. Those of a strided array are copies, so they get fewer.
_WINDOW, _COPYING_WINDOW = 16, 2
# No MPI buffers this much, so such a chunk can arrive in one call only if the receiver fetches it.
_PULLED_BYTES = 2**22


class TransferError(ConnectionError):
    """The other rank closed its channel or failed, or a checksum did not match."""


class Offer(NamedTuple):
    serial: int  # also the MPI tag of its chunks, so that messages cannot mix
    chunk_bytes: int
    sizes: list[tuple[int, int]]
    pieces: int
    checked: bool


def checksum(buffers: list[Any]) -> int:
    crc = 0
    for buffer in buffers:
        crc = zlib.crc32(buffer, crc)
    return crc


class Outgoing:
    def __init__(self, link: "Link", packed: Packed, dest: int, tag: Tag) -> None:
        self.dest, self.nbytes, self.moved = dest, packed.nbytes, 0
        self.accepted = self.pulled = self.finished = False
        self.refusal: str | None = None
        self._link = link
        self._parts = [np.frombuffer(piece, np.uint8) for piece in packed.pieces] + packed.buffers
        sizes = [(part.nbytes, part.itemsize) for part in self._parts]
        self._chunks = chunks(sizes, link.chunk_bytes)
        self._flying: deque[tuple[Any, int]] = deque()
        self._posted = self._crc = 0
        self._checked = link.checked[dest]
        contiguous = all(part.flags.c_contiguous for part in self._parts)
        self._window = _WINDOW if contiguous else _COPYING_WINDOW
        self._serial = link.register(self)
        offer = (self._serial, link.chunk_bytes, sizes, len(packed.pieces), self._checked)
        link.post(dest, (OFFER, tag, packed.nbytes, packed.layout, offer))

    @property
    def pushing(self) -> bool:
        """Whether the chunks may move only while this rank keeps calling MPI."""
        return self.accepted and not self.pulled

    def step(self) -> bool:
        if self.refusal is not None:
            raise ValueError(f"rank {self.dest} refused the message: {self.refusal}")
        progressed = False
        while self._flying and self._flying[0][0].Test():
            self.moved += self._flying.popleft()[1]
            progressed = True
        if self.accepted and self.moved == self.nbytes:
            self._end((DONE, self._serial, self._crc))
            return True
        if self.dest in self._link.closing:
            raise TransferError(f"rank {self.dest} closed its channel before taking the message")
        while self.accepted and len(self._flying) < self._window:
            if (chunk := next(self._chunks, None)) is None:
                break
            data = gather(self._parts[chunk.part], chunk)
            if self._checked:
                self._crc = zlib.crc32(data.data, self._crc)
            # Synchronous, or MPI could pile up small chunks at the receiver without bound.
            self._flying.append((self._link.comm.Issend(data, self.dest, self._serial), len(data)))
            self._posted += 1
            progressed = True
        return progressed

    def withdraw(self) -> None:
        """Does nothing to a message that has been delivered."""
        if not self.finished:
            self._end((WITHDRAW, self._serial, self._posted))
            for request, _ in self._flying:  # MPI cannot take these back: the receiver drains them
                self._link.see_through(request)

    def _end(self, frame: tuple[Any, ...]) -> None:
        self.finished = True
        self._link.post(self.dest, frame)
        del self._link.outgoing[self._serial]


class Incoming:
    """A message in the inbox. It keeps its place and its progress when a `recv` gives up."""

    offer: Offer | None = None
    buffers: list[Any] | None = None
    sent_crc: int | None = None
    out: Array | None = None
    claimed = finished = withdrawn = False
    moved = crc = 0

    def __init__(self, order: int, source: int, tag: Tag, nbytes: int, layout: Layout | None):
        self.order, self.source, self.tag = order, source, tag
        self.nbytes, self.layout = nbytes, layout


class Offered(Incoming):
    offer: Offer
    posted = 0  # how many chunks the sender had posted when it withdrew
    _taken = 0
    _pulling = False
    _flying: tuple[Any, Chunk, Array] | None = None
    _chunks: Iterator[Chunk]
    _parts: list[Array]

    def accept(self, link: "Link", out: Array | None) -> None:
        sizes, pieces = [nbytes for nbytes, _ in self.offer.sizes], self.offer.pieces
        if out is not None and self.layout is not None:
            self._parts, buffers = [np.asarray(out.T if self.layout[2] else out)], []
        else:
            stream = [sum(sizes[:pieces])] if pieces else []
            # NumPy asks for huge pages, which makes fresh memory much cheaper to fill.
            self._parts = buffers = [np.empty(n, np.uint8) for n in stream + sizes[pieces:]]
            if pieces:
                ends = np.cumsum(sizes[: pieces - 1], dtype=int)
                self._parts = np.split(buffers[0], ends) + buffers[1:]
        self._chunks = chunks(self.offer.sizes, self.offer.chunk_bytes)
        self.buffers, self.out = buffers, out
        link.post(self.source, (ACCEPT, self.offer.serial))

    def step(self, link: "Link") -> bool:
        progressed = False
        expecting = self._flying is None and self.moved < self.nbytes
        if expecting and (message := link.comm.Improbe(self.source, self.offer.serial)):
            chunk = next(self._chunks)
            part = self._parts[chunk.part]
            if part.flags.c_contiguous and not self.withdrawn:
                data = raw(part)[chunk.start : chunk.stop]
            else:
                data = np.empty(chunk.stop - chunk.start, np.uint8)
            self._flying, progressed = (message.Irecv(data), chunk, data), True
        if self._flying is not None and self._flying[0].Test():
            _, chunk, data = self._flying
            if progressed and len(data) >= _PULLED_BYTES and not (self._pulling or self.withdrawn):
                self._pulling = True
                link.post(self.source, (PULLING, self.offer.serial))
            if not self._parts[chunk.part].flags.c_contiguous and not self.withdrawn:
                scatter(data, self._parts[chunk.part], chunk)
            if self.offer.checked:
                self.crc = zlib.crc32(data.data, self.crc)
            self._flying, self._taken, self.moved = None, self._taken + 1, self.moved + len(data)
            progressed = True
        return progressed

    @property
    def drained(self) -> bool:
        return self.withdrawn and self._taken == self.posted
