"""The foreground side: holds and leases."""

import math
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Self

from . import flags
from .board import DEFAULT_NAME, LOCK, Board
from .jobs import Job, running_jobs

DEFAULT_TIMEOUT = 60.0
DEFAULT_LEASE = 60.0
POLL_SECONDS = 0.0005

_LONGEST_LEASE = 365 * 86400


class HoldTimeoutError(TimeoutError):
    """Gated jobs did not stop in time. `jobs` lists them."""

    jobs: Sequence[Job] = ()


def check_timeout(timeout: float | None) -> None:
    if timeout is not None and not _is_between(timeout, 0, math.inf):
        raise ValueError(f"timeout must be 0 or more seconds, not {timeout!r}")


def check_lease(seconds: float) -> None:
    if not _is_between(seconds, 0, _LONGEST_LEASE) or not seconds:
        raise ValueError(
            f"a lease must last more than 0 seconds and at most a year, not {seconds!r}"
        )


def _is_between(number: float, low: float, high: float) -> bool:
    try:
        return not isinstance(number, bool) and bool(low <= number <= high)
    except TypeError:
        return False


class Claim:
    """One holder's flag. It asks gated jobs to stop, and does not itself wait for them."""

    def __init__(self, board: Board) -> None:
        self.board = board
        self._flag: int | None = None

    @property
    def stands(self) -> bool:
        return self.board.is_up(self._flag)

    def stake(self, seconds: float | None = None) -> None:
        """For so long from now, or until dropped. The old flag falls after the new one is up."""
        kind = flags.HOLD if seconds is None else flags.LEASE
        with LOCK:
            old, self._flag = self._flag, self.board.raise_flag(kind, seconds or 0)
            self.board.lower(old)

    def drop(self) -> None:
        with LOCK:
            self.board.lower(self._flag)
            self._flag = None

    def take(self, timeout: float | None, waited: float = 0) -> None:
        """Stakes the claim, and waits until no gated job runs."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout - waited)
        self.stake()
        for gate in self.board.list_gates():  # this thread is here, so it is not in a batch
            gate._step_aside(threading.current_thread())
        while self.stands and self.board.anyone_running():
            if time.monotonic() >= deadline and (jobs := running_jobs(self.board)):
                name, late = self.board.name, ", ".join(map(str, jobs))
                error = HoldTimeoutError(f"{name} is still in use after {timeout:g} s by {late}")
                error.jobs = jobs
                raise error
            time.sleep(POLL_SECONDS)

    def give_back(self, patiently: bool = True) -> None:
        """Drops the claim. A gated thread then waits for other holders, like any gated job."""
        self.drop()
        for gate in self.board.list_gates():
            gate._step_back(threading.current_thread(), patiently)


def hold(
    name: str = DEFAULT_NAME, *, timeout: float | None = DEFAULT_TIMEOUT
) -> AbstractContextManager[None]:
    """Enters once every gated job of this name has stopped, and keeps them stopped.

    Holders do not exclude each other. After `timeout` seconds it raises `HoldTimeoutError`.
    """
    check_timeout(timeout)
    return _holding(Board.of(name), timeout)


@contextmanager
def _holding(board: Board, timeout: float | None) -> Iterator[None]:
    claim, patiently = Claim(board), False
    try:
        claim.take(timeout)
        try:
            yield
        except Exception:
            patiently = True
            raise
        patiently = True  # only Ctrl-C, an exit and a failure to enter skip the wait
    finally:
        claim.give_back(patiently)


class Lease:
    """A hold that lapses `seconds` after the last `extend()`, even if this process hangs."""

    def __init__(
        self,
        name: str = DEFAULT_NAME,
        seconds: float = DEFAULT_LEASE,
        *,
        timeout: float | None = DEFAULT_TIMEOUT,
    ) -> None:
        check_lease(seconds)
        check_timeout(timeout)
        self.name, self.seconds, self.timeout = name, seconds, timeout
        self._claim = Claim(Board.of(name))

    def __enter__(self) -> Self:
        try:
            self.extend()
        except HoldTimeoutError:
            self._claim.give_back(patiently=False)
            raise
        return self

    def __exit__(self, kind: type[BaseException] | None, *error: object) -> None:
        self._claim.give_back(patiently=kind is None or issubclass(kind, Exception))

    def __repr__(self) -> str:
        return f"<Lease {self.name!r} of {self.seconds:g} s: {'held' if self.held else 'free'}>"

    @property
    def held(self) -> bool:
        return self._claim.stands

    def extend(self) -> None:
        """Takes the lease, or renews it. Its time starts once every gated job has stopped.

        After a `HoldTimeoutError` the lease stands all the same, so an engine can catch the error
        and play on while the late job finishes its batch.
        """
        check_lease(self.seconds)
        try:
            self._claim.take(self.timeout)
        except HoldTimeoutError:
            raise
        except BaseException:
            self._claim.give_back(patiently=False)
            raise
        finally:
            with LOCK:
                if self._claim.stands:
                    self._claim.stake(self.seconds)

    def release(self) -> None:
        self._claim.give_back()
