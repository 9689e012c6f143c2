"""The forms that HandyRL's Environment had during 2021. docs/selfplay-handyrl.md lists them."""

import importlib
import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from torch import nn

from ..common import seeded

Play = Callable[[Any, dict[Any, Any]], Any]
"""Takes an environment and {player: action or None}. A true result discards the game."""


def way_to_play(environment: Any) -> Play:
    if hasattr(environment, "step"):
        return _step
    # A later game may use the name for something else, such as a count.
    if callable(plays := getattr(environment, "plays", None)) and takes(plays, 1):
        return _plays
    return _play if takes(environment.play, 2) else _play_without_player


def _step(environment: Any, actions: dict[Any, Any]) -> Any:
    return environment.step(actions)


def _plays(environment: Any, actions: dict[Any, Any]) -> Any:
    return environment.plays(actions)


def _play(environment: Any, actions: dict[Any, Any]) -> None:
    for player, action in actions.items():
        if action is not None:
            environment.play(action, player)


def _play_without_player(environment: Any, actions: dict[Any, Any]) -> Any:
    return any(environment.play(action) for action in actions.values() if action is not None)


def is_old(environment: Any) -> bool:
    """Whether it shows any sign of having been written for the HandyRL of 2021."""
    if _has_handyrls_base(environment):
        return True
    if way_to_play(environment) in (_plays, _play_without_player):
        return True
    with seeded(0):
        return hasattr(environment, "net") and isinstance(environment.net(), type)


def _has_handyrls_base(environment: Any) -> bool:
    return any(base.__module__ == "handyrl.environment" for base in type(environment).__mro__)


def default_net(environment: Any) -> Any:
    """The class that an old checkout gave a game without a net, or None."""
    if _has_handyrls_base(environment):
        with suppress(ModuleNotFoundError):
            models = vars(importlib.import_module("handyrl.model"))
            return models.get("SimpleConv2DModel") or models.get("SimpleConv2dModel")
    return None


def make_net(
    kind: Callable[..., nn.Module], name: str, arguments: Callable[[], list[Any]]
) -> nn.Module:
    """Calls it with the fewest of (env, args) that work: defaults and `*args` hide its needs."""
    counts = [count for count in range(3) if takes(kind, count)]
    if not counts:
        raise ValueError(f"{name}: what net() gives must take nothing, or (env, args)")
    if counts[0] == 0 and len(counts) > 1 and _first_parameter(kind) in ("env", "environment"):
        del counts[0]
    for count in counts[:-1]:
        with suppress(TypeError, AttributeError):
            return kind(*arguments()[:count]) if count else kind()
    return kind(*arguments()[: counts[-1]]) if counts[-1] else kind()


def takes(function: Callable[..., Any], count: int) -> bool:
    """Whether it can be called with so many arguments."""
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError:
        return False
    except ValueError:  # compiled code may have no signature
        pass
    return True


def _first_parameter(function: Callable[..., Any]) -> str:
    with suppress(ValueError):  # compiled code may have no signature
        return next(iter(inspect.signature(function).parameters), "")
    return ""
