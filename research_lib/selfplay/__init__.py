"""Self-play with opponent pools. See docs/selfplay.md and docs/selfplay-handyrl.md."""

import sys
from typing import TYPE_CHECKING

from .._support.lazy import lazy_names
from .config import Config

_HOMES = {
    "Boards": ".games.base",
    "Game": ".games.base",
    "Payoff": ".league.payoff",
    "Replay": ".playing.replay",
    "Run": ".runs.run",
    "Score": ".playing.scores",
    "check_game": ".playing.conformance",
    "evaluate": ".runs.measuring",
    "export": ".kaggle.submission",
    "imitate": ".kaggle.replays",
    "make_game": ".games",
    "payoff": ".runs.measuring",
    "read_config": ".config.reading",
    "train": ".runs.train",
    "watch": ".runs.measuring",
}

if TYPE_CHECKING:
    from .config.reading import read_config
    from .games import make_game
    from .games.base import Boards, Game
    from .kaggle.replays import imitate
    from .kaggle.submission import export
    from .league.payoff import Payoff
    from .playing.conformance import check_game
    from .playing.replay import Replay
    from .playing.scores import Score
    from .runs.measuring import evaluate, payoff, watch
    from .runs.run import Run
    from .runs.train import train
else:
    __getattr__, __dir__ = lazy_names(
        __name__, _HOMES, "selfplay", ["choix", "filelock", "numba", "torch", "yaml"]
    )

__all__ = [
    "Boards",
    "Config",
    "Game",
    "Payoff",
    "Replay",
    "Run",
    "Score",
    "check_game",
    "evaluate",
    "export",
    "imitate",
    "make_game",
    "payoff",
    "read_config",
    "train",
    "watch",
]

# Older pickles of Payoff, Replay, Run and Score look for their classes in these modules.
for _former in "evaluation", "replay", "run", "scores":
    sys.modules[f"{__name__}.{_former}"] = sys.modules[__name__]
