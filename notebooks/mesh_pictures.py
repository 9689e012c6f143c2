"""Draws one step of the mesh protocol for notebook 05, from the numbers that it is given."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from research_lib import plots

SENDING, COMPUTING, SUMMING, DECIDING = plots.COLOURS[1:5]
Place = tuple[int, int]


def _panel(
    ax: Any, title: str, colour: str, words: dict[Place, str], arrows: Sequence[tuple[Place, Place]]
) -> None:
    """A 3 x 3 mesh in which the PEs that have `words` are at work."""
    ax.set(xlim=(-0.5, 2.5), ylim=(2.5, -0.5), aspect="equal")
    ax.set_title(title, loc="left", fontsize=10)
    ax.axis("off")
    for y, x in np.ndindex(3, 3):
        look = {"color": colour, "alpha": 0.4} if (y, x) in words else {"color": "0.93"}
        ax.fill_between([x - 0.36, x + 0.36], y - 0.36, y + 0.36, linewidth=0, **look)
        ax.text(x, y, words.get((y, x), ""), ha="center", va="center", fontsize=9)
    for start, end in np.array(arrows, float).reshape(-1, 2, 2)[:, :, ::-1]:
        inset = 0.34 * (end - start)
        arrow = {"arrowstyle": "-|>", "color": "black", "shrinkA": 0, "shrinkB": 0}
        ax.annotate("", end - inset, start + inset, arrowprops=arrow)


def draw_step(s: NDArray[Any], i: int, parts: NDArray[Any], cost: float, accepted: bool) -> None:
    first = plots.axes("", "", size=(9.5, 6.6))
    figure = first.figure
    first.remove()
    panels = iter(figure.subplots(2, 3).flat)
    places, row = list(np.ndindex(3, 3)), i // 2
    after = s ^ (np.arange(6) == i) * accepted
    before, after = ([f"s = {a} {b}" for a, b in state.reshape(3, 2)] for state in (s, after))
    along_top = [((0, x), (0, x + 1)) for x in range(2)]
    sums = parts[:, ::-1].cumsum(axis=1)[:, ::-1]
    totals = sums[::-1, 0].cumsum()[::-1]

    def number(value: float) -> str:
        return f"{value:+.2f}".replace("-", "−") if value else "0"

    words = {(0, x): f"{before[x]}\ni = {i}" for x in range(3)}
    _panel(next(panels), "2. The position goes along the top", SENDING, words, along_top)
    words = {(y, x): words[0, x] for y, x in places}
    down = [((y, x), (y + 1, x)) for y, x in places if y < 2]
    _panel(next(panels), "3. State and position go down", SENDING, words, down)
    words = {(row, x): number(parts[row, x]) for x in range(3)}
    _panel(next(panels), f"4. The owners of row {i} compute parts", COMPUTING, words, [])
    words = {place: number(sums[place]) for place in places}
    left = [((y, x), (y, x - 1)) for y, x in places if x]
    _panel(next(panels), "4. The parts are summed along x", SUMMING, words, left)
    words = {(y, 0): number(totals[y]) for y in range(3)}
    up = [((y, 0), (y - 1, 0)) for y in (1, 2)]
    _panel(next(panels), "5. And then along y", SUMMING, words, up)
    words = {(0, x): after[x] for x in range(3)}
    verdict = f"6. ΔE = {number(cost)} is {'accepted' if accepted else 'refused'}"
    _panel(next(panels), verdict, DECIDING, words, along_top)
