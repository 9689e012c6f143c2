"""Sizes past which input is refused, before memory is taken for it."""

import numbers
from typing import Any

from ..._support.memory import check_memory as check_memory

MAX_VARIABLES = 50_000_000
MAX_COUPLINGS = 1_000_000_000  # both triangles must be countable in 32 bits
MAX_FILE_BYTES = 2**30  # unpacked; a plain .npy file is mapped, and has no such limit


def check_variables(n: int) -> None:
    if n > MAX_VARIABLES:
        raise ValueError(f"{n:,} variables is past the size limit of {MAX_VARIABLES:,}")


def is_whole(value: Any, least: int, bits: int = 62) -> bool:
    is_integer = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    return is_integer and least <= int(value) < 2**bits


def check_counts(**counts: Any) -> None:
    """Arguments that are None or whole numbers: a seed, or a number of things."""
    for name, value in counts.items():
        least, bits = {"seed": (0, 64), "replicas": (1, 30)}.get(name, (1, 62))
        if value is not None and not is_whole(value, least, bits):
            raise ValueError(
                f"{name} must be a whole number from {least} to 2**{bits} - 1, not {value!r}"
            )
