"""Notebook 05's figures."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from IPython.display import Markdown
from numpy.typing import NDArray

from ... import plots
from ...plots.spans import phase_colours
from .common import BESIDE, axes, bars, paired_bars, panels, recorded

Place = tuple[int, int]


def step(
    pieces: Sequence[NDArray[Any]], i: int, row: int, parts: NDArray[Any], cost: float
) -> None:
    """A proposal to flip variable `i`, whose row of the matrix lies in that `row` of PEs."""
    (rows, columns), places = parts.shape, list(np.ndindex(parts.shape))
    axs = iter(panels(2, 3, (9.5, min(7.0, 1.2 + 5.4 * rows / columns))))
    sums = parts[:, ::-1].cumsum(axis=1)[:, ::-1]
    totals, state = sums[::-1, 0].cumsum()[::-1], np.concatenate(pieces)
    state[i] ^= cost < 0
    ends = np.cumsum([len(piece) for piece in pieces])[:-1]
    before, after = (
        [f"s={''.join(map(str, p))}" for p in s] for s in (pieces, np.split(state, ends))
    )

    def panel(title: str, phase: str, words: dict[Any, str], arrows: Sequence[Any]) -> None:
        _mesh(next(axs), (rows, columns), title, phase_colours((), [phase])[phase], words, arrows)

    along_top = [((0, x), (0, x + 1)) for x in range(columns - 1)]
    top = {(0, x): f"{before[x]}\ni={i}" for x in range(columns)}
    panel("2. The position goes along the top", "broadcast", top, along_top)
    down = [((y, x), (y + 1, x)) for y, x in places if y < rows - 1]
    panel(
        "3. State and position go down", "broadcast", {(y, x): top[0, x] for y, x in places}, down
    )
    own = {(row, x): _number(parts[row, x]) for x in range(columns)}
    panel(f"4. The owners of row {i} compute parts", "ΔE", own, [])
    left = [((y, x), (y, x - 1)) for y, x in places if x]
    panel(
        "4. The parts are summed along x", "reduction", {p: _number(sums[p]) for p in places}, left
    )
    up = [((y, 0), (y - 1, 0)) for y in range(1, rows)]
    panel("5. And then along y", "reduction", {(y, 0): _number(totals[y]) for y in range(rows)}, up)
    verdict = f"6. ΔE = {_number(cost)} is {'accepted' if cost < 0 else 'refused'}"
    panel(verdict, "update", {(0, x): after[x] for x in range(columns)}, along_top)


def _number(value: Any) -> str:
    return f"{value:+.2f}".replace("-", "−") if value else "0"


def _mesh(
    ax: Any, shape: Place, title: str, colour: str, words: dict[Place, str], arrows: Sequence[Any]
) -> None:
    """The PEs that have `words` are at work."""
    ax.set(xlim=(-0.5, shape[1] - 0.5), ylim=(shape[0] - 0.5, -0.5), aspect="equal")
    ax.set_title(title, loc="left", fontsize=10)
    ax.axis("off")
    for y, x in np.ndindex(shape):
        look = {"color": colour, "alpha": 0.35} if (y, x) in words else {"color": "0.93"}
        ax.fill_between([x - 0.36, x + 0.36], y - 0.36, y + 0.36, linewidth=0, **look)
        size = min(9, 36 / max(shape))
        ax.text(x, y, words.get((y, x), ""), ha="center", va="center", fontsize=size)
    for start, end in np.array(arrows, float).reshape(-1, 2, 2)[:, :, ::-1]:
        inset = 0.34 * (end - start)
        arrow = {"arrowstyle": "-|>", "color": "black", "shrinkA": 0, "shrinkB": 0}
        ax.annotate("", end - inset, start + inset, arrowprops=arrow)


def timeline(run: Any, title: str, window: tuple[float, float] | None = None) -> Any:
    """The title goes on to name the run's mesh, and whether its times are modelled."""
    ax, shape = plots.timeline(run.trace, window=window), " × ".join(map(str, run.tile_bytes.shape))
    kind = "ranks (measured)" if run.trace.unit == "s" else "PEs (modelled)"
    ax.set_title(f"{title}, on {shape} {kind}", loc="left")
    return ax


def random_shares(prices: NDArray[Any], shares: Mapping[Place, Any], assumed: float) -> None:
    title = "Time spent drawing random numbers (modelled)"
    ax = axes("assumed cycles for a random number", "share of a step (%)", title, size=(9, 3.4))
    for (rows, columns), each in shares.items():
        ax.semilogx(prices, 100 * np.array(each), label=f"{rows} × {columns} PEs")
    ax.axvline(assumed, color="0.5", linestyle=":", label="our assumption")
    ax.legend(**BESIDE)


def beside_the_wafer(sizes: Sequence[int], cycles: Mapping[str, Any]) -> None:
    ax = axes("cycles a step", "", "The article's two runs", size=(9, 3))
    paired_bars(ax, [f"n = {n:,}" for n in sizes], cycles, "{:,.0f}")


def prediction(measured: Any, predicted: Any, clock_hz: float) -> None:
    ax = plots.step_times({"ranks": measured, "PEs": predicted})
    error = predicted.elapsed / clock_hz / measured.elapsed - 1
    ax.set(xlabel="sweep")
    ax.set_title(f"A size that was not fitted: the model is off by {error:+.0%} in all", loc="left")


def designs(runs: Mapping[str, Any]) -> None:
    cycles = {name: run.elapsed / run.proposals for name, run in runs.items()}
    facts = [
        f"{cycles[name]:.0f}; energy {run.value:,.0f}; {run.tile_bytes.max():,} bytes a PE"
        for name, run in runs.items()
    ]
    bars(cycles, facts, "cycles a proposal", "The designs (modelled)")


def recorded_wafer() -> Any:
    (wafer,) = recorded("tiled")["wafer"]
    return Markdown(f"""
| | CS-2 (published) | Two CPU cores (recorded) |
|---|--:|--:|
| Proposals | 67,108,864 | {wafer["proposals"]:,} |
| Search | 2,037 s | {wafer["timings"]["anneal"]:.0f} s |
| In all | 3,149 s | {wafer["seconds"]:.0f} s |
| Energy | -4,111,129 | {wafer["value"]:,.0f} |
| Peak memory | | {wafer["peak_gib"]:.1f} GiB |
| Share of the measured memory bandwidth | | {wafer["share_of_bandwidth"]:.0%} |
""")
