"""Runs a command as a transparent wrapper: its streams, signals and exit status pass through."""

import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from .flag_table import OUTSIDE_SIGNALS, PARENTS

_NAMES = *OUTSIDE_SIGNALS, "SIGBREAK"
_PASSED_ON = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]
_SI_KERNEL = 0x80
_PR_SET_PDEATHSIG = 1

Process = subprocess.Popen[bytes]


class CannotRunError(ValueError):
    def __init__(self, program: str, error: OSError) -> None:
        super().__init__(f"{program}: cannot be run: {error.strerror}")
        self.status = 127 if isinstance(error, FileNotFoundError) else 126  # as in a shell


def run(
    command: Sequence[str],
    connect: Callable[[Process], None] | None = None,
    variables: Mapping[str, str] | None = None,
) -> int:
    """Returns the exit status, or 128 + the signal that ended it. `connect` is given its pipes."""
    pipe = subprocess.PIPE if connect else None
    parents = f"{os.environ.get(PARENTS, '')} {os.getpid()}".strip()
    with _signals_caught() as (prepare, wait):
        try:
            process = subprocess.Popen(
                command,
                bufsize=0,
                stdin=pipe,
                stdout=pipe,
                env={**os.environ, PARENTS: parents, **(variables or {})},
                close_fds=sys.platform == "win32",  # `3<file` and make's job server pass too
                preexec_fn=prepare,
            )
        except OSError as error:
            raise CannotRunError(command[0], error) from error
        if connect:
            connect(process)
        wait(process)
    return 128 - process.returncode if process.returncode < 0 else process.returncode


# What the child calls before the command starts, and what waits for it and passes signals on.
_Hooks = tuple[Callable[[], None] | None, Callable[[Process], None]]

if sys.platform == "linux":

    @contextmanager
    def _signals_caught() -> Iterator[_Hooks]:
        import ctypes

        prctl, parent = ctypes.CDLL(None).prctl, os.getpid()
        awaited = {*_PASSED_ON, signal.SIGCHLD}
        before = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
        # If SIGCHLD were left ignored, the kernel would discard the exit status.
        on_child = signal.signal(signal.SIGCHLD, signal.SIG_DFL)

        def prepare() -> None:
            # SIGKILL cannot be caught, so the kernel passes that one on.
            prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
            if os.getppid() != parent:
                os._exit(1)
            signal.signal(signal.SIGCHLD, on_child)
            signal.pthread_sigmask(signal.SIG_SETMASK, before)

        def wait(process: Process) -> None:
            while process.poll() is None:
                caught = signal.sigtimedwait(awaited, 0.5)
                if caught is None or caught.si_signo == signal.SIGCHLD:
                    continue
                # A terminal's Ctrl-C has reached the command already. A second often means "abort".
                is_key = caught.si_code == _SI_KERNEL and caught.si_signo != signal.SIGHUP
                if not is_key or os.getpgid(process.pid) != os.getpgrp():
                    process.send_signal(caught.si_signo)
            while signal.sigtimedwait(awaited, 0):  # discards those that came too late for it
                pass

        try:
            yield prepare, wait
        finally:
            signal.signal(signal.SIGCHLD, on_child)
            signal.pthread_sigmask(signal.SIG_SETMASK, before)

else:

    @contextmanager
    def _signals_caught() -> Iterator[_Hooks]:
        caught: list[int] = []
        wanted = [number for number in _PASSED_ON if signal.getsignal(number) != signal.SIG_IGN]
        before = {n: signal.signal(n, lambda number, _: caught.append(number)) for n in wanted}

        def wait(process: Process) -> None:
            while process.returncode is None:
                try:
                    process.wait(0.02)
                except subprocess.TimeoutExpired:
                    # A Windows console tells each of its processes about Ctrl-C by itself.
                    while caught and sys.platform != "win32":
                        process.send_signal(caught.pop(0))

        try:
            yield None, wait
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
