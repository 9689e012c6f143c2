"""What the notebooks' figures share."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ... import plots
from ..files import data

BLUE, ORANGE, GREEN, RED, PINK, SKY, BLACK = plots.COLOURS
BESIDE = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
BELOW = {"loc": "outside lower center", "ncols": 3, "frameon": False}


def recorded(topic: str) -> Any:
    return json.loads(data(f"benchmarks/{topic}.json").read_bytes())


def axes(xlabel: str, ylabel: str, title: str = "", size: tuple[float, float] = (7, 3.4)) -> Any:
    return plots.axes(xlabel, ylabel, title, size)


def panels(rows: int, columns: int, size: tuple[float, float], **shared: Any) -> list[Any]:
    """Several axes in the style of `plots.axes`."""
    first = axes("", "", size=size)
    figure = first.figure
    first.remove()
    axs = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for ax in axs:
        ax.set_prop_cycle(color=plots.COLOURS)
        ax.set(axisbelow=True)
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(color="0.92")
    return axs


def bars(
    values: Mapping[str, float], texts: Sequence[str], xlabel: str, title: str, **look: Any
) -> Any:
    """From the top down, with a text after each."""
    ax = axes(xlabel, "", title, size=(8, 1.2 + 0.35 * len(values)))
    ax.bar_label(ax.barh(list(values), list(values.values()), **look), texts, padding=4)
    ax.margins(x=0.03 * max(map(len, texts)))
    ax.invert_yaxis()
    return ax


def paired_bars(ax: Any, names: Sequence[str], series: Mapping[str, Any], number: str) -> None:
    """A group for each name, with a bar from each series."""
    height, rows = 0.8 / len(series), np.arange(len(names))
    for k, (label, values) in enumerate(series.items()):
        drawn = ax.barh(rows + height * k, values, 0.93 * height, label=label)
        ax.bar_label(drawn, fmt=number, fontsize=8, padding=3)
    ax.set_yticks(rows + 0.4 - height / 2, names)
    ax.margins(x=0.12)
    ax.invert_yaxis()
    ax.legend(**BESIDE)


def medians(samples: Mapping[str, Sequence[float]], xlabel: str, title: str, number: str) -> None:
    """For a job alone, contending and with the pause: a bar for the median, and a dot for each."""
    ax, middles = axes(xlabel, "", title, (7, 2.2)), [np.median(x) for x in samples.values()]
    labels = [f"{case}: {number.format(x)}" for case, x in zip(samples, middles, strict=True)]
    ax.barh(labels, middles, color=[SKY, RED, GREEN])
    for row, each in enumerate(samples.values()):
        ax.plot(each, [row] * len(each), "k.", markersize=4)
    ax.invert_yaxis()
