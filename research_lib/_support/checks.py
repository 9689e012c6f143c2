"""Checks of arguments. They load no NumPy, but know its scalars."""

import math
import operator
import reprlib
from numbers import Real
from typing import Any

LARGEST_SEED = 2**64 - 1
_NO_LIMIT = 2**62 - 1


class WrongTypeError(TypeError, ValueError):
    """Bad input is a ValueError here, while callers written for dimod expect a TypeError."""


def whole_number(name: str, value: Any, least: int = 0, most: int = _NO_LIMIT) -> int:
    """As a Python int, so that sums of it cannot wrap round. True and 2.0 are refused."""
    try:
        number = None if isinstance(value, bool) else operator.index(value)
    except TypeError:
        number = None
    if number is not None and least <= number <= most:
        return number
    is_too_large = number is not None and number > most
    top = f"2**{most.bit_length()} - 1" if most > 2**16 and not most & most + 1 else f"{most:,}"
    bounds = f"from {least}" + (f" to {top}" if most != _NO_LIMIT or is_too_large else "")
    error = WrongTypeError if number is None else ValueError
    raise error(f"{name} must be a whole number {bounds}, not {reprlib.repr(value)}")


def is_number(value: Any) -> bool:
    """Whether it is a real number that a float can hold. Infinity is one; NaN and True are not."""
    try:
        return isinstance(value, Real) and not isinstance(value, bool) and not math.isnan(value)
    except OverflowError:
        return False
