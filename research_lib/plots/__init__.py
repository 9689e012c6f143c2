"""Figures in one style. All but `explore` return matplotlib Axes, and draw on `ax` if given one."""

from .annealing import cut, gaps, history
from .explorer import explore
from .selfplay import learning_curves, payoff_table, ratings
from .steps import critical_path, step_times
from .style import COLOURS, axes
from .tiles import tile_layout, utilisation
from .traces import phase_totals, timeline

__all__ = [
    "COLOURS",
    "axes",
    "critical_path",
    "cut",
    "explore",
    "gaps",
    "history",
    "learning_curves",
    "payoff_table",
    "phase_totals",
    "ratings",
    "step_times",
    "tile_layout",
    "timeline",
    "utilisation",
]
