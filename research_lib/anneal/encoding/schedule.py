"""Temperatures for an anneal. A schedule is an array of levels, each held for an equal share."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .. import tuning
from ..model.problem import Bits

Levels: TypeAlias = NDArray[np.float64]
Scales: TypeAlias = NDArray[np.float32]  # each variable's multiple of the temperature

LEVELS = 128  # of a derived schedule
_FEWEST_DIFFERING = 16  # variables; fewer are too small a sample


def derive_schedule(flip_costs: NDArray[np.float64], minima: Bits, stiff_cost: float) -> Levels:
    """A schedule from what flips cost at a few local minima. It ends at 0, with a descent.

    These costs show the scales that decide the search. The smallest and the largest coefficient
    do not. `stiff_cost` is the typical cost among the few most strongly coupled variables.
    """
    cold, hot = _ends(flip_costs)
    # Where strong fields settle most variables, only those on which the minima differ need
    # to be hot enough to flip freely.
    differing = minima.any(axis=0) & ~minima.all(axis=0)
    if _FEWEST_DIFFERING <= differing.sum() < 0.6 * len(differing):
        # The settled ones act on them as fields, so they can start cooler than a spin glass.
        hot = min(hot, max(2 / 3 * _ends(flip_costs[:, differing])[1], hot / 4, 4 * cold))
    # A few variables whose couplings are far larger than the rest must also flip at the start.
    # The factor of 100 keeps a graph's ordinary hubs from counting as such.
    if stiff_cost > 100 * hot:
        hot = stiff_cost / 3
    # Nearly linear over a narrow range, and nearly geometric over many decades.
    power = 1 / max(2.0, math.log(hot / cold))
    return np.append(np.linspace(hot**power, cold**power, LEVELS - 1) ** (1 / power), 0.0)


def _ends(flip_costs: NDArray[np.float64]) -> tuple[float, float]:
    uphill = np.sort(flip_costs[flip_costs > 0])
    if uphill.size == 0:
        uphill = np.ones(1)
    # From the 2nd to the 98th percentile, so that a few strays at either end do not count.
    costs = uphill[(np.linspace(0.02, 0.98, 64) * len(uphill)).astype(np.intp)]
    ladder = np.exp(np.linspace(math.log(costs[0] / 20), math.log(costs[-1]), 128))
    acceptance = np.exp(-costs / ladder[:, None]).mean(axis=1)
    wanted = tuning.COLD_ACCEPTANCE, tuning.HOT_ACCEPTANCE
    cold, hot = np.interp(wanted, acceptance, ladder).tolist()
    # Where the cheap flips alone meet that acceptance, the dear ones must still happen at times.
    return cold, max(hot, float(costs[-3]) / 6)


def in_steps(levels: Levels, unit: float) -> NDArray[np.float32]:
    """Temperatures for a kernel. The cap keeps them finite in float32."""
    return (np.minimum(levels, 1e30 * unit) / unit).astype(np.float32)


def level_at(done: Any, total: float, levels: int) -> Any:
    """The level for the next of `total` sweeps or steps. `done` may be an array.

    Each level gets an equal share. If there are too few for that, the first and last still get one.
    """
    if total >= levels:
        return done * levels // total  # plain arithmetic, as the mesh calls this at every step
    return np.rint((levels - 1) * (done / (total - 1) if total > 1 else done + 1)).astype(np.intp)
