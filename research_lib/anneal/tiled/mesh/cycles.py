"""The cycles of a step on a mesh of any size, with no problem and no flips."""

from typing import Any

import numpy as np

from ...._support.checks import is_number, whole_number
from ...model.limits import check_variables
from ...search.start import check_replicas
from ..layout import check_protocol, check_shape, cut
from ..stretches import Tiling
from .costs import DRAWS, MeshCosts, check_bits, check_costs, check_drawers, flight, in_words
from .fabric import Fabric
from .fast import FastSteps

_MOST_ROWS, _MOST_FAST_PES, _MOST_FAST_STRETCHES = 2**20, 2**22, 2**13


def mesh_cycles(
    n: int,
    mesh: tuple[int, int],
    costs: MeshCosts | None = None,
    draw_ahead: int = 0,
    *,
    protocol: str = "article",
    replicas: int | None = None,
    bits: int = 32,
    acceptance: float = 0.03,
) -> float:
    """The mean cycles of one step of `simulate`, for a mesh too large to simulate.

    Parameters
    ----------
    n : int
        The problem's variables. Its sums are taken to fit one word.
    mesh, costs, draw_ahead, bits
        As for `simulate`.
    protocol : {"article", "fast"}
        A step of the first is one proposal, and a step of the second is a sweep of n.
    replicas : int, optional
        Chains that share the tiles, as they do when `simulate` is given `sweeps`.
    acceptance : float, default 0.03
        The share of the proposals that flip, each of which the fast protocol adds a row for. The
        default is about that of a whole anneal of a dense problem.

    Returns
    -------
    float
        Modelled cycles.

    Examples
    --------
    >>> from research_lib import anneal
    >>> one_by_one = 4096 * anneal.mesh_cycles(4096, (64, 64))
    >>> anneal.mesh_cycles(4096, (64, 64), protocol="fast") < one_by_one / 10
    True
    """
    check_variables(n := whole_number("n", n, 1))
    shape, protocol = check_shape(mesh, "mesh"), check_protocol(protocol)
    costs, drawers = check_costs(costs), check_drawers(draw_ahead, protocol)
    replicas, bits = check_replicas(replicas), check_bits(bits) or 32
    if not is_number(acceptance) or not 0 <= acceptance <= 1:
        raise ValueError(f"acceptance must be from 0 to 1, not {acceptance!r}")
    if protocol == "fast" or replicas:
        shape = min(shape), max(shape)
    if protocol == "fast":
        return _fast_sweep(n, shape, costs, replicas or 1, bits, acceptance)
    if shape[0] > _MOST_ROWS:
        raise ValueError(f"a mesh of {shape[0]:,} rows is past the size limit of {_MOST_ROWS:,}")
    step, draws = _round_trip(n, *shape, costs, replicas or 1, bits), replicas or DRAWS
    if not drawers:
        return step + draws * costs.random
    # Either the mesh waits for the drawers, or they wait for the mesh.
    return max(step + draws * costs.word, draws * (costs.random + costs.word) / drawers)


def _round_trip(n: int, rows: int, columns: int, costs: MeshCosts, replicas: int, bits: int) -> Any:
    """The article's step in closed form, without its random numbers."""
    width = -(-n // columns)

    def transfer(words: int, hops: int) -> float:
        return flight(costs, hops) + words * costs.word if hops else 0

    out = transfer(1, columns - 1) + transfer(1 + replicas * in_words(width), rows - 1)
    link = transfer(1, 1) + costs.add
    back = (rows - 1 + columns - 1) * link
    for side in rows, columns:  # the other replicas' sums follow the first one's
        back += (replicas - 1) * (costs.add + costs.word * min(side - 1, 2)) * (side > 1)
    # The row that owns the position is on the critical path only for as long as its sum outlasts
    # the journey to the bottom row and back.
    slack = (rows - 1 - np.arange(rows)) * (costs.hop + link)
    slack[0] += flight(costs, 0) * (rows > 1)
    part = costs.launch + replicas * in_words(width, bits) * costs.multiply_add
    delta = float(np.diff(cut(n, rows)) @ np.maximum(0, part - slack)) / n
    telling = in_words(replicas, 2) * costs.word * (columns > 1)
    return out + delta + back + replicas * costs.decide + telling


def _fast_sweep(
    n: int, shape: tuple[int, int], costs: MeshCosts, replicas: int, bits: int, acceptance: float
) -> float:
    """The second of two sweeps, in which every stretch has its mean share of the flips."""
    if shape[0] * shape[1] > _MOST_FAST_PES or min(n, shape[1]) > _MOST_FAST_STRETCHES:
        raise ValueError(
            f"a mesh of {shape[0]:,} x {shape[1]:,} is past the fast protocol's size limit, of "
            f"{_MOST_FAST_PES:,} PEs and {_MOST_FAST_STRETCHES:,} on a side"
        )
    tiling = Tiling(cut(n, shape[0]), cut(n, shape[1]), replicas, bits)
    fabric = Fabric(np.argwhere(np.ones(shape, bool)), costs, is_tracing=False)
    steps = FastSteps(fabric, tiling, np.arange(len(fabric.time)).reshape(shape))
    flips, ends = [acceptance * replicas * len(stretch) for stretch in tiling.stretches], []
    for _ in range(2):
        steps.sweep(flips)
        ends.append(float(fabric.time[0]))
    return ends[1] - ends[0]
