"""Figures of self-play runs."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .style import COLOURS, axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..selfplay import Payoff, Run

_ALONG = {
    "epoch": "epoch",
    "seconds": "training time (s)",
    "games": "games played",
    "steps": "steps played",
    "samples": "moves learned from",
}
_MOST_NUMBERS = 14


def learning_curves(
    run: "Run | Sequence[Mapping[str, Any]]", ax: "Axes | None" = None, *, x: str = "epoch"
) -> "Axes":
    """The score against each evaluation opponent, with its 95% band, from a run or its metrics."""
    if x not in _ALONG:
        raise ValueError(f"x must be one of {', '.join(_ALONG)}, not {x!r}")
    if isinstance(run, str) or not (isinstance(run, Sequence) or hasattr(run, "metrics")):
        raise ValueError(f"run must be a selfplay.Run or its metrics, not {run!r:.60}")
    metrics = run if isinstance(run, Sequence) else run.metrics
    rows = [row for row in metrics if row.get("evaluation")]
    if not rows:
        raise ValueError("there is no evaluation yet: train for longer, or lower eval_every")
    if ax is None:
        ax = axes(_ALONG[x], "share of opponents beaten")
    lines, names = [], list(rows[-1]["evaluation"])
    for name in names:
        along = [row[x] for row in rows]
        mean, low, high = (
            [r["evaluation"][name][k] for r in rows] for k in ("mean", "low", "high")
        )
        lines += ax.plot(along, mean, marker="o" if len(rows) < 30 else "", markersize=3)
        ax.fill_between(along, low, high, color=lines[-1].get_color(), alpha=0.2, linewidth=0)
    ax.set_ylim(-0.02, 1.02)
    for text in ax.legend(lines, names, title="against", loc="lower right").get_texts():
        text.set_parse_math(False)
    return ax


def payoff_table(payoff: "Payoff", ax: "Axes | None" = None) -> "Axes":
    """A heat map: blue where the row's agent beats the column's, red where it loses."""
    scores, count = payoff.scores, len(payoff.names)
    if ax is None:
        side = min(2.2 + 0.42 * count, 8)
        ax = axes("opponent", "player", size=(side + 1.3, side))
    image = ax.imshow(
        np.ma.array(scores, mask=np.eye(count, dtype=bool)), cmap="RdBu", vmin=0, vmax=1
    )
    ax.figure.colorbar(image, ax=ax, label="player's win rate", shrink=0.8)
    ax.set_xticks(range(count), payoff.names, rotation=45, ha="right", parse_math=False)
    ax.set_yticks(range(count), payoff.names, parse_math=False)
    ax.grid(False)
    for (row, column), score in np.ndenumerate(scores):
        if row != column and count <= _MOST_NUMBERS:
            colour = "white" if abs(score - 0.5) > 0.3 else "black"
            ax.text(column, row, f"{score:.2f}", ha="center", va="center", color=colour, size=8)
    return ax


def ratings(payoff: "Payoff", ax: "Axes | None" = None) -> "Axes":
    """Each agent's rating, the strongest at the top."""
    ranked = sorted(payoff.ratings.items(), key=lambda item: item[1])
    if ax is None:
        ax = axes("rating (Elo scale, mean 0)", "", size=(7, min(1.2 + 0.28 * len(ranked), 9)))
    bars = ax.barh(range(len(ranked)), [rating for _, rating in ranked], color=COLOURS[0])
    ax.bar_label(bars, fmt="%.0f", padding=3, size=8)
    ax.set_yticks(range(len(ranked)), [name for name, _ in ranked], parse_math=False)
    ax.margins(x=0.1)
    return ax
