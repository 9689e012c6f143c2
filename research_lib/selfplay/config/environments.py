"""Names for OpenSpiel's and Kaggle's environments, by which a run's folder makes them again."""

import sys
from typing import Any


def by_name(game: object) -> tuple[str, dict[str, Any]] | None:
    """The `game` and `game_args` that give an equal environment, if there are any."""
    # Whoever holds such an object has imported its library.
    spiel, kaggle = sys.modules.get("pyspiel"), sys.modules.get("kaggle_environments.core")
    if spiel and isinstance(game, spiel.Game):
        return f"openspiel:{game}", {}
    if kaggle and isinstance(game, kaggle.Environment):
        registered = kaggle.environments.get(game.name, {})
        if registered.get("interpreter") is game.interpreter:
            return f"kaggle:{game.name}", changed_configuration(game)
    return None


def changed_configuration(environment: Any) -> dict[str, Any]:
    """The settings of one of Kaggle's that differ from their defaults."""
    usual = environment.specification.configuration
    given = environment.configuration.items()
    return {key: value for key, value in given if value != usual.get(key, {}).get("default", value)}
