"""The background side: a job that stops between batches for as long as anyone holds."""

# A thread waits at all its gates together, so the code in this file steers any gate's state.
# ruff: noqa: SLF001

import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Self
from weakref import WeakKeyDictionary

from .._support.phases import PhaseRecorder
from . import flags
from .flag_table import DEFAULT_NAME, LOCK, FlagTable
from .gated import Gated, Item

if TYPE_CHECKING:
    from ..trace import Trace

Callback = Callable[[], object]

_MOST_SPANS = 100_000
_THREAD_POLL_SECONDS = 0.001
_OTHER_GATES_POLL_SECONDS = 0.02  # the kernel announces the end of a hold, but not its start

_gates: WeakKeyDictionary["Gate", FlagTable] = WeakKeyDictionary()  # all in this process
_threads_in_a_wait: set[threading.Thread] = set()


class Gate:
    """Pauses a background job, such as training, between batches while anyone holds the GPU.

    Loop over ``gate.wrap(loader)``, or call ``gate.wait()`` before each batch inside
    ``with gate:``. The foreground job, in any process or thread, takes ``with hold(name):``.
    An open gate counts as using the GPU at all times except inside `wait`.

    Parameters
    ----------
    name : str, default "gpu0"
        The label that gates and holders of one GPU share. It selects no device. Letters and
        digits, then also ``_ - . :``, in at most 100 bytes.
    drain : callable, optional
        Must return only once the device has finished the work queued on it. It is called at a
        pause, before a hold by the same thread, and on closing.
    on_pause : callable, optional
        Called at a pause, after `drain`, to give memory back. Holders enter when it returns.
    on_resume : callable, optional
        Called before the first batch after a pause, to undo `on_pause`.
    lane : str, default "trainer"
        The name of this job's lane in `trace`.

    Attributes
    ----------
    name : str
        As given.
    pauses : int
        How many times the job has paused.

    See Also
    --------
    hold : Pauses every gate of a name for the length of a ``with`` block.
    Gate.wrap : Puts a loader behind the gate.
    Gates : For several GPUs, or the ranks of ``torchrun``.
    torch_callbacks : The three callbacks for PyTorch.

    Notes
    -----
    Callbacks take no arguments. An exception in one comes out of `wait`, and the next `wait`
    calls it again. A thread that is stopped at one gate also pauses its other open gates, as
    they are held.

    Examples
    --------
    >>> from research_lib import pause
    >>> gate = pause.Gate("example")
    >>> [2 * batch for batch in gate.wrap([1, 2, 3])]
    [2, 4, 6]

    While an engine holds, here in a thread, the job stays in `wait`:

    >>> import threading, time
    >>> def engine():
    ...     with pause.hold("example"):
    ...         print("the engine has the GPU")
    >>> with gate:
    ...     threading.Thread(target=engine).start()
    ...     while gate.pauses == 0:
    ...         seconds_paused = gate.wait()
    ...         time.sleep(0.01)  # a batch
    the engine has the GPU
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
        check_callbacks(drain=drain, on_pause=on_pause, on_resume=on_resume)
        self.name, self.pauses = name, 0
        self._table, self._recorder = FlagTable.of(name), PhaseRecorder(lane, limit=_MOST_SPANS)
        self._drain, self._on_pause, self._on_resume = drain, on_pause, on_resume
        self._needs_resume = False  # `on_pause` has run, and `on_resume` has not
        self._times_closed = 0
        self._reset()
        with LOCK:
            _gates[self] = self._table

    def _reset(self) -> None:
        """The state of a new gate, and of one that a forked child inherits."""
        self._flag: int | None = None
        self._phase: str | None = None
        self._unreported = 0.0  # seconds paused outside `wait`, which the next one returns
        self._working: set[threading.Thread] = set()  # the threads that are in a batch
        self._holding: set[threading.Thread] = set()  # those that left one to hold
        self._stopped: set[threading.Thread] = set()  # those that left one to wait, at any gate
        self._entered: list[threading.Thread] = []  # one for each `with` block that is open
        self._opener: threading.Thread | None = None  # has entered, and nobody has waited since
        self._waits_under_way = 0
        self._callback_lock = threading.RLock()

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
            self._leave_batch(me)
            self._holding.discard(me)
            self._stopped.discard(me)

    def __del__(self) -> None:
        if getattr(self, "_flag", None) is not None:
            self._table.lower(self._flag)

    def __reduce__(self) -> tuple[Callable[[], "Gate"], tuple[()]]:
        """A copy is a new, closed gate with the same arguments."""
        callbacks = {"drain": self._drain, "on_pause": self._on_pause, "on_resume": self._on_resume}
        return partial(type(self), self.name, lane=self._recorder.lane, **callbacks), ()

    def __repr__(self) -> str:
        totals = f"{self.pauses:,} pauses, {self.seconds_paused:.1f} s paused"
        return f"<Gate {self.name!r}: {self._phase or 'closed'}, {totals}>"

    def wait(self) -> float:
        """Blocks while anyone holds, and opens the gate if it is closed. Call it before a batch.

        Returns
        -------
        float
            The seconds paused since the last call: 0.0 if nobody has held.
        """
        me = threading.current_thread()
        is_routine = me in self._working and not self._opener and not self._needs_resume
        seconds = 0.0 if is_routine and self._table.is_quiet() else self._pass(me)
        seconds, self._unreported = seconds + self._unreported, 0.0
        return seconds

    def wrap(self, batches: Iterable[Item]) -> Gated[Item]:
        """Gives the same items, with a `wait` before each.

        Outside ``with gate:``, the gate is open only during a loop.

        Parameters
        ----------
        batches : iterable
            A data loader, a list or a generator.

        Returns
        -------
        iterable
            It can be looped over as often as `batches`, and has its length, indexes and
            attributes. Those do not wait.
        """
        check_iterable(batches)
        return Gated(batches, self._loop, self.name)

    def close(self) -> None:
        """Stops holders from waiting for this job. The next `wait` or ``with`` opens it again."""
        try:
            if self._drain and self._phase == "running":
                self._drain()
        finally:
            with LOCK:
                self._times_closed += 1
                self._working.clear()
                self._holding.clear()
                self._stopped.clear()
                self._opener = None
                self._go_idle()

    @property
    def seconds_paused(self) -> float:
        """The total time paused, callbacks included."""
        return self._total("paused")

    @property
    def seconds_running(self) -> float:
        """The total time for which the gate has been open and not paused."""
        return self._total("running")

    @property
    def trace(self) -> "Trace":
        """A `Trace` of the latest 100,000 "running" and "paused" spans, up to now."""
        from ..trace import Span, Trace  # here, so that a gate alone loads little

        with LOCK:
            spans, recorder = list(self._recorder.spans), self._recorder
            if self._phase:
                spans.append((recorder.lane, self._phase, recorder.time, time.perf_counter()))
        return Trace(Span(*span) for span in spans)

    def _loop(self, batches: Iterable[Item]) -> Iterator[Item]:
        with self:
            for batch in batches:
                self.wait()
                yield batch

    def _pass(self, me: threading.Thread) -> float:
        """Returns once `me` may run a batch, with the seconds paused meanwhile."""
        with LOCK:
            before, times_closed = self.seconds_paused, self._times_closed
            self._waits_under_way += 1
            # A thread that only opened the gate hands it over to the first that waits.
            self._working -= {me, self._opener}
            self._holding -= {self._opener}
            self._stopped -= {self._opener}
            self._opener = None
        is_nested = me in _threads_in_a_wait  # in a callback: the outer wait sees to other gates
        try:
            _threads_in_a_wait.add(me)
            while not self._try_to_pass(me, times_closed, [] if is_nested else self._others(me)):
                pass
        except BaseException:
            with LOCK:
                for gate in self, *([] if is_nested else self._others(me)):
                    if gate._shows(flags.RUNNING):  # it never stopped, so it is still in its batch
                        gate._stopped.discard(me)
                        gate._working.add(me)
            raise
        finally:
            with LOCK:
                self._waits_under_way -= 1
                self._stopped.discard(me)
                if not is_nested:
                    _threads_in_a_wait.discard(me)
        if me not in self._working:  # it passed as the foreground job, under its own hold
            self._leave_batch(me)
        return self.seconds_paused - before

    def _others(self, me: threading.Thread) -> list["Gate"]:
        """The other gates that `me` has open."""
        with LOCK:
            gates = [gate for gate in _gates if gate is not self]
        return [gate for gate in gates if me in gate._working or me in gate._stopped]

    def _try_to_pass(self, me: threading.Thread, times_closed: int, others: list["Gate"]) -> bool:
        """Starts a batch at every gate where `me` has stopped, or else sleeps a while."""
        with LOCK:
            if self._times_closed != times_closed:
                raise ValueError(f"the gate {self.name!r} was closed during a wait")
            self._stopped.add(me)
            for gate in others:
                if gate._needs_resume:  # as after a callback that failed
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
                held[0]._table.sleep_while_held(seconds)
        return False

    def _stop(self, me: threading.Thread) -> None:
        if me in self._working:
            self._stopped.add(me)
            self._working.remove(me)

    def _is_held_against(self, me: threading.Thread) -> bool:
        return self._table.holder() is not None and not self._table.is_foreground(me)

    def _try_to_run(self, me: threading.Thread) -> bool:
        with self._callback_lock:
            with LOCK:
                if me not in self._stopped:  # the gate has been closed
                    return False
                is_foreground = self._table.is_foreground(me)
                if self._table.holder() is None:
                    # Raise the flag, then look for holders again. They too raise theirs before
                    # they look, so at least one side sees the other.
                    self._show(flags.RUNNING)
                is_free = self._table.holder() is None and self._shows(flags.RUNNING)
                if is_free and not (self._needs_resume and self._on_resume):
                    self._needs_resume = False
                    self._start_batch(me)
                    return True
            if is_free or is_foreground:
                if self._needs_resume and self._on_resume:
                    self._on_resume()
                self._needs_resume = False
        if is_foreground:
            self._stopped.discard(me)
            self._holding.add(me)
            self._leave_batch(me)
        return is_foreground

    def _pause(self, me: threading.Thread) -> None:
        """Lets holders in, unless another thread is still in a batch."""
        with self._callback_lock:
            with LOCK:
                # While it waited for the lock, the hold may have ended or the gate been closed.
                if me not in self._stopped or self._has_workers() or self._table.holder() is None:
                    return
                if self._phase != "paused":
                    self.pauses += 1
                    self._begin("paused")
            if not self._needs_resume:
                for callback in self._drain, self._on_pause:
                    if callback:
                        callback()
                self._needs_resume = True
            with LOCK:
                if me in self._stopped and not self._working:
                    self._show(flags.PAUSED)

    def _leave_batch(self, me: threading.Thread) -> None:
        """Holders stop waiting for `me`, if it works here. This is no pause: only `drain` runs."""
        if me in self._working:
            if self._drain:
                self._drain()
            self._holding.add(me)
        with LOCK:
            self._working.discard(me)
            if me in self._holding and not self._waits_under_way and not self._has_workers():
                self._go_idle()

    def _rejoin_batch(self, me: threading.Thread, wait_for_others: bool) -> None:
        """After the last hold of its own, `me` is in a batch again."""
        if me not in self._holding or self._table.is_foreground(me):
            return
        if wait_for_others:
            was_opener = self._opener is me
            self._unreported += self._pass(me)
            self._opener = me if was_opener else None
        else:
            with LOCK:
                self._show(flags.RUNNING)
                self._start_batch(me)

    def _start_batch(self, me: threading.Thread) -> None:
        self._holding.discard(me)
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
        """Replaces the gate's flag with one of this kind."""
        if not self._shows(kind):
            old, self._flag = self._flag, self._table.raise_flag(kind)
            self._table.lower(old)

    def _go_idle(self) -> None:
        self._table.lower(self._flag)
        self._flag = None
        self._begin(None)

    def _begin(self, phase: str | None) -> None:
        with LOCK:
            if phase != self._phase:
                self._recorder.mark(self._phase, time.perf_counter())  # the clock of `trace.now`
                self._phase = phase

    def _total(self, phase: str) -> float:
        with LOCK:
            current = time.perf_counter() - self._recorder.time if self._phase == phase else 0
            return self._recorder.totals[phase] + current


