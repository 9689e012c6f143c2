"""Draws docs/annealing.png, the README's picture, from the recorded annealing benchmark."""

import json
from pathlib import Path

import numpy as np

from research_lib import plots

ROOT = Path(__file__).parent.parent
SOLVERS = {"ours": "research_lib", "openjij": "OpenJij", "dwave-samplers": "dwave-samplers"}

recorded = json.loads((ROOT / "data/benchmarks/annealing.json").read_text())
rows = [row for row in recorded["speed"] if "problem" in row and row["target"] == "goal"]
title = "Time to within 0.1% of the best known answer, or closer (measured on two cores)"
ax = plots.axes("problem", "seconds (lower is better)", title, size=(9.5, 3.8))
for k, (solver, name) in enumerate(SOLVERS.items()):
    times = [row["build"][solver] + (row["solve"][solver] or np.inf) for row in rows]
    places = np.arange(len(rows)) + 0.28 * (k - 1)
    bars = ax.bar(places, np.minimum(times, recorded["cap"]), 0.26, label=name, log=True)
    labels = [f">{recorded['cap']:g}" if t == np.inf else f"{t:.2g}" for t in times]
    ax.bar_label(bars, labels, fontsize=8)
ax.set_xticks(range(len(rows)), [row["problem"].partition(".")[0] for row in rows])
ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
ax.figure.savefig(ROOT / "docs/annealing.png", dpi=110)
