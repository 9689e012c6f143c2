"""Public names that are imported on first use, as they need a heavy or optional library."""

import importlib
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from typing import Any

from .extras import how_to_install
from .interrupts import HeldInterrupt


def lazy_names(
    package: str, homes: Mapping[str, str], extra: str, libraries: Sequence[str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A package's `__getattr__` and `__dir__`. `homes` gives each name's module, such as ".run".

    Assign them in the `else` of an `if TYPE_CHECKING` that imports the same names.
    """

    def get(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        try:
            with HeldInterrupt():  # torch cannot be imported again once it is half imported
                return getattr(importlib.import_module(homes[name], package), name)
        except ModuleNotFoundError as error:
            if (library := (error.name or "").partition(".")[0]) not in libraries:
                raise
            raise ImportError(f"{name} needs {library}: {how_to_install(extra)}") from error

    def names() -> list[str]:
        # help() and inspect load all that is listed, so what cannot be loaded is left out.
        can_load = all(sys.modules.get(library) or find_spec(library) for library in libraries)
        eager = set(sys.modules[package].__all__) - homes.keys()
        return sorted(eager | homes.keys() if can_load else eager)

    return get, names
