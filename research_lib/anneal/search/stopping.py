"""Ctrl-C as a request that all ranks stop after the same sweep, under either MPI's launcher."""

import os
import signal
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psutil

from ..._support.interrupts import SharedStopRequest


@contextmanager
def stop_request() -> Iterator[SharedStopRequest]:
    """Open MPI's launcher answers Ctrl-C with SIGTERM, so under it that is a request too."""
    with SharedStopRequest() as request:
        launched = "OMPI_COMM_WORLD_SIZE" in os.environ
        if not launched or threading.current_thread() is not threading.main_thread():
            yield request
            return
        before = signal.getsignal(signal.SIGTERM)

        def on_terminate(*arguments: Any) -> None:
            _write_past_the_launcher()
            request.note()
            if callable(before):
                before(*arguments)

        try:
            signal.signal(signal.SIGTERM, on_terminate)
            yield request
        finally:
            signal.signal(signal.SIGTERM, before)


def _write_past_the_launcher() -> None:
    """Open MPI 5 drops what its ranks print after Ctrl-C, which would include the result.

    On Linux, a rank on the launcher's host can open the launcher's own output in its place.
    """
    with suppress(OSError, psutil.Error):
        launcher = psutil.Process(os.getppid())
        if launcher.name() == "prterun" and not stat.S_ISREG(os.fstat(1).st_mode):
            # Without O_NONBLOCK, opening a pipe whose reader has gone would wait for ever.
            flags = os.O_WRONLY | os.O_APPEND | os.O_NOCTTY | os.O_NONBLOCK
            output = os.open(f"/proc/{launcher.pid}/fd/1", flags)
            os.set_blocking(output, True)
            os.dup2(output, 1)
            os.close(output)
