"""How a problem is cut into tiles, and the phases in which a tile's time is counted."""

from contextlib import suppress
from typing import Any

import numpy as np

from ..._support.checks import whole_number

PHASES = ("random numbers", "broadcast", "ΔE", "reduction", "update", "waiting")
RANDOM, BROADCAST, DELTA, REDUCTION, UPDATE, WAITING = PHASES


def check_shape(shape: Any, name: str) -> tuple[int, int]:
    if isinstance(shape, tuple | list | np.ndarray):
        with suppress(TypeError, ValueError):
            rows, columns = (whole_number(name, side, 1, 2**31 - 1) for side in shape)
            return rows, columns
    raise ValueError(f"{name} must be (rows, columns), both at least 1, not {shape!r}")


def cut(n: int, parts: int) -> list[int]:
    """Where each part starts, and n. They differ by one at most, and the longer ones come last."""
    size, longer = divmod(n, parts)
    return [k * size + max(0, k - (parts - longer)) for k in range(parts + 1)]
