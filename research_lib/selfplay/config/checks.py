"""Checks of settings and arguments. Each gives the value in its usual form, or a ValueError."""

import difflib
import os
import reprlib
from collections.abc import Iterable, Mapping
from typing import Any, NoReturn

from ..._support.checks import is_number, whole_number

_LARGEST = 10**15


def whole(name: str, value: Any, *bounds: int) -> int:
    """Takes 1e6 too, as YAML files and notebooks write large numbers that way."""
    is_whole = is_number(value) and float(value).is_integer()
    return whole_number(name, int(value) if is_whole else value, *bounds)


def real(name: str, value: Any, low: float = 0, high: float = _LARGEST) -> float:
    if not (is_number(value) and low <= value <= high):
        bounds = f"of at least {low}" if high == _LARGEST else f"from {low} to {high}"
        _refuse(f"{name} must be a number {bounds}", value)
    return float(value)


def word(name: str, value: Any, *allowed: str) -> str:
    """Case and hyphens do not matter."""
    for one in allowed:
        if isinstance(value, str) and value.strip().replace("-", "").lower() == one.lower():
            return one
    _refuse(f"{name} must be one of {', '.join(allowed)}", value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool):
        _refuse(f"{name} must be true or false", value)
    return value


def text(name: str, value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or not str(value).strip():
        _refuse(f"{name} needs a name or a path", value)
    return str(os.fspath(value)).strip()


def text_or_class(name: str, value: Any) -> str | type:
    return value if isinstance(value, type) else text(name, value)


def opponent_names(name: str, value: Any) -> tuple[str, ...]:
    listed = value if isinstance(value, list | tuple) else [value]
    names = tuple(text(name, one) for one in listed)
    if len(set(names)) < len(names):
        raise ValueError(f"{name} names an opponent twice")
    return names


def mapping(name: str, value: Any) -> dict[Any, Any]:
    if not isinstance(value, Mapping):
        raise ValueError(f"{name} must be a dict, not {type(value).__name__}")
    return dict(value)


def refuse_unknown(given: Iterable[Any], known: Iterable[str], kind: str) -> None:
    known = list(known)
    for name in given:
        if name not in known:
            close = difflib.get_close_matches(str(name).lower(), known, n=1)
            hint = f": did you mean {close[0]!r}?" if close else ""
            raise ValueError(f"unknown {kind} {name!r}{hint}")


def is_weights_file(name: str) -> bool:
    return name.lower().endswith((".pth", ".pt"))


def is_file_name(name: str) -> bool:
    return is_weights_file(name) or name.lower().endswith(".py")


def _refuse(rule: str, value: Any) -> NoReturn:
    raise ValueError(f"{rule}, not {reprlib.repr(value):.60}")
