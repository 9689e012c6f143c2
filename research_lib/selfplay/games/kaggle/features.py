"""Any Kaggle observation as a vector of fixed length. A submission holds this file as it is.

A layout gives, for the path to each number, its first place in the vector, the range in which it
was seen, and whether each whole number in that range has a place of its own.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

MOST_CATEGORIES = 16


def numbers_in(value: Any, path: str = "") -> Iterator[tuple[str, float]]:
    """Text is left out, and so is the clock."""
    if isinstance(value, Mapping | list | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            if key != "remainingOverageTime":
                yield from numbers_in(item, f"{path}/{key}")
    elif isinstance(value, int | float) and np.isfinite(value):
        yield path, value


def layout_of(observations: list[Any]) -> tuple[dict[str, Any], int]:
    """The layout that suits these, and the length of its vectors."""
    seen: dict[str, set[float]] = {}
    for observation in observations:
        for path, number in numbers_in(observation):
            seen.setdefault(path, set()).add(number)
    layout, size = {}, 0
    for path, numbers in sorted(seen.items()):
        low, high = min(numbers), max(numbers)
        is_category = high - low < MOST_CATEGORIES and all(n == int(n) for n in numbers)
        layout[path] = size, low, high, is_category
        size += 2 + is_category * int(high - low + 1)
    return layout, max(size, 1)


def vector_of(observation: Any, layout: Mapping[str, Any], size: int) -> Any:
    """For each number: that it is there, where it lies in its range, and then its category."""
    vector = np.zeros(size, np.float32)
    for path, number in numbers_in(observation):
        if path in layout:
            at, low, high, is_category = layout[path]
            vector[at : at + 2] = 1, min(max((number - low) / (high - low or 1), -3), 4)
            if is_category and low <= number <= high:
                vector[at + 2 + int(number - low)] = 1
    return vector
