"""Checks of settings and arguments. Each gives the value in its usual form, or a ValueError."""

import difflib
import os
import reprlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ..._support.checks import is_number, whole_number

PathLike = str | os.PathLike[str]
_LARGEST = 10**15


@contextmanager
def naming(subject: object, failure: str = "cannot be read") -> Iterator[None]:
    """Puts a file's or key's name before the block's ValueError. An OSError becomes one too."""
    try:
        yield
    except OSError as error:
        raise ValueError(f"{subject}: {failure}: {error.strerror}") from error
    except ValueError as error:
        raise ValueError(f"{subject}: {error}") from error


def whole(name: str, value: Any, *bounds: int) -> int:
    """Takes 1e6 too, as YAML files and notebooks write large numbers that way."""
    is_whole = is_number(value) and float(value).is_integer()
    return whole_number(name, int(value) if is_whole else value, *bounds)


def real(name: str, value: Any, low: float = 0, high: float = _LARGEST) -> float:
    bounds = f"of at least {low}" if high == _LARGEST else f"from {low} to {high}"
    _require(is_number(value) and low <= value <= high, f"{name} must be a number {bounds}", value)
    return float(value)


def word(name: str, value: Any, *allowed: str) -> str:
    """Case and hyphens do not matter."""
    key = value.strip().replace("-", "").lower() if isinstance(value, str) else None
    found = [one for one in allowed if one.lower() == key]
    _require(found, f"{name} must be one of {', '.join(allowed)}", value)
    return found[0]


def flag(name: str, value: Any) -> bool:
    _require(isinstance(value, bool), f"{name} must be true or false", value)
    return value


def text(name: str, value: Any) -> str:
    is_text = isinstance(value, str | os.PathLike) and str(value).strip()
    _require(is_text, f"{name} needs a name or a path", value)
    return str(os.fspath(value)).strip()


def game(name: str, value: Any) -> Any:
    """A name, a class, or an environment that is already made."""
    is_made = any(hasattr(value, method) for method in ("reset", "start", "new_initial_state"))
    return value if isinstance(value, type) or is_made else text(name, value)


def opponent_names(name: str, value: Any) -> tuple[str, ...]:
    listed = value if isinstance(value, list | tuple) else [value]
    names = tuple(text(name, one) for one in listed)
    if len(set(names)) < len(names):
        raise ValueError(f"{name} names an opponent twice")
    return names


def mapping(name: str, value: Any) -> dict[Any, Any]:
    _require(isinstance(value, Mapping), f"{name} must be a dict", value)
    return dict(value)


def refuse_unknown(given: Iterable[Any], known: Collection[str], kind: str, note: str = "") -> None:
    for name in given:
        if name not in known:
            close = difflib.get_close_matches(str(name).lower(), known, n=1)
            hint = f": did you mean {close[0]!r}?" if close else ""
            raise ValueError(f"unknown {kind} {name!r}{hint}{note}")


def is_weights_file(name: str) -> bool:
    return name.lower().endswith((".pth", ".pt"))


def is_file_name(name: str) -> bool:
    return is_weights_file(name) or name.lower().endswith(".py")


def _require(condition: object, rule: str, value: Any) -> None:
    if not condition:
        raise ValueError(f"{rule}, not {reprlib.repr(value):.60}")
