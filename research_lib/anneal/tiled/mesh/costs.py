"""What work costs on the mesh."""

import math
from dataclasses import dataclass
from typing import Any

from ...._support.checks import is_number, whole_number

WORD_BITS = 32
DRAWS = 2  # in a step: a position, and what the flip may cost


@dataclass(frozen=True, kw_only=True)
class MeshCosts:
    """What work costs on a simulated mesh, in cycles, for `simulate` and `mesh_cycles`.

    `hop`, `ramp`, `word` and `clock_hz` are published for the WSE-2. The others are assumed.
    `fit_mesh_costs` gives those of real ranks.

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
        The terms of one word of coefficients, in ΔE or in fields.
    add : float, default 1
        One sum in a reduction, or one bit flipped.
    decide : float, default 20
        To accept or reject a flip, and cool.
    clock_hz : float, default 850e6
        Cycles in a second.
    launch : float, default 0
        To begin a piece of work, as a rank does with a call and a kernel's launch.
    row : float, default 1
        To reach a flip's row, before the fast protocol adds it to fields.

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
    launch: float = 0
    row: float = 1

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


def in_words(count: Any, bits: int = 1) -> Any:
    """The words that so many values take."""
    return -(-count * bits // WORD_BITS)


def check_bits(bits: Any) -> int | None:
    if bits is not None and whole_number("bits", bits, 1) not in (2, 4, 8, 16, 32, 64):
        raise ValueError(f"bits must be 2, 4, 8, 16, 32 or 64, not {bits!r}")
    return bits and int(bits)


def check_drawers(draw_ahead: Any, protocol: str) -> int:
    count = int(draw_ahead) if isinstance(draw_ahead, bool) else draw_ahead
    if (count := whole_number("draw_ahead", count, 0, 1023)) and protocol == "fast":
        raise ValueError("draw_ahead is for the article's protocol: in the fast one, all owners do")
    return count
