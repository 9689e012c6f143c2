"""The Game protocol, the built-in games, and finding a game by its name.

A new built-in game is one file or folder here. It defines a subclass of `Game` with a `name`.
"""

import importlib
import inspect
import pkgutil
import warnings
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from ..common import interruptible
from ..config import checked, checks, whole
from .base import Boards, Game, Script, draw_among
from .environment import EnvironmentGame
from .importing import import_by_name, import_file
from .kaggle_game import Demonstrations, KaggleGame, Pictures

__all__ = ["Boards", "Demonstrations", "Game", "KaggleGame", "Pictures", "Script"]


def find_built_in() -> dict[str, type[Game]]:
    names = [found.name for found in pkgutil.iter_modules(__path__)]
    modules = [importlib.import_module(f".{name}", __name__) for name in names]
    return {k.name: k for module in modules for k in _games_in(module) if "name" in vars(k)}


def _games_in(module: ModuleType) -> list[type[Game]]:
    """The complete games that it or its submodules define."""
    classes = [kind for kind in vars(module).values() if isinstance(kind, type)]
    games = [kind for kind in classes if issubclass(kind, Game) and not inspect.isabstract(kind)]
    return [kind for kind in games if f"{kind.__module__}.".startswith(f"{module.__name__}.")]


BUILT_IN = find_built_in()
KAGGLE_GAMES = [kind() for kind in BUILT_IN.values() if issubclass(kind, KaggleGame)]
KAGGLE_TITLES = " or ".join(dict.fromkeys(game.title for game in KAGGLE_GAMES))


def find_script(game: Game, name: str) -> Script:
    """The bot of that name, or a ValueError."""
    if isinstance(game, EnvironmentGame) and name.partition("-")[0] == "rulebase":
        return game.rule_based(name)
    if isinstance(game, KaggleGame) and name.lower().endswith(".py"):
        return game.agent_in_file(name)
    scripts: dict[str, Script] = {
        "random": lambda boards, slots, random: draw_among(game.observe(boards, slots)[1], random),
        **game.scripts,
    }
    note = f" ({game.name} has {', '.join(scripts)}, or give a .pth file)"
    checks.refuse_unknown([name], scripts, "opponent", note)
    return scripts[name]


@interruptible()
def make_game(
    game: str | type, args: Mapping[str, Any] | None = None, observers: bool = False
) -> Game:
    """Make a game as `train` does, for instance to size a net of your own.

    Parameters
    ----------
    game : str or type
        A built-in game's name: ``"hungry_geese"``, ``"hungry_geese_handyrl"`` or ``"tictactoe"``.
        Or a class: a subclass of `Game`, or one with HandyRL's ``Environment`` interface. Or the
        module or ``.py`` file that defines such a class, or HandyRL's name for one of its own.
    args : dict, optional
        A `Game` gets them as keywords, and an Environment as one dict.
    observers : bool, default False
        Whether an Environment's ``observers()`` see the position when it is not their turn.

    Returns
    -------
    Game

    Raises
    ------
    ValueError
        If there is no such game, or its class lacks a method.

    Examples
    --------
    >>> from research_lib import selfplay
    >>> game = selfplay.make_game("tictactoe")
    >>> game.seats, game.actions, game.observation_shape
    (2, 9, (3, 3, 3))
    """
    game, args = checked("game", game), args or {}
    if isinstance(game, type):
        return _from_class(game, game.__name__, args, observers)
    folder, _, name = game.rpartition("::")
    if name in BUILT_IN:
        return _from_class(BUILT_IN[name], name, args, observers)
    module = import_file(Path(name)) if name.endswith(".py") else import_by_name(name, folder)
    # Until March 2021, HandyRL's `env` was only a name, and `source` gave the module.
    if module is None and isinstance(args.get("source"), str):
        module = import_by_name(args["source"], folder)
    if module is not None:
        return _from_class(_class_in(module, name), name, args, observers)
    for ours, kind in BUILT_IN.items():
        if (theirs := getattr(kind, "stands_in_for", None)) and theirs.name == name:
            note = f"HandyRL was not found: {name} is the built-in {ours}, {theirs.how_alike}"
            warnings.warn(note, stacklevel=2)
            return make_game(ours, {key: args[key] for key in args if key != "source"})
    raise ValueError(
        f"unknown game {name!r}: give {', '.join(BUILT_IN)}, or the module or .py file of a "
        "Game or a HandyRL Environment. HandyRL's own games need its folder to be the current one "
        "or to hold the config file"
    )


def _class_in(module: ModuleType, name: str) -> type:
    if hasattr(module, "Environment"):
        if hasattr(module, "prepare"):
            module.prepare()
        return module.Environment
    if len(kinds := _games_in(module)) != 1:
        raise ValueError(f"{name} defines no class named Environment, nor a single whole Game")
    return kinds[0]


def _from_class(kind: type, name: str, args: Mapping[str, Any], observers: bool) -> Game:
    if not (isinstance(kind, type) and issubclass(kind, Game)):
        return EnvironmentGame(kind, name, args, observers)
    if inspect.isabstract(kind):
        raise ValueError(f"{name} lacks {', '.join(sorted(kind.__abstractmethods__))}")
    try:
        inspect.signature(kind).bind(**args)
    except TypeError as error:
        raise ValueError(f"the game_args do not fit {name}: {error}") from None
    made = kind(**args)
    if not hasattr(made, "name"):
        made.name = kind.__name__
    whole(f"{made.name}.seats", getattr(made, "seats", None), 1)
    return made
