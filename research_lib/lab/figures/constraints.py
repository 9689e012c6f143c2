"""Notebook 07's figures."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .common import BESIDE, BLACK, BLUE, GREEN, ORANGE, PINK, RED, SKY, axes, panels

Bit = tuple[str, int, str]
_SHIFT_LOOKS = {"early": (ORANGE, BLACK), "late": (SKY, BLACK), "night": ("#1B2A49", "white")}


def roster(bits: Collection[Bit], title: str, marked: Collection[Bit] = ()) -> None:
    """A row for each nurse and a column for each day. Cells with a `marked` bit get a frame."""
    nurses = sorted({nurse for nurse, _, _ in bits})
    days = sorted({day for _, day, _ in bits})
    ax = axes("day", "", title, size=(7.6, 3.3))
    ax.grid(False)
    for nurse, day, shift in bits:
        y, (fill, ink) = nurses.index(nurse), _SHIFT_LOOKS.get(shift, ("0.95", "0.45"))
        frame = RED if (nurse, day, shift) in marked else "none"
        ax.bar(day, 0.86, 0.9, y - 0.43, color=fill, edgecolor=frame, linewidth=2.5)
        ax.text(day, y, shift, color=ink, ha="center", va="center", fontsize=8)
    for y, nurse in enumerate(nurses):
        worked = sum(who == nurse and shift != "off" for who, _, shift in bits)
        ax.text(days[-1] + 0.65, y, f"{worked} shifts", va="center", fontsize=9)
    ax.set(xticks=days, xlim=(days[0] - 0.55, days[-1] + 0.55), ylim=(len(nurses) - 0.45, -0.55))
    ax.set_yticks(range(len(nurses)), nurses)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)


def weight_scan(runs: Sequence[Any], direct: Sequence[Any]) -> None:
    """Each run has a `cost` and a count of `broken` rules, and each of `runs` a `weight`."""
    above, below = panels(2, 1, (7.6, 5), sharex=True)
    for is_feasible, label, marker, colour in [
        (False, "penalties: breaks rules", "x", RED),
        (True, "penalties: feasible", "o", BLUE),
    ]:
        look = {"marker": marker, "color": colour, "alpha": 0.7}
        chosen = [run for run in runs if (run.broken == 0) == is_feasible]
        weights = [run.weight for run in chosen]
        above.scatter(weights, [run.broken for run in chosen], label=label, **look)
        below.scatter(weights, [run.cost for run in chosen], **look)
    line = {"color": GREEN, "zorder": 0.9, "label": "constraints as they are\n(the worst run)"}
    above.axhline(max(run.broken for run in direct), **line)
    below.axhline(max(run.cost for run in direct), **line)
    above.set_title("Each mark is one run", loc="left")
    above.set(ylabel="rules broken")
    above.legend(**BESIDE)
    below.set(xscale="log", xlabel="weight of the penalties", ylabel="cost", ylim=(0, None))
    ticks = sorted({run.weight for run in runs})
    below.set_xticks(ticks, map(str, ticks))
    below.minorticks_off()


def barrier(
    energies: Mapping[float, Mapping[frozenset[Bit], float]],
    paths: Mapping[float, Sequence[frozenset[Bit]]],
) -> None:
    """A panel for each weight: every state's energy, and a path between the feasible two."""
    axs = panels(1, len(energies), (9.5, 3.8))
    for ax, (weight, energy) in zip(axs, energies.items(), strict=True):
        path = paths[weight]
        place = {state: (len(state ^ path[0]), height) for state, height in energy.items()}
        for a, b in combinations(energy, 2):
            if len(a ^ b) == 1:
                ax.plot(*zip(place[a], place[b], strict=True), color="0.8", linewidth=0.8)
        route = np.array([place[state] for state in path])
        ax.plot(*route.T, color=BLUE, linewidth=2, label="the lowest way across")
        ax.plot(*np.array([*place.values()]).T, "x", color=RED, label="breaks a rule")
        ax.plot(*route[[0, -1]].T, "o", color=GREEN, markersize=10, label="feasible")
        ax.set(xlabel="flips away from the dearer roster", xticks=range(len(path)), ylim=(0, None))
        ax.set_title(f"Weight {weight}", loc="left")
        ax.grid(False)
    axs[0].set(ylabel="energy: cost + weight × penalty")
    axs[-1].legend(**BESIDE)


def weights(log: Sequence[Any]) -> None:
    """Each entry has `weights` by rule, whose name begins with its kind, and the `broken` ones."""
    above, below = panels(2, 1, (7.6, 5), sharex=True, height_ratios=[3, 1.2])
    times_broken = Counter(name for entry in log for name in entry.broken)
    colours, shown = iter((BLUE, ORANGE, PINK, BLACK, SKY)), set()
    for name, _ in times_broken.most_common():
        look: dict[str, Any] = {"color": "0.87", "linewidth": 0.6, "zorder": 1}
        if name[0] not in shown:
            shown.add(name[0])
            look = {"color": next(colours), "linewidth": 2, "label": ", ".join(map(str, name))}
        above.plot([entry.weights[name] for entry in log], **look)
    above.plot([], color="0.87", label="other rules")
    above.set_title("The rules' weights. In colour: the most often broken of each kind", loc="left")
    above.set(yscale="log", ylabel="weight")
    above.yaxis.set_minor_formatter("")
    above.grid(False)
    above.yaxis.set_major_formatter("{x:g}")
    above.legend(**BESIDE)
    counts = np.array([len(entry.broken) for entry in log])
    feasible = np.flatnonzero(counts == 0)
    below.plot(counts, color="0.4", linewidth=1)
    below.plot(feasible, counts[feasible], "o", color=GREEN, markersize=4, label="feasible")
    below.set(xlabel="sweep", ylabel="rules broken")
    below.legend(**BESIDE)


def tours(cities: NDArray[Any], orders: Mapping[str, Sequence[int]], compare: bool = False) -> None:
    """A panel for each tour. `compare` numbers the cities, and marks the legs that differ."""
    axs = panels(1, len(orders), (3.2 * len(orders), 2.3 if compare else 3.4))
    legs = [{frozenset((t[k - 1], t[k])) for k in range(len(t))} for t in orders.values()]
    for ax, title, own in zip(axs, orders, legs, strict=True):
        for leg in own:
            differs = compare and not all(leg in other for other in legs)
            look = {"color": RED, "linewidth": 2.5} if differs else {"color": BLUE, "linewidth": 1}
            ax.plot(*cities[list(leg)].T, **look)
        ax.plot(*cities.T, "o", color=BLACK, markersize=14 if compare else 2.5, clip_on=False)
        for k, (x, y) in enumerate(cities if compare else []):
            ax.text(x, y, k, color="white", ha="center", va="center", fontsize=9)
        ax.set_title(title, fontsize=10, pad=10)
        ax.set(aspect="equal")
        ax.axis("off")


def costs(found: Mapping[str, Sequence[float]]) -> None:
    ax = axes("cost of the best feasible roster", "", "Each mark is one run", size=(7.6, 2.6))
    for label, each in found.items():
        ax.plot(each, [label] * len(each), "o", alpha=0.6)
    ax.margins(y=0.12)
    ax.invert_yaxis()
