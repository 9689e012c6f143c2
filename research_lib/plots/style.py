"""The look of every figure."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from .._support.extras import need
from .._support.text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000")


def axes(xlabel: str, ylabel: str, title: str = "", size: tuple[float, float] = (7, 3.4)) -> "Axes":
    """Start a figure in the style of the others, with `COLOURS`.

    It leaves matplotlib's global settings alone, and needs the ``plots`` extra.

    Parameters
    ----------
    xlabel, ylabel : str
        The labels of the two axes.
    title : str, default ""
        Shown above, at the left.
    size : tuple of float, default (7, 3.4)
        The figure's width and height, in inches.

    Returns
    -------
    matplotlib.axes.Axes
        The new figure's only axes.

    Examples
    --------
    >>> from research_lib import plots
    >>> ax = plots.axes("epoch", "loss")
    >>> (line,) = ax.plot([3, 2, 1.5])
    >>> line.get_color() == plots.COLOURS[0]
    True
    """
    ax: Axes
    _, ax = need("matplotlib.pyplot", extra="plots").subplots(figsize=size, layout="constrained")
    ax.set_prop_cycle(color=COLOURS)
    ax.set(xlabel=xlabel, ylabel=ylabel, axisbelow=True)
    ax.set_title(title, loc="left")
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="0.92")
    return ax


def legend(ax: "Axes", keys: Iterable[Any], names: Iterable[object], **look: Any) -> None:
    """A legend of users' names, in which a `$` starts no formula."""
    for text in ax.legend(list(keys), list(map(printable, names)), **look).get_texts():
        text.set_parse_math(False)
