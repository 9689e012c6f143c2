"""Notebook 01's figures."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ... import plots
from ...trace import Trace
from .common import BESIDE, axes, medians, recorded


def timeline(title: str, *traces: Trace, killed: float | None = None) -> None:
    trace = Trace.merge(traces)
    ax: Any = plots.timeline(trace, phases=["batch", "thinking", "holding"])
    ax.collections[0].set(edgecolor="white", linewidth=0.4)  # to tell one batch from the next
    ax.set_title(title, loc="left")
    ax.figure.set_figheight(1.3 + 0.4 * len(trace.lanes))
    if killed is not None:
        moment = killed - min(span.start for span in trace)
        ax.axvline(moment, color="black", linewidth=1)
        ax.annotate(" killed", (moment, 1), va="center")


def speeds(cases: Mapping[str, Sequence[float]]) -> None:
    alone = np.median(cases["alone"])
    shares = {case: list(np.divide(each, alone)) for case, each in cases.items()}
    title = "The engine's speed: medians, and each game"
    medians(shares, "positions a second, over those alone", title, "{:.0%}")


def recorded_handovers() -> None:
    record = recorded("pause")
    questions = {
        "grant_ms": "engine has the device,\nafter the running batch",
        "resume_ms": "training resumes\nafter a release",
        "resume_after_kill_ms": "training resumes\nafter a kill",
    }
    ax = axes("milliseconds", "", f"Recorded medians ({record['machine']})", (9, 3.4))
    for k, (method, figures) in enumerate(record["handover"].items()):
        cpu = record["idle"][method]["percent_of_a_core"]
        label = f"{method}\n({cpu:.2f}% of a core while paused)"
        times = [figures[question]["median"] for question in questions]
        ax.plot(times, np.arange(3) + 0.12 * (k - 1.5), "o", label=label)
    ax.set(xscale="log", ylim=(2.5, -0.5))
    ax.set_yticks(range(3), questions.values())
    ax.legend(labelspacing=1, **BESIDE)
    print("stress test:", ", ".join(f"{n:,} {what}" for what, n in record["stress"].items()))
