"""The optional libraries, imported when first used."""

from typing import Any

from .. import _extras


def need(module: str) -> Any:
    return _extras.need(module, "shogi")
