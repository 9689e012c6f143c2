"""What the other folders share: nested arrays, seeds, Numba, Ctrl-C and the clock."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numpy.typing import NDArray

from .interrupts import interruptible, raise_if_interrupted
from .seeds import seeded

__all__ = ["Array", "compiled", "interruptible", "raise_if_interrupted", "seeded"]

Array = NDArray[Any]
_Function = TypeVar("_Function", bound=Callable[..., Any])
compiled: Callable[[_Function], _Function] = numba.njit(cache=True)
