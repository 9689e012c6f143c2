"""Ranges of variables, and the blocks of a matrix that two of them name."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from numpy.typing import NDArray

_PIECE = 512


def in_parts(span: range, size: int) -> Iterator[range]:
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
