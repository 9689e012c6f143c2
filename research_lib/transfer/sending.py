"""A channel's sending side: offers a message, and moves it in this thread or in the background."""

import zlib
from collections import deque
from concurrent.futures import Future
from typing import Any

import numpy as np

from .._support.interrupts import HeldInterrupt
from . import flows
from .background import Task
from .flows import WHOLE, Frame, Progress, Tag, TransferError, checksum
from .link import Link
from .packing import Array, Packed, chunks, flatten, gather
from .receiving import too_large
from .waiting import Wait

# Up to this size a message travels inside its header, and `send` does not wait for `recv`.
_SMALL_BYTES = 2**18
MOST_UNSENT = 256  # small messages that MPI may hold back before `send` waits
# Chunks in flight. Those of a strided array are copies, so they get fewer.
_WINDOW, _COPYING_WINDOW = 16, 2
# PyTorch's memory comes in small pages, which a receiver on this machine fetches at half the speed
# of huge ones. So large messages of tensors pass through a few slots of NumPy's memory.
_SLOTS, _SLOT_BYTES, _SLOTS_FROM = 3, 2**21, 2**25


class Outgoing:
    """A large message on its way out. Making it sends the offer."""

    def __init__(
        self, link: Link, packed: Packed, dest: int, tag: Tag, is_only: bool = True
    ) -> None:
        self.dest, self.nbytes, self.moved = dest, packed.nbytes, 0
        self.finished, self._link = False, link
        self._parts = [np.frombuffer(piece, np.uint8) for piece in packed.pieces] + packed.buffers
        sizes = [(part.nbytes, part.itemsize) for part in self._parts]
        has_slots = is_only and packed.contents and packed.nbytes >= _SLOTS_FROM
        self._slots = _make_slots() if has_slots else None
        chunk_bytes = min(link.chunk_bytes, _SLOT_BYTES) if has_slots else link.chunk_bytes
        self._chunks = chunks(sizes, chunk_bytes)
        self._in_flight: deque[tuple[Any, int]] = deque()
        self._posted = self._crc = 0
        self._checked = link.checked[dest]
        contiguous = all(part.flags.c_contiguous for part in self._parts)
        self._window = _SLOTS if has_slots else _WINDOW if contiguous else _COPYING_WINDOW
        self._serial = link.open_offer()
        self._replies = link.replies[self._serial]
        pieces = len(packed.pieces)
        offer = (self._serial, chunk_bytes, sizes, pieces, self._checked, packed.contents)
        link.post(dest, (flows.OFFER, tag, packed.nbytes, packed.layout, offer))

    @property
    def accepted(self) -> bool:
        return flows.ACCEPT in self._replies

    @property
    def pushing(self) -> bool:
        """Whether the chunks may move only while this rank keeps calling MPI."""
        return self.accepted and flows.PULLING not in self._replies

    def step(self) -> bool:
        """Does what it can without waiting. Returns whether it got anywhere."""
        if refusal := self._replies.get(flows.REFUSE):
            raise ValueError(f"rank {self.dest} refused the message: {refusal[2]}")
        progressed = False
        while self._in_flight and self._in_flight[0][0].Test():
            self.moved += self._in_flight.popleft()[1]
            progressed = True
        if self.accepted and self.moved == self.nbytes:
            self._end((flows.DONE, self._serial, self._crc))
            return True
        if self.dest in self._link.closing:
            raise TransferError(f"rank {self.dest} closed its channel before taking the message")
        while self.accepted and len(self._in_flight) < self._window:
            if (chunk := next(self._chunks, None)) is None:
                break
            data = gather(self._parts[chunk.part], chunk)
            if self._slots is not None and len(data) <= _SLOT_BYTES:
                slot = self._slots[self._posted % _SLOTS, : len(data)]
                slot[:], data = data, slot
            if self._checked:
                self._crc = zlib.crc32(data.data, self._crc)
            # Synchronous, or MPI could pile up small chunks at the receiver without bound.
            request = self._link.comm.Issend(data, self.dest, self._serial)
            self._in_flight.append((request, len(data)))
            self._posted += 1
            progressed = True
        return progressed

    def withdraw(self) -> None:
        """Does nothing to a message that has been delivered."""
        if not self.finished:
            self._end((flows.WITHDRAW, self._serial, self._posted))
            for request, _ in self._in_flight:  # MPI cannot cancel these: the receiver drains them
                self._link.finish_in_background(request)

    def _end(self, frame: Frame) -> None:
        self.finished = True
        self._link.post(self.dest, frame)
        del self._link.replies[self._serial]


