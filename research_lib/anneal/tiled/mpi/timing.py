"""Each rank's record of its time, and the one trace that is made of them all."""

from collections.abc import Sequence

import numpy as np

from ...._support.phases import PhaseRecorder
from ...._support.span_table import SpanTable
from ....trace import now
from ..layout import BROADCAST, REDUCTION, WAITING
from ..stretches import Tiling
from ..trace import Record, TiledTrace

_MOST_SPANS = 10_000  # for each rank


class RankClock(PhaseRecorder):
    def __init__(self, rank: int) -> None:
        super().__init__(f"rank {rank}")
        self._zero, self.step_times = now(), [0.0]
        self.flips: list[list[int]] = []  # in each stretch of each traced sweep

    def end(self, phase: str) -> None:
        self.is_tracing = len(self.spans) < _MOST_SPANS
        self.mark(phase, now() - self._zero)

    def end_step(self) -> None:
        if self.is_tracing:
            self.step_times.append(self.time)


def join(clocks: Sequence[RankClock], shape: tuple[int, int], tiling: Tiling) -> TiledTrace:
    """The spans, for as long as every rank was still keeping them."""
    last = min((clock.spans[-1][3] for clock in clocks if not clock.is_tracing), default=np.inf)
    spans = SpanTable.of(span for clock in clocks for span in clock.spans).between(0, last)
    times = np.array([time for time in clocks[0].step_times if time <= last])
    flips = np.array(clocks[0].flips[: len(times) - 1], np.int64)
    sender, sent = _guess_senders(spans)
    record = Record(
        spans=spans,
        sender=sender,
        sent=sent,
        places=np.argwhere(np.ones(shape)),
        step_times=times,
        work=(tiling, flips) if len(flips) else None,
    )
    return TiledTrace.of(record, "s")


def _guess_senders(spans: SpanTable) -> tuple[np.ndarray, np.ndarray]:
    """A wait was for the rank that began to send, or else to wait, latest during it.

    If none did, what it waited for was already there.
    """
    sender, sent = np.full(len(spans), -1, np.int32), spans.end.copy()
    for names in [WAITING], [BROADCAST, REDUCTION]:
        events = np.flatnonzero(np.isin(spans.phases, names)[spans.phase])
        if len(events):
            events = events[np.argsort(spans.start[events])]
            latest = events[spans.start[events].searchsorted(spans.end) - 1]
            moments = spans.start[latest]
            is_during = (spans.start < moments) & (moments < spans.end)
            sender[is_during], sent[is_during] = spans.lane[latest[is_during]], moments[is_during]
    return sender, sent
