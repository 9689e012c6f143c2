"""Ways to pause a trainer, behind one interface. Each process makes its own instance."""

import fcntl
import os
import random
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from research_lib import pause

NAME = "benchmark"


def path(name: str) -> Path:
    return Path(os.environ["RESEARCH_LIB_PAUSE_DIR"], name)


class Ours:
    label = "research_lib.pause"
    trials, seconds_held = 200, 0.03
    poll = 0.0

    def __init__(self) -> None:
        self.wait = pause.Gate(NAME).wait

    def hold(self):
        return pause.hold(NAME)


class Polling:
    """The article's scheme, with a shared `flock` in place of the Win32 mutex.

    The trainer looks after each batch, and once a second while paused. The engine never waits: a
    thread of its own wakes once a second to take or drop the lock. Here the lease ends with the
    game, which the article suggests as an alternative to its 60 s.
    """

    label = "one-second polling"
    trials, seconds_held = 10, 1.3
    poll = 1.0

    def __init__(self) -> None:
        self._file, self._wanted, self._thread = path("polling").open("a"), False, None

    def wait(self) -> None:
        while True:
            with suppress(BlockingIOError), path("polling").open() as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return
            time.sleep(self.poll)

    def _follow_the_lease(self) -> None:
        time.sleep(random.random())  # games start at any point of its second
        while True:
            fcntl.flock(self._file, fcntl.LOCK_SH if self._wanted else fcntl.LOCK_UN)
            time.sleep(self.poll)

    @contextmanager
    def hold(self) -> Iterator[None]:
        if not self._thread:
            self._thread = threading.Thread(target=self._follow_the_lease, daemon=True)
            self._thread.start()
        self._wanted = True
        yield
        self._wanted = False


class FileLock:
    """Two locks, as a turnstile. With one, the trainer retakes it at once and starves holders."""

    label = "filelock"
    trials, seconds_held = 30, 0.08
    poll = 0.05  # its default

    def __init__(self) -> None:
        import filelock

        self._door, self._device = (filelock.FileLock(path(name)) for name in ("door", "device"))

    def wait(self) -> None:
        self._device.release()
        with self._door.acquire(poll_interval=self.poll):
            self._device.acquire(poll_interval=self.poll)

    @contextmanager
    def hold(self) -> Iterator[None]:
        poll = self.poll
        with self._door.acquire(poll_interval=poll), self._device.acquire(poll_interval=poll):
            yield


class EagerFileLock(FileLock):
    label = "filelock, polling every 1 ms"
    trials, seconds_held = 100, 0.03
    poll = 0.001


METHODS = Ours, Polling, FileLock, EagerFileLock
