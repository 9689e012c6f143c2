"""Checks of the numbers that a problem is made from."""

import math
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from .problem import Sense

# Sums of coefficients, and their squares, must stay finite in float64.
_LARGEST = 1e140
ALLOWED = f"coefficients must be finite and at most {_LARGEST:g} in size"


def check_sense(sense: str) -> Sense:
    if sense not in ("min", "max"):
        raise ValueError(f'sense must be "min" or "max", not {sense!r}')
    return cast(Sense, sense)


def check_offset(offset: Any) -> float:
    value = as_real(offset, "offset")
    if value.ndim or not math.isfinite(value):
        raise ValueError(f"offset must be a finite number, not {offset!r}")
    return float(value)


def as_real(values: Any, name: str) -> NDArray[Any]:
    """As an array of real numbers, no wider than it came."""
    try:
        array = np.asarray(values)
        if array.dtype.kind in "OSU" or array.dtype == np.longdouble:
            array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must hold real numbers, in rows of one length: {error}") from None
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, not {array.dtype}")
    return array


def first_bad(values: NDArray[Any]) -> int | None:
    """The flat index of the first value that is NaN or too large, if there is one."""
    if values.size == 0 or max(float(values.max()), -float(values.min())) <= _LARGEST:
        return None
    return int(np.argmax(~(np.abs(values.astype(np.float64)) <= _LARGEST)))
