"""Playing a submission in Kaggle's own interpreter."""

import warnings
from pathlib import Path
from typing import Any

from ..common import seeded
from ..games import KaggleGame
from ..games.kaggle.interpreted import InterpretedGame, interpreter

_STEPS = 8
_SECONDS = 0.1  # for a move, so that a search is short


def check_in_interpreter(game: KaggleGame, path: Path) -> None:
    """It takes every seat for a game's first steps. A fault is a ValueError."""
    try:
        kaggle = interpreter()
    except ImportError as error:
        note = f"the submission was not tried in Kaggle's interpreter: {error}"
        return warnings.warn(note, stacklevel=4)  # the caller of export
    with seeded(0):
        settings = dict(game.configuration)
        if isinstance(game, InterpretedGame):
            environment: Any = game.create()
        else:
            environment = kaggle.make(game.kaggle_name, settings)
        environment.configuration.episodeSteps = min(_STEPS, settings["episodeSteps"])
        environment.configuration.actTimeout = min(_SECONDS, settings["actTimeout"])
        states = environment.run([str(path)] * game.seats)[-1]
    for seat, state in enumerate(states):
        # With no mask of legal moves, a net has to learn them, and that is no fault of the file's.
        if state.status == "INVALID" and isinstance(game, InterpretedGame):
            warnings.warn("Kaggle's interpreter rejected one of the net's moves", stacklevel=4)
        elif state.status != "DONE":
            logs = [step[seat].get("stderr", "") for step in environment.logs if len(step) > seat]
            cause = "".join("".join(logs).strip().splitlines()[-1:])
            raise ValueError(
                f"in Kaggle's interpreter the submission ends as {state.status}. {cause}"
            )
