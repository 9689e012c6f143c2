"""Notebook 06's figures."""

from collections.abc import Mapping, Sequence
from typing import Any

from ... import plots
from ...trace import Span, Trace
from .common import medians

_PHASES = ["learning", "annealing", "playing", "asking", "sending", "saving"]


def timeline(title: str, outcome: Any, around: Span | None = None) -> None:
    """The learner, then the actors, then the foreground."""
    training = sorted(outcome.training, key=lambda s: (s.lane != "learner", len(s.lane), s.lane))
    trace = Trace([*training, *outcome.requests])
    origin = min(span.start for span in trace)
    window = around and (around.start - origin - 0.02, around.end - origin + 0.02)
    plots.timeline(trace, phases=_PHASES, window=window).set_title(title, loc="left")


def latencies(seconds: Mapping[str, Sequence[float]]) -> None:
    title = "Latency: medians, and each request"
    medians(seconds, "time from request to answer (s)", title, "{:z.2f} s")


def training_lost(seconds: Mapping[str, Sequence[float]]) -> None:
    title = "Training lost: medians, and each run"
    medians(seconds, "delay of the training per request (s)", title, "{:z.2f} s")
