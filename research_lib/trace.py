"""Who did what, and when: the spans behind every timeline. See docs/trace.md."""

import json
import math
import os
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import NamedTuple

from ._support.archives import RefusedError, open_archive
from ._support.files import atomic_write

__all__ = ["Span", "Trace", "now"]

_VERSION = 1
_MAX_FILE_BYTES = 2**29
_EVENTS_AT_ONCE = 2**14
# Chrome's format counts microseconds. A cycle is shown there as a nanosecond.
_MICROSECONDS = {"s": 1e6, "cycles": 1e-3}


def now() -> float:
    """Read the clock of all spans in seconds.

    Returns
    -------
    float
        Seconds on a monotonic clock that all processes of one machine share.

    Examples
    --------
    >>> from research_lib.trace import now
    >>> start = now()
    >>> now() >= start
    True
    """
    return time.perf_counter()


class Span(NamedTuple):
    """One stretch of time in a `Trace`.

    Parameters
    ----------
    lane : str
        Who did it: a row of the timeline.
    phase : str
        What was done: a colour of the timeline.
    start, end : float
        When, in the unit of the trace.

    Examples
    --------
    >>> from research_lib.trace import Span
    >>> span = Span("rank 1", "search", 2.0, 3.5)
    >>> span.end - span.start
    1.5
    """

    lane: str
    phase: str
    start: float
    end: float


class Trace:
    """A record of who did what, and when. Iterating over it gives each `Span`.

    Record with `span` or `add`. Draw it with ``plots.timeline``, or `save` it for Perfetto.

    Parameters
    ----------
    spans : iterable of Span, optional
        The first spans. Tuples of the same four values serve too.
    unit : {"s", "cycles"}, default "s"
        The unit of all times.
    limit : int, optional
        Keep only this many of the latest spans. By default all are kept.

    Examples
    --------
    >>> from research_lib.trace import Trace
    >>> trace = Trace([("worker", "search", 0, 2)])
    >>> trace.add("worker", "waiting", 2, 3)
    >>> trace.totals()
    {'search': 2, 'waiting': 1}
    >>> with trace.span("master", "update"):
    ...     pass
    >>> trace.save("run.json")
    >>> Trace.load("run.json").lanes
    ['worker', 'master']
    """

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
        """Join traces, such as one from each process.

        Parameters
        ----------
        traces : iterable of Trace
            All in the same unit.

        Returns
        -------
        Trace
            A new one, with no limit.
        """
        parts = list(traces)
        units = {part.unit for part in parts}
        if len(units) > 1:
            raise ValueError("traces in seconds and in cycles cannot be merged")
        merged = cls(unit=units.pop() if units else "s")
        for part in parts:
            merged._spans.extend(part)
        return merged

    def add(self, lane: str, phase: str, start: float, end: float) -> None:
        """Record a span.

        Parameters
        ----------
        lane : str
            Who did it: a row of the timeline.
        phase : str
            What was done: a colour of the timeline.
        start, end : float
            When, in the unit of the trace. They must be finite, and in this order.
        """
        if not -math.inf < start <= end < math.inf:
            raise ValueError(f"a span needs finite times with start <= end, not {start} to {end}")
        self._spans.append(Span(lane, phase, start, end))

    @contextmanager
    def span(self, lane: str, phase: str) -> Iterator[None]:
        """Record the time that a ``with`` block takes, also when it raises.

        Parameters
        ----------
        lane : str
            Who did it: a row of the timeline.
        phase : str
            What was done: a colour of the timeline.
        """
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
        """The names of the lanes, in order of first appearance."""
        return list(dict.fromkeys(span.lane for span in self))

    @property
    def phases(self) -> list[str]:
        """The names of the phases, in order of first appearance."""
        return list(dict.fromkeys(span.phase for span in self))

    def totals(self, lane: str | None = None) -> dict[str, float]:
        """Add up the time spent in each phase.

        Parameters
        ----------
        lane : str, optional
            Count only this lane. By default all count.

        Returns
        -------
        dict of str to float
            By phase, in the unit of the trace.
        """
        totals: dict[str, float] = {}
        for span in self:
            if lane is None or span.lane == lane:
                totals[span.phase] = totals.get(span.phase, 0) + (span.end - span.start)
        return totals

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the Chrome trace format, which ui.perfetto.dev opens.

        Parameters
        ----------
        path : str or path
            It is replaced atomically. The file may have up to 512 MiB.
        """
        # Not ASCII, as Perfetto would show an escaped letter as its \u code.
        as_json = partial(json.dumps, separators=(",", ":"), default=float, ensure_ascii=False)
        about = {"research_lib": _VERSION, "unit": self.unit}
        empty = as_json({"otherData": about, "displayTimeUnit": "ns", "traceEvents": []}).encode()
        with atomic_write(path) as file:
            file.write(empty[:-2])
            events, comma = self._events(), b""
            while batch := list(islice(events, _EVENTS_AT_ONCE)):
                file.write(comma + as_json(batch)[1:-1].encode(errors="backslashreplace"))
                comma = b","
                if file.tell() + 2 > _MAX_FILE_BYTES:
                    limit = f"the size limit, {_MAX_FILE_BYTES:,} bytes"
                    raise ValueError(f"{path}: the trace is past {limit}")
            file.write(empty[-2:])

    def _events(self) -> Iterator[dict[str, object]]:
        scale, threads = _MICROSECONDS[self.unit], dict[str, int]()
        for lane, phase, start, end in self:
            if lane not in threads:
                threads[lane] = len(threads) + 1
                about = {"ph": "M", "name": "thread_name", "pid": 1, "tid": threads[lane]}
                yield about | {"args": {"name": lane}}
            where = {"ph": "X", "name": phase, "pid": 1, "tid": threads[lane]}
            # Perfetto drops spans that its own rounding to nanoseconds makes overlap.
            first, last = round(start * scale * 1000), round(end * scale * 1000)
            when = {"ts": first / 1000, "dur": (last - first) / 1000}
            # The exact times are stored too, for `load`.
            yield where | when | {"args": {"start": start, "end": end}}

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Trace":
        """Read a file that `save` wrote.

        Parameters
        ----------
        path : str or path
            The file. Any other, or a damaged one, raises `ValueError`.

        Returns
        -------
        Trace
            With exactly the times that were saved.
        """
        with open_archive(path, _MAX_FILE_BYTES, "is not a trace that Trace.save wrote") as file:
            document = json.load(file)
            about, events = document["otherData"], document["traceEvents"]
            if (version := about["research_lib"]) != _VERSION:
                raise RefusedError(f"is in format version {version}: upgrade to read it")
            lanes = {event["tid"]: event["args"]["name"] for event in events if event["ph"] == "M"}
            trace = cls(unit=about["unit"])
            for event in events:
                if event["ph"] == "X":
                    times = event["args"]
                    trace.add(lanes[event["tid"]], event["name"], times["start"], times["end"])
            if not all(isinstance(name, str) for name in trace.lanes + trace.phases):
                raise TypeError("a name is not text")
            return trace
