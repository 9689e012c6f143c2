"""Notebook 03's figures."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ... import plots, selfplay
from .common import BESIDE, axes, panels, recorded

_MEASURES = {
    "openspiel:kuhn_poker": "Kuhn: exploitability (lower is better)",
    "openspiel:leduc_poker": "Leduc: exploitability (lower is better)",
    "hungry_geese": "Geese: score against the ten-minute net",
}


def policies(histories: Mapping[str, NDArray[Any]], exploitability: Callable[[Any], Any]) -> Any:
    axs = panels(len(histories), 1, (8, 0.6 + 1.9 * len(histories)), sharex=True)
    for ax, (title, history) in zip(axs, histories.items(), strict=True):
        ax.stackplot(range(len(history)), history.T, labels=["rock", "paper", "scissors"])
        ax.set(xlim=(0, len(history) - 1), ylim=(0, 1), ylabel="probability")
        first, last = exploitability(history[0]), exploitability(history[-30:]).mean()
        ax.set_title(f"{title}: exploitability goes from {first:.2f} to {last:.2f}", loc="left")
    axs[0].legend(reverse=True, **BESIDE)
    axs[-1].set(xlabel="round")
    return axs[0]


def exploitabilities(title: str, epochs: Sequence[int], curves: Mapping[str, Any]) -> None:
    ax = axes("epoch", "exploitability", title, size=(8.5, 3.2))
    for label, curve in curves.items():
        points = np.array([*zip(epochs, curve, strict=False)])
        ax.plot(*points[~np.isnan(points[:, 1])].T, label=label)
    ax.set_ylim(0)
    ax.legend(**BESIDE)


def seats(is_learner: NDArray[Any]) -> None:
    title = f"{1 - is_learner.mean():.0%} of all seats are opponents'"
    ax = axes("seats that are the learner's", "share of games", title, size=(5, 2.4))
    ax.bar(range(5), np.bincount(is_learner.sum(axis=1), minlength=5) / len(is_learner))


def priorities(weights: Mapping[str, Callable[[Any], Any]]) -> None:
    ax = axes("learner's win rate against the opponent, x", "relative weight", size=(6, 2.8))
    x = np.linspace(0, 1, 101)
    for label, weight in weights.items():
        ax.plot(x, weight(x) / weight(x).mean(), label=label)
    ax.legend()


def recorded_pools() -> None:
    axs = iter(panels(2, 3, (11, 4), sharex="col", sharey=True))
    for equal in "samples", "seconds":
        for column, (game, measure) in enumerate(_MEASURES.items()):
            ax, runs = next(axs), recorded("strength")["pools"]
            own = [one for one in runs if (one["game"], one["equal"]) == (game, equal)]
            for one, colour in zip(own, plots.COLOURS, strict=False):
                ax.barh(one["method"], one["agent"]["mean"], color=colour, alpha=0.4)
                ax.scatter(one["agent"]["by_seed"], [one["method"]] * 3, s=14, color=colour)
            ax.set_xlabel(measure if equal == "seconds" else "")
            ax.set_ylabel("" if column else f"equal {equal}")
    ax.invert_yaxis()


def recorded_strength() -> None:
    record = recorded("strength")
    for run in record["connectx"]:
        print("ConnectX after 5 minutes, against negamax:", selfplay.Score(**run["negamax"]))
    for run in record["geese"]:
        if run["opponent"] == "release":
            score = selfplay.Score(*(run[field] for field in selfplay.Score._fields))
            without = f"{run['net_alone']:.2f} without search"
            print(f"Geese after 10 minutes, against the ten-minute net: {score}; {without}")
