"""Self-play with opponent pools. See docs/selfplay.md and docs/selfplay-handyrl.md."""

import sys
from typing import TYPE_CHECKING

from .._support.lazy import lazy_names
from .config import Config as Config

_HOMES = {
    **dict.fromkeys(["Boards", "Game", "make_game"], ".games"),
    **dict.fromkeys(["evaluate", "payoff", "watch"], ".runs.measuring"),
    "Payoff": ".league.payoff",
    "Replay": ".playing.replay",
    "Run": ".runs.run",
    "Score": ".playing.scores",
    "check_game": ".playing.conformance",
    "export": ".kaggle.submission",
    "imitate": ".kaggle.replays",
    "openspiel_policy": ".runs.openspiel",
    "read_config": ".config.reading",
    "train": ".runs.train",
}

if TYPE_CHECKING:
    from .config.reading import read_config as read_config
    from .games import Boards as Boards
    from .games import Game as Game
    from .games import make_game as make_game
    from .kaggle.replays import imitate as imitate
    from .kaggle.submission import export as export
    from .league.payoff import Payoff as Payoff
    from .playing.conformance import check_game as check_game
    from .playing.replay import Replay as Replay
    from .playing.scores import Score as Score
    from .runs.measuring import evaluate as evaluate
    from .runs.measuring import payoff as payoff
    from .runs.measuring import watch as watch
    from .runs.openspiel import openspiel_policy as openspiel_policy
    from .runs.run import Run as Run
    from .runs.train import train as train
else:
    __all__ = ["Config", *_HOMES]
    __getattr__, __dir__ = lazy_names(
        __name__, _HOMES, "selfplay", ["choix", "filelock", "numba", "torch", "yaml"]
    )

# Older pickles of Payoff, Replay, Run and Score look for their classes in these modules.
for _former in "evaluation", "replay", "run", "scores":
    sys.modules[f"{__name__}.{_former}"] = sys.modules[__name__]
