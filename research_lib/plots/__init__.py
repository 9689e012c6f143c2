"""Figures in one style. Each function returns matplotlib Axes, and draws on `ax` if given one."""

from .annealing import cut, history
from .selfplay import learning_curves, payoff_table, ratings
from .style import COLOURS, axes
from .tiles import tile_layout, utilisation
from .traces import phase_totals, timeline

__all__ = [
    "COLOURS",
    "axes",
    "cut",
    "history",
    "learning_curves",
    "payoff_table",
    "phase_totals",
    "ratings",
    "tile_layout",
    "timeline",
    "utilisation",
]
