"""Waiting that sleeps. MPI's own blocking calls keep a core busy, and ignore Ctrl-C."""

import math
import time
from numbers import Real
from typing import Any

# An answer often comes within microseconds, and the shortest sleep takes about a hundred.
_SPIN = 300e-6
# Some transports move a chunk only while both ranks keep calling MPI.
_SPIN_MID_MESSAGE = 20e-3
_LONGEST_SLEEP = 2e-3
# A sender needs a moment to answer, so even `timeout=0` must not give up on a message at once.
_PATIENCE_MID_MESSAGE = 1.0


class Wait:
    """Spins briefly, then sleeps for a growing share of the time since the last progress."""

    def __init__(self, timeout: float | None = None) -> None:
        if timeout is not None and not (isinstance(timeout, Real) and timeout >= 0):
            raise ValueError(f"timeout must be None or seconds from 0, not {timeout!r}")
        self.timeout = math.inf if timeout is None else timeout
        self.restart()

    def restart(self) -> None:
        self._since = self._polling_since = time.perf_counter()

    def expired(self, mid_message: bool = False) -> bool:
        limit = max(self.timeout, _PATIENCE_MID_MESSAGE) if mid_message else self.timeout
        return time.perf_counter() - self._since >= limit

    def pause(self, mid_message: bool = False) -> None:
        now = time.perf_counter()
        waited = now - self._since
        if waited >= (_SPIN_MID_MESSAGE if mid_message else _SPIN):
            time.sleep(min(waited / 16, _LONGEST_SLEEP))
        elif now - self._polling_since >= _SPIN:
            # The other rank may need this core. A yield would give any busy process a time slice.
            time.sleep(1e-6)
            self._polling_since = time.perf_counter()


def completes_at_once(request: Any) -> bool:
    deadline = time.perf_counter() + _SPIN / 4
    while not request.Test():
        if time.perf_counter() > deadline:
            return False
    return True


def complete(request: Any, mid_message: bool = False) -> None:
    wait = Wait()
    while not request.Test():
        wait.pause(mid_message)
