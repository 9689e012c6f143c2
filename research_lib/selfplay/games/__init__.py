"""The Game protocol, the built-in games, and finding a game by its name.

A new built-in game is one file or folder here. It defines a subclass of `Game` with a `name`.
"""

import copy
import importlib
import inspect
import pkgutil
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from ..common import Array, interruptible
from ..config import Config, checks, whole
from .base import Boards, Game, Script, draw_among
from .environment import EnvironmentGame
from .importing import import_by_name, import_file
from .kaggle.agents import agent_in_file
from .kaggle.base import Demonstrations, KaggleGame, Pictures, ReplayedGame
from .kaggle.interpreted import InterpretedGame
from .openspiel import OpenSpielGame
from .pettingzoo import PettingZooGame

__all__ = ["Boards", "Demonstrations", "Game", "KaggleGame", "Pictures", "ReplayedGame", "Script"]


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
REPLAYED = [kind() for kind in BUILT_IN.values() if issubclass(kind, ReplayedGame)]
REPLAYED_TITLES = " or ".join(dict.fromkeys(game.title for game in REPLAYED))


def moves_of(game: Game, boards: Boards, slots: Array, actions: Array) -> Array:
    """The boards' moves that a net's actions stand for."""
    return game.moves(boards, slots, actions) if isinstance(game, KaggleGame) else actions


def find_script(game: Game, name: str) -> Script:
    """The bot of that name, or a ValueError."""
    if isinstance(game, EnvironmentGame) and name.partition("-")[0] == "rulebase":
        return game.rule_based(name)
    if isinstance(game, KaggleGame) and name.lower().endswith(".py"):
        return agent_in_file(game, name)
    scripts: dict[str, Script] = {
        "random": lambda boards, slots, random: draw_among(game.observe(boards, slots)[1], random),
        **game.scripts,
    }
    note = f" ({game.name} has {', '.join(scripts)}, or give a .pth file)"
    checks.refuse_unknown([name], scripts, "opponent", note)
    return scripts[name]


@interruptible()
def make_game(game: object, args: Mapping[str, Any] | None = None, observers: bool = False) -> Game:
    """Make a game as `train` does, for instance to size a net of your own.

    Parameters
    ----------
    game : str, type or environment
        A built-in game's name: ``"connectx"``, ``"hungry_geese"``, ``"hungry_geese_handyrl"`` or
        ``"tictactoe"``. Or ``"openspiel:NAME"``, ``"pettingzoo:MODULE"``, ``"kaggle:NAME"``, or an
        environment of one of those libraries. Or a class: a subclass of `Game`, or one with
        HandyRL's ``Environment`` interface. Or the module or ``.py`` file that defines such a
        class, or HandyRL's name for one of its own.
    args : dict, optional
        A `Game` gets them as keywords, and an Environment as one dict. They are the parameters of
        OpenSpiel's game, the keywords of PettingZoo's ``env()``, or Kaggle's configuration.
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
    config = Config(game, args or {})
    game, args = config.game, config.game_args
    if isinstance(game, type):
        return _from_class(game, game.__name__, args, observers)
    if not isinstance(game, str):
        return _from_object(game, args, observers)
    library, _, name = game.partition(":")
    if library.lower() in _LIBRARIES and not name.startswith(":"):
        return _LIBRARIES[library.lower()](name.strip(), args)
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
        f"unknown game {name!r}: give {', '.join(BUILT_IN)}, openspiel:NAME, pettingzoo:MODULE, "
        "kaggle:NAME, or the module or .py file of a Game or a HandyRL Environment. HandyRL's own "
        "games need its folder to be the current one or to hold the config file"
    )


def _kaggle_game(name: str, args: Mapping[str, Any]) -> Game:
    """A built-in game stands in for the interpreter where it has the same rules."""
    if (kind := BUILT_IN.get(name)) and issubclass(kind, KaggleGame):
        keywords = inspect.signature(kind).parameters
        if args.keys() <= keywords.keys():
            return _from_class(kind, name, args, False)
    return InterpretedGame(name, args)


_LIBRARIES: dict[str, Callable[[str, Mapping[str, Any]], Game]] = {
    "openspiel": OpenSpielGame,
    "pettingzoo": PettingZooGame,
    "kaggle": _kaggle_game,
}


def _from_object(given: Any, args: Mapping[str, Any], observers: bool) -> Game:
    """Config has turned the environments that can be made by name into their names."""
    name = type(given).__name__
    if args:
        raise ValueError(f"game_args cannot be given to a {name} that is already made")
    if hasattr(given, "possible_agents"):
        return PettingZooGame(given, {})
    if hasattr(given, "interpreter"):
        return InterpretedGame(given, {})
    if isinstance(given, Game):
        return _named(given)
    return EnvironmentGame(type(given), name, {}, observers, lambda _: copy.deepcopy(given))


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
    return _named(kind(**args))


def _named(made: Game) -> Game:
    if not hasattr(made, "name"):
        made.name = type(made).__name__
    whole(f"{made.name}.seats", getattr(made, "seats", None), 1)
    return made
