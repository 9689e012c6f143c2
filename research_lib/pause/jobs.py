"""Who holds, who runs and who is paused."""

import os
from typing import NamedTuple

from . import flags
from .flag_table import LOCK, FlagTable, folder, is_name, system


class Job(NamedTuple):
    """A holder or a gated job, as `status` lists it.

    Attributes
    ----------
    name : str
        The name that it holds, or that of its gate.
    state : str
        A holder is "holding", or "waiting" for jobs to stop. A job is "running" or "paused".
    pid : int or None
        Its process id. None for a Windows program that only created the mutex.
    user : str
        Who runs it. Empty where the system does not tell.
    command : str
        Its command line. Empty where the system does not tell.
    seconds : float or None
        The time since it asked to hold, or began to run or pause. None for a lease.
    seconds_left : float or None
        The time until a lease lapses. None for anything else.

    Examples
    --------
    >>> from research_lib import pause
    >>> with pause.Lease("example", seconds=600):
    ...     [job] = pause.status("example")
    >>> job.state, round(job.seconds_left / 60)
    ('holding', 10)
    """

    name: str
    state: str
    pid: int | None
    user: str
    command: str
    seconds: float | None
    seconds_left: float | None

    def __str__(self) -> str:
        about = ": ".join(filter(None, [self.user, shorten(self.command, 80)]))
        process = "a process" if self.pid is None else f"process {self.pid}"
        return f"{process} ({about})" if about else process


def shorten(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def status(name: str | None = None) -> list[Job]:
    """Lists who holds, who runs and who is paused on this machine. It changes nothing.

    Parameters
    ----------
    name : str, optional
        Only the jobs of this name. By default, those of every name.

    Returns
    -------
    list of Job
        By name, and within a name the holders first.

    Examples
    --------
    >>> from research_lib import pause
    >>> with pause.Gate("example"):
    ...     [(job.name, job.state) for job in pause.status("example")]
    [('example', 'running')]
    >>> pause.status("example")
    []
    """
    if name is not None:
        return _jobs(FlagTable.of(name))
    return [job for each in _names() for job in _jobs_unless_foreign(FlagTable.of(each))]


def running_jobs(table: FlagTable) -> list[Job]:
    return [job for job in _jobs(table) if job.state == "running"]


def _jobs_unless_foreign(table: FlagTable) -> list[Job]:
    """Another program's file in the folder must not hide our jobs."""
    try:
        return _jobs(table) if system.may_be_ours(table.path) else []
    except (FileNotFoundError, ValueError):
        return []
    except BlockingIOError:  # locked, but not by the protocol
        if os.path.getsize(table.path):
            raise
        return []


def _names() -> list[str]:
    try:
        files = os.listdir(folder())
    except FileNotFoundError:
        return []
    names = {file.removesuffix(".lock").removeprefix("=").replace("=", ":") for file in files}
    return sorted(name for name in names if is_name(name) and system.file_name(name) in files)


def _jobs(table: FlagTable) -> list[Job]:
    with LOCK:
        try:
            raised = table.read(is_read_only=True)
        except FileNotFoundError:
            return []
        is_anonymous = os.name == "nt" and table.holder() == flags.ANONYMOUS
    now = system.clock()
    holding = "waiting" if flags.RUNNING in map(flags.kind, raised) else "holding"
    states = {flags.RUNNING: "running", flags.PAUSED: "paused"}
    jobs = [Job(table.name, holding, None, "", "named mutex", None, None)] if is_anonymous else []
    for flag in raised:
        pid, age = flags.process(flag) * system.PID_STEP, (now - flags.milliseconds(flag)) / 1000
        user, command = system.describe(pid)
        # Escape codes in a command line must not reach the terminal.
        command = " ".join("".join(c if c.isprintable() else " " for c in command).split())
        times = (None, max(0.0, -age)) if flags.kind(flag) == flags.LEASE else (max(0.0, age), None)
        state = states.get(flags.kind(flag), holding)
        jobs.append(Job(table.name, state, pid, user, command, *times))
    return jobs
