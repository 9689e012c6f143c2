"""The communication thread. It runs only while something is left to do in the background."""

import atexit
import ctypes
import sys
import threading
from collections.abc import Callable
from typing import Protocol

from .._support.interrupts import HeldInterrupt
from .waiting import Wait

_LINGER_SECONDS = 1.0
_EXIT_PATIENCE = 10.0


class Chore(Protocol):
    @property
    def finished(self) -> bool: ...

    @property
    def mid_message(self) -> bool: ...

    def step(self) -> bool:
        """Never waits, and never raises. Returns whether it got anywhere."""


class Courier:
    def __init__(self, pump: Callable[[], bool]) -> None:
        self._pump = pump
        self._chores: list[Chore] = []
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None
        self._stopping = False
        self._steps = 0

    @property
    def idle(self) -> bool:
        return not self._chores

    def add(self, chore: Chore) -> None:
        with HeldInterrupt(), self._changed:
            if chore not in self._chores:
                self._chores = [*self._chores, chore]
            self._changed.notify()
            if self._thread is None and not self._stopping:
                # A daemon, so that a rank that fails can exit and take the job down with it.
                self._thread = threading.Thread(target=self._run, name="transfer", daemon=True)
                atexit.register(self._finish_at_exit)
                self._thread.start()

    def stop(self) -> None:
        with HeldInterrupt(), self._changed:
            self._stopping, thread = True, self._thread
            self._changed.notify()
        if thread is not None:
            thread.join()

    def _run(self) -> None:
        wait = Wait()
        while True:
            with self._changed:
                if not self._chores:
                    self._changed.wait_for(lambda: self._chores or self._stopping, _LINGER_SECONDS)
                    wait.restart()
                if self._stopping or not self._chores:
                    self._thread = None
                    atexit.unregister(self._finish_at_exit)
                    return
            if self._serve():
                self._steps += 1
                wait.restart()
            else:
                wait.pause(any(chore.mid_message for chore in self._chores))

    def _serve(self) -> bool:
        progressed = self._pump()
        for chore in self._chores:
            progressed |= chore.step()
        with self._changed:
            self._chores = [chore for chore in self._chores if not chore.finished]
        return progressed

    def _finish_at_exit(self) -> None:
        crashed = hasattr(sys, "last_value") and not hasattr(sys, "ps1")
        wait, steps = Wait(0 if crashed else _EXIT_PATIENCE), self._steps
        while self._chores and not wait.expired():
            wait.pause()
            if steps != self._steps:
                steps = self._steps
                wait.restart()
        self.stop()
        if self._chores:
            # MPI may read their buffers until it is finalised, which is after Python has ended.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._chores))
            if not crashed:
                # One write, or the lines of several ranks would mix.
                sys.stderr.write("transfer: exiting with messages that were not received\n")
