"""Ctrl-C. Each class is a `with` block that gives it another meaning, in the main thread alone.

- HeldInterrupt: it is raised later, at a point where the work can stop.
- NotedInterrupt: it is raised at once, and again if a library swallowed it.
- StopRequest, SharedStopRequest: the work sees `pending`, and returns what it has.
"""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Any, Self, TypeVar

T = TypeVar("T")

_PATIENCE_SECONDS = 5.0


class HeldInterrupt:
    """Holds Ctrl-C back until `release`, or the end of the block, unless it is to be ignored."""

    def __init__(self, ignore: bool = False) -> None:
        self._ignore = ignore
        self._signal = signal.SIGINT
        self._handler: Any = None
        self._held: tuple[Any, ...] = ()

    def __enter__(self) -> Self:
        if threading.current_thread() is not threading.main_thread():
            return self
        if not callable(signal.getsignal(signal.SIGINT)):
            # A shell's background job ignores Ctrl-C, and may have SIGTERM in its place.
            handler = signal.getsignal(signal.SIGTERM)
            nested = isinstance(getattr(handler, "__self__", None), HeldInterrupt)
            if not (nested or handler is signal.default_int_handler):
                return self
            self._signal = signal.SIGTERM
        self._handler = signal.signal(self._signal, self._on_signal)
        return self

    def _on_signal(self, *arguments: Any) -> None:
        self._held = () if self._ignore else arguments

    def is_held(self) -> bool:
        return bool(self._held)

    def forget(self) -> None:
        self._held = ()

    def release(self) -> None:
        if arguments := self._held:
            self._held = ()
            self._handler(*arguments)

    def __exit__(self, *_: object) -> None:
        if self._handler is not None:
            signal.signal(self._signal, self._handler)
        self.release()


class NotedInterrupt(HeldInterrupt):
    """Raises Ctrl-C at once, and again at `release` or the end of the block if it was lost.

    Numba turns it into a SystemError, and any `__del__` swallows it.
    """

    # Once set, Ctrl-C waits for the block's end. Setting it takes no call, so none can cut in.
    saving = False

    def _on_signal(self, *arguments: Any) -> None:
        try:
            if self.saving:
                self._held = arguments
            else:
                self._handler(*arguments)
        except KeyboardInterrupt:
            self._held = arguments
            raise

    def release(self) -> None:
        if self._held:
            self._held = ()
            raise KeyboardInterrupt


class StopRequest(HeldInterrupt):
    """Notes Ctrl-C in `pending`. If `raises` is set, the next one is raised too, and no other."""

    def __init__(self, raises: bool = False) -> None:
        super().__init__()
        self.raises, self.pending = raises, False

    def around(self, work: Callable[[], T]) -> T:
        """Like a `with` block, but keeps the result from a Ctrl-C that comes as the block ends."""
        results = []
        try:
            with self:
                results.append(work())
        except KeyboardInterrupt:
            if not results:
                raise
            self.pending = True
        return results[0]

    def _on_signal(self, *arguments: Any) -> None:
        raises, self.raises = self.raises, False
        try:
            self._handler(*arguments)
        except KeyboardInterrupt:
            self.pending = True
            if raises:
                raise
        else:  # the program has a handler of its own, which lets the work go on
            self.raises = raises


class SharedStopRequest(HeldInterrupt):
    """For ranks, which must stop together: it notes Ctrl-C whatever the program's handler would do.

    Another Ctrl-C goes to that handler only once the ranks have long failed to stop.
    """

    pending = False

    def note(self) -> None:
        if not self.pending:
            self._since, self.pending = monotonic(), True

    def _on_signal(self, *arguments: Any) -> None:
        self.note()
        if hasattr(self._handler, "note"):  # a notebook's, which ends the cell after the work
            self._handler.note()
        if monotonic() - self._since > _PATIENCE_SECONDS:
            self._handler(*arguments)


@contextmanager
def terminate_as_interrupt() -> Iterator[None]:
    """For commands that save their work at Ctrl-C. Schedulers and Open MPI send SIGTERM."""

    def stop(_: int, frame: Any) -> None:
        handler = signal.getsignal(signal.SIGINT)  # whichever holds Ctrl-C back just now
        (handler if callable(handler) else signal.default_int_handler)(signal.SIGINT, frame)

    in_background = not callable(signal.getsignal(signal.SIGINT))
    before = signal.signal(signal.SIGTERM, signal.default_int_handler if in_background else stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
