"""A rank's end of a channel: the frames that it exchanges, and its inbox.

Frames are small pickled tuples. They all travel on one MPI tag, so MPI keeps each sender's order.

Ctrl-C must lose no frame, and holding it back would slow small messages down. Python raises
KeyboardInterrupt only as a function starts, as a loop repeats, or after a call of compiled code.
So a frame is taken from one container and put in the next with none of those in between. That is
also why MPI is called as `[request] = starmap(...)`: after a plain call Python could raise before
the result is stored, and after unpacking an iterator it does not.
"""

import bisect
import itertools
import pickle
import threading
from collections import deque
from functools import partial
from itertools import starmap
from typing import Any

import numpy as np

from .._support.interrupts import HeldInterrupt
from . import flows
from .backends import mpi
from .background import BackgroundThread, Task
from .duplicating import duplicated
from .flows import WHOLE, Frame, Incoming, Offer, Offered, Tag
from .waiting import complete, completes_at_once

Arrival = tuple[int, int, Frame]  # its order, its source, and the frame

_FRAMES = 0  # their MPI tag
_PROBES_IN_A_ROW = 200  # this keeps the lock for some tens of microseconds
# A flood of other messages must not keep a call from noticing its timeout.
_MOST_FRAMES_AT_ONCE = 4096
# MPI may write to the buffers of a request that Ctrl-C has abandoned, so they must stay.
_UNFINISHED: dict[int, Any] = {}


