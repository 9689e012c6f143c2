"""Figures of traces."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from .._support.text import printable
from ..trace import Trace
from .spans import IDLE_PHASES, MOST_LABELS, draw_spans, phase_colours, phase_legend, spans_of
from .style import axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..anneal import TiledResult

Timed: TypeAlias = "Trace | TiledResult"

_BUSIEST = 8  # of too many lanes to name, `phase_totals` shows these


def timeline(
    trace: Trace,
    ax: "Axes | None" = None,
    *,
    window: tuple[float, float] | None = None,
    phases: Sequence[str] = (),
) -> "Axes":
    """Draw a trace with a row for each lane, time along x, and a colour for each phase.

    The phases ``waiting``, ``idle`` and ``paused`` are grey. With over 100 lanes, rare work is
    exaggerated, and the busiest lane is repeated on top.

    Parameters
    ----------
    trace : Trace
        With at least one span.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.
    window : tuple of float, optional
        ``(start, end)`` of the time to show, counted from the first span. By default all. If it
        holds no span, the figure says so.
    phases : sequence of str, optional
        These get their colours in this order, so that several figures can agree.

    Returns
    -------
    matplotlib.axes.Axes
        With the first lane at the top.

    Examples
    --------
    >>> from research_lib import plots
    >>> from research_lib.trace import Trace
    >>> trace = Trace([("master", "update", 0, 2), ("worker", "waiting", 0, 3)])
    >>> [label.get_text() for label in plots.timeline(trace).get_yticklabels()]
    ['master', 'worker']
    """
    spans = spans_of(trace).from_zero()
    return draw_spans(spans, trace.unit, window or (0, spans.end.max() or 1), ax, phases)


def phase_totals(
    traces: "Timed | Mapping[str, Timed]", ax: "Axes | None" = None, *, phases: Sequence[str] = ()
) -> "Axes":
    """Draw the time spent in each phase, as stacked bars.

    Parameters
    ----------
    traces : Trace, anneal.TiledResult, or a dict of them
        One gives a bar for each lane; of over 24, the busiest eight and the mean of the rest. A
        dict gives a bar for the mean lane of each. A tiled result gives its whole run, of which
        its trace may hold only a part.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.
    phases : sequence of str, optional
        These get their colours in this order, so that several figures can agree.

    Returns
    -------
    matplotlib.axes.Axes
        With the idle phases at the right of each bar.

    Examples
    --------
    >>> from research_lib import plots
    >>> from research_lib.trace import Trace
    >>> trace = Trace([("master", "update", 0, 2), ("worker", "waiting", 0, 3)])
    >>> [float(bar.get_width()) for bar in plots.phase_totals({"run": trace}).patches]
    [1.0, 1.5]
    """
    if isinstance(traces, Mapping):
        found = {name: _totals(timed) for name, timed in traces.items()}
        if len(units := {unit for unit, _ in found.values()}) != 1:
            raise ValueError("expected one or more traces, all in the same unit")
        unit, bars = units.pop(), {name: _mean([*b.values()]) for name, (_, b) in found.items()}
    else:
        unit, bars = _totals(traces)
    if len(bars) > MOST_LABELS:
        order = sorted(bars, key=lambda lane: -_time_at_work(bars[lane]))
        rest = _mean([bars[lane] for lane in order[_BUSIEST:]])
        bars = {lane: bars[lane] for lane in order[:_BUSIEST]}
        bars[f"mean of the other {len(order) - _BUSIEST:,}"] = rest
    seen = [phase for bar in bars.values() for phase in bar]
    colours = {p: c for p, c in phase_colours(phases, seen).items() if p in set(seen)}
    if ax is None:
        ax = axes(f"total time ({unit})", "", size=(9, min(1.8 + 0.32 * len(bars), 5.5)))
    left, places = np.zeros(len(bars)), np.arange(len(bars))
    for phase in sorted(colours, key=lambda phase: phase in IDLE_PHASES):
        widths = np.array([bar.get(phase, 0) for bar in bars.values()])
        ax.barh(places, widths, left=left, color=colours[phase])
        left = left + widths
    ax.set(ylim=(len(bars) - 0.5, -0.5), xlim=(0, None))
    ax.set_yticks(places, list(map(printable, bars)), parse_math=False)
    phase_legend(ax, colours)
    return ax


def _totals(timed: "Timed") -> tuple[str, dict[str, dict[str, float]]]:
    """The unit, and each lane's time in each phase."""
    from ..anneal import TiledResult

    if isinstance(timed, TiledResult):
        unit, bars = timed.trace.unit, {}
        spent = {phase: times for phase, times in timed.totals.items() if times.any()}
        for rank, (y, x) in enumerate(np.ndindex(timed.tile_bytes.shape)):
            lane = f"PE ({y},{x})" if unit == "cycles" else f"rank {rank}"
            bars[lane] = {phase: float(times[y, x]) for phase, times in spent.items()}
        return unit, bars
    spans = spans_of(timed)
    bars = {
        lane: {phase: time for phase, time in zip(spans.phases, times, strict=True) if time}
        for lane, times in zip(spans.lanes, spans.totals().tolist(), strict=True)
    }
    return timed.unit, bars


def _time_at_work(bar: Mapping[str, float]) -> float:
    return sum(time for phase, time in bar.items() if phase not in IDLE_PHASES)


def _mean(bars: Sequence[Mapping[str, float]]) -> dict[str, float]:
    phases = dict.fromkeys(phase for bar in bars for phase in bar)
    return {phase: sum(bar.get(phase, 0) for bar in bars) / len(bars) for phase in phases}
