"""The communication thread. It runs only while something is left to do in the background."""

import atexit
import ctypes
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass

from .._support.interrupts import HeldInterrupt
from .waiting import Wait

_LINGER_SECONDS = 1.0  # an idle thread waits so long for another task
_EXIT_PATIENCE = 10.0  # at exit, tasks are given up after so many seconds without progress


@dataclass(eq=False)
class Task:
    step: Callable[[], bool]  # never waits or raises, and returns whether it got anywhere
    is_finished: Callable[[], bool]
    is_mid_message: Callable[[], bool] = lambda: False  # then the thread spins for longer


class BackgroundThread:
    """Steps its tasks, and reads the frames that they wait for with `read_next`."""

    def __init__(self, read_next: Callable[[], bool]) -> None:
        self._read_next = read_next
        self._tasks: list[Task] = []
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None
        self._stopping = False
        self._steps = 0

    @property
    def idle(self) -> bool:
        return not self._tasks

    def add(self, task: Task) -> None:
        with HeldInterrupt(), self._changed:
            if task not in self._tasks:
                self._tasks = [*self._tasks, task]
            self._changed.notify()
            if self._thread is None and not self._stopping:
                # A daemon, so that a rank that fails can exit, which ends the job.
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
                if not self._tasks:
                    self._changed.wait_for(lambda: self._tasks or self._stopping, _LINGER_SECONDS)
                    wait.restart()
                if self._stopping or not self._tasks:
                    self._thread = None
                    atexit.unregister(self._finish_at_exit)
                    return
            if self._serve():
                self._steps += 1
                wait.restart()
            else:
                wait.pause(any(task.is_mid_message() for task in self._tasks))

    def _serve(self) -> bool:
        progressed = self._read_next()
        for task in self._tasks:
            progressed |= task.step()
        with self._changed:
            self._tasks = [task for task in self._tasks if not task.is_finished()]
        return progressed

    def _finish_at_exit(self) -> None:
        """Lets sends outlive the script, unless an exception ended it."""
        crashed = hasattr(sys, "last_value") and not hasattr(sys, "ps1")
        wait, steps = Wait(0 if crashed else _EXIT_PATIENCE), self._steps
        while self._tasks and not wait.expired():
            wait.pause()
            if steps != self._steps:
                steps = self._steps
                wait.restart()
        self.stop()
        if self._tasks:
            # MPI may read their buffers until it is finalised, which is after Python has ended.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._tasks))
            if not crashed:
                # One write, or the lines of several ranks would mix.
                sys.stderr.write("transfer: exiting with messages that were not received\n")