def _make_slots() -> Array:
    """They start at the edge of a huge page."""
    memory = np.empty((_SLOTS + 1) * _SLOT_BYTES, np.uint8)
    start = -memory.ctypes.data % _SLOT_BYTES
    return memory[start : start + _SLOTS * _SLOT_BYTES].reshape(_SLOTS, _SLOT_BYTES)


def is_small(link: Link, packed: Packed, dest: int) -> bool:
    if packed.nbytes <= link.limits[dest]:
        return packed.nbytes <= min(link.chunk_bytes, _SMALL_BYTES) or dest == link.rank
    if dest == link.rank:
        raise ValueError(too_large(link, packed.nbytes, None))
    return False  # it is offered, so that both ranks learn of the refusal


def wait_for_room(link: Link, dest: int, wait: Wait) -> None:
    while len(link.unsent) >= MOST_UNSENT:
        if wait.expired():
            raise TimeoutError(_not_sent([dest], wait))
        wait.pause()


def post_whole(
    link: Link, packed: Packed, dest: int, tag: Tag, progress: Progress | None = None
) -> None:
    buffers = flatten(packed)
    crc = checksum(buffers) if link.checked[dest] else None
    link.post(dest, (WHOLE, tag, packed.nbytes, packed.layout, buffers, crc))
    if progress:
        progress(packed.nbytes, packed.nbytes)


def send_large(
    link: Link, packed: Packed, dests: list[int], tag: Tag, wait: Wait, progress: Progress | None
) -> None:
    """One rank's refusal does not keep the message from the others."""
    with HeldInterrupt() as interrupt:
        messages = [Outgoing(link, packed, dest, tag, len(dests) == 1) for dest in dests]
        try:
            failures = _drive(link, messages, wait, progress, interrupt)
        finally:
            for message in messages:
                message.withdraw()
    if failures:
        raise failures[0]


def _drive(
    link: Link,
    messages: list[Outgoing],
    wait: Wait,
    progress: Progress | None,
    interrupt: HeldInterrupt,
) -> list[Exception]:
    """Steps the messages until all have ended. Returns the errors of those that failed."""
    active, reported = messages, 0
    failures: list[Exception] = []
    wait.restart()
    while active:
        interrupt.release()
        heard, progressed = link.read_next(), False
        for message in active:
            try:
                progressed |= message.step()
            except (ValueError, TransferError) as error:
                failures.append(error)
                message.withdraw()
        active = [message for message in active if not message.finished]
        if progressed:
            if progress and (moved := sum(message.moved for message in messages)) > reported:
                progress(reported := moved, sum(message.nbytes for message in messages))
            wait.restart()
        elif active:
            if wait.expired(mid_message=any(message.accepted for message in active)):
                raise TimeoutError(_not_sent([message.dest for message in active], wait))
            if not heard:
                wait.pause(mid_message=any(message.pushing for message in active))
    return failures


def send_in_background(
    link: Link, packed: Packed, dest: int, tag: Tag, progress: Progress | None, future: Future[None]
) -> None:
    def step() -> bool:
        before = message.moved
        try:
            progressed = message.step()
            if progress and message.moved > before:
                progress(message.moved, message.nbytes)
        except BaseException as error:
            message.withdraw()
            future.set_exception(error)
            return True
        if message.finished:
            future.set_result(None)
        return progressed

    with HeldInterrupt():
        message = Outgoing(link, packed, dest, tag)
        link.background.add(Task(step, future.done, lambda: message.pushing))


def _not_sent(ranks: list[int], wait: Wait) -> str:
    return (
        f"rank {', '.join(map(str, ranks))} did not take the message within {wait.timeout} s; it "
        "is withdrawn, and the channel is usable. Ranks that send to each other at once need isend"
    )
