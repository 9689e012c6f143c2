"""Reads a problem's terms a block at a time, whether it is held whole or lazy."""

import zlib
from functools import reduce
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from .lazy import LazyQubo
from .problem import Problem
from .spans import as_slice, diagonal_of, in_parts

Source: TypeAlias = Problem | LazyQubo
Floats: TypeAlias = NDArray[np.float64]
_SMALL_BLOCK = 32


def linear_terms(source: Source) -> Floats:
    if isinstance(source, Problem):
        return source.linear
    spans = in_parts(range(source.n), _SMALL_BLOCK)
    return np.concatenate([source.block(span, span).diagonal().copy() for span in spans])


def fingerprint(source: Source) -> int:
    """Tells ranks that have different problems. Of a lazy one it reads only a corner."""
    if isinstance(source, LazyQubo):
        corner = range(min(source.n, _SMALL_BLOCK))
        parts = [source.block(corner, corner)]
    else:
        matrix = source.couplings
        parts = [source.linear, *([matrix.data, matrix.nonzero()] if source.is_sparse else matrix)]
    return reduce(lambda crc, part: zlib.crc32(np.ascontiguousarray(part).data, crc), parts, 0)


def pair_terms(source: Source, rows: range, columns: range) -> Floats:
    """A block of Q + Q.T, without its diagonal."""

    def block(i: range, j: range) -> Floats:
        if isinstance(source, LazyQubo):
            return source.block(i, j)
        part = source.couplings[as_slice(i), as_slice(j)]
        return part.toarray() if source.is_sparse else part.astype(np.float64)

    pairs = block(rows, columns)
    pairs += block(columns, rows).T
    pairs[diagonal_of(rows, columns)] = 0
    return pairs
