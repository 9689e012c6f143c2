"""The background side: a job that stops between batches for as long as anyone holds."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Self

from . import flags
from .board import DEFAULT_NAME, LOCK, Board, all_gates
from .gated import Gated, Item

if TYPE_CHECKING:
    from ..trace import Trace

Callback = Callable[[], object]

_MOST_SPANS = 100_000
_THREAD_POLL_SECONDS = 0.001
_OTHER_GATES_POLL_SECONDS = 0.02  # the kernel announces the end of a hold, but not its start

_threads_in_a_wait: set[threading.Thread] = set()


class Gate:
    """Call `wait()` between batches. Holders wait for this job from then until it is closed.

    `drain` must return only once the device has finished the work queued on it. It is called
    whenever the job stops: at a pause, before a hold of its own, and on closing. At a pause,
    `on_pause` follows, and holders enter after that. `on_resume` precedes the next batch.

    A thread that is stopped at one gate also pauses its other open gates, as they are held.
    """

    def __init__(
        self,
        name: str = DEFAULT_NAME,
        *,
        drain: Callback | None = None,
        on_pause: Callback | None = None,
        on_resume: Callback | None = None,
        lane: str = "trainer",
    ) -> None:
        self._flag: int | None = None
        for keyword, callback in ("drain", drain), ("on_pause", on_pause), ("on_resume", on_resume):
            if callback is not None and not callable(callback):
                raise ValueError(f"{keyword} must be a function, not {type(callback).__name__}")
        self.name, self.pauses = name, 0
        self._board, self._lane = Board.of(name), lane
        self._drain, self._on_pause, self._on_resume = drain, on_pause, on_resume
        self._owes_resume = False
        self._closings = 0
        self._spans: deque[tuple[str, float, float]] = deque(maxlen=_MOST_SPANS)
        self._totals = {"running": 0.0, "paused": 0.0}
        self._reset()
        with LOCK:
            self._board.gates.add(self)

    def _reset(self) -> None:
        """The state of a new gate, and of one that a forked child inherits."""
        self._flag = None
        self._phase: str | None = None
        self._since = self._unreported = 0.0
        self._working: set[threading.Thread] = set()  # the threads that are in a batch
        self._aside: set[threading.Thread] = set()  # those that left one to hold
        self._stopped: set[threading.Thread] = set()  # those that left one to wait, at any gate
        self._entered: list[threading.Thread] = []
        self._opener: threading.Thread | None = None
        self._passing = 0
        self._turn = threading.RLock()  # of threads that share a gate, one runs its callbacks

    def __enter__(self) -> Self:
        """Waits as `wait` does, since the block may use the device before its first `wait`."""
        me = threading.current_thread()
        try:
            self._unreported += self._pass(me)
        except BaseException:
            if not self._entered:
                self.close()
            raise
        with LOCK:
            self._opener = None if self._entered else me
            self._entered.append(me)
        return self

    def __exit__(self, *error: object) -> None:
        me = threading.current_thread()
        with LOCK:
            if self._entered:
                self._entered.remove(me if me in self._entered else self._entered[-1])
        if not self._entered:
            self.close()
        elif me not in self._entered:
            self._step_aside(me)
            self._aside.discard(me)
            self._stopped.discard(me)

    def __del__(self) -> None:
        if getattr(self, "_flag", None) is not None:
            self._board.lower(self._flag)

    def __reduce__(self) -> tuple[Callable[[], "Gate"], tuple[()]]:
        """A copy is a new, closed gate with the same arguments."""
        callbacks = {"drain": self._drain, "on_pause": self._on_pause, "on_resume": self._on_resume}
        return partial(type(self), self.name, lane=self._lane, **callbacks), ()

    def __repr__(self) -> str:
        totals = f"{self.pauses:,} pauses, {self.seconds_paused:.1f} s paused"
        return f"<Gate {self.name!r}: {self._phase or 'closed'}, {totals}>"

    def wait(self) -> float:
        """Returns at once unless somebody holds. Gives the seconds paused since the last call."""
        me = threading.current_thread()
        is_routine = me in self._working and not self._opener and not self._owes_resume
        seconds = 0.0 if is_routine and self._board.is_quiet() else self._pass(me)
        seconds, self._unreported = seconds + self._unreported, 0.0
        return seconds

    def wrap(self, batches: Iterable[Item]) -> Gated[Item]:
        """The same items, with a `wait` before each. It keeps `len`, indexes and attributes."""
        if not isinstance(batches, Iterable) and not hasattr(batches, "__getitem__"):
            raise ValueError(f"expected something to loop over, not {type(batches).__name__}")
        return Gated(self, batches)

    def close(self) -> None:
        """Holders no longer wait for this job. The next `wait` or `with` opens the gate again."""
        try:
            if self._drain and self._phase == "running":
                self._drain()
        finally:
            with LOCK:
                self._closings += 1
                self._working.clear()
                self._aside.clear()
                self._stopped.clear()
                self._opener = None
                self._leave()

    @property
    def seconds_paused(self) -> float:
        """In all, callbacks included."""
        return self._total("paused")

    @property
    def seconds_running(self) -> float:
        return self._total("running")

    @property
    def trace(self) -> "Trace":
        """The latest "running" and "paused" spans, up to now."""
        from ..trace import Span, Trace

        with LOCK:
            spans = list(self._spans)
            if self._phase:
                spans.append((self._phase, self._since, time.perf_counter()))
        return Trace(Span(self._lane, *span) for span in spans)

    def _pass(self, me: threading.Thread) -> float:
        """Returns once `me` may run a batch, with the seconds paused meanwhile."""
        with LOCK:
            before, closings = self.seconds_paused, self._closings
            self._passing += 1
            # A thread that only opened the gate hands it over to the first that waits.
            self._working -= {me, self._opener}
            self._aside -= {self._opener}
            self._stopped -= {self._opener}
            self._opener = None
        is_in_a_callback = me in _threads_in_a_wait  # then the outer wait sees to the other gates
        try:
            _threads_in_a_wait.add(me)
            while not self._try_to_pass(me, closings, [] if is_in_a_callback else self._others(me)):
                pass
        except BaseException:
            with LOCK:
                for gate in self, *([] if is_in_a_callback else self._others(me)):
                    if gate._shows(flags.RUNNING):  # it never stopped, so it is still in its batch
                        gate._stopped.discard(me)
                        gate._working.add(me)
            raise
        finally:
            with LOCK:
                self._passing -= 1
                self._stopped.discard(me)
                if not is_in_a_callback:
                    _threads_in_a_wait.discard(me)
        if me not in self._working:  # it works under a hold
            self._step_aside(me)
        return self.seconds_paused - before

    def _others(self, me: threading.Thread) -> list["Gate"]:
        gates = (gate for gate in all_gates() if gate is not self)
        return [gate for gate in gates if me in gate._working or me in gate._stopped]

    def _try_to_pass(self, me: threading.Thread, closings: int, others: list["Gate"]) -> bool:
        """Starts a batch at every gate where `me` has stopped, or else sleeps a while."""
        with LOCK:
            if self._closings != closings:
                raise ValueError(f"the gate {self.name!r} was closed during a wait")
            self._stopped.add(me)
            for gate in others:
                if gate._owes_resume:  # as after a callback that failed
                    gate._stop(me)
            # This gate starts last, so that its pause covers the whole wait.
            stopped = [gate for gate in (*others, self) if me in gate._stopped]
            held = [gate for gate in stopped if gate._is_held_against(me)]
            for gate in others if held else ():
                if me in gate._working and gate._is_held_against(me):
                    gate._stop(me)
                    held.append(gate)
        if not held:
            return all(gate._try_to_run(me) for gate in stopped)
        for gate in held:
            gate._pause(me)
        with LOCK:
            if all(me in gate._stopped for gate in (self, *held)):  # else one has been closed
                seconds = _OTHER_GATES_POLL_SECONDS if others else math.inf
                if not all(gate._shows(flags.PAUSED) for gate in held):
                    seconds = _THREAD_POLL_SECONDS
                held[0]._board.sleep_while_held(seconds)
        return False

    def _stop(self, me: threading.Thread) -> None:
        if me in self._working:
            self._stopped.add(me)
            self._working.remove(me)

    def _is_held_against(self, me: threading.Thread) -> bool:
        return self._board.holder() is not None and not self._board.is_foreground(me)

    def _try_to_run(self, me: threading.Thread) -> bool:
        with self._turn:
            with LOCK:
                if me not in self._stopped:  # it has been closed
                    return False
                is_foreground = self._board.is_foreground(me)
                if self._board.holder() is None:
                    # We raise our flag and then look for theirs, and holders do the same in
                    # reverse. So at least one side sees the other.
                    self._show(flags.RUNNING)
                is_free = self._board.holder() is None and self._shows(flags.RUNNING)
                if is_free and not self._owes_resume:
                    self._start_batch(me)
                    return True
            if is_free or is_foreground:
                self._resume()
        if is_foreground:
            self._stopped.discard(me)
            self._aside.add(me)
            self._step_aside(me)
        return is_foreground

    def _pause(self, me: threading.Thread) -> None:
        """Lets holders in, unless another thread is still in a batch."""
        with self._turn:
            with LOCK:
                # While we waited for our turn, the hold may have ended or the gate been closed.
                if me not in self._stopped or self._has_workers() or self._board.holder() is None:
                    return
                if self._phase != "paused":
                    self.pauses += 1
                    self._begin("paused")
            if not self._owes_resume:
                for callback in self._drain, self._on_pause:
                    if callback:
                        callback()
                self._owes_resume = True
            with LOCK:
                if me in self._stopped and not self._working:
                    self._show(flags.PAUSED)

    def _resume(self) -> None:
        if self._owes_resume and self._on_resume:
            self._on_resume()
        self._owes_resume = False

    def _step_aside(self, me: threading.Thread) -> None:
        """Holders stop waiting for `me`, if it works here."""
        if me in self._working:
            if self._drain:
                self._drain()
            self._aside.add(me)
        with LOCK:
            self._working.discard(me)
            if me in self._aside and not self._passing and not self._has_workers():
                self._leave()

    def _step_back(self, me: threading.Thread, patiently: bool) -> None:
        """After a hold of its own, `me` is in a batch again."""
        if me not in self._aside or self._board.is_foreground(me):
            return
        if patiently:
            was_opener = self._opener is me
            self._unreported += self._pass(me)
            self._opener = me if was_opener else None
        else:
            with LOCK:
                self._show(flags.RUNNING)
                self._start_batch(me)

    def _start_batch(self, me: threading.Thread) -> None:
        self._aside.discard(me)
        self._stopped.discard(me)
        self._working.add(me)
        self._begin("running")

    def _has_workers(self) -> bool:
        with LOCK:
            self._working = {thread for thread in self._working if thread.is_alive()}
            return bool(self._working)

    def _shows(self, kind: int) -> bool:
        return self._flag is not None and flags.kind(self._flag) == kind

    def _show(self, kind: int) -> None:
        if not self._shows(kind):
            old, self._flag = self._flag, self._board.raise_flag(kind)
            self._board.lower(old)

    def _leave(self) -> None:
        self._board.lower(self._flag)
        self._flag = None
        self._begin(None)

    def _begin(self, phase: str | None) -> None:
        with LOCK:
            if phase != self._phase:
                now = time.perf_counter()  # the clock of `trace.now`
                if self._phase:
                    self._spans.append((self._phase, self._since, now))
                    self._totals[self._phase] += now - self._since
                self._phase, self._since = phase, now

    def _total(self, phase: str) -> float:
        with LOCK:
            current = time.perf_counter() - self._since if self._phase == phase else 0
            return self._totals[phase] + current
