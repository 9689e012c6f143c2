"""What the other folders share: nested arrays, seeds, Numba, Ctrl-C and the clock."""

from typing import Any

from numpy.typing import NDArray

from .interrupts import interruptible, raise_if_interrupted
from .jit import compiled
from .seeds import seeded

__all__ = ["Array", "compiled", "interruptible", "raise_if_interrupted", "seeded"]

Array = NDArray[Any]
