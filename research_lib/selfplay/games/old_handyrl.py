"""The forms that HandyRL's Environment had during 2021. docs/selfplay-handyrl.md lists them."""

import importlib
import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from torch import nn

from ..common import seeded


def way_to_play(environment: Any) -> str:
    """The form of the call that makes a turn's moves."""
    if hasattr(environment, "step"):
        return "step"
    # A later game may use the name for something else, such as a count.
    if callable(plays := getattr(environment, "plays", None)) and takes(plays, 1):
        return "plays"
    return "play(action, player)" if takes(environment.play, 2) else "play(action)"


def play(environment: Any, way: str, actions: dict[Any, Any]) -> Any:
    """`actions` has None for a player who does not move. A true result discards the game."""
    if way in ("step", "plays"):
        return getattr(environment, way)(actions)
    if way == "play(action)":
        return any(environment.play(action) for action in actions.values() if action is not None)
    for player, action in actions.items():
        if action is not None:
            environment.play(action, player)


def is_old(environment: Any) -> bool:
    """Whether it shows any sign of having been written for the HandyRL of 2021."""
    if _has_handyrls_base(environment) or way_to_play(environment) in ("plays", "play(action)"):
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


def make_net(kind: Callable[..., nn.Module], name: str, arguments: Callable[[], Any]) -> nn.Module:
    """Calls it with the fewest of (env, args) that work: defaults and `*args` hide its needs."""
    counts = [count for count in range(3) if takes(kind, count)]
    if not counts:
        raise ValueError(f"{name}: what net() gives must take nothing, or (env, args)")
    with suppress(ValueError, StopIteration):  # it has no signature, or no parameter
        if next(iter(inspect.signature(kind).parameters)) in ("env", "environment"):
            counts = [count for count in counts if count] or counts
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
