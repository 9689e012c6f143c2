"""All the flags of one name, as one process sees them. Its threads and gates share one table."""

import math
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from . import flags

if sys.platform == "win32":
    from . import windows as system
else:
    from . import posix as system

__all__ = ["FlagTable", "system"]

DEFAULT_NAME = "gpu0"
# The ids of the `research-lib hold` and `engine` processes that this one runs under.
PARENTS = "RESEARCH_LIB_PAUSE_PARENTS"
OUTSIDE_SIGNALS = "SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGALRM"

# One re-entrant lock for all tables, as garbage collection can close a gate at any point.
LOCK = threading.RLock()
_changed = threading.Condition(LOCK)
_tables: dict[str, "FlagTable"] = {}

_MOST_NAME_BYTES = 100
_REPAIR_SECONDS = 0.05
_MUTEX_POLL_SECONDS = 0.02
_LONGEST_SLEEP = 0.2


def folder() -> str:
    chosen = os.environ.get("RESEARCH_LIB_PAUSE_DIR")
    # Any user can plant a link at the default path. Left unresolved, it gets the kernel's checks.
    return os.path.realpath(os.path.expanduser(chosen)) if chosen else system.DEFAULT_FOLDER


def is_name(name: object) -> bool:
    return (
        isinstance(name, str)
        and name[:1].isalnum()
        and all(letter.isalnum() or letter in "_-.:" for letter in name)
        and len(name.encode()) <= _MOST_NAME_BYTES
    )


def start_thread(work: Callable[[], object]) -> threading.Thread:
    """A daemon thread that leaves signals to the program's own threads."""
    thread = threading.Thread(target=work, name="research_lib.pause", daemon=True)
    if sys.platform == "win32":
        thread.start()
    else:
        import signal

        numbers = [getattr(signal, name) for name in (*OUTSIDE_SIGNALS, "SIGCHLD")]
        before = signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
        try:
            thread.start()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
    return thread


