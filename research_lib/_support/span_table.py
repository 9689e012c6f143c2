"""The spans of a trace as arrays, in which millions take little room and time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

_AT_ONCE = 2**16


@dataclass(frozen=True)
class SpanTable:
    """For each span, `lane` is an index of `lanes`, and `phase` one of `phases`."""

    lanes: list[str]
    phases: list[str]
    lane: NDArray[np.int32]
    phase: NDArray[np.signedinteger[Any]]
    start: NDArray[np.float64]
    end: NDArray[np.float64]

    @classmethod
    def of(cls, spans: Iterable[tuple[str, str, float, float]]) -> Self:
        """A trace that is held as a table gives that table."""
        if (table := getattr(spans, "table", None)) is not None:
            return table
        lanes: dict[str, int] = {}
        phases: dict[str, int] = {}
        rows = [
            (lanes.setdefault(lane, len(lanes)), phases.setdefault(phase, len(phases)), start, end)
            for lane, phase, start, end in spans
        ]
        lane, phase, start, end = np.array(rows, float).reshape(-1, 4).T
        return cls([*lanes], [*phases], lane.astype(np.int32), phase.astype(np.int32), start, end)

    def __len__(self) -> int:
        return len(self.lane)

    def __iter__(self) -> Iterator[tuple[str, str, float, float]]:
        for first in range(0, len(self), _AT_ONCE):
            part = self.take(slice(first, first + _AT_ONCE))
            lanes = map(self.lanes.__getitem__, part.lane.tolist())
            phases = map(self.phases.__getitem__, part.phase.tolist())
            yield from zip(lanes, phases, part.start.tolist(), part.end.tolist(), strict=True)

    def take(self, spans: Any) -> Self:
        lane, phase, start, end = (a[spans] for a in (self.lane, self.phase, self.start, self.end))
        return replace(self, lane=lane, phase=phase, start=start, end=end)

    def from_zero(self) -> Self:
        zero = self.start.min()
        return replace(self, start=self.start - zero, end=self.end - zero) if zero else self

    def overlaps(self, first: float, last: float) -> NDArray[np.bool_]:
        is_moment = (self.start == self.end) & (first <= self.start) & (self.start <= last)
        return is_moment | ((self.end > first) & (self.start < last))

    def between(self, first: float, last: float) -> Self:
        """What lies in this time, cut off at its ends."""
        part = self.take(self.overlaps(first, last))
        return replace(part, start=part.start.clip(first, last), end=part.end.clip(first, last))

    def of_lanes(self, lanes: NDArray[np.intp]) -> Self:
        """Only these lanes, in this order."""
        numbers = np.full(len(self.lanes), -1, np.int32)
        numbers[lanes] = np.arange(len(lanes))
        part = self.take(numbers[self.lane] >= 0)
        return replace(part, lanes=[self.lanes[k] for k in lanes], lane=numbers[part.lane])

    def totals(self) -> NDArray[np.float64]:
        """A row for each lane, with its time in each phase."""
        shape = len(self.lanes), len(self.phases)
        cells = self.lane.astype(np.intp) * shape[1] + self.phase
        return np.bincount(cells, self.end - self.start, shape[0] * shape[1]).reshape(shape)
