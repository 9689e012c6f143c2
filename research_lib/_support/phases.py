"""Records one lane of a trace, for work that goes from one phase straight to the next."""

from collections import defaultdict, deque


class PhaseRecorder:
    """Each `mark` gives the time since the one before to a phase, so that none goes uncounted.

    `spans` has the latest `limit` of (lane, phase, start, end), as `Trace` takes them. While
    `is_tracing` is False, only the `totals` grow.
    """

    def __init__(self, lane: str, start: float = 0.0, limit: int | None = None) -> None:
        self.lane, self.time, self.is_tracing = lane, start, True
        self.totals: defaultdict[str, float] = defaultdict(float)
        self.spans: deque[tuple[str, str, float, float]] = deque(maxlen=limit)

    def mark(self, phase: str | None, time: float) -> None:
        """With no phase, that time is left out."""
        start, self.time = self.time, time
        if phase is None:
            return
        self.totals[phase] += time - start
        if self.is_tracing:
            if self.spans and self.spans[-1][1] == phase and self.spans[-1][3] == start:
                start = self.spans.pop()[2]
            self.spans.append((self.lane, phase, start, time))
