"""What the other folders share: nested arrays, seeds, Numba, Ctrl-C and the clock."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
