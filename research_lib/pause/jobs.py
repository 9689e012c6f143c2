"""Who holds, who runs and who is paused."""

import os
from typing import NamedTuple

from . import flags
from .board import LOCK, Board, folder, is_name, system


class Job(NamedTuple):
    name: str
    state: str  # "holding", "waiting" (to hold), "running" or "paused"
    pid: int | None  # None for a Windows program that only created the mutex
    user: str
    command: str
    seconds: float | None  # since it asked to hold, or began to run or pause; None for a lease
    seconds_left: float | None  # of a lease

    def __str__(self) -> str:
        about = ": ".join(filter(None, [self.user, shorten(self.command, 80)]))
        process = "a process" if self.pid is None else f"process {self.pid}"
        return f"{process} ({about})" if about else process


def shorten(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def status(name: str | None = None) -> list[Job]:
    """The jobs of one name, or of all. Holders come first within a name."""
    if name is not None:
        return _jobs(Board.of(name))
    return [job for each in _names() for job in _jobs_unless_foreign(Board.of(each))]


def running_jobs(board: Board) -> list[Job]:
    return [job for job in _jobs(board) if job.state == "running"]


def _jobs_unless_foreign(board: Board) -> list[Job]:
    """Another program's file in the folder must not hide our jobs."""
    try:
        return _jobs(board) if system.may_be_ours(board.path) else []
    except (FileNotFoundError, ValueError):
        return []
    except BlockingIOError:  # locked, but not by the protocol
        if os.path.getsize(board.path):
            raise
        return []


def _names() -> list[str]:
    try:
        files = os.listdir(folder())
    except FileNotFoundError:
        return []
    names = {file.removesuffix(".lock").removeprefix("=").replace("=", ":") for file in files}
    return sorted(name for name in names if is_name(name) and system.file_name(name) in files)


def _jobs(board: Board) -> list[Job]:
    with LOCK:
        try:
            raised = board.read(is_read_only=True)
        except FileNotFoundError:
            return []
        is_anonymous = os.name == "nt" and board.holder() == flags.ANONYMOUS
    now = system.clock()
    holding = "waiting" if flags.RUNNING in map(flags.kind, raised) else "holding"
    states = {flags.RUNNING: "running", flags.PAUSED: "paused"}
    jobs = [Job(board.name, holding, None, "", "named mutex", None, None)] if is_anonymous else []
    for flag in raised:
        pid, age = flags.process(flag) * system.PID_STEP, (now - flags.milliseconds(flag)) / 1000
        user, command = system.describe(pid)
        # A command line must not be able to steer the terminal that shows it.
        command = " ".join("".join(c if c.isprintable() else " " for c in command).split())
        times = (None, max(0.0, -age)) if flags.kind(flag) == flags.LEASE else (max(0.0, age), None)
        state = states.get(flags.kind(flag), holding)
        jobs.append(Job(board.name, state, pid, user, command, *times))
    return jobs
