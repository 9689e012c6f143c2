"""Observations and hidden states may be lists, tuples and dicts of arrays, to any depth."""

from collections.abc import Callable
from typing import Any


def apply(function: Callable[..., Any], first: Any, *others: Any) -> Any:
    """Calls `function` on the matching leaves of structures of one shape. None stays None."""
    if first is None:
        return None
    if isinstance(first, dict):
        return {key: apply(function, first[key], *(o[key] for o in others)) for key in first}
    if isinstance(first, list | tuple):
        parts = [apply(function, *group) for group in zip(first, *others, strict=True)]
        return getattr(first, "_make", type(first))(parts)
    return function(first, *others)


def take(structure: Any, rows: Any) -> Any:
    return apply(lambda leaf: leaf[rows], structure)


def join(combine: Callable[..., Any], structures: list[Any]) -> Any:
    """`combine` is a function such as np.stack."""
    try:
        return apply(lambda *leaves: combine(leaves), *structures)
    except (ValueError, KeyError) as error:  # nothing else that is joined comes from a user's code
        raise ValueError(f"the game's observations differ in shape: {error}") from error
