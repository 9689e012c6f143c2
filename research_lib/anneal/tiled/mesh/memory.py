"""What a PE must hold, and whether that fits its memory."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .costs import in_words


@dataclass(frozen=True)
class Footprint:
    bits: int  # of a coupling
    replicas: int  # that share a tile
    field_words: int  # 0 if no fields are kept

    def bytes(self, height: Any, width: Any) -> Any:
        """A tile, and for each replica its columns' fields, state and best state."""
        words = 2 * in_words(width) + self.field_words * width
        return -(-height * width * self.bits // 8) + 4 * self.replicas * words

    def check(self, n: int, shape: tuple[int, int], memory: int | None, is_turned: bool) -> None:
        """If a mesh that `is_turned` is taller than wide, its tiles are stored transposed."""
        tile = [-(-n // side) for side in (sorted(shape) if is_turned else shape)]
        if memory is None or (needed := self.bytes(*tile)) <= memory:
            return
        # For each width of tile, the tallest that fits.
        widths = np.arange(1, min(n, memory) + 1)
        heights = np.minimum(n, 8 * (memory - self.bytes(0, widths)) // (widths * self.bits))
        rows, columns = -(-n // heights[heights > 0]), -(-n // widths[heights > 0])
        if is_turned:
            columns = np.maximum(rows, columns)
        advice = f"even one coefficient needs {self.bytes(1, 1)}"
        if len(rows):
            least = np.lexsort([rows + columns, rows * columns])[0]
            advice = f"the smallest mesh that fits is ({rows[least]}, {columns[least]})"
        raise ValueError(
            f"a tile of {tile[0]:,} x {tile[1]:,} at {self.bits} bits needs {needed:,} bytes, "
            f"and a PE has a memory of {memory:,}: {advice}"
        )
