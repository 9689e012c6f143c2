"""A trace to explore in JupyterLab: sliders from ipywidgets choose what a Plotly figure shows."""

import base64
import html
import io
import json
from typing import TYPE_CHECKING, Any

import numpy as np

from .._support.extras import need
from .._support.span_table import SpanTable
from .._support.text import printable
from ..trace import Trace
from .spans import blend, draw_spans, lane_labels, nothing_between, phase_colours, spans_of
from .tiles import describe_run

if TYPE_CHECKING:
    from .traces import Timed

_MOST_BARS = 5000  # a browser draws more too slowly
_FIRST_STEPS = 3
_LOOK = {"continuous_update": False, "layout": {"width": "95%"}}


def explore(timed: "Timed", steps: tuple[int, int] | None = None) -> "Explorer":
    """Explore a trace in JupyterLab: put the result last in a cell.

    Sliders choose the steps, a window of time and the lanes. Drag in the figure to zoom, and hover
    for a span's phase and length. A saved notebook keeps the last view, also as a static picture.
    It needs the ``explore`` extra.

    Parameters
    ----------
    timed : Trace or anneal.TiledResult
        A result also gives steps, and rows and columns of workers, to choose from.
    steps : (int, int), optional
        The first and the last step to begin with. The default is the first three.

    Returns
    -------
    Explorer
        Its ``sliders`` are a dict of ipywidgets, and its ``figure`` is the view as Plotly has it.
        A view of over 5,000 spans is an image, until the sliders narrow it.

    Examples
    --------
    >>> from research_lib import anneal, plots
    >>> run = anneal.simulate(anneal.qubo([[1, -3], [0, 1]]), mesh=(2, 2), steps=50)
    >>> explorer = plots.explore(run, steps=(10, 12))
    >>> explorer.sliders["rows"].value = 1, 1
    >>> explorer.figure.layout.yaxis.ticktext
    ('PE (1,0)', 'PE (1,1)')
    """
    return Explorer(timed, steps)


