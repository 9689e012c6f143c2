"""Working time, for the learner or an actor: pauses are waited out, traced and not counted."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, Protocol

from .. import pause
from ..trace import Trace, now

_MOST_SPANS = 100_000


class Gate(Protocol):
    def wait(self) -> float: ...


@contextmanager
def opened(gate: Gate | str | None) -> Iterator[Gate | None]:
    """Given a name, a gate of our own, which first waits for the GPU's queue."""
    if isinstance(gate, str):
        callbacks: dict[str, Any] = pause.torch_callbacks()
        with closing(pause.Gate(gate, **callbacks)) as own:
            yield own
    elif gate is None or callable(getattr(gate, "wait", None)):
        yield gate
    else:
        raise ValueError(f"gate must be a pause.Gate or its name, not {gate!r:.60}")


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
