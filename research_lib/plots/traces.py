"""Figures of traces."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._support.text import printable
from ..trace import Trace
from .style import COLOURS, axes, legend

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..anneal import TiledResult

Timed: TypeAlias = "Trace | TiledResult"

_TILED_PHASES = ("random numbers", "broadcast", "ΔE", "reduction", "update", "waiting")
_IDLE_PHASES = ("waiting", "idle", "paused")
_GREYS = ("#DDDDDD", "#BBBBBB", "#999999")
_MORE_COLOURS = ("#F0E442", "#332288", "#882255", "#999933", "#44AA99")
_MOST_LABELS, _BUSIEST = 24, 8  # of more lanes, `phase_totals` shows only the busiest
_MOST_ROWS, _MOST_BARS = 100, 20_000  # beyond either, a timeline is an image
_PIXELS = (320, 720)  # that image's height and width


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
        ``(start, end)`` of the time to show, counted from the first span. By default all.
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
    lanes, colours = _lanes(trace), _phase_colours(phases, trace.phases)
    row_of = {lane: row for row, lane in enumerate(lanes)}
    code_of = {phase: code for code, phase in enumerate(colours)}
    spans = np.array([(row_of[s.lane], code_of[s.phase], s.start, s.end) for s in trace], float)
    spans[:, 2:] -= spans[:, 2].min()
    first, last = window or (0, spans[:, 3].max() or 1)
    if not first < last:
        raise ValueError(f"window must be (start, end) with start < end, not {window}")
    spans = spans[(spans[:, 3] >= first) & (spans[:, 2] <= last)]
    rows, codes = spans[:, :2].T.astype(int)
    starts, ends = spans[:, 2:].T.clip(first, last)
    if ax is None:
        ax = axes(f"time ({trace.unit})", "", size=(9, min(1.4 + 0.32 * len(lanes), 5.5)))
    palette = _rgb(list(colours.values()))
    is_work = np.array([phase not in _IDLE_PHASES for phase in colours])[codes]
    is_crowded, top = len(lanes) > _MOST_ROWS, -0.5
    if len(spans) <= _MOST_BARS and not is_crowded:
        _draw_bars(ax, starts, ends, rows, 0.4, palette[codes])
    else:
        times = (np.array([starts, ends]) - first) / (last - first)
        image = _blend(rows, len(lanes), times, palette[codes], is_work, 0.25 if is_crowded else 1)
        ax.imshow(image, aspect="auto", extent=(first, last, len(lanes) - 0.5, -0.5))
    every = 1 if len(lanes) <= _MOST_LABELS else -(-len(lanes) // 14)
    labels: dict[float, str] = {row: lanes[row] for row in range(0, len(lanes), every)}
    if is_crowded:
        # One lane among thousands may be the bottleneck, so the busiest is repeated, enlarged.
        row = np.bincount(rows, (ends - starts) * is_work, len(lanes)).argmax()
        own, top = rows == row, -0.14 * len(lanes)
        _draw_bars(ax, starts[own], ends[own], 0.6 * top, 0.3 * top, palette[codes[own]])
        labels[0.6 * top] = f"busiest: {lanes[row]}"
    ax.set(xlim=(first, last), ylim=(len(lanes) - 0.5, top))
    ax.grid(False)
    ax.set_yticks(list(labels), map(printable, labels.values()), parse_math=False)
    shown = set(codes.tolist())
    _legend(ax, {phase: colour for phase, colour in colours.items() if code_of[phase] in shown})
    return ax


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
    if len(bars) > _MOST_LABELS:
        order = sorted(bars, key=lambda lane: -_time_at_work(bars[lane]))
        rest = _mean([bars[lane] for lane in order[_BUSIEST:]])
        bars = {lane: bars[lane] for lane in order[:_BUSIEST]}
        bars[f"mean of the other {len(order) - _BUSIEST:,}"] = rest
    seen = [phase for bar in bars.values() for phase in bar]
    colours = {p: c for p, c in _phase_colours(phases, seen).items() if p in set(seen)}
    if ax is None:
        ax = axes(f"total time ({unit})", "", size=(9, min(1.8 + 0.32 * len(bars), 5.5)))
    left, places = np.zeros(len(bars)), np.arange(len(bars))
    for phase in sorted(colours, key=lambda phase: phase in _IDLE_PHASES):
        widths = np.array([bar.get(phase, 0) for bar in bars.values()])
        ax.barh(places, widths, left=left, color=colours[phase])
        left = left + widths
    ax.set(ylim=(len(bars) - 0.5, -0.5), xlim=(0, None))
    ax.set_yticks(places, list(map(printable, bars)), parse_math=False)
    _legend(ax, colours)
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
    bars = {lane: dict[str, float]() for lane in _lanes(timed)}
    for lane, phase, start, end in timed:
        bars[lane][phase] = bars[lane].get(phase, 0) + end - start
    return timed.unit, bars


def _time_at_work(bar: Mapping[str, float]) -> float:
    return sum(time for phase, time in bar.items() if phase not in _IDLE_PHASES)


def _mean(bars: Sequence[Mapping[str, float]]) -> dict[str, float]:
    phases = dict.fromkeys(phase for bar in bars for phase in bar)
    return {phase: sum(bar.get(phase, 0) for bar in bars) / len(bars) for phase in phases}


def _lanes(trace: Trace) -> list[str]:
    if not isinstance(trace, Trace):
        raise ValueError(f"expected a Trace, not {type(trace).__name__}")
    if not len(trace):
        raise ValueError("the trace has no spans")
    return trace.lanes


def _phase_colours(given: Sequence[str], seen: Sequence[str]) -> dict[str, str]:
    """Doing nothing is grey, so that work stands out. A tiled run's phases keep their colours."""
    phases = _TILED_PHASES if not given and set(seen) <= set(_TILED_PHASES) else (*given, *seen)
    idle, bright = dict(zip(_IDLE_PHASES, _GREYS, strict=True)), COLOURS + _MORE_COLOURS
    busy = [phase for phase in dict.fromkeys(phases) if phase not in idle]
    colours = {phase: bright[k % len(bright)] for k, phase in enumerate(busy)}
    return colours | {phase: grey for phase, grey in idle.items() if phase in phases}


