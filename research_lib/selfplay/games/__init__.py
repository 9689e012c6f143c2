"""Finding a game by its name."""

import importlib
import importlib.util
import sys
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from ..config import checked
from ..interrupts import interruptible
from .base import Game
from .environment import EnvironmentGame
from .geese import HandyRLGeese, HungryGeese
from .tictactoe import TicTacToe

BUILT_IN: dict[str, Callable[[], Game]] = {
    game.name: game for game in (HungryGeese, HandyRLGeese, TicTacToe)
}
_STAND_INS = {
    "HungryGeese": (HandyRLGeese.name, "with the same observations and net"),
    "TicTacToe": (TicTacToe.name, "whose net is not HandyRL's"),
}


@interruptible()
def make_game(
    game: str | type, args: Mapping[str, Any] | None = None, observers: bool = False
) -> Game:
    """A built-in game, or a HandyRL Environment: its class, module, .py file or HandyRL name."""
    game = checked("game", game)
    if isinstance(game, type):
        return EnvironmentGame(game, game.__name__, args or {}, observers)
    folder, _, name = game.rpartition("::")
    if name in BUILT_IN:
        if args:
            raise ValueError(f"{name} takes no game_args, but got {', '.join(map(str, args))}")
        return BUILT_IN[name]()
    module = _load_file(Path(name)) if name.endswith(".py") else _load_module(name, folder)
    # Until March 2021, HandyRL's `env` was only a name, and `source` gave the module.
    if module is None and isinstance(source := (args or {}).get("source"), str):
        module = _load_module(source, folder)
    if module is None and name in _STAND_INS:
        ours, how = _STAND_INS[name]
        warnings.warn(f"HandyRL was not found: {name} is the built-in {ours}, {how}", stacklevel=2)
        return make_game(
            ours, {key: value for key, value in (args or {}).items() if key != "source"}
        )
    if module is None:
        raise ValueError(
            f"unknown game {name!r}: give {', '.join(BUILT_IN)}, or the module or .py file of a "
            "HandyRL Environment. HandyRL's own games need its folder to be the current one or "
            "to hold the config file"
        )
    if not hasattr(module, "Environment"):
        raise ValueError(f"{name} defines no class named Environment")
    if hasattr(module, "prepare"):
        module.prepare()
    return EnvironmentGame(module.Environment, name, args or {}, observers)


def _search_in(folder: Path) -> None:
    # For good, as under `python main.py`: a game may import its neighbours at any time.
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    importlib.invalidate_caches()


def _load_module(name: str, folder: str) -> ModuleType | None:
    if not all(part.isidentifier() for part in name.split(".")):
        return None
    _search_in(Path(folder).resolve())
    registry = _import_if_present("handyrl.environment")
    return _import_if_present(getattr(registry, "ENVS", {}).get(name, name))


def _import_if_present(name: str) -> ModuleType | None:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if f"{name}.".startswith(f"{error.name}."):
            return None
        raise


def _load_file(path: Path) -> ModuleType:
    path = path.expanduser().resolve()
    if not path.is_file():
        raise ValueError(f"{path}: there is no such game file")
    root = path.parent
    while (root / "__init__.py").exists():
        root = root.parent
    # HandyRL's folders have no __init__.py, yet its games import relative to them.
    root = next(
        (
            up.parent
            for up in path.parents
            if (up / "environment.py").exists() and up.name == "handyrl"
        ),
        root,
    )
    _search_in(root)
    if root != path.parent:
        return importlib.import_module(".".join(path.relative_to(root).with_suffix("").parts))
    spec = importlib.util.spec_from_file_location(f"_selfplay_game_{path.stem}", path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
