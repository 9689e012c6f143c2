"""A process's working time. Pauses at its gate are traced, and are not counted."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from ... import pause
from ..._support.phases import PhaseRecorder
from ...trace import Span, Trace, now
from .interrupts import raise_if_interrupted

_MOST_SPANS = 100_000


GateSource = pause.Gate | str | Sequence[str] | None
Tick = Callable[[], object]
"""Called after every step. It may pause, or raise to stop the work."""


@contextmanager
def open_gates(gate: GateSource) -> Iterator[list[Any]]:
    """Gates that are given by name are opened and closed here. A caller's own is left open."""
    names = [gate] if isinstance(gate, str) else gate
    if isinstance(names, list | tuple) and all(isinstance(name, str) for name in names):
        callbacks: dict[str, Any] = pause.torch_callbacks()  # let the GPU finish before a pause
        with ExitStack() as stack:
            gates = (pause.Gate(name, **callbacks) for name in dict.fromkeys(names))
            yield [stack.enter_context(closing(one)) for one in gates]
    elif gate is None or callable(getattr(gate, "wait", None)):
        yield [] if gate is None else [gate]
    else:
        raise ValueError(f"gate must be a pause.Gate, or one or more names, not {gate!r:.60}")


class Clock:
    def __init__(self, lane: str, gates: list[Any], limit: float | None = None) -> None:
        self.at_gate = False
        self._gates, self._limit, self._began = gates, limit, now()
        self._recorder = PhaseRecorder(lane, self._began, _MOST_SPANS)
        self.spans = self._recorder.spans
        """Those of other processes may be added, so that one trace shows them all."""
        self._phase: str | None = None

    @property
    def seconds(self) -> float:
        return now() - self._began - self._recorder.totals["paused"]

    def enter(self, phase: str | None) -> None:
        self._recorder.mark(self._phase, now())
        self._phase = phase

    def in_time(self) -> bool:
        """Waits for as long as any gate is held, and then says whether any time is left."""
        raise_if_interrupted()
        before, self.at_gate = now(), True
        paused = sum(gate.wait() for gate in self._gates) > 0
        self.at_gate = False
        if paused:
            self._recorder.mark(self._phase, before)
            self._recorder.mark("paused", now())
        return self._limit is None or self.seconds < self._limit

    def rest(self) -> None:
        """Until the next `in_time`, holders do not wait for this process."""
        self.enter(None)
        for gate in self._gates:
            if hasattr(gate, "close"):
                gate.close()

    def take_trace(self) -> Trace:
        """The spans since the last call."""
        trace = Trace(map(Span._make, self.spans), limit=_MOST_SPANS)
        self.spans.clear()
        return trace
