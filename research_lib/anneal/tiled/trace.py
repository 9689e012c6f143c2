"""The trace of a tiled run. Beside its spans it knows its steps, and whom each wait was for."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import starmap
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..._support.checks import whole_number
from ..._support.span_table import SpanTable
from ...trace import Span, Trace
from ..encoding.arrays import Integers
from .layout import IN_FLIGHT, WAITING
from .stretches import Tiling

_JUST_BEFORE = 1 - 1e-12  # so that rounding does not land in the next span


@dataclass(frozen=True, kw_only=True)
class Record:
    """The spans are in order of lane and then of time, and leave no gaps in a lane."""

    spans: SpanTable
    # For a wait, the lane whose message ended it, or -1, and when that was sent.
    sender: NDArray[np.int32]
    sent: NDArray[np.float64]
    places: Integers  # each lane's row and column
    step_times: NDArray[np.float64]  # when each traced step began, and when the last ended
    seconds: float = 1.0  # in a unit of time
    # Of the fast protocol on ranks: the work that was timed, with each step's flips by stretch.
    work: tuple[Tiling, Integers] | None = None

    def critical_path(self, step: int) -> list[Span]:
        """Go back from the step's end in the first tile, and at each wait go on with its sender."""
        spans, count = self.spans, len(self.step_times) - 1
        if not count:
            raise ValueError("the trace holds no whole step")
        try:
            step = whole_number("step", step, -count, count - 1) % count
        except ValueError as error:
            raise ValueError(f"{error}: the trace holds {count:,} steps") from None
        began, time = self.step_times[step : step + 2].tolist()
        firsts = spans.lane.searchsorted(np.arange(len(spans.lanes) + 1, dtype=np.int32))
        lane, path = int(np.flatnonzero(~self.places.any(axis=1))[0]), list[Span]()
        while time * _JUST_BEFORE > began:
            first, end = firsts[lane : lane + 2]
            k = first + spans.start[first:end].searchsorted(time * _JUST_BEFORE) - 1
            name, phase, start = spans.lanes[lane], spans.phases[spans.phase[k]], spans.start[k]
            if phase == WAITING and self.sender[k] >= 0 and self.sent[k] * _JUST_BEFORE <= time:
                lane, phase, start = self.sender[k], IN_FLIGHT, min(self.sent[k], time)
            if start < time:
                path.append(Span(name, phase, max(float(start), began), time))
            time = float(start)
        return path[::-1]


class TiledTrace(Trace):
    """It stays a `table` unless it is added to."""

    record: Record

    @classmethod
    def of(cls, record: Record, unit: str) -> Self:
        trace = cls(unit=unit)
        trace.record = record
        del trace._spans
        return trace

    @cached_property
    def _spans(self) -> deque[Span]:  # type: ignore[override]
        return deque(self)

    @property
    def table(self) -> SpanTable | None:
        return None if "_spans" in vars(self) else self.record.spans

    def __iter__(self) -> Iterator[Span]:
        return super().__iter__() if self.table is None else starmap(Span, self.table)

    def __len__(self) -> int:
        return super().__len__() if self.table is None else len(self.table)

    @property
    def lanes(self) -> list[str]:
        return super().lanes if self.table is None else self.table.lanes[: len(self) and None]

    @property
    def phases(self) -> list[str]:
        if (table := self.table) is None:
            return super().phases
        return [table.phases[k] for k in dict.fromkeys(table.phase.tolist())]

    def totals(self, lane: str | None = None) -> dict[str, float]:
        if (table := self.table) is None or lane not in (None, *table.lanes):
            return super().totals(lane)
        times = table.totals()
        row = times.sum(axis=0) if lane is None else times[table.lanes.index(lane)]
        return {phase: time for phase, time in zip(table.phases, row.tolist(), strict=True) if time}


def record_of(trace: Trace) -> Record:
    if not isinstance(trace, TiledTrace):
        raise ValueError("this result's trace has no steps: run it again")
    return trace.record
