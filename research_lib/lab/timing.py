"""Times that the notebooks measure, or read off traces."""

from collections.abc import Callable, Iterable
from statistics import median
from time import perf_counter
from typing import Any

from ..trace import Span


def overlap(background: Iterable[Span], foreground: Iterable[Span], phase: str) -> float:
    """Seconds for which the background worked during that phase of the foreground."""
    work = [span for span in background if span.phase in ("batch", "learning", "playing")]
    urgent = [span for span in foreground if span.phase == phase]
    return sum(max(0, min(a.end, b.end) - max(a.start, b.start)) for a in work for b in urgent)


def delay(training: Iterable[Span], moment: float) -> float:
    """Seconds from that moment to the next batch."""
    return min(s.start for s in training if s.phase == "batch" and s.start > moment) - moment


def duration(trace: Iterable[Span]) -> float:
    return max(span.end for span in trace) - min(span.start for span in trace)


def milliseconds(call: Callable[[], object], device: Any, repeats: int = 9) -> float:
    """The median time of a call that launches kernels."""
    times = []
    for _ in range(repeats):
        start = perf_counter()
        call()
        device.synchronize()  # a launch only queues the work
        times.append(perf_counter() - start)
    return 1000 * median(times)
