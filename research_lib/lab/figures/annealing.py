"""Notebook 09's figures."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ... import plots
from .common import BESIDE, RED, SKY, axes, bars, paired_bars, recorded


def _names(states: NDArray[Any]) -> NDArray[Any]:
    return np.array(["".join(map(str, state)) for state in states])


def energies(states: NDArray[Any], values: NDArray[Any], is_stuck: NDArray[Any]) -> None:
    ax, names = axes("state", "energy", f"All {len(states)} states"), _names(states)
    ax.bar(names, values, color=SKY)
    ax.bar(names[is_stuck], values[is_stuck], color=RED, label="no single flip improves it")
    ax.tick_params(axis="x", labelsize=8)
    ax.legend()


def schedules(runs: Mapping[str, Sequence[Sequence[float]]]) -> None:
    ax = axes("sweep", "energy", "Each line is one run")
    for (name, curves), colour in zip(runs.items(), plots.COLOURS, strict=False):
        ax.plot(np.transpose(curves), color=colour, lw=1, alpha=0.7)[0].set_label(name)
    ax.legend(**BESIDE)


def visits(
    states: NDArray[Any], odds: NDArray[Any], visited: Mapping[str, Any], temperature: float
) -> Any:
    ax = axes("state", "share of visits", f"At a fixed temperature of {temperature:g}", (9, 3.2))
    ax.bar(_names(states), odds / odds.sum(), color="0.85", label="Boltzmann distribution")
    for (label, rows), marker in zip(visited.items(), "ox", strict=True):
        shares = (np.asarray(rows)[:, None] == states).all(axis=2).mean(axis=0)
        ax.plot(_names(states), shares, marker, label=label)
    ax.tick_params(axis="x", labelsize=8)
    ax.legend(**BESIDE)
    return ax


def acceptance(shares: NDArray[Any]) -> None:
    ax = axes("sweep", "proposals accepted (%)", f"{shares.mean():.1%} over the whole anneal")
    ax.plot(100 * shares)


def duration(seconds: float) -> str:
    return f"{seconds / 60:.0f} minutes" if seconds > 120 else f"{seconds:.3g} s"


def ladder(seconds: Mapping[str, float], title: str) -> None:
    bars(seconds, [*map(duration, seconds.values())], "seconds for one anneal", title, log=True)


def growth(seconds_by_edges: Mapping[int, float], title: str) -> None:
    edges, seconds = np.array([*seconds_by_edges.items()]).T
    ax = axes("edges", "seconds", title)
    ax.loglog(edges, seconds, "o-", label="measured")
    ax.loglog(edges, seconds[-1] * edges / edges[-1], ":", label="in proportion to edges")
    ax.legend()


def cuts(lengths: Sequence[int], series: Mapping[str, Sequence[float]]) -> None:
    ax = axes("sweeps", "cut (mean of 3 seeds)", "A random graph, with 64 replicas")
    for name, values in series.items():
        ax.semilogx(lengths, values, "o-", label=name)
    ax.legend()


def differences(places: Sequence[tuple[int, int]], differs: NDArray[Any]) -> None:
    picture = np.zeros(np.max(places, axis=0) + 1)
    picture[tuple(np.transpose(places))] = differs
    ax = axes("column", "row", "Where two anneals differ (dark)", size=(4, 4))
    ax.imshow(picture, cmap="Greys")
    ax.grid(False)


def methods(values: Mapping[str, float], best: float, title: str) -> None:
    gaps = {name: abs(value - best) for name, value in values.items()}
    bars(gaps, [f"{gap:g}" for gap in gaps.values()], "distance from the best value found", title)


def swaps(results: Mapping[int, Any]) -> None:
    ax = axes("temperature", "swaps accepted (%)", "Between neighbouring rungs")
    for rungs, result in results.items():
        between = np.sqrt(result.schedule[1:] * result.schedule[:-1])
        ax.plot(between, 100 * result.swap_rates, "o-", label=f"{rungs} rungs")
    ax.legend()


def recorded_tempering() -> None:
    rows = recorded("annealing")["tempering"]
    ax = axes("gap to the best known value (%)", "", "Recorded: the mean of three seeds", (7, 3.8))
    names = {"the race": "annealing", "tempering": "tempering"}
    gaps = {label: [max(row[key], 0) for row in rows] for label, key in names.items()}
    paired_bars(ax, [row["problem"].partition(".")[0] for row in rows], gaps, "{:.2f}")


def recorded_peers() -> None:
    record = recorded("annealing")
    rows = [row for row in record["speed"] if "problem" in row and row["target"] == "goal"]
    title = f"Recorded (a cross: not reached in {record['cap']:g} s)"
    ax = axes("seconds to the target", "", title)
    for solver, marker in ("ours", "o"), ("openjij", "s"), ("dwave-samplers", "^"):
        times = np.array([row["build"][solver] + (row["solve"][solver] or np.inf) for row in rows])
        places = np.arange(len(rows)) + 0.2 * (marker == "^")
        (line,) = ax.semilogx(times, places, marker, label=solver)
        capped = np.where(times == np.inf, record["cap"], np.nan)
        ax.semilogx(capped, places, "x", color=line.get_color())
    ax.set_yticks(range(len(rows)), [row["problem"].partition(".")[0] for row in rows])
    ax.invert_yaxis()
    ax.legend(**BESIDE)
