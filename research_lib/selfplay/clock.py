"""Working time, for the learner or an actor: pauses are waited out, traced and not counted."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, Protocol, cast

from .. import pause
from ..trace import Trace, now

_MOST_SPANS = 100_000


class Gate(Protocol):
    def wait(self) -> float: ...


GateSource = Gate | str | Sequence[str] | None


class _NamedGates:
    """Gates of our own, which first wait for the GPU's queue. A hold on any one pauses the job."""

    def __init__(self, names: Sequence[str]) -> None:
        callbacks: dict[str, Any] = pause.torch_callbacks()
        self._gates = [pause.Gate(name, **callbacks) for name in dict.fromkeys(names)]

    def wait(self) -> float:
        return sum(gate.wait() for gate in self._gates)

    def close(self) -> None:
        for gate in self._gates:
            gate.close()


@contextmanager
def opened(gate: GateSource) -> Iterator[Gate | None]:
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
        self.trace = Trace(limit=_MOST_SPANS)
        self.at_gate = False
        self._lane, self._gate, self._limit = lane, gate, limit
        self._began = self._phase_began = now()
        self._phase: str | None = None

    @property
    def seconds(self) -> float:
        return now() - self._began

    def enter(self, phase: str | None) -> None:
        time = now()
        if self._phase:
            self.trace.add(self._lane, self._phase, self._phase_began, time)
        self._phase, self._phase_began = phase, time

    def in_time(self) -> bool:
        """First waits for as long as the gate is held."""
        before, self.at_gate = now(), True
        paused = self._gate is not None and self._gate.wait() > 0
        self.at_gate = False
        if paused:
            after = now()
            self._began += after - before
            if self._phase:
                self.trace.add(self._lane, self._phase, self._phase_began, before)
            self.trace.add(self._lane, "paused", before, after)
            self._phase_began = after
        return self._limit is None or self.seconds < self._limit

    def rest(self) -> None:
        """Until the next `in_time`, holders do not wait for this process."""
        self.enter(None)
        if close := getattr(self._gate, "close", None):
            close()

    def take_trace(self) -> Trace:
        taken, self.trace = self.trace, Trace(limit=_MOST_SPANS)
        return taken