class Link:
    def __init__(self, comm: Any, chunk_bytes: int, max_bytes: int, checksum: bool) -> None:
        self._mpi = MPI = mpi()
        self.rank, self.size, self.chunk_bytes = comm.rank, comm.size, chunk_bytes
        settings = np.empty((self.size, 2), np.int64)
        with duplicated(comm) as self.comm:
            request = self.comm.Iallgather(np.array([max_bytes, checksum], np.int64), settings)
            _UNFINISHED[id(request)] = request
        complete(request)
        del _UNFINISHED[id(request)]
        self.limits: list[int] = settings[:, 0].tolist()  # each rank's `max_bytes`
        self.checked = [checksum or bool(wanted) for wanted in settings[:, 1]]

        self.lock = threading.RLock()
        self.background = BackgroundThread(self.read_next)
        self.replies: dict[int, dict[int, Frame]] = {}  # to each open offer, by serial and kind
        self.closing: set[int] = set()  # ranks that will start and take no more messages
        self.closed: set[int] = set()  # ranks whose last frame has arrived
        self.unsent: list[Any] = []  # MPI's requests for sends that are left to the background
        self._sending = Task(self._test_unsent, lambda: not self.unsent)
        self._inbox: dict[tuple[int, Tag], deque[Incoming]] = {}
        self._offers: dict[tuple[int, int], Offered] = {}
        self._arriving: dict[int, tuple[int, Any, bytes | bytearray]] = {}  # frames not yet filed
        self._arrivals, self._serials = itertools.count(), itertools.count()
        self._highest_tag: int = MPI.COMM_WORLD.Get_attr(MPI.TAG_UB)
        self._status = MPI.Status()

    def open_offer(self) -> int:
        """A serial for a large message, under which `replies` collects the receiver's."""
        with self.lock:
            serial = 1 + next(self._serials) % self._highest_tag
            self.replies[serial] = {}
        return serial

    def post(self, dest: int, frame: Frame) -> None:
        """Sends a frame, without waiting for the other rank."""
        data = pickle.dumps(frame, 5)
        if dest == self.rank:
            with self.lock:
                self._arriving[next(self._arrivals)] = dest, self._mpi.Request(), data
                self._file_arrived()
            return
        request = None
        try:
            [request] = starmap(self.comm.Isend, [(data, dest, _FRAMES)])
            if not (request.Test() or completes_at_once(request)):
                self.finish_in_background(request)
        except BaseException:
            if request:  # MPI is still reading `data`
                self.finish_in_background(request)
            raise

    def finish_in_background(self, request: Any) -> None:
        """Leaves a send to the communication thread, as MPI moves it only when called."""
        self.unsent.append(request)
        self.background.add(self._sending)

    def read_next(self) -> bool:
        """Takes in at most one new frame. Returns whether anything happened."""
        with self.lock:
            if not self.comm.Iprobe(self._mpi.ANY_SOURCE, _FRAMES, self._status):
                return bool(self._arriving) and self._file_arrived()
            order, source, frame = self._read()
            if frame is None:
                self._file_arrived()
            else:
                self._file(order, source, frame)
            return True

    def watch(self, source: int | None, tag: Tag | None, seen: list[Arrival]) -> None:
        """A short cut past the inbox, for a small, unchecked message that is about to come.

        It is added to `seen`, because a returned value could be lost to Ctrl-C.
        """
        probe, anyone, status = self.comm.Iprobe, self._mpi.ANY_SOURCE, self._status
        with self.lock:
            for _ in range(0 if self._inbox or self._arriving else _PROBES_IN_A_ROW):
                if probe(anyone, _FRAMES, status):
                    order, sender, frame = self._read()
                    if frame is not None:
                        plain = frame[0] == WHOLE and frame[5] is None
                        if plain and source in (None, sender) and _matches(frame[1], tag):
                            del self._arriving[order]
                            seen.append((order, sender, frame))
                        else:
                            self._file(order, sender, frame)
                    break

    def catch_up(self) -> None:
        for _ in range(_MOST_FRAMES_AT_ONCE):
            # A probe that finds nothing may still have fetched something for the next one.
            if not (self.read_next() or self.read_next()):
                break

    def find(self, source: int | None, tag: Tag | None) -> Incoming | None:
        """The oldest match that no other thread is receiving. Hold the lock."""
        if not self._inbox:
            return None
        if source is not None and tag is not None:
            queues = [self._inbox.get((source, tag), ())]
        else:
            queues = [
                queue
                for (sender, name), queue in self._inbox.items()
                if source in (None, sender) and _matches(name, tag)
            ]
        oldest = None
        for queue in queues:
            for message in queue:
                if not message.claimed:
                    if oldest is None or message.order < oldest.order:
                        oldest = message
                    break
        return oldest

    def remove(self, message: Incoming) -> None:
        with self.lock:
            key = message.source, message.tag
            self._inbox[key].remove(message)
            if not self._inbox[key]:
                del self._inbox[key]

    def refuse(self, message: Offered, reason: str) -> None:
        with self.lock:
            if not message.withdrawn:
                self.remove(message)
                del self._offers[message.source, message.offer.serial]
                message.withdrawn = True
                self.post(message.source, (flows.REFUSE, message.offer.serial, reason))

    def release(self, message: Incoming) -> None:
        """Gives back a message that was claimed, and perhaps removed, but not delivered."""
        with self.lock:
            message.claimed = False
            if not message.withdrawn:
                queue = self._inbox.setdefault((message.source, message.tag), deque())
                if message not in queue:
                    bisect.insort(queue, message, key=lambda other: other.order)
            elif isinstance(message, Offered) and not message.drained:
                # The chunks that were already sent must be read, or their sender keeps them.
                drain = Task(lambda: message.step(self.comm), lambda: message.drained, lambda: True)
                self.background.add(drain)

    def tell_all(self, kind: int) -> None:
        with HeldInterrupt():
            for rank in range(self.size):
                self.post(rank, (kind,))

    def send_last_frame(self) -> bool:
        """Sends CLOSED, once this rank's offers have ended. Returns whether it has been sent."""
        with self.lock:
            if not self.replies and self.rank not in self.closed:
                self.tell_all(flows.CLOSED)
            return self.rank in self.closed

    def free(self) -> None:
        self.background.stop()
        self._inbox.clear()
        self.comm.Free()

    def _test_unsent(self) -> bool:
        count = len(self.unsent)  # other threads append meanwhile
        left = [request for request in self.unsent[:count] if not request.Test()]
        self.unsent[:count] = left
        return len(left) < count

    def _read(self) -> tuple[int, int, Frame | None]:
        """Starts to read the frame just probed. It is None if it or an earlier one is not whole."""
        order, source = next(self._arrivals), self._status.Get_source()
        data, is_first = bytearray(self._status.Get_count()), not self._arriving
        [request] = starmap(self.comm.Irecv, [(data, source, _FRAMES)])
        self._arriving[order] = source, request, data
        return order, source, pickle.loads(data) if is_first and request.Test() else None

    def _file_arrived(self) -> bool:
        """Files the frames that are now whole, in each sender's order. Returns whether any was."""
        before, behind = len(self._arriving), set()
        for order, (source, request, data) in list(self._arriving.items()):
            if source not in behind and request.Test():
                self._file(order, source, pickle.loads(data))
            else:
                behind.add(source)
        return len(self._arriving) < before

    def _file(self, order: int, source: int, frame: Frame) -> None:
        """Moves a frame from `_arriving` to the inbox, or acts on it."""
        if frame[0] == WHOLE:
            message = whole_message(order, source, frame)
            queue = self._inbox.setdefault((source, message.tag), deque())
            del self._arriving[order]
            queue.append(message)
        else:
            with HeldInterrupt():
                del self._arriving[order]
                self._act_on(order, source, frame)

    def _act_on(self, order: int, source: int, frame: Frame) -> None:
        kind = frame[0]
        if kind == flows.OFFER:
            offered = Offered(order, source, *frame[1:4])
            offered.offer, offered.reply = Offer(*frame[4]), partial(self.post, source)
            self._offers[source, offered.offer.serial] = offered
            self._inbox.setdefault((source, offered.tag), deque()).append(offered)
        elif kind in (flows.ACCEPT, flows.REFUSE, flows.PULLING):
            if (replies := self.replies.get(frame[1])) is not None:
                replies[kind] = frame
        elif kind in (flows.CLOSING, flows.CLOSED):
            (self.closing if kind == flows.CLOSING else self.closed).add(source)
        elif ended := self._offers.pop((source, frame[1]), None):
            if kind == flows.DONE:
                ended.sent_crc, ended.finished = frame[2] if ended.offer.checked else None, True
            else:
                ended.posted, ended.withdrawn = frame[2], True
                self.remove(ended)
                if not ended.claimed:
                    self.release(ended)


def whole_message(order: int, source: int, frame: Frame) -> Incoming:
    message = Incoming(order, source, *frame[1:4])
    message.buffers, message.sent_crc, message.finished = frame[4], frame[5], True
    return message


def _matches(name: Tag, wanted: Tag | None) -> bool:
    return name == wanted or (wanted is None and type(name) is str)
