"""Notebook 08's figures."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ... import plots
from .common import BESIDE, BLUE, ORANGE, axes, panels

_TRUTH = {"color": "black", "linestyle": ":"}


def chains(energies: NDArray[Any], truth: float) -> None:
    ax = axes("sweep", "energy of a spin", "Three of the chains")
    ax.plot(energies[:3, :600].T, linewidth=0.8)
    ax.axhline(truth, label="the exact mean", **_TRUTH)
    ax.legend()


def error_bars(means: NDArray[Any], widths: Mapping[str, NDArray[Any]], truth: float) -> None:
    axs = panels(1, len(widths), (10, 3.2), sharey=True)
    for ax, (name, width) in zip(axs, widths.items(), strict=True):
        covers = np.abs(means - truth) < width
        for chosen, colour in (covers, BLUE), (~covers, ORANGE):
            ax.errorbar(np.flatnonzero(chosen), means[chosen], width[chosen], fmt=".", color=colour)
        ax.axhline(truth, **_TRUTH)
        ax.set_title(
            f"Bars from {name}: {covers.sum()} of {len(means)} cover the truth", loc="left"
        )
        ax.set_xlabel("experiment")
    axs[0].set_ylabel("mean energy of a spin")


def samples(drawn: Sequence[Any], misses: Sequence[float], exact: Callable[[float], float]) -> None:
    energy, miss, thinning = panels(1, 3, (11, 3.2))
    temperatures, spins = [each.temperature for each in drawn], drawn[0].states.shape[1]
    fine = np.linspace(min(temperatures), max(temperatures), 100)
    energy.plot(fine, [exact(t) for t in fine], color="black", linewidth=1, label="exact")
    energy.plot(temperatures, [each.values.mean() / spins for each in drawn], "o", label="sampled")
    energy.set(xlabel="temperature", ylabel="mean energy of a spin")
    energy.legend(frameon=False)
    miss.plot(temperatures, misses, "o")
    miss.axhspan(-2, 2, color="0.92")
    miss.set(xlabel="temperature", ylabel="miss, in standard errors")
    miss.update_datalim([(fine[0], -4), (fine[0], 4)])
    miss.autoscale_view()
    thinning.semilogy(temperatures, [each.thin for each in drawn], "o-")
    thinning.set(xlabel="temperature", ylabel="sweeps for each sample")


def spins(drawn: Any, side: int) -> Any:
    axs = panels(1, 3, (8, 2.9))
    for ax, state in zip(axs, drawn.states[:: len(drawn.states) // 3], strict=False):
        ax.imshow(state.reshape(side, side), cmap="Greys", vmin=-1.3, vmax=1.6)
        ax.set_axis_off()
    axs[0].set_title(f"Three samples at T = {drawn.temperature:g}", loc="left")
    return axs[0]


def single_runs(cuts: Mapping[int, Sequence[float]], best: float) -> None:
    ax = axes("seed", "cut", "One run each: who wins?", size=(8, 3))
    for (sweeps, values), marker in zip(cuts.items(), "os", strict=True):
        ax.plot(values, marker, fillstyle="none", label=f"{sweeps} sweeps")
    ax.axhline(best, label="best known", **_TRUTH)
    ax.legend(**BESIDE)


def run_lengths(lengths: NDArray[Any], chances: NDArray[Any], needed: NDArray[Any]) -> None:
    left, right = panels(1, 2, (10, 3))
    left.semilogx(lengths, 100 * chances, "o-")
    left.set(xlabel="sweeps in a run", ylabel="runs that succeed (%)")
    right.plot(lengths[chances > 0], needed[chances > 0], "o-")
    right.set(xlabel="sweeps in a run", ylabel="sweeps to solution", xscale="log", yscale="log")


def resumed(result: Any) -> None:
    ax = plots.history(result)
    ax.axvline(result.history[-1, 0] - result.seconds, color="black", linestyle=":")
    ax.set(xscale="linear", xlabel="seconds of both calls")
    ax.set_title("Before and after the kill (dotted)", loc="left")


def tour(cities: NDArray[Any], result: Any, ranks: int) -> None:
    ax = axes("x", "y", f"A tour of length {result.value:.3f}, from {ranks} ranks", (4.5, 4.5))
    ax.plot(*cities[np.append(result.state, result.state[0])].T, ".-")
