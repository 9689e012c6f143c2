"""Shogi game records, and KKP/KPP evaluation tables learned from them. See docs/shogi.md."""

from .checkpoint import Epoch
from .learning import Result, learn, load
from .records import Game, Games, read
from .streaming import learn_from_files
from .tables import Tables, Variation

__all__ = [
    "Epoch",
    "Game",
    "Games",
    "Result",
    "Tables",
    "Variation",
    "learn",
    "learn_from_files",
    "load",
    "read",
]
