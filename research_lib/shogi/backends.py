"""The optional libraries, imported when first used."""

from typing import Any

from .._support import extras


def need(module: str) -> Any:
    return extras.need(module, "shogi")
