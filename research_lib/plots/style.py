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
    """A new figure's Axes. It leaves matplotlib's global settings alone."""
    ax: Axes
    _, ax = need("matplotlib.pyplot", extra="plots").subplots(figsize=size, layout="constrained")
    ax.set_prop_cycle(color=COLOURS)
    ax.set(xlabel=xlabel, ylabel=ylabel, axisbelow=True)
    ax.set_title(title, loc="left")
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="0.92")
    return ax


def legend(ax: "Axes", keys: Iterable[Any], names: Iterable[object], **look: Any) -> None:
    """A legend of users' names, which stay text whatever they hold."""
    for text in ax.legend(list(keys), list(map(printable, names)), **look).get_texts():
        text.set_parse_math(False)
