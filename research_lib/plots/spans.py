"""Draws spans in lanes, as bars or as an image, for every figure of a trace."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .._support.span_table import SpanTable
from .._support.text import printable
from ..trace import Trace
from .style import COLOURS, axes, legend

if TYPE_CHECKING:
    from matplotlib.axes import Axes

IDLE_PHASES = ("waiting", "idle", "paused")
MOST_LABELS = 24  # of lanes
_GREYS = ("#DDDDDD", "#BBBBBB", "#999999")
# Broadcast and reduction are slivers, so they differ in lightness as well as in hue.
_TILED_COLOURS = {
    "random numbers": COLOURS[5],
    "broadcast": COLOURS[1],
    "ΔE": COLOURS[2],
    "reduction": "#332288",
    "update": COLOURS[4],
    "waiting": _GREYS[0],
}
_MORE_COLOURS = ("#F0E442", "#332288", "#882255", "#999933", "#44AA99")
_MOST_ROWS, _MOST_BARS = 100, 20_000  # beyond either, a timeline is an image
_PIXELS = (256, 720)  # that image's height and width


def spans_of(trace: Trace) -> SpanTable:
    if not isinstance(trace, Trace):
        raise ValueError(f"expected a Trace, not {type(trace).__name__}")
    if not len(trace):
        raise ValueError("the trace has no spans")
    return SpanTable.of(trace)


def draw_spans(
    whole: SpanTable,
    unit: str,
    window: tuple[float, float],
    ax: "Axes | None" = None,
    phases: Sequence[str] = (),
) -> "Axes":
    first, last = window
    if not first < last:
        raise ValueError(f"window must be (start, end) with start < end, not {window}")
    spans, lanes, colours = (
        whole.between(first, last),
        whole.lanes,
        phase_colours(phases, whole.phases),
    )
    if ax is None:
        ax = axes(f"time ({unit})", "", size=(9, min(1.4 + 0.32 * len(lanes), 5.5)))
        ax.locator_params("x", nbins=6)  # late windows have long labels
    palette, labels, top = _rgb([colours[p] for p in spans.phases]), lane_labels(lanes), -0.5
    if not len(spans):
        place: dict[str, Any] = {"ha": "center", "va": "center", "transform": ax.transAxes}
        ax.text(0.5, 0.5, nothing_between(whole, unit, window), **place)
    elif len(spans) <= _MOST_BARS and len(lanes) <= _MOST_ROWS:
        _draw_bars(ax, spans.start, spans.end, spans.lane, 0.4, palette[spans.phase])
    else:
        image = blend(spans, window, colours)
        ax.imshow(image, aspect="auto", extent=(first, last, len(lanes) - 0.5, -0.5))
    if len(spans) and len(lanes) > _MOST_ROWS:
        # One lane among thousands may be the bottleneck, so the busiest is repeated, enlarged.
        row = spans.totals()[:, ~np.isin(spans.phases, IDLE_PHASES)].sum(axis=1).argmax()
        own, top = spans.take(spans.lane == row), -0.14 * len(lanes)
        _draw_bars(ax, own.start, own.end, 0.6 * top, 0.3 * top, palette[own.phase])
        labels[0.6 * top] = f"busiest: {lanes[row]}"
    ax.set(xlim=(first, last), ylim=(max(len(lanes), 1) - 0.5, top))
    ax.grid(False)
    ax.set_yticks(list(labels), map(printable, labels.values()), parse_math=False)
    if shown := {spans.phases[k] for k in np.flatnonzero(np.bincount(spans.phase))}:
        phase_legend(ax, {phase: colour for phase, colour in colours.items() if phase in shown})
    return ax


def lane_labels(lanes: Sequence[str]) -> dict[float, str]:
    every = 1 if len(lanes) <= MOST_LABELS else -(-len(lanes) // 16)
    return {row: lanes[row] for row in range(0, len(lanes), every)}


def nothing_between(whole: SpanTable, unit: str, window: tuple[float, float]) -> str:
    if not len(whole):
        return "No spans in these lanes."
    extent = f"{whole.start.min():,.6g} to {whole.end.max():,.6g} {unit}"
    return f"No spans from {window[0]:,.6g} to {window[1]:,.6g} {unit}. The trace covers {extent}."


def phase_colours(given: Sequence[str], seen: Sequence[str]) -> dict[str, str]:
    """Doing nothing is grey, so that work stands out. A tiled run's phases keep their colours."""
    if not given and set(seen) <= set(_TILED_COLOURS):
        return dict(_TILED_COLOURS)
    phases = (*given, *seen)
    idle, bright = dict(zip(IDLE_PHASES, _GREYS, strict=True)), COLOURS + _MORE_COLOURS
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


def blend(
    spans: SpanTable, window: tuple[float, float], colours: Mapping[str, str]
) -> NDArray[Any]:
    """An image in which each pixel mixes its spans' colours by area, so thin spans are not lost.

    With many lanes, the share of a pixel that is work is exaggerated, to make rare work visible.
    """
    lanes, phases, (first, last) = len(spans.lanes), len(spans.phases), window
    height, width = min(lanes, _PIXELS[0]), _PIXELS[1]
    pixel_rows = np.arange(lanes) * height // lanes
    origins = (spans.phase.astype(np.intp) * height + pixel_rows[spans.lane]) * (width + 2)
    # Each span adds a step up at its start and one down at its end. Its area is their running sum.
    steps = np.zeros(phases * height * (width + 2))
    for times, sign in (spans.start, 1), (spans.end, -1):
        part, whole = np.modf((times - first) / (last - first) * width)
        for share, pixel in (1 - part, 0), (part, 1):
            steps += sign * np.bincount(origins + whole.astype(np.intp) + pixel, share, len(steps))
    areas = steps.reshape(phases, height, -1).cumsum(axis=2)[..., :width]
    areas /= np.bincount(pixel_rows)[:, None]
    # For each phase: how much red, green and blue it takes from white, and its area.
    amounts = np.column_stack([1 - _rgb([colours[p] for p in spans.phases]), np.ones(phases)])
    is_idle = np.isin(spans.phases, IDLE_PHASES)
    idle, work = (np.tensordot(areas[own], amounts[own], (0, 0)) for own in (is_idle, ~is_idle))
    area = work[..., 3:].clip(1e-12, 1 - 1e-6)
    power: Any = 1.0
    if lanes > _MOST_ROWS and (worked := area[area > 1e-9]).size:
        power = min(0.25, np.log(0.7) / np.log(np.quantile(worked, 0.9)))
    power = np.where(area > 1e-9, power, 1)  # below that is what the running sum has left
    ink = work[..., :3] * area ** (power - 1) + idle[..., :3] * (1 - area**power) / (1 - area)
    # Repeated rows keep matplotlib from smearing one lane into the next.
    return (1 - ink).clip(0, 1).repeat(_PIXELS[0] // height, axis=0)


def phase_legend(ax: "Axes", colours: Mapping[str, str]) -> None:
    from matplotlib.patches import Patch

    patches = [Patch(color=colour) for colour in colours.values()]
    legend(ax, patches, colours, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
