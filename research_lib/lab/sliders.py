"""A slider over a picture, of which a saved notebook keeps the last."""

import base64
import inspect
from collections.abc import Callable, Iterable
from typing import Any

from .._support.extras import need


def slider(draw: Callable[[Any], Any], values: Iterable[Any], start: Any = None) -> None:
    """Show a slider, and under it what `draw` makes of the slider's value.

    The picture is an ordinary output, so it stays when there is no kernel. It needs the
    ``explore`` extra.

    Parameters
    ----------
    draw : callable
        Takes one value, and returns matplotlib's axes or anything else that a notebook can show.
        The name of its parameter labels the slider.
    values : iterable
        The slider's positions.
    start : optional
        The value to begin with, by default the first. If it is not among `values`, it joins them.

    Examples
    --------
    >>> from research_lib import lab, plots
    >>> def wave(periods):
    ...     ax = plots.axes("step", "height")
    ...     ax.plot([0, 1, 0, -1] * periods)
    ...     return ax
    >>> lab.slider(wave, range(1, 9), start=3)  # doctest: +SKIP
    """
    options = list(values)
    if not options:
        raise ValueError("values is empty")
    if start is not None and start not in options:
        options = sorted([*options, start])
    widget = need("ipywidgets", "explore").SelectionSlider(
        options=options,
        value=options[0] if start is None else start,
        description=next(iter(inspect.signature(draw).parameters), "").replace("_", " "),
        continuous_update=False,
        style={"description_width": "initial"},
        layout={"width": "40em", "max_width": "95%"},
    )
    first, display = _picture(draw(widget.value)), need("IPython.display", "explore").display
    display(widget._repr_mimebundle_() | {"text/plain": "Run this cell for its slider."}, raw=True)
    shown = display(first, display_id=True)

    def redraw(change: Any) -> None:
        try:
            shown.update(_picture(draw(change.new)))
        except Exception as error:  # JupyterLab would put it in a log that few people open
            shown.update({"text/plain": f"{type(error).__name__}: {error}"}, raw=True)

    widget.observe(redraw, "value")


def _picture(drawn: Any) -> Any:
    pyplot = need("matplotlib.pyplot", "explore")
    if isinstance(drawn, pyplot.Axes | pyplot.Figure):
        pyplot.close(drawn := drawn.figure)  # or the cell's end would show it again
    elif hasattr(drawn, "_repr_svg_"):  # JupyterLab hides plain SVG until a notebook is trusted
        encoded = base64.b64encode(drawn._repr_svg_().encode()).decode()
        picture = f'<img alt="" src="data:image/svg+xml;base64,{encoded}">'
        return need("IPython.display", "explore").HTML(picture)
    return drawn
