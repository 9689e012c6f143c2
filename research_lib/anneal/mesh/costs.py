"""What work costs on the mesh, and a closed form for the cycles of a step."""

import math
import numbers
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from ..model.limits import check_counts, check_variables, is_whole
from ..tiling import check_shape, cut

WORD_BITS = 32
DRAWS = 2  # in a step: a position, and what the flip may cost


@dataclass(frozen=True, kw_only=True)
class MeshCosts:
    """Cycles. `hop`, `ramp` and `word` are published for the WSE-2; the others are assumed."""

    hop: float = 1  # from a router to the next
    ramp: float = 2  # between a PE and its router, each way
    word: float = 1  # to send, receive or copy 32 bits
    random: float = 200  # one number from a generator in software, scaled to its range
    multiply_add: float = 1  # one coefficient's term of ΔE
    add: float = 1  # one sum in a reduction, or one bit flipped
    decide: float = 20  # to accept or reject, and cool
    clock_hz: float = 850e6  # published

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if not isinstance(value, numbers.Real) or not 0 <= float(value) < math.inf:
                raise ValueError(f"{field.name} must be finite and not negative, not {value!r}")
        if not self.clock_hz:
            raise ValueError("clock_hz must be above 0")


def check_costs(costs: Any) -> MeshCosts:
    if costs is not None and not isinstance(costs, MeshCosts):
        raise ValueError(f"costs must be a MeshCosts, not {costs!r}")
    return costs or MeshCosts()


def flight(costs: MeshCosts, hops: int) -> float:
    """From when one PE starts to send, to when the first word reaches another."""
    return 2 * costs.ramp + hops * costs.hop


def state_words(bits: int) -> int:
    return -(-bits // WORD_BITS)


def check_drawers(draw_ahead: Any) -> int:
    if not is_whole(draw_ahead, 0, 10) and not isinstance(draw_ahead, bool):
        raise ValueError(f"draw_ahead must be from 0 to 1,023 spare PEs, not {draw_ahead!r}")
    return int(draw_ahead)


def mesh_cycles(
    n: int, mesh: tuple[int, int], costs: MeshCosts | None = None, draw_ahead: int = 0
) -> float:
    """The mean cycles of a step of `simulate`, for a mesh of any size. Sums take one word."""
    check_counts(n=n or 0)
    check_variables(n)
    rows, columns = check_shape(mesh, "mesh")
    if rows > 2**20:
        raise ValueError(f"a mesh of {rows:,} rows is past the size limit of {2**20:,}")
    costs, drawers = check_costs(costs), check_drawers(draw_ahead)
    width = -(-n // columns)

    def transfer(words: int, hops: int) -> float:
        return flight(costs, hops) + words * costs.word if hops else 0

    out = transfer(1, columns - 1) + transfer(1 + state_words(width), rows - 1)
    link = transfer(1, 1) + costs.add
    back = (rows - 1 + columns - 1) * link
    # The row that owns the position is on the critical path only for as long as its sum outlasts
    # the journey to the bottom row and back.
    slack = (rows - 1 - np.arange(rows)) * (costs.hop + link)
    slack[0] += flight(costs, 0) * (rows > 1)
    heights = np.diff(cut(n, rows))
    delta = float(heights @ np.maximum(0, width * costs.multiply_add - slack)) / n
    step = out + delta + back + costs.decide + costs.word * (columns > 1)
    if not drawers:
        return step + DRAWS * costs.random
    # Either the mesh waits for the drawers, or they wait for the mesh.
    return max(step + DRAWS * costs.word, DRAWS * (costs.random + costs.word) / drawers)
