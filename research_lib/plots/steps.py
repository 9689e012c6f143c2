"""Figures of a tiled run's steps: how long each took, and why."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from ..trace import Trace
from .spans import draw_spans, phase_colours, spans_of
from .style import axes, legend
from .tiles import describe_run

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..anneal import TiledResult


def critical_path(run: "TiledResult", step: int = 0, ax: "Axes | None" = None) -> "Axes":
    """Draw one step's timeline, with the chain of work and messages that made it so long.

    The title names the phase and the worker that the step waits on most. The legend gives each
    phase's share of the chain.

    Parameters
    ----------
    run : anneal.TiledResult
        Of ``anneal.simulate`` or ``anneal.solve_tiled``. Its ``critical_path`` has the numbers.
    step : int, default 0
        One of the traced steps, counted from 0.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        With the path as a black line.

    Examples
    --------
    >>> from research_lib import anneal, plots
    >>> run = anneal.simulate(anneal.qubo([[1, -3], [0, 1]]), mesh=(2, 2), steps=5)
    >>> plots.critical_path(run, 3).get_title("left").splitlines()[1]
    'It waits most for random numbers (89%) on PE (0,0)'
    """
    (worker, origin), path = describe_run(run), run.critical_path(step)
    spans, unit = spans_of(run.trace), run.trace.unit
    if not (links := list(path)):
        raise ValueError(f"step {step} takes no time")
    first, last = links[0].start, links[-1].end
    ax = draw_spans(spans, unit, (first, last), ax)
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch
    from matplotlib.patheffects import withStroke

    # A journey ends in its receiver's lane, and starts where the span before it ended.
    row_of = {lane: row for row, lane in enumerate(spans.lanes)}
    points = [(first, row_of[links[0].lane])]
    for lane, phase, start, end in links:
        points += [(start, row_of[lane])] * (phase != "in flight") + [(end, row_of[lane])]
    ax.plot(
        *np.transpose(points),
        color="black",
        path_effects=[withStroke(linewidth=3, foreground="white")],
    )

    times, colours = _by_phase_and_lane(path), phase_colours((), spans.phases)
    keys, names = [], []
    for phase, by_lane in sorted(times.items(), key=lambda item: -item[1].total()):
        where = next(iter(by_lane)) if len(by_lane) == 1 else f"{len(by_lane):,} {worker}s"
        is_work = phase in colours
        keys.append(Patch(color=colours[phase]) if is_work else Line2D([], [], color="black"))
        names.append(f"{phase}: {by_lane.total() / (last - first):.0%}" + f", on {where}" * is_work)
    look = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
    legend(ax, keys, names, title="On the critical path", alignment="left", **look)
    phase = max(times, key=lambda phase: times[phase].total())
    ((lane, _),), share = times[phase].most_common(1), times[phase].total() / (last - first)
    what = f"{phase} ({share:.0%}) on" if phase in colours else f"messages ({share:.0%}) to"
    where = lane if len(times[phase]) == 1 else f"{len(times[phase]):,} {worker}s, longest {lane}"
    ax.set_title(
        f"Step {step} takes {last - first:,.{6 if unit == 'cycles' else 3}g} {unit} ({origin})\n"
        f"It waits most for {what} {where}",
        loc="left",
    )
    return ax


def _by_phase_and_lane(path: Trace) -> dict[str, Counter[str]]:
    times: dict[str, Counter[str]] = defaultdict(Counter)
    for lane, phase, start, end in path:
        times[phase][lane] += end - start  # type: ignore[assignment]
    return times


def step_times(runs: "TiledResult | Mapping[str, TiledResult]", ax: "Axes | None" = None) -> "Axes":
    """Plot the seconds of each traced step: measured runs as dots, and modelled ones as lines.

    Parameters
    ----------
    runs : anneal.TiledResult, or a dict of them
        Modelled cycles become seconds by their ``clock_hz``.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        With a line for each run, in their order.

    Examples
    --------
    >>> from research_lib import anneal, plots
    >>> run = anneal.simulate(anneal.random_qubo(50), sweeps=10, protocol="fast")
    >>> len(plots.step_times({"3 x 3": run}).lines[0].get_ydata())
    10
    """
    from ..anneal.tiled.trace import record_of

    named = runs if isinstance(runs, Mapping) else {"run": runs}
    if not (origins := {name: describe_run(run)[1] for name, run in named.items()}):
        raise ValueError("runs is empty")
    if ax is None:
        ax = axes("step", "seconds")
    lines = []
    for name, run in named.items():
        seconds = np.diff(run.step_times) * record_of(run.trace).seconds
        lines += ax.semilogy(seconds, "." if origins[name] == "measured" else "-")
    legend(ax, lines, (f"{name} ({origin})" for name, origin in origins.items()))
    return ax
