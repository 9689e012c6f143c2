"""Figures of self-play runs."""

import os
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import selfplay
from .._support.extras import need
from .._support.text import printable
from .style import COLOURS, axes, legend

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

    from ..selfplay import Payoff, Run

    OneRun = Run | str | os.PathLike[str] | Iterable[Mapping[str, Any]]

Rows = list[Mapping[str, Any]]

_ALONG = {
    "epoch": "epoch",
    "seconds": "training time (s)",
    "games": "games played",
    "steps": "steps played",
    "samples": "moves learned from",
}
_MOST_NUMBERS = 14  # a table of more players has no room for a number in each cell
_DASHES = ("-", "--", ":", "-.", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 4)))


def learning_curves(
    run: "OneRun | Iterable[OneRun] | Mapping[Any, OneRun]",
    ax: "Axes | None" = None,
    *,
    x: str = "epoch",
) -> "Axes":
    """The score against each evaluation opponent, with its 95% band.

    Parameters
    ----------
    run : selfplay.Run, path or list of dict
        A run, its folder or its metrics. Or several, in a list or by name in a dict: each run then
        has a colour, and each opponent a kind of line.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure.
    x : {"epoch", "seconds", "games", "steps", "samples"}, default "epoch"
        What runs along the horizontal axis.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from research_lib import plots, selfplay
    >>> config = selfplay.Config("tictactoe", games_per_epoch=16, eval_every=1)
    >>> run = selfplay.train(config, "run", epochs=2, progress=False)
    >>> plots.learning_curves(run, x="games").lines[0].get_xdata().tolist()
    [16.0, 32.0]
    """
    if x not in _ALONG:
        raise ValueError(f"x must be one of {', '.join(_ALONG)}, not {x!r}")
    runs = [(name, _curves(name, rows, x)) for name, rows in _named_metrics(run)]
    alone = runs[0][0] is None
    if ax is None:
        ax = axes(_ALONG[x], "share of opponents beaten", size=(7 if alone else 8.5, 3.4))
    if alone:
        lines = [_draw(ax, curve, 0.2) for curve in runs[0][1].values()]
        legend(ax, lines, runs[0][1], title="against", loc="lower right")
    else:
        opponents = dict.fromkeys(opponent for _, curves in runs for opponent in curves)
        dashes, colours = dict(zip(opponents, cycle(_DASHES))), _colours(len(runs))
        for (_, curves), colour in zip(runs, colours, strict=True):
            for opponent, curve in curves.items():
                _draw(ax, curve, 0.3 / len(runs), color=colour, linestyle=dashes[opponent])
        line = need("matplotlib.lines", extra="plots").Line2D
        keys = [line([], [], color=colour, linewidth=4) for colour in colours]
        keys += [line([], [], color="0.3", linestyle=dash) for dash in dashes.values()]
        labels = [name for name, _ in runs] + [f"against {name}" for name in opponents]
        columns = -(-len(keys) // 13)
        legend(
            ax, keys, labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, ncols=columns
        )
    ax.set_ylim(-0.02, 1.02)
    if x == "epoch":
        ax.locator_params(axis="x", integer=True)
    return ax


def _named_metrics(given: Any) -> Sequence[tuple[object, Rows]]:
    """The name is None for a run that came alone."""
    if isinstance(given, Mapping) and given:
        return [(str(name), _metrics(run)) for name, run in given.items()]
    if _is_run_or_folder(given) or not isinstance(given, Iterable):
        return [(None, _metrics(given))]
    items = list(given)
    if all(isinstance(item, Mapping) for item in items):
        return [(None, items)]
    return list(zip(_names(items), map(_metrics, items), strict=True))


def _is_run_or_folder(given: Any) -> bool:
    return isinstance(given, str | os.PathLike) or hasattr(given, "metrics")


def _metrics(run: Any) -> Rows:
    if isinstance(run, str | os.PathLike):
        run = selfplay.Run(run)
    rows = getattr(run, "metrics", run)
    rows = list(rows) if isinstance(rows, Iterable) else None
    if rows is not None and all(isinstance(row, Mapping) for row in rows):
        return rows
    raise ValueError(f"run must be a selfplay.Run, its folder or its metrics, not {run!r:.60}")


def _names(runs: list[Any]) -> list[str]:
    """The shortest ends of their folders that tell them apart, or else their numbers."""
    folders = [getattr(run, "folder", run) for run in runs]
    if all(isinstance(folder, str | os.PathLike) for folder in folders):
        paths = [Path(folder).absolute().parts for folder in folders]
        for length in range(1, max(map(len, paths))):
            if len(set(names := ["/".join(parts[-length:]) for parts in paths])) == len(runs):
                return names
    return [f"run {number}" for number in range(1, len(runs) + 1)]


def _curves(name: object, rows: Rows, x: str) -> dict[str, list[list[float]]]:
    """By opponent: points of x, mean, low and high."""
    which, curves = "" if name is None else f"{name}: ", dict[str, list[list[float]]]()
    try:
        for row in rows:
            for opponent, score in (row.get("evaluation") or {}).items():
                point = row[x], score["mean"], score["low"], score["high"]
                curves.setdefault(opponent, []).append(list(map(float, point)))
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise ValueError(f"{which}these are not the metrics of a run ({error!r})") from error
    if not curves:
        raise ValueError(
            f"{which}there is no evaluation yet: train for longer, or lower eval_every"
        )
    return curves


def _draw(ax: "Axes", curve: list[list[float]], shade: float, **style: Any) -> "Line2D":
    along, mean, low, high = np.transpose(curve)
    [line] = ax.plot(along, mean, marker="o" if len(curve) < 30 else "", markersize=3, **style)
    ax.fill_between(along, low, high, color=line.get_color(), alpha=shade, linewidth=0)
    return line


def _colours(count: int) -> Sequence[Any]:
    if count <= len(COLOURS):
        return COLOURS[:count]
    return list(need("matplotlib", extra="plots").colormaps["turbo"](np.linspace(0, 1, count)))


def _players(payoff: "Payoff") -> list[str]:
    if not hasattr(payoff, "names"):
        raise ValueError(f"payoff must be one result of selfplay.payoff, not {payoff!r:.60}")
    return list(map(printable, payoff.names))


def payoff_table(payoff: "Payoff", ax: "Axes | None" = None) -> "Axes":
    """A heat map: blue where the row's agent beats the column's, red where it loses.

    Parameters
    ----------
    payoff : selfplay.Payoff
        As ``selfplay.payoff`` gives it.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from research_lib import plots, selfplay
    >>> ax = plots.payoff_table(selfplay.payoff("tictactoe", ["random", "perfect"]))
    >>> [label.get_text() for label in ax.get_xticklabels()]
    ['random', 'perfect']
    """
    names = _players(payoff)
    scores, count = payoff.scores, len(names)
    if ax is None:
        side = min(2.2 + 0.42 * count, 8)
        ax = axes("opponent", "player", size=(side + 1.3, side))
    image = ax.imshow(
        np.ma.array(scores, mask=np.eye(count, dtype=bool)), cmap="RdBu", vmin=0, vmax=1
    )
    ax.figure.colorbar(image, ax=ax, label="player's win rate", shrink=0.8)
    ax.set_xticks(range(count), names, rotation=45, ha="right", parse_math=False)
    ax.set_yticks(range(count), names, parse_math=False)
    ax.grid(False)
    for (row, column), score in np.ndenumerate(scores):
        if row != column and count <= _MOST_NUMBERS:
            colour = "white" if abs(score - 0.5) > 0.3 else "black"
            ax.text(column, row, f"{score:.2f}", ha="center", va="center", color=colour, size=8)
    return ax


def ratings(payoff: "Payoff", ax: "Axes | None" = None) -> "Axes":
    """Each agent's rating as a bar, the strongest at the top.

    Parameters
    ----------
    payoff : selfplay.Payoff
        As ``selfplay.payoff`` gives it.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from research_lib import plots, selfplay
    >>> ax = plots.ratings(selfplay.payoff("tictactoe", ["perfect", "random"]))
    >>> ax.get_yticklabels()[-1].get_text()
    'perfect'
    """
    ranked = sorted(
        zip(_players(payoff), payoff.ratings.values(), strict=True), key=lambda item: item[1]
    )
    if ax is None:
        ax = axes("rating (Elo scale, mean 0)", "", size=(7, min(1.2 + 0.28 * len(ranked), 9)))
    bars = ax.barh(range(len(ranked)), [rating for _, rating in ranked], color=COLOURS[0])
    ax.bar_label(bars, fmt="%.0f", padding=3, size=8)
    ax.set_yticks(range(len(ranked)), [name for name, _ in ranked], parse_math=False)
    ax.margins(x=0.1)
    return ax
