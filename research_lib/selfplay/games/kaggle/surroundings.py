"""What an agent's file would have to itself in a process of its own, as it has on Kaggle."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import torch

_OURS = __name__.partition(".")[0]


class _Settings(NamedTuple):
    path: list[str]
    folder: str
    gradients: bool
    threads: int
    dtype: torch.dtype

    @classmethod
    def current(cls) -> "_Settings":
        in_torch = torch.is_grad_enabled(), torch.get_num_threads(), torch.get_default_dtype()
        return cls(sys.path.copy(), os.getcwd(), *in_torch)

    def apply(self) -> None:
        sys.path[:] = self.path
        os.chdir(self.folder)
        torch.set_grad_enabled(self.gradients)
        torch.set_default_dtype(self.dtype)
        if self.threads != torch.get_num_threads():
            torch.set_num_threads(self.threads)


def modules_beside(file: Path) -> set[str]:
    """Their names, but not those of Python's own or installed ones, which come first on Kaggle."""
    names = {path.stem for path in file.parent.iterdir() if path.suffix == ".py" or path.is_dir()}
    names -= {*sys.stdlib_module_names, "__main__", _OURS}
    return {name for name in names if not _is_installed(_place_of(sys.modules.get(name)))}


def _place_of(module: ModuleType | None) -> Path:
    known = getattr(module, "__dict__", {})  # some modules make up attributes when asked
    return Path(known.get("__file__") or next(iter(known.get("__path__", ())), ""))


def _is_installed(place: Path) -> bool:
    is_pythons = place.is_relative_to(Path(os.__file__).parent)
    return is_pythons or bool({"site-packages", "dist-packages"} & set(place.parts))


class Surroundings:
    """Two agents may each have a `utils.py`, and so may the program that runs them."""

    def __init__(self, file: Path, beside: set[str]) -> None:
        self._folder, self._beside, now = file.parent, beside, _Settings.current()
        self._settings = now._replace(path=[str(file.parent), *now.path])
        self._modules: dict[str, ModuleType] = {}

    @contextmanager
    def entered(self) -> Iterator[None]:
        outside, names = _Settings.current(), {*self._beside, *self._modules} & sys.modules.keys()
        if packages := tuple(f"{name}." for name in names):
            names |= {name for name in list(sys.modules) if name.startswith(packages)}
        hidden = {name: sys.modules.pop(name) for name in names}
        before = set(sys.modules)
        try:
            sys.modules.update(self._modules)
            self._settings.apply()
            yield
        finally:
            own = [name for name in sys.modules.keys() - before if self._is_own(name)]
            self._modules = {name: sys.modules.pop(name) for name in own}
            sys.modules.update(hidden)
            self._settings = _Settings.current()
            outside.apply()

    def _is_own(self, name: str) -> bool:
        if name in self._modules:
            return True
        place, is_ours = _place_of(sys.modules[name]).absolute(), name.partition(".")[0] == _OURS
        is_inside = place != Path.cwd() and place.is_relative_to(self._folder)
        return is_inside and not is_ours and not _is_installed(place)