class Explorer:
    def __init__(self, timed: "Timed", steps: tuple[int, int] | None) -> None:
        self._widgets, self._go = (
            need(m, "explore") for m in ("ipywidgets", "plotly.graph_objects")
        )
        self.sliders: dict[str, Any] = {}
        self._displays: list[Any] = []
        if isinstance(timed, Trace):
            self._spans, self._unit, self._title = spans_of(timed).from_zero(), timed.unit, ""
            self._places, times = {"lanes": np.arange(len(self._spans.lanes))}, np.zeros(0)
        else:
            from ..anneal.tiled.trace import record_of

            self._title, record = describe_run(timed)[1].capitalize(), record_of(timed.trace)
            self._spans, self._unit, times = record.spans, timed.trace.unit, record.step_times
            self._places = dict(zip(("rows", "columns"), record.places.T, strict=True))
            spans_of(timed.trace)  # which refuses an empty one
        self._step_times, count = times, len(times) - 1
        if count > 0:
            self._add_slider("steps", 0, count - 1, _check_steps(steps, count))
        elif steps is not None:
            raise ValueError("steps needs a result of simulate or solve_tiled, with a whole step")
        self.sliders["time"] = self._widgets.FloatRangeSlider(
            description="time", readout_format=",.6g", **_LOOK
        )
        for name, places in self._places.items():
            self._add_slider(name, int(places.min()), int(places.max()))
        self._is_moving = False
        self._on_move("steps")
        for name, slider in self.sliders.items():
            slider.observe(lambda _, name=name: self._on_move(name), "value")

    def _add_slider(self, name: str, low: int, high: int, value: Any = None) -> None:
        limits = {"min": low, "max": high, "value": value or (low, high), "disabled": low == high}
        self.sliders[name] = self._widgets.IntRangeSlider(description=name, **limits, **_LOOK)

    def _on_move(self, name: str) -> None:
        if self._is_moving:
            return
        if name == "steps":
            self._is_moving = True
            self._reset_time()
            self._is_moving = False
        if self._displays:
            bundle = self._bundle()
            for display in self._displays:
                display.update(bundle, raw=True)

    def _reset_time(self) -> None:
        """To the whole of the chosen steps."""
        first, last = 0.0, float(self._spans.end.max())
        if "steps" in self.sliders:
            first, last = self._step_times[np.add(self.sliders["steps"].value, (0, 1))].tolist()
        slider, last = self.sliders["time"], last if last > first else first + 1
        slider.max = max(slider.max, last)  # so that it is never below the minimum
        slider.min, slider.max, slider.step = first, last, (last - first) / 1000
        slider.value = first, last

    def _view(self) -> tuple[SpanTable, tuple[float, float]]:
        is_chosen = np.ones(len(self._spans.lanes), bool)
        for name, places in self._places.items():
            low, high = self.sliders[name].value
            is_chosen &= (low <= places) & (places <= high)
        first, last = self.sliders["time"].value
        window = first, max(last, first + self.sliders["time"].step)
        return self._spans.of_lanes(np.flatnonzero(is_chosen)), window

    @property
    def figure(self) -> Any:
        (whole, window), go, unit = self._view(), self._go, self._unit
        # Whole spans, so that hovering gives their true lengths.
        spans, lanes, title = whole.take(whole.overlaps(*window)), whole.lanes, self._title
        colours, figure = phase_colours((), whole.phases), go.Figure()
        has_bars = len(spans) <= _MOST_BARS
        for k, phase in enumerate(spans.phases):
            if len(own := np.flatnonzero(spans.phase == k)):  # an image needs one for its legend
                figure.add_trace(
                    self._bars(spans.take(own if has_bars else own[:1]), phase, colours)
                )
        if not len(spans):
            text = nothing_between(whole, unit, window)
            figure.add_annotation(
                text=text, xref="paper", yref="paper", x=0.5, y=0.5, showarrow=False
            )
        elif not has_bars:
            advice = f"{len(spans):,} spans: choose {_MOST_BARS:,} or fewer to hover over them"
            title = f"{title}. {advice}" if title else advice
            corner = {"xref": "x", "yref": "y", "x": window[0], "y": -0.5, "sizing": "stretch"}
            size = {"sizex": window[1] - window[0], "sizey": len(lanes)}
            image = _image_as_png(blend(spans.between(*window), window, colours))
            source = f"data:image/png;base64,{image}"
            figure.add_layout_image(source=source, **corner, **size)
        labels = lane_labels(lanes)
        return figure.update_layout(
            template="none",
            title={"text": title, "x": 0.01, "font_size": 15},
            barmode="overlay",
            height=min(170 + 28 * len(lanes), 560),
            margin={"t": 50, "r": 10, "b": 50},
            xaxis={
                "title": f"time ({unit})",
                "range": window,
                "showgrid": False,
                "zeroline": False,
            },
            yaxis={
                "range": (max(len(lanes), 1) - 0.5, -0.5),
                "tickvals": list(labels),
                "ticktext": list(map(_as_text, labels.values())),
                "automargin": True,
                "showgrid": False,
                "zeroline": False,
            },
            showlegend=True,
        )

    def _bars(self, spans: SpanTable, phase: str, colours: dict[str, str]) -> Any:
        name, unit = _as_text(phase), self._unit
        return self._go.Bar(
            name=name,
            orientation="h",
            y=spans.lane,
            base=spans.start.tolist(),
            x=spans.end - spans.start,
            width=0.8,
            marker_color=colours[phase],
            hoverinfo="text",
            hovertext=[
                f"{_as_text(lane)}<br><b>{name}</b>: {end - start:,.6g} {unit}<br>from {start:,.9g}"
                for lane, _, start, end in spans
            ],
        )

    def _bundle(self) -> dict[str, Any]:
        """JupyterLab shows the picture until the pointer enters it, and other viewers always do."""
        from matplotlib import pyplot

        whole, window = self._view()
        ax, picture = draw_spans(whole, self._unit, window), io.BytesIO()
        ax.set_title(self._title, loc="left")
        figure: Any = ax.figure
        pyplot.close(figure)
        figure.savefig(picture, format="png", dpi=80)  # Plotly does not shrink it to fit
        return {
            "application/vnd.plotly.v1+json": json.loads(self.figure.to_json()),
            "image/png": base64.b64encode(picture.getvalue()).decode(),
        }

    def _ipython_display_(self) -> None:
        from IPython.display import display

        sliders = self._widgets.VBox(list(self.sliders.values()))
        view = sliders._repr_mimebundle_()
        display(view | {"text/plain": "Run this cell for its sliders."}, raw=True)
        self._displays.append(display(self._bundle(), raw=True, display_id=True))


def _check_steps(steps: Any, count: int) -> tuple[int, int]:
    if steps is None:
        return 0, min(_FIRST_STEPS, count) - 1
    is_pair = isinstance(steps, tuple | list) and len(steps) == 2
    if not (is_pair and all(step in range(count) for step in steps) and steps[0] <= steps[1]):
        raise ValueError(f"steps must be (first, last), from 0 to {count - 1:,}, not {steps!r}")
    return int(steps[0]), int(steps[1])


def _as_text(name: str) -> str:
    """Plotly reads tags, and formulas between dollar signs."""
    return html.escape(printable(name), quote=False).replace("$", "&#36;")


def _image_as_png(image: Any) -> str:
    from matplotlib.image import imsave

    imsave(picture := io.BytesIO(), image, format="png")
    return base64.b64encode(picture.getvalue()).decode()
