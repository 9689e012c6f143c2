"""A process's working time. Pauses at its gate are traced, and are not counted."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, Protocol, cast

from ... import pause
from ..._support.phases import PhaseRecorder
from ...trace import Span, Trace, now

_MOST_SPANS = 100_000


class Gate(Protocol):
    def wait(self) -> float: ...


GateSource = Gate | str | Sequence[str] | None


class _NamedGates:
    """A hold on any one of them pauses the job, once the GPU has finished its queued work."""

    def __init__(self, names: Sequence[str]) -> None:
        callbacks: dict[str, Any] = pause.torch_callbacks()
        self._gates = [pause.Gate(name, **callbacks) for name in dict.fromkeys(names)]

    def wait(self) -> float:
        return sum(gate.wait() for gate in self._gates)

    def close(self) -> None:
        for gate in self._gates:
            gate.close()


@contextmanager
def open_gate(gate: GateSource) -> Iterator[Gate | None]:
    """Gates that are given by name are opened and closed here. A caller's own is left open."""
    names = [gate] if isinstance(gate, str) else gate
    if isinstance(names, list | tuple) and all(isinstance(name, str) for name in names):
        with closing(_NamedGates(names)) as own:
            yield own
    elif gate is None or callable(getattr(gate, "wait", None)):
        yield cast(Gate | None, gate)
    else:
        raise ValueError(f"gate must be a pause.Gate, or one or more names, not {gate!r:.60}")


class Clock:
    def __init__(self, lane: str, gate: Gate | None = None, limit: float | None = None) -> None:
        self.at_gate = False
        self._gate, self._limit, self._began = gate, limit, now()
        self._recorder = PhaseRecorder(lane, self._began, _MOST_SPANS)
        self._phase: str | None = None

    @property
    def seconds(self) -> float:
        return now() - self._began - self._recorder.totals["paused"]

    def enter(self, phase: str | None) -> None:
        self._recorder.mark(self._phase, now())
        self._phase = phase

    def in_time(self) -> bool:
        """Waits for as long as the gate is held, and then says whether any time is left."""
        before, self.at_gate = now(), True
        paused = self._gate is not None and self._gate.wait() > 0
        self.at_gate = False
        if paused:
            self._recorder.mark(self._phase, before)
            self._recorder.mark("paused", now())
        return self._limit is None or self.seconds < self._limit

    def rest(self) -> None:
        """Until the next `in_time`, holders do not wait for this process."""
        self.enter(None)
        if close := getattr(self._gate, "close", None):
            close()

    def add_spans(self, spans: Sequence[Span]) -> None:
        """Those of another process, so that one trace shows them all."""
        self._recorder.spans.extend(spans)

    def take_trace(self) -> Trace:
        """The spans since the last call."""
        trace = Trace(map(Span._make, self._recorder.spans), limit=_MOST_SPANS)
        self._recorder.spans.clear()
        return trace
