"""For commands that save their work at Ctrl-C."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def terminate_as_interrupt() -> Iterator[None]:
    """Schedulers, and Open MPI after Ctrl-C, send SIGTERM."""

    def stop(_: int, frame: Any) -> None:
        handler = signal.getsignal(signal.SIGINT)  # whichever holds Ctrl-C back just now
        (handler if callable(handler) else signal.default_int_handler)(signal.SIGINT, frame)

    in_background = not callable(signal.getsignal(signal.SIGINT))
    before = signal.signal(signal.SIGTERM, signal.default_int_handler if in_background else stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
