"""The couplings in the words of a PE, and whether its tile fits its memory."""

from typing import Any

import numpy as np

from ...encoding.arrays import Encoding, Integers
from ...encoding.units import keeps_values_apart
from ...model.spans import spread_sample
from .costs import state_words


def element_bytes(height: Any, width: Any, itemsize: int) -> Any:
    """A tile, and the state and the best state of its columns at a bit each."""
    return height * width * itemsize + 2 * 4 * state_words(width)


def in_words(encoding: Encoding) -> tuple[Integers, float, int]:
    """Couplings with the linear terms on the diagonal, their unit, and the words that a sum takes.

    A PE works in 32 bits, so what has been rounded anyway is rounded to fit them, unless
    that would make different coefficients alike.
    """
    n = encoding.n
    couplings = encoding.couplings[:n, :n] if encoding.is_dense else encoding.couplings.toarray()
    matrix = couplings.astype(np.int64)
    np.fill_diagonal(matrix, encoding.bias)
    bits = int((encoding.stiffness + np.abs(matrix.diagonal())).max()).bit_length()
    shift = max(0, bits - 29) if encoding.noise else 0
    if shift and not keeps_values_apart(spread_sample(matrix[matrix != 0]).astype(float), 2**shift):
        shift = 0
    if shift:
        matrix += 1 << shift - 1
        matrix >>= shift
    is_narrow = max(matrix.max(), -matrix.min()) < 2**31
    words = 1 if bits - shift <= 30 else 2
    return matrix.astype(np.int32) if is_narrow else matrix, encoding.unit * 2**shift, words


def check_tiles_fit(n: int, height: int, width: int, itemsize: int, memory: int | None) -> None:
    tile = -(-n // height), -(-n // width)
    if memory is None or (needed := element_bytes(*tile, itemsize)) <= memory:
        return
    # For each width of tile, the tallest that fits.
    widths = np.arange(1, min(n, memory // itemsize) + 1)
    heights = np.minimum(n, (memory - element_bytes(0, widths, itemsize)) // (widths * itemsize))
    rows, columns = -(-n // heights[heights > 0]), -(-n // widths[heights > 0])
    advice = f"even one coefficient needs {element_bytes(1, 1, itemsize)}"
    if len(rows):
        least = np.lexsort([rows + columns, rows * columns])[0]
        advice = f"the smallest mesh that fits is ({rows[least]}, {columns[least]})"
    raise ValueError(
        f"a tile of {tile[0]:,} x {tile[1]:,} at {8 * itemsize} bits needs {needed:,} bytes, "
        f"and a PE has a memory of {memory:,}: {advice}"
    )
