"""Notebook 02's figures."""

from collections.abc import Mapping, Sequence
from typing import Any

from ... import plots
from ...trace import Trace
from .common import BESIDE, BLUE, GREEN, ORANGE, RED, axes, recorded

_FRAMES = [  # text, colour, whether it goes to the receiver, and a note on each side
    ("header with the object inside", GREEN, True, "send(small) returns at once", "recv() returns"),
    None,
    ("header: tag and sizes", BLUE, True, "send(large)", "recv() checks the size limit"),
    ("accept, or refuse", BLUE, False, "", "allocates, or uses out="),
    ("skeleton", ORANGE, True, "", ""),
    ("chunk: 16 MiB", ORANGE, True, "straight from the array", "straight into the array"),
    ("chunk: 16 MiB", ORANGE, True, "", ""),
    ("chunk: what remains", ORANGE, True, "", ""),
    ("commit, or withdraw", BLUE, True, "send returns", "recv returns"),
]


def arrivals(arrived: Mapping[str, Sequence[bool]], chunk: int) -> Any:
    """For each sender, whether a payload of 1, 2, 3... bytes arrived."""
    ax = axes("payload (bytes)", "", f"Chunks of {chunk} bytes: a cross fails to arrive", (9, 1.9))
    for row, each in enumerate(arrived.values()):
        for wanted, look in (True, {"marker": "o", "c": BLUE}), (False, {"marker": "x", "c": RED}):
            sizes = [size for size, ok in enumerate(each, 1) if ok == wanted]
            ax.scatter(sizes, [row] * len(sizes), **look)
    labels = [f"{name}: {sum(each)} of {len(each)}" for name, each in arrived.items()]
    ax.set_yticks(range(len(labels)), labels)
    ax.set(ylim=(len(labels) - 0.5, -0.5), xticks=range(0, len(each) + 1, max(chunk, 2)))
    return ax


def protocol() -> None:
    ax = axes("", "time (downwards, not to scale)", "The protocol", (8, 4.2))
    for row, frame in enumerate(_FRAMES):
        if frame:
            text, colour, is_sent, left, right = frame
            arrow = {"arrowstyle": "-|>" if is_sent else "<|-", "color": colour, "linewidth": 2}
            ax.annotate("", (1, row), (0, row), arrowprops=arrow)
            ax.text(0.5, row - 0.15, text, ha="center")
            ax.text(-0.03, row, left, ha="right", va="center", color="0.35")
            ax.text(1.03, row, right, va="center", color="0.35")
    ax.vlines([0, 1], -0.8, len(_FRAMES) - 0.5, color="black")
    ax.set(xlim=(-0.9, 1.9), ylim=(len(_FRAMES) - 0.5, -0.8), yticks=[])
    ax.set_xticks([0, 1], ["sender", "receiver"])
    ax.spines[:].set_visible(False)


def speeds(by_chunk: Mapping[int, float], peers: Mapping[str, float], mebibytes: int) -> None:
    ax = axes("chunk size", "GiB/s", f"An array of {mebibytes} MiB, measured now")
    ax.semilogx(by_chunk.keys(), by_chunk.values(), "o-", base=2, label="Channel")
    for (name, speed), colour in zip(peers.items(), plots.COLOURS[1:], strict=False):
        ax.axhline(speed, color=colour, linestyle="--", label=name)
    labels = [f"{n >> 20} MiB" if n >> 20 else f"{n >> 10} KiB" for n in by_chunk]
    ax.set(xticks=list(by_chunk), xticklabels=labels, ylim=(0, None))
    ax.legend(**BESIDE)


def recorded_speeds() -> None:
    record = recorded("transfer")["MPICH"]
    ax = axes("message size (bytes)", "GiB/s", f"Recorded on {record['library']}")
    for name in "Channel", "Send", "pkl5", "send", "Channel, reused":
        rows = [row for row in record["throughput"] if name in row["gib_per_s"]]
        sizes, rates = [row["bytes"] for row in rows], [row["gib_per_s"][name] for row in rows]
        ax.semilogx(sizes, rates, "o-", label=f"comm.{name}" if name.lower() == "send" else name)
    ax.legend(**BESIDE)
    for row in record["round_trips"]:
        times = ", ".join(f"{name} {value:.0f} µs" for name, value in row["microseconds"].items())
        print(f"round trip, {row['message']}: {times}")
    for name, percent in record["waiting"][0]["percent_of_a_core"].items():
        print(f"{name} takes {percent:.0f}% of a core while it waits")


def farm(trace: Trace) -> None:
    ax = plots.timeline(trace, phases=["search", "update", "broadcast", "measure", "prepare"])
    ax.set_title("The master, rank 0, and its workers", loc="left")


def agreement(history: Sequence[Any]) -> None:
    epochs = [row.epoch for row in history]
    ax = axes("epoch", "played move ranked first (%)", "Move agreement")
    ax.plot(epochs, [100 * row.train for row in history], "o-", label="training games")
    ax.plot(epochs, [100 * row.held_out for row in history], "o-", label="held-out games")
    level = 100 * history[0].held_out
    ax.axhline(level, color="0.5", linestyle="--", label="material only, held out")
    ax.set_xticks(epochs)
    ax.legend(frameon=False)
