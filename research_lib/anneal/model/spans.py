"""Parts of what is too large to take whole: ranges of variables, blocks of a matrix, samples."""

from collections.abc import Iterator
from itertools import product
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

_PIECE, SAMPLE = 512, 1024
S = TypeVar("S", range, NDArray[Any])


def in_parts(span: S, size: int) -> Iterator[S]:
    return (span[first : first + size] for first in range(0, len(span), size))


def pieces(rows: range, columns: range) -> Iterator[tuple[range, range]]:
    """Squares, so that a piece and its mirror image are both cheap to read."""
    return product(in_parts(rows, _PIECE), in_parts(columns, _PIECE))


def as_slice(span: range, origin: int = 0) -> slice:
    return slice(span.start - origin, span.stop - origin)


def diagonal_of(rows: range, columns: range) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Where the whole matrix's diagonal lies within this block."""
    both = np.arange(max(rows.start, columns.start), min(rows.stop, columns.stop))
    return both - rows.start, both - columns.start


def spread_sample(values: NDArray[Any], size: int = SAMPLE) -> NDArray[Any]:
    """Up to `size` of the values, the same ones every time."""
    if len(values) <= size:
        return values
    # Steps of the golden ratio never line up with a period in the data.
    return values[(np.arange(size) * 0.6180339887498949 % 1 * len(values)).astype(np.intp)]