def _rgb(colours: Sequence[str]) -> NDArray[np.float64]:
    return np.array([list(bytes.fromhex(colour[1:])) for colour in colours]) / 255


def _draw_bars(ax: "Axes", starts: Any, ends: Any, middles: Any, half: float, colours: Any) -> None:
    from matplotlib.collections import PolyCollection

    corners = [(starts, -half), (ends, -half), (ends, half), (starts, half)]
    points = [np.column_stack(np.broadcast_arrays(x, middles + dy)) for x, dy in corners]
    boxes: Any = np.stack(points, axis=1)
    ax.add_collection(PolyCollection(boxes, facecolors=colours, linewidths=0))


def _blend(
    rows: NDArray[Any],
    lanes: int,
    times: NDArray[Any],
    colours: NDArray[Any],
    is_work: NDArray[Any],
    power: float,
) -> NDArray[Any]:
    """Each pixel mixes the colours of its spans by their area, so thin spans are not lost.

    The share of a pixel that is work is raised to `power`, which makes rare work visible.
    """
    height, width = min(lanes, _PIXELS[0]), _PIXELS[1]
    pixel_rows = rows * height // lanes
    # For each span: how much red, green and blue it takes from white, and its area.
    amounts = np.column_stack([1 - colours, np.ones(len(rows))])
    amounts /= np.bincount(np.arange(lanes) * height // lanes)[pixel_rows, None]
    # Each span adds a step up at its start and one down at its end. The image is their running sum.
    steps, layers = np.zeros((2, height, width + 2, 4)), is_work.astype(int)
    for edges, sign in zip(times * width, (1, -1), strict=True):
        whole = edges.astype(int)
        part = (edges - whole)[:, None]
        np.add.at(steps, (layers, pixel_rows, whole), sign * amounts * (1 - part))
        np.add.at(steps, (layers, pixel_rows, whole + 1), sign * amounts * part)
    idle, work = steps.cumsum(axis=2)[:, :, :width]
    area = work[..., 3:].clip(1e-12, 1 - 1e-6)
    ink = work[..., :3] * area ** (power - 1) + idle[..., :3] * (1 - area**power) / (1 - area)
    # Repeated rows keep matplotlib from smearing one lane into the next.
    return (1 - ink).clip(0, 1).repeat(_PIXELS[0] // height, axis=0)


def _legend(ax: "Axes", colours: Mapping[str, str]) -> None:
    from matplotlib.patches import Patch

    patches = [Patch(color=colour) for colour in colours.values()]
    legend(ax, patches, colours, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
