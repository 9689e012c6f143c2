"""Any Kaggle observation as a vector of fixed length. A submission holds this file as it is.

Kaggle states no shape for an observation, so each value's place is a hash of the path to it.
"""

import math
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

SIZE = 1024
MOST_CATEGORIES = 100


def values_in(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """The clock is left out, as it does not run in training."""
    if isinstance(value, Mapping | list | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            if key != "remainingOverageTime":
                yield from values_in(item, f"{path}/{key}")
    else:
        yield path, value


def vector_of(observation: Any) -> Any:
    """A number counts by its logarithm. Text and small whole numbers also count as categories."""
    vector = np.zeros(SIZE, np.float32)
    for path, value in values_in(observation):
        if isinstance(value, int | float) and math.isfinite(value):
            vector[zlib.crc32(path.encode()) % SIZE] += math.asinh(value) / 4
            if value != int(value) or abs(value) > MOST_CATEGORIES:
                continue
            value = int(value)
        vector[zlib.crc32(f"{path}={value}".encode()) % SIZE] += 1
    return vector


def make_agent(choose: Any, answers: list[Any]) -> Any:
    """The function that Kaggle calls. `choose(observations, legal)` gives an action."""

    def agent(observation: Any, configuration: Any = None) -> Any:
        return answers[choose(vector_of(observation)[None], np.ones((1, len(answers)), bool))]

    return agent
