"""Notebook 04's figures."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ... import plots
from .common import BELOW, BESIDE, BLUE, RED, axes, bars, panels, recorded

_LARGE_POWER = 24


def inputs(dropped: NDArray[Any], p: float, at_inference: float) -> Any:
    title = f"p = {p:g}: dividing by q makes training agree with inference"
    ax, bins = axes("the unit's input", "masks", title), np.linspace(0, 2.5 * at_inference, 101)
    ax.hist(dropped, bins, alpha=0.8, label="dropped")
    ax.hist(dropped / (1 - p), bins, alpha=0.8, label="dropped, then divided by q")
    ax.axvline(at_inference, color="black", label="inference")
    ax.figure.legend(**BELOW)
    return ax


def steps(digit: NDArray[Any], masks: NDArray[Any], outputs: NDArray[Any]) -> None:
    """The first four of many masks and outputs, and the means of them all."""
    rows = [[digit] * 5, *([*each[:4], each.mean(axis=0)] for each in (masks, outputs))]
    tiles = [[np.pad(tile, 1, constant_values=np.nan) for tile in row] for row in rows]
    ax = axes("", "", "Palest is 0, darkest is 1/q", size=(7, 4.3))
    ax.imshow(np.block(tiles), cmap="Blues", vmin=0, vmax=masks.max())
    columns = [*(f"step {step}" for step in range(4)), f"mean of {len(masks):,}"]
    ax.set_xticks(4.5 + 10 * np.arange(5), columns)
    ax.set_yticks(4.5 + 10 * np.arange(3), ["input x", "mask m", "output y"])
    ax.tick_params(length=0)
    ax.set_frame_on(False)
    ax.grid(False)


def gradients(measured: NDArray[Any], right: NDArray[Any], wrong: NDArray[Any]) -> None:
    ax = axes("index of the input", "gradient of the loss", "Backward needs forward's own mask")
    ax.bar(range(len(measured)), measured, color="0.82", label="finite differences")
    ax.plot(right, "o", label="same mask")
    ax.plot(wrong, "x", color=RED, label="another mask")
    ax.figure.legend(**BELOW)


def times(milliseconds: Mapping[str, float], values: int, title: str) -> None:
    texts = [
        f"{ms:.3g} ms, {ms / milliseconds['copy']:.1f}× a copy" for ms in milliseconds.values()
    ]
    colours = ["0.6" if name == "copy" else BLUE for name in milliseconds]
    bars(milliseconds, texts, f"milliseconds for {values:,} values", title, color=colours)


def _recorded_rates(part: str, names: Sequence[str], title: str) -> list[Any]:
    """Returns the records of large arrays."""
    records = [each for each in recorded("dropout")[part] if "GB/s" in each]
    ax = axes("float32 values", "GB/s", title)
    for name in names:
        style = {"color": "0.4", "linestyle": "--"} if name == "copy" else {"marker": "."}
        rates = [each["GB/s"][name] for each in records]
        ax.loglog([2 ** each["power"] for each in records], rates, label=name, **style)
    ax.set_xscale("log", base=2)
    ax.yaxis.set_major_formatter("{x:g}")
    ax.legend()
    return [each for each in records if each["power"] >= _LARGE_POWER]


def recorded_ladder() -> None:
    print("Recorded on {device} with {cores} cores".format_map(recorded("dropout")))
    names = ["tuned", "plain Philox", "stored mask", "copy"]
    for each in _recorded_rates("ladder", names, "Arrays that stay on the device (recorded)"):
        print(
            f"2^{each['power']} values: the tuned kernel takes {each['tuned / copy']:.2f}× a "
            f"copy's time, and is {each['stored mask / tuned']:.0f}× as fast as the stored mask"
        )


def recorded_peers() -> None:
    names = ["ours", "NumPy", "PyTorch"]
    for each in _recorded_rates("host", names, "NumPy in, NumPy out (recorded)"):
        print(f"2^{each['power']} values: {each['PyTorch / ours']:.1f}× as fast as PyTorch")
    for peer, size in recorded("dropout")["host"][-1]["values from which a launch pays"].items():
        print(f"Against {peer}, a launch pays from {size:,} values")


def learning(runs: Mapping[float, NDArray[Any]]) -> None:
    """Each rate's array is by seed, by fifth epoch, by train or test, and by loss or error."""
    axs = panels(1, 2, (10, 3.3))
    for measure, (ax, label) in enumerate(zip(axs, ["loss", "digits misread (%)"], strict=True)):
        for colour, (rate, results) in zip(plots.COLOURS, runs.items(), strict=False):
            epochs = 5 * np.arange(1, results.shape[1] + 1)
            for part, (name, style) in enumerate([("train", "--"), ("test", "-")]):
                curves, look = results[:, :, part, measure], {"color": colour}
                ax.plot(epochs, curves.mean(axis=0), style, label=f"{name}, p = {rate}", **look)
                ax.fill_between(epochs, curves.min(0), curves.max(0), alpha=0.15, lw=0, **look)
        top = 2.5 * max(results[:, -1, 1, measure].mean() for results in runs.values())
        ax.set(xlabel="epoch", ylabel=label, ylim=(-top / 50, top))
    axs[0].set_title("The mean of the seeds, and their range", loc="left")
    axs[1].legend(**BESIDE)
