"""Whether an engine that owes an answer is working on it, judged by its output and its CPU time."""

import math
import time
from contextlib import suppress

_SHORTEST_IDLE_SECONDS = 5.0  # longer than the usual gap between `info` lines
_IDLE_SHARE_OF_A_CORE = 0.01  # a timer or a garbage collector stays below it
_POLLING_SHARE_OF_A_CORE = 0.04  # a thread that wakes every millisecond stays below this


def processor_seconds(pid: int) -> float:
    """The CPU time of a process and its descendants. NaN if the system does not tell."""
    import psutil  # here, so that the engine starts without waiting for it

    total = 0.0
    try:
        first = psutil.Process(pid)
        for process in first, *first.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                used = process.cpu_times()
                total += used.user + used.system + used.children_user + used.children_system
    except (psutil.Error, OSError):
        return math.nan
    return total


class Activity:
    """Counts quiet samples, not seconds, so that suspending engine and proxy is not idleness."""

    def __init__(self, lease: float) -> None:
        seconds = max(lease, _SHORTEST_IDLE_SECONDS)
        self._interval = min(max(lease / 4, 0.1), 1.0)
        self._samples_until_idle = math.ceil(seconds / self._interval)
        self._seconds = seconds
        self.restart()

    @property
    def is_idle(self) -> bool:
        return self._quiet_samples >= self._samples_until_idle

    def restart(self) -> None:
        """The engine said something, or was given work."""
        self._used_before: float | None = None
        self._quiet_samples = 0

    def sleep_until_next_sample(self) -> None:
        time.sleep(self._interval)

    def sample(self, used: float, is_awaited: bool = True) -> bool:
        """Takes the engine's `processor_seconds`, and says whether they show work. NaN does.

        A search on a GPU may use little CPU time, so little is enough while its answer is awaited.
        """
        share = _IDLE_SHARE_OF_A_CORE if is_awaited else _POLLING_SHARE_OF_A_CORE
        if self._used_before is None:
            self._used_before = used
        elif abs(used - self._used_before) < share * self._seconds:  # it falls if a child is lost
            self._quiet_samples += 1
            if not self._quiet_samples % self._samples_until_idle:  # or slow use would add up
                self._used_before = used
        else:
            self._used_before, self._quiet_samples = used, 0
            return True
        return False
