"""Stands between a GUI and its engine, and holds while the engine needs the GPU."""

import math
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import IO, NamedTuple

from . import child
from .board import Board, start_thread
from .dialogue import STARTS_WORK, Dialogue, Lines, patience
from .holds import POLL_SECONDS, Claim, check_lease, check_timeout
from .jobs import running_jobs

_STDIN, _STDOUT = 0, 1
_CHUNK = 65536
_LARGEST_PIPE = 2**20
_MOST_QUEUED = 4096
_SECONDS_FOR_LAST_WORDS = 0.5


class Piece(NamedTuple):
    data: bytes  # empty at the end of the input
    words: list[bytes]
    deadline: float


class Proxy:
    """Three threads: one reads the GUI, one feeds the engine, and one relays its answers.

    Reading goes on while feeding waits for a trainer, so a `go` on a short clock or a `stop`
    cuts short the wait of any line before it.
    """

    def __init__(self, name: str, lease: float, timeout: float) -> None:
        check_lease(lease)
        check_timeout(timeout)
        self._claim, self._dialogue, self._timeout = Claim(Board.of(name)), Dialogue(lease), timeout
        self._claim.board.check()
        self._lock = threading.Lock()  # keeps the claim in step with the dialogue
        self._queue: deque[Piece] = deque()
        self._queue_changed = threading.Condition()
        self._has_ended = self._has_given_up = False
        self._silent_since = math.inf

    def run(self, command: Sequence[str]) -> int:
        try:
            status = child.run(command, self._connect)
        finally:
            with self._lock:
                self._has_ended = True
                self._claim.drop()
        # Pass on all that the engine said, but do not wait for a child that it left its pipe to.
        ended = time.monotonic()
        while self._relay.is_alive():
            self._relay.join(0.05)
            if time.monotonic() - max(self._silent_since, ended) > _SECONDS_FOR_LAST_WORDS:
                break
        return status

    def _connect(self, engine: child.Process) -> None:
        to_engine, from_engine = engine.stdin, engine.stdout
        assert to_engine
        assert from_engine
        start_thread(self._read_gui)
        start_thread(lambda: self._feed(to_engine))
        self._relay = start_thread(lambda: self._relay_answers(from_engine))

    def _read_gui(self) -> None:
        lines, chunk = Lines(), b"start"
        while chunk:
            chunk, arrival = _read(_STDIN), time.monotonic()
            with self._queue_changed:
                for data, words in lines.cut(chunk):
                    self._queue.append(Piece(data, words, arrival + patience(words)))
                self._queue_changed.notify_all()
                self._queue_changed.wait_for(lambda: len(self._queue) < _MOST_QUEUED)

    def _feed(self, engine: IO[bytes]) -> None:
        with suppress(OSError), engine:  # if it has died, `run` is about to see that
            while True:
                with self._queue_changed:
                    self._queue_changed.wait_for(lambda: self._queue)
                    piece = self._queue.popleft()
                    self._queue_changed.notify_all()
                starts_work = bool(piece.words) and piece.words[0] in STARTS_WORK
                with self._lock:
                    was_searching = self._dialogue.is_searching
                    self._has_given_up &= self._claim.stands
                    seconds = self._dialogue.told(piece.words)
                    if starts_work or self._claim.stands:  # `quit` must not revive a lapsed lease
                        self._need(seconds)
                if starts_work and not was_searching:
                    self._wait_for_trainers(piece)
                if not piece.data:
                    return
                _write(engine.fileno(), piece.data)

    def _relay_answers(self, engine: IO[bytes]) -> None:
        lines = Lines()
        with suppress(OSError), engine:  # if the GUI has gone, the engine gets a broken pipe too
            is_last = False
            while not is_last:
                # Once it has ended, one read takes all that it said. Any more is from its children.
                is_last, self._silent_since = self._has_ended, time.monotonic()
                chunk = _read(engine.fileno(), _LARGEST_PIPE if is_last else _CHUNK)
                self._silent_since = math.inf
                if not chunk:
                    return
                _write(_STDOUT, chunk)  # first, since the clock is running
                with self._lock:
                    for _, words in lines.cut(chunk):
                        self._need(self._dialogue.heard(words))

    def _need(self, seconds: float | None) -> None:
        if seconds is None or self._has_ended:
            return
        try:
            if seconds:
                self._claim.stake(None if seconds == math.inf else seconds)
            else:
                self._claim.drop()
        except (OSError, ValueError) as error:
            _warn(f"cannot hold: {error}")

    def _wait_for_trainers(self, piece: Piece) -> None:
        """Gives up in time, and only once for a claim: the trainer still stops when it can."""
        board, deadline = self._claim.board, min(piece.deadline, time.monotonic() + self._timeout)
        try:
            while not self._has_given_up and self._claim.stands and board.anyone_running():
                with self._queue_changed:
                    deadline = min([deadline, *(later.deadline for later in self._queue)])
                if time.monotonic() >= deadline:
                    self._has_given_up = True
                    start_thread(self._name_the_late)  # the engine must not wait for this
                else:
                    time.sleep(POLL_SECONDS)
        except (OSError, ValueError) as error:
            _warn(f"cannot hold: {error}")

    def _name_the_late(self) -> None:
        with suppress(OSError, ValueError):
            if jobs := running_jobs(self._claim.board):
                _warn(f"{self._claim.board.name} is still in use by {', '.join(map(str, jobs))}")


def _warn(message: str) -> None:
    line = f"research-lib: {message}; the engine plays on{os.linesep}"
    with suppress(OSError):  # not `print`, whose lock a daemon thread must not own at exit
        _write(2, line.encode(sys.getfilesystemencoding(), "replace"))


def _read(descriptor: int, most: int = _CHUNK) -> bytes:
    while True:
        try:
            return os.read(descriptor, most)
        except BlockingIOError:  # some GUIs hand over non-blocking pipes
            time.sleep(0.001)
        except OSError:
            return b""


def _write(descriptor: int, data: bytes) -> None:
    while data:
        try:
            data = data[os.write(descriptor, data) :]
        except BlockingIOError:
            time.sleep(0.001)
