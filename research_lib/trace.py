"""Who did what, and when: the spans behind every timeline. See docs/trace.md."""

import json
import math
import os
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from ._support.files import atomic_write

__all__ = ["Span", "Trace", "now"]

_VERSION = 1
_MAX_FILE_BYTES = 2**29
# Chrome's format counts microseconds. A cycle is shown there as a nanosecond.
_MICROSECONDS = {"s": 1e6, "cycles": 1e-3}


def now() -> float:
    """Seconds on a monotonic clock that all processes of one machine share."""
    return time.perf_counter()


class Span(NamedTuple):
    lane: str
    phase: str
    start: float
    end: float


class Trace:
    """Spans in seconds ("s") or "cycles". With a `limit`, only that many of the latest are kept."""

    def __init__(
        self, spans: Iterable[Span] = (), unit: str = "s", limit: int | None = None
    ) -> None:
        if unit not in _MICROSECONDS:
            raise ValueError(f'unit must be "s" or "cycles", not {unit!r}')
        self.unit = unit
        self._spans: deque[Span] = deque(maxlen=limit)
        for span in spans:
            self.add(*span)

    @classmethod
    def merge(cls, traces: Iterable["Trace"]) -> "Trace":
        parts = list(traces)
        units = {part.unit for part in parts}
        if len(units) > 1:
            raise ValueError("traces in seconds and in cycles cannot be merged")
        merged = cls(unit=units.pop() if units else "s")
        for part in parts:
            merged._spans.extend(part)
        return merged

    def add(self, lane: str, phase: str, start: float, end: float) -> None:
        if not -math.inf < start <= end < math.inf:
            raise ValueError(f"a span needs finite times with start <= end, not {start} to {end}")
        self._spans.append(Span(lane, phase, start, end))

    @contextmanager
    def span(self, lane: str, phase: str) -> Iterator[None]:
        """Records the time that the block takes, also when it raises."""
        start = now()
        try:
            yield
        finally:
            self.add(lane, phase, start, now())

    def __iter__(self) -> Iterator[Span]:
        return iter(self._spans.copy())  # another thread may be adding

    def __len__(self) -> int:
        return len(self._spans)

    def __repr__(self) -> str:
        return f"<Trace of {len(self):,} spans in {len(self.lanes):,} lanes, unit {self.unit}>"

    @property
    def lanes(self) -> list[str]:
        """In order of first appearance, as are `phases`."""
        return list(dict.fromkeys(span.lane for span in self))

    @property
    def phases(self) -> list[str]:
        return list(dict.fromkeys(span.phase for span in self))

    def totals(self, lane: str | None = None) -> dict[str, float]:
        """The time spent in each phase, by one lane or by all."""
        totals: dict[str, float] = {}
        for span in self:
            if lane is None or span.lane == lane:
                totals[span.phase] = totals.get(span.phase, 0) + (span.end - span.start)
        return totals

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the Chrome trace format, which Perfetto opens."""
        scale, threads = _MICROSECONDS[self.unit], {name: k for k, name in enumerate(self.lanes, 1)}
        events: list[dict[str, object]] = [
            {"ph": "M", "name": "thread_name", "pid": 1, "tid": thread, "args": {"name": lane}}
            for lane, thread in threads.items()
        ]
        for lane, phase, start, end in self:
            where = {"ph": "X", "name": phase, "pid": 1, "tid": threads[lane]}
            # Perfetto drops spans that its own rounding to nanoseconds makes overlap.
            first, last = round(start * scale * 1000), round(end * scale * 1000)
            when = {"ts": first / 1000, "dur": (last - first) / 1000}
            # That rounds, so the exact times travel too.
            events.append(where | when | {"args": {"start": start, "end": end}})
        about = {"research_lib": _VERSION, "unit": self.unit}
        document = {"otherData": about, "displayTimeUnit": "ns", "traceEvents": events}
        # Perfetto shows an escaped letter as its escape.
        text = json.dumps(document, separators=(",", ":"), default=float, ensure_ascii=False)
        data = text.encode(errors="backslashreplace")
        if len(data) > _MAX_FILE_BYTES:
            raise ValueError(f"{path}: the trace is past the size limit, {_MAX_FILE_BYTES:,} bytes")
        with atomic_write(path) as file:
            file.write(data)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Trace":
        """Read a file that `save` wrote."""
        source = Path(path).expanduser()
        try:
            if source.stat().st_size > _MAX_FILE_BYTES:
                raise ValueError(f"is past the size limit, {_MAX_FILE_BYTES:,} bytes")
            document = json.loads(source.read_bytes())
            about, events = document["otherData"], document["traceEvents"]
            if about["research_lib"] != _VERSION:
                raise ValueError(
                    f"is in format version {about['research_lib']}: upgrade to read it"
                )
            lanes = {event["tid"]: event["args"]["name"] for event in events if event["ph"] == "M"}
            spans = (
                Span(
                    lanes[event["tid"]], event["name"], event["args"]["start"], event["args"]["end"]
                )
                for event in events
                if event["ph"] == "X"
            )
            trace = cls(spans, about["unit"])
            if not all(isinstance(name, str) for name in trace.lanes + trace.phases):
                raise TypeError
            return trace
        except OSError as error:
            raise ValueError(f"{path}: cannot be read: {error.strerror}") from error
        except (json.JSONDecodeError, UnicodeError, KeyError, TypeError, RecursionError) as error:
            raise ValueError(f"{path}: is not a trace that Trace.save wrote") from error
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from error
