"""Self-play with opponent pools. See docs/selfplay.md and docs/selfplay-handyrl.md."""

import importlib
from typing import TYPE_CHECKING, Any

from .._support.interrupts import HeldInterrupt
from .config import Config

if TYPE_CHECKING:
    from .config_file import read_config
    from .evaluation import Payoff, evaluate, payoff
    from .games import make_game
    from .imitation import imitate
    from .replay import Replay, watch
    from .run import Run
    from .scores import Score
    from .submission import export
    from .training import train

__all__ = [
    "Config",
    "Payoff",
    "Replay",
    "Run",
    "Score",
    "evaluate",
    "export",
    "imitate",
    "make_game",
    "payoff",
    "read_config",
    "train",
    "watch",
]

_HOMES = {
    "Payoff": "evaluation",
    "Replay": "replay",
    "Run": "run",
    "Score": "scores",
    "evaluate": "evaluation",
    "export": "submission",
    "imitate": "imitation",
    "make_game": "games",
    "payoff": "evaluation",
    "read_config": "config_file",
    "train": "training",
    "watch": "replay",
}
_EXTRA = {"choix", "filelock", "numba", "torch", "yaml"}


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """Loads torch and Numba on first use."""
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        try:
            with HeldInterrupt():  # torch cannot be imported again once it is half imported
                return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)
        except ModuleNotFoundError as error:
            package = (error.name or "").partition(".")[0]
            if package not in _EXTRA:
                raise
            raise ImportError(
                f'selfplay needs {package}: run `pip install ".[selfplay]"` '
                "in the research_lib checkout"
            ) from error
