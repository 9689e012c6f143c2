"""The fast protocol's stretches: ranges of variables that one tile can propose by itself."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from .. import tuning
from ..encoding.arrays import Integers
from ..model.problem import Bits
from .layout import cut


@dataclass(frozen=True)
class Tiling:
    """Where each row and column of tiles starts, and what else decides the work of a sweep."""

    rows: list[int]
    columns: list[int]
    replicas: int = 1  # that share the tiles
    bits: int = 32  # of a coupling
    sum_words: int = 1  # of 32 bits, in a field
    unit: int = 1  # each stretch is a multiple of it

    @cached_property
    def stretches(self) -> list[range]:
        return cut_stretches(self.rows, self.columns, self.unit)


def cut_stretches(rows: list[int], columns: list[int], unit: int) -> list[range]:
    found = []
    for start, stop in pairwise(sorted({*rows, *columns})):
        units = (stop - start) // unit
        count = -(-units // (tuning.LONGEST_STRETCH // unit))
        if len(columns) > 2:  # with three, a tile's turn takes as long as its work between turns
            count = max(count, min(3, -(-units * unit // tuning.SHORTEST_STRETCH)))
        cuts = cut(units, count)
        if count == 3 and tuning.THREE_STRETCHES[1] * (stop - start) <= tuning.LONGEST_STRETCH:
            cuts = [round(units * share) for share in tuning.THREE_STRETCHES]
        found += [range(*ends) for ends in pairwise(start + unit * k for k in cuts)]
    return found


def propose_in_order(block: Integers, fields: Integers, state: Bits, limits: Integers) -> int:
    """Propose each flip of one replica's stretch, and return the change in energy.

    `block` couples the stretch with itself. `state` and `fields` are kept up to date, in place.
    """
    signs, i, change = np.where(state, -1, 1), 0, 0
    while (passed := np.flatnonzero(signs[i:] * fields[i:] < limits[i:])).size:
        i += int(passed[0])
        change += int(signs[i] * fields[i])
        fields += -block[i] if state[i] else block[i]
        state[i] ^= True
        i += 1
    return change
