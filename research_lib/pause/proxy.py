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
from .activity import Activity, processor_seconds
from .dialogue import STARTS_WORK, Awaited, Dialogue, Lines, allowed_delay
from .flag_table import FlagTable, start_thread
from .holds import POLL_SECONDS, Claim, check_lease, check_timeout
from .jobs import running_jobs

_STDIN, _STDOUT = 0, 1
_CHUNK = 65536
_LARGEST_PIPE = 2**20
_MOST_QUEUED = 4096
_LAST_OUTPUT_SECONDS = 0.5


class Piece(NamedTuple):
    data: bytes  # empty at the end of the input
    words: list[bytes]
    deadline: float


class Proxy:
    """Four threads read the GUI, feed the engine, relay its answers and watch its CPU time.

    Reading goes on while feeding waits for a trainer, so a `go` on a short clock or a `stop`
    cuts short the wait of any line before it.
    """

    def __init__(self, names: Sequence[str], lease: float, timeout: float) -> None:
        check_lease(lease)
        check_timeout(timeout)
        self._claims = [Claim(FlagTable.of(name)) for name in names]
        for claim in self._claims:
            claim.table.check()
        self._dialogue, self._activity, self._timeout = Dialogue(lease), Activity(lease), timeout
        self._awaited = Awaited()
        self._lock = threading.Lock()  # keeps the claims in step with the dialogue
        self._queue: deque[Piece] = deque()
        self._queue_changed = threading.Condition()
        self._has_ended = self._has_given_up = False
        self._holds_until_answered = self._is_delaying_work = False
        self._silent_since = math.inf

    def run(self, command: Sequence[str]) -> int:
        try:
            status = child.run(command, self._connect)
        finally:
            with self._lock:
                self._hold_for(0)
                self._has_ended = True
        # Pass on all that the engine said, but do not wait for a child that has kept its pipe.
        ended = time.monotonic()
        while self._relay.is_alive():
            self._relay.join(0.05)
            if time.monotonic() - max(self._silent_since, ended) > _LAST_OUTPUT_SECONDS:
                break
        return status

    def _connect(self, engine: child.Process) -> None:
        to_engine, from_engine = engine.stdin, engine.stdout
        assert to_engine
        assert from_engine
        start_thread(self._read_gui)
        start_thread(lambda: self._feed(to_engine))
        start_thread(lambda: self._watch(engine.pid))
        self._relay = start_thread(lambda: self._relay_answers(from_engine))

    def _read_gui(self) -> None:
        lines, chunk = Lines(), b"start"
        while chunk:
            chunk, arrival = _read(_STDIN), time.monotonic()
            with self._queue_changed:
                for data, words in lines.cut(chunk):
                    self._queue.append(Piece(data, words, arrival + allowed_delay(words)))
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
                    is_held = any(claim.is_active for claim in self._claims)
                    was_searching = is_held and self._dialogue.is_searching
                    self._has_given_up &= is_held
                    self._awaited.from_gui(piece.words)
                    seconds = self._dialogue.from_gui(piece.words)
                    if starts_work or is_held:  # `quit` must not revive a lapsed lease
                        self._hold_for(seconds)
                    self._is_delaying_work = starts_work
                if starts_work:
                    if not was_searching:
                        self._wait_for_trainers(piece)
                    with self._lock:
                        self._is_delaying_work = False
                        self._activity.restart()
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
                _write(_STDOUT, chunk)  # first, since the game's clock is running
                with self._lock:
                    for _, words in lines.cut(chunk):
                        if not self._awaited.from_engine(words):
                            continue
                        self._activity.restart()
                        if (seconds := self._dialogue.from_engine(words)) is None:
                            self._hold_for_work()
                        self._hold_for(seconds)

    def _watch(self, pid: int) -> None:
        """Lets go of an engine that owes an answer but is idle, until it works again."""
        while not self._has_ended:
            self._activity.sleep_until_next_sample()
            if not self._dialogue.may_owe_an_answer:
                continue
            used = processor_seconds(pid)  # outside the lock: it reads the table of processes
            with self._lock:
                if self._is_delaying_work:
                    continue
                if self._activity.sample(used, bool(self._awaited)):
                    self._hold_for_work()
                elif self._activity.is_idle and self._holds_until_answered:
                    self._awaited.expect_no_late_answers()
                    self._hold_for(0)

    def _hold_for_work(self) -> None:
        if self._dialogue.may_owe_an_answer and not self._holds_until_answered:
            self._hold_for(math.inf)

    def _hold_for(self, seconds: float | None) -> None:
        """Takes what `Dialogue` returns: infinity holds, 0 lets go, and None changes nothing."""
        if seconds is None or self._has_ended:
            return
        self._holds_until_answered = seconds == math.inf
        for claim in self._claims:
            try:
                if seconds:
                    claim.announce(None if seconds == math.inf else seconds)
                else:
                    claim.withdraw()
            except (OSError, ValueError) as error:
                _warn(f"cannot hold: {error}")

    def _wait_for_trainers(self, piece: Piece) -> None:
        """Gives up before the game is at risk, and then waits no more while this hold lasts."""
        deadline = min(piece.deadline, time.monotonic() + self._timeout)
        for claim in self._claims:
            try:
                while not self._has_given_up and claim.is_active and claim.table.anyone_running():
                    with self._queue_changed:
                        deadline = min([deadline, *(later.deadline for later in self._queue)])
                    if time.monotonic() >= deadline:
                        self._has_given_up = True
                        start_thread(self._report_late_jobs)  # the engine must not wait for this
                    else:
                        time.sleep(POLL_SECONDS)
            except (OSError, ValueError) as error:
                _warn(f"cannot hold: {error}")

    def _report_late_jobs(self) -> None:
        for claim in self._claims:
            with suppress(OSError, ValueError):
                if jobs := running_jobs(claim.table):
                    _warn(f"{claim.table.name} is still in use by {', '.join(map(str, jobs))}")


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