def check_callbacks(**callbacks: Callback | None) -> None:
    for keyword, callback in callbacks.items():
        if callback is not None and not callable(callback):
            raise ValueError(f"{keyword} must be a function, not {type(callback).__name__}")


def check_iterable(batches: object) -> None:
    if not isinstance(batches, Iterable) and not hasattr(batches, "__getitem__"):
        raise ValueError(f"expected something to loop over, not {type(batches).__name__}")


def would_stop(gate: Gate) -> bool:
    """Whether this thread must go through `wait` before a batch: it is held, or not yet open."""
    if gate._needs_resume or not is_open(gate):
        return True
    return not gate._table.is_quiet() and gate._is_held_against(threading.current_thread())


def is_open(gate: Gate) -> bool:
    me = threading.current_thread()
    return me in gate._working or me in gate._holding


def leave_batches(table: FlagTable) -> None:
    """Before a hold, so that it does not wait for the gates of its own thread."""
    for gate in _gates_of(table):
        gate._leave_batch(threading.current_thread())


def rejoin_batches(table: FlagTable, wait_for_others: bool) -> None:
    """After a hold, this thread's gates count as running again."""
    for gate in _gates_of(table):
        gate._rejoin_batch(threading.current_thread(), wait_for_others)


def _gates_of(table: FlagTable) -> list[Gate]:
    with LOCK:
        return [gate for gate, its_table in _gates.items() if its_table is table]


def _reset_after_fork() -> None:
    for gate in _gates:
        gate._reset()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_reset_after_fork)
