"""Importing the module that holds a user's game, as HandyRL's `python main.py` would."""

import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from typing import Any


def _search_in(folder: Path) -> None:
    # It stays on the path, as a game may import its neighbours at any time.
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    importlib.invalidate_caches()


def import_by_name(name: str, folder: str) -> ModuleType | None:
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


def import_file(path: Path) -> ModuleType:
    path = path.expanduser().resolve()
    if not path.is_file():
        raise ValueError(f"{path}: there is no such game file")
    root = path.parent
    while (root / "__init__.py").exists():
        root = root.parent
    # HandyRL's folders have no __init__.py, yet its games import relative to them.
    for folder in path.parents:
        if folder.name == "handyrl" and (folder / "environment.py").exists():
            root = folder.parent
            break
    _search_in(root)
    if root != path.parent:
        return importlib.import_module(".".join(path.relative_to(root).with_suffix("").parts))
    spec: Any = importlib.util.spec_from_file_location(f"_selfplay_game_{path.stem}", path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