class FlagTable:
    """Raises, lowers and finds flags. The lock file is open only while one is up or watched."""

    def __init__(self, name: str, path: str) -> None:
        self.name, self.path = name, path
        self._file: system.LockFile | None = None
        self._raised: dict[int, threading.Thread] = {}  # this process's flags, and by whom
        self._holds: set[int] = set()  # those of them that are holds or leases
        self._watched: set[int] = set()  # other processes' flags, for whose end a thread waits
        self._has_upkeep = False

    @classmethod
    def of(cls, name: str) -> "FlagTable":
        if not is_name(name):
            raise ValueError(
                f"{name!r} is not a name: use letters and digits, then also _ - . or :, "
                f"in at most {_MOST_NAME_BYTES} bytes"
            )
        path = os.path.join(folder(), system.file_name(name))
        with LOCK:
            return _tables.setdefault(path, cls(name, path))

    def check(self) -> None:
        """Raises now whatever error the lock file would raise later."""
        self.lower(self.raise_flag(flags.PAUSED))

    def raise_flag(self, kind: int, seconds: float = 0) -> int:
        """Returns the new flag. `seconds` is the length of a lease."""
        with LOCK:
            try:
                file, process = self._open(), os.getpid() // system.PID_STEP
                for attempt in range(1000):
                    moment = system.clock() + math.ceil(seconds * 1000)
                    while (flag := flags.make(kind, moment, process)) in self._raised:
                        moment += 1
                    self._raised[flag] = threading.current_thread()
                    try:
                        if file.lock(flag):
                            if flag < flags.HOLDS_END:
                                self._holds.add(flag)
                            self._start_upkeep()
                            return flag
                    except BaseException:
                        with suppress(OSError):
                            self.lower(flag)
                        raise
                    del self._raised[flag]
                    time.sleep(0.001 if attempt else 0)  # another process has locked that byte
                raise BlockingIOError(f"{self.path}: another program keeps it locked")
            finally:
                self._close_if_unused()

    def lower(self, flag: int | None) -> None:
        with LOCK:
            if flag is not None and flag in self._raised:
                del self._raised[flag]
                self._holds.discard(flag)
                self._open().unlock(flag)
                self._close_if_unused()
                _changed.notify_all()

    def is_up(self, flag: int | None) -> bool:
        """Whether this process raised the flag, and it is neither lowered nor lapsed."""
        return flag is not None and flag in self._raised and flag >= flags.live(system.clock())

    def is_quiet(self) -> bool:
        """Whether nobody holds: the quick check before each batch. After False, ask `holder`.

        A stale True only delays a holder, which waits as long as the caller's running flag is up.
        """
        try:
            return not self._holds and (file := self._file) is not None and file.is_quiet()
        except OSError:
            return False

    def holder(self) -> int | None:
        """The flag of any one hold or live lease."""
        with LOCK:
            start = flags.live(system.clock())
            if self._holds and (own := max(self._holds)) >= start:
                return own
            try:
                return (self._file or self._open()).find_holder(start)
            finally:
                self._close_if_unused()

    def anyone_running(self) -> bool:
        with LOCK:
            if any(flags.kind(flag) == flags.RUNNING for flag in tuple(self._raised)):
                return True
            try:
                return self._open().occupied(flags.HOLDS_END, flags.RUNNING_END)
            finally:
                self._close_if_unused()

    def read(self, end: int = flags.END, is_read_only: bool = False) -> list[int]:
        """Every live flag below `end`, in order."""
        with LOCK:
            start = flags.live(system.clock())
            found = {flag for flag in tuple(self._raised) if start <= flag < end}
            ranges = [(start, end)]
            try:
                while ranges:
                    low, high = ranges.pop()
                    if low < high and (flag := self._open(is_read_only).find(low, high)):
                        found.add(flag)
                        ranges += (low, flag), (flag + 1, high)
            finally:
                self._close_if_unused()
            return sorted(found)

    def is_foreground(self, thread: threading.Thread) -> bool:
        """Whether a hold was taken by this thread, or for this process by the command around it."""
        with LOCK:
            if any(self.is_up(f) and self._raised.get(f) is thread for f in tuple(self._holds)):
                return True
            parents = os.environ.get(PARENTS, "").split()
            return bool(parents) and any(
                str(flags.process(flag) * system.PID_STEP) in parents
                for flag in self.read(flags.HOLDS_END)
            )

    def sleep_while_held(self, seconds: float) -> None:
        """Sleeps until a hold ends, for at most `seconds`. It may return early."""
        with LOCK:
            if (flag := self.holder()) is None:
                return
            seconds = min(seconds, _LONGEST_SLEEP)
            if flag == flags.ANONYMOUS:  # nothing announces the end of a mutex
                seconds = min(seconds, _MUTEX_POLL_SECONDS)
            elif flag not in self._raised and flag not in self._watched:
                # The kernel's wait has no time limit, so it is left to a thread.
                file = self._open()
                start_thread(lambda: self._watch(file, flag))
                self._watched.add(flag)
            if flags.kind(flag) == flags.LEASE:
                seconds = min(seconds, (flags.milliseconds(flag) - system.clock()) / 1000)
            _changed.wait(seconds)

    def _watch(self, file: system.LockFile, flag: int) -> None:
        try:
            file.wait(flag)
        except OSError:  # a false deadlock, when threads of two processes wait for each other
            time.sleep(_MUTEX_POLL_SECONDS)
        with LOCK:
            self._watched.discard(flag)
            self._close_if_unused()
            _changed.notify_all()

    def _open(self, is_read_only: bool = False) -> system.LockFile:
        if self._file is None:
            try:
                self._file = system.LockFile(self.path, self.name, is_read_only)
            except OSError as error:
                cause = f"{error.strerror}; all jobs need this file, or one RESEARCH_LIB_PAUSE_DIR"
                raise OSError(error.errno, cause, self.path) from error
        return self._file

    def _close_if_unused(self) -> None:
        if not self._raised and not self._watched and self._file:
            file, self._file = self._file, None
            file.close()

    def _start_upkeep(self) -> None:
        if not self._has_upkeep:
            start_thread(self._upkeep)
            self._has_upkeep = True

    def _upkeep(self) -> None:
        """While any flag is up, lowers lapsed leases and restores flags that the file has lost."""
        while True:
            time.sleep(_REPAIR_SECONDS)
            # If an error lasts, the job's next call raises it.
            with LOCK, suppress(OSError, ValueError):
                for flag in tuple(self._holds):
                    if not self.is_up(flag):
                        self.lower(flag)
                if not self._raised:
                    self._has_upkeep = False
                    return
                self._open().repair()

    def forget_flags(self) -> None:
        """A forked child has neither its parent's locks nor its threads."""
        self._raised, self._holds, self._watched, self._has_upkeep = {}, set(), set(), False
        self._close_if_unused()


def _reset_after_fork() -> None:
    LOCK.release()
    for table in _tables.values():
        table.forget_flags()


if sys.platform != "win32":
    os.register_at_fork(
        before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=_reset_after_fork
    )
