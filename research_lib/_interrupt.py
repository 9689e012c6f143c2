"""Ctrl-C for work that can stop only at certain points, or that must know why it stopped."""

import signal
import threading
from typing import Any, Self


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
        self._handler = signal.signal(self._signal, self._hold)
        return self

    def _hold(self, *arguments: Any) -> None:
        self._held = () if self._ignore else arguments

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

    def _hold(self, *arguments: Any) -> None:
        try:
            self._handler(*arguments)
        except KeyboardInterrupt:
            self._held = arguments
            raise

    def release(self) -> None:
        if self._held:
            self._held = ()
            raise KeyboardInterrupt
