"""The foreground side: holds and leases."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Self

from . import flags
from .flag_table import DEFAULT_NAME, LOCK, FlagTable
from .gate import leave_batches, rejoin_batches
from .jobs import Job, running_jobs

DEFAULT_TIMEOUT = 60.0
DEFAULT_LEASE = 60.0
POLL_SECONDS = 0.0005

_LONGEST_LEASE = 365 * 86400


class HoldTimeoutError(TimeoutError):
    """Gated jobs did not stop within the `timeout` of a `hold` or a `Lease`.

    Attributes
    ----------
    jobs : sequence of Job
        The jobs that were still running. The message names them too.

    Examples
    --------
    Here a job's thread opens a gate, and never comes back to it:

    >>> from concurrent.futures import ThreadPoolExecutor
    >>> from research_lib import pause
    >>> gate = pause.Gate("example")
    >>> with ThreadPoolExecutor(1) as job:
    ...     seconds_paused = job.submit(gate.wait).result()
    ...     try:
    ...         with pause.hold("example", timeout=0.01):
    ...             print("never reached")
    ...     except pause.HoldTimeoutError as error:
    ...         print([late.state for late in error.jobs])
    ['running']
    >>> gate.close()
    """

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
    """Anything that compares will do, such as an array or a tensor of one value."""
    try:
        return not isinstance(number, bool) and bool(low <= number <= high)
    except TypeError:
        return False


class Claim:
    """One holder's flag. `announce` asks gated jobs to stop, and `acquire` also waits for them."""

    def __init__(self, table: FlagTable) -> None:
        self.table = table
        self._flag: int | None = None

    @property
    def is_active(self) -> bool:
        return self.table.is_up(self._flag)

    def announce(self, seconds: float | None = None) -> None:
        """Raises a flag for `seconds`, or until withdrawn, and only then lowers the old one."""
        kind = flags.HOLD if seconds is None else flags.LEASE
        with LOCK:
            old, self._flag = self._flag, self.table.raise_flag(kind, seconds or 0)
            self.table.lower(old)

    def withdraw(self) -> None:
        with LOCK:
            self.table.lower(self._flag)
            self._flag = None

    def acquire(self, timeout: float | None, waited: float = 0) -> None:
        """Returns once no gated job runs. `waited` seconds of the timeout are already spent."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout - waited)
        self.announce()
        leave_batches(self.table)
        while self.is_active and self.table.anyone_running():
            if time.monotonic() >= deadline and (jobs := running_jobs(self.table)):
                name, late = self.table.name, ", ".join(map(str, jobs))
                error = HoldTimeoutError(f"{name} is still in use after {timeout:g} s by {late}")
                error.jobs = jobs
                raise error
            time.sleep(POLL_SECONDS)

    def release(self, wait_for_others: bool = True) -> None:
        """Withdraws. A thread with an open gate then waits for other holders, like any job."""
        self.withdraw()
        rejoin_batches(self.table, wait_for_others)


def hold(
    name: str = DEFAULT_NAME, *, timeout: float | None = DEFAULT_TIMEOUT
) -> AbstractContextManager[None]:
    """Pauses every job behind a `Gate` of this name, for the length of a ``with`` block.

    The block starts once they have all finished their running batch. Holders do not exclude each
    other. If this process is killed, the jobs go on.

    Parameters
    ----------
    name : str, default "gpu0"
        The name of the gates.
    timeout : float or None, default 60
        The longest wait for the jobs to stop, in seconds. None waits for ever.

    Returns
    -------
    context manager
        Nothing is held until it is entered.

    Raises
    ------
    HoldTimeoutError
        On entering, if a job has not stopped in time. The hold is withdrawn.

    See Also
    --------
    Gate : The side that pauses.
    Lease : A hold that ends by itself.

    Examples
    --------
    >>> from research_lib import pause
    >>> with pause.hold("example"):
    ...     [job.state for job in pause.status("example")]
    ['holding']
    """
    check_timeout(timeout)
    return _holding(FlagTable.of(name), timeout)


@contextmanager
def _holding(table: FlagTable, timeout: float | None) -> Iterator[None]:
    claim, wait_for_others = Claim(table), False
    try:
        claim.acquire(timeout)
        try:
            yield
        except Exception:
            wait_for_others = True
            raise
        wait_for_others = True  # it stays False after Ctrl-C, an exit or a failure to enter
    finally:
        claim.release(wait_for_others)


class Lease:
    """A hold that lapses some time after the last `extend`, even if this process hangs.

    It suits an engine that cannot tell when a game is over: call `extend` at each move.
    ``with Lease(...):`` extends it, and releases it at the end.

    Parameters
    ----------
    name : str, default "gpu0"
        The name of the gates to pause.
    seconds : float, default 60
        How long it lasts after each `extend`: more than 0, and at most a year.
    timeout : float or None, default 60
        The longest wait of `extend` for the jobs to stop, in seconds. None waits for ever.

    See Also
    --------
    hold : A hold for the length of a ``with`` block.

    Examples
    --------
    >>> from research_lib import pause
    >>> lease = pause.Lease("example", seconds=60)
    >>> lease.extend()
    >>> lease
    <Lease 'example' of 60 s: held>
    >>> lease.release()
    >>> lease.held
    False
    """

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
        self._claim = Claim(FlagTable.of(name))

    def __enter__(self) -> Self:
        try:
            self.extend()
        except HoldTimeoutError:
            self._claim.release(wait_for_others=False)
            raise
        return self

    def __exit__(self, kind: type[BaseException] | None, *error: object) -> None:
        self._claim.release(wait_for_others=kind is None or issubclass(kind, Exception))

    def __repr__(self) -> str:
        return f"<Lease {self.name!r} of {self.seconds:g} s: {'held' if self.held else 'free'}>"

    @property
    def held(self) -> bool:
        """Whether the lease has been taken, and has neither lapsed nor been released."""
        return self._claim.is_active

    def extend(self) -> None:
        """Takes the lease, or renews it. Its time starts once every gated job has stopped.

        Raises
        ------
        HoldTimeoutError
            If a job has not stopped within `timeout`. The lease stands all the same, so an engine
            can catch the error and play on while the late job finishes its batch.
        """
        check_lease(self.seconds)
        try:
            self._claim.acquire(self.timeout)
        except HoldTimeoutError:
            raise
        except BaseException:
            self._claim.release(wait_for_others=False)
            raise
        finally:
            with LOCK:
                if self._claim.is_active:
                    self._claim.announce(self.seconds)

    def release(self) -> None:
        """Ends the lease now, if it is held. `extend` can take it again."""
        self._claim.release()
