"""What work costs on the mesh, and a closed form for the cycles of a step."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...._support.checks import is_number, whole_number
from ...model.limits import check_variables
from ..layout import check_shape, cut

WORD_BITS = 32
DRAWS = 2  # in a step: a position, and what the flip may cost


@dataclass(frozen=True, kw_only=True)
class MeshCosts:
    """What work costs on a simulated mesh, in cycles, for `simulate` and `mesh_cycles`.

    `hop`, `ramp`, `word` and `clock_hz` are published for the WSE-2. The others are assumed.

    Parameters
    ----------
    hop : float, default 1
        From one router to the next.
    ramp : float, default 2
        Between a processing element and its router, each way.
    word : float, default 1
        To send, receive or copy 32 bits.
    random : float, default 200
        One number from a generator in software, scaled to its range.
    multiply_add : float, default 1
        One coefficient's term of ΔE.
    add : float, default 1
        One sum in a reduction, or one bit flipped.
    decide : float, default 20
        To accept or reject a flip, and cool.
    clock_hz : float, default 850e6
        Cycles in a second.

    Examples
    --------
    A step draws two random numbers:

    >>> from research_lib import anneal
    >>> free = anneal.MeshCosts(random=0)
    >>> anneal.mesh_cycles(9, (3, 3)) - anneal.mesh_cycles(9, (3, 3), free)
    400.0
    """

    hop: float = 1
    ramp: float = 2
    word: float = 1
    random: float = 200
    multiply_add: float = 1
    add: float = 1
    decide: float = 20
    clock_hz: float = 850e6

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not (is_number(value) or isinstance(value, bool)) or not 0 <= value < math.inf:
                raise ValueError(f"{name} must be finite and not negative, not {value!r}")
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
    count = int(draw_ahead) if isinstance(draw_ahead, bool) else draw_ahead
    return whole_number("draw_ahead", count, 0, 1023)


def mesh_cycles(
    n: int, mesh: tuple[int, int], costs: MeshCosts | None = None, draw_ahead: int = 0
) -> float:
    """The mean cycles of one step of `simulate`, in closed form, for a mesh of any size.

    Parameters
    ----------
    n : int
        The problem's variables. Its sums are taken to fit one word.
    mesh, costs, draw_ahead
        As for `simulate`.

    Returns
    -------
    float
        Modelled cycles.

    Examples
    --------
    >>> from research_lib import anneal
    >>> anneal.mesh_cycles(4096, (64, 64)) < anneal.mesh_cycles(4096, (1, 1))
    True
    """
    check_variables(n := whole_number("n", n, 1))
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
