"""Temperatures for an anneal. A schedule is an array of levels, each held for an equal share."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

LEVELS = 128
# The share of flips out of a local minimum that would be accepted at each end. Results change
# little within a factor of 1.5 (hot) or 5 (cold), on spin glasses, cuts and penalty models alike.
_HOT_ACCEPTANCE, _COLD_ACCEPTANCE = 0.16, 5e-5
_FEWEST_DIFFERING = 16


def derive_schedule(
    flip_costs: NDArray[np.float64], minima: NDArray[np.bool_], stiff_cost: float
) -> NDArray[np.float64]:
    """A schedule from what flips cost at a few local minima. It ends at 0, with a descent.

    These costs show the scales that decide the search. The smallest and the largest coefficient
    do not. `stiff_cost` is the typical cost among the few most strongly coupled variables.
    """
    cold, hot = _ends(flip_costs)
    # Where strong fields settle most variables, only those on which the minima differ need melting.
    differing = minima.any(axis=0) & ~minima.all(axis=0)
    if _FEWEST_DIFFERING <= differing.sum() < 0.6 * len(differing):
        # The fields of the settled ones guide them, so they can start cooler than a spin glass.
        hot = min(hot, max(2 / 3 * _ends(flip_costs[:, differing])[1], hot / 4, 4 * cold))
    # A small core on a scale of its own must melt. The hubs of a graph are not that stiff.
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
    cold, hot = np.interp([_COLD_ACCEPTANCE, _HOT_ACCEPTANCE], acceptance, ladder).tolist()
    # Where soft variables alone meet that acceptance, the stiff ones must still melt.
    return cold, max(hot, float(costs[-3]) / 6)


def check_schedule(schedule: ArrayLike) -> NDArray[np.float64]:
    """The user's levels. A pair is the two ends of a geometric schedule, or a linear one to 0."""
    try:
        levels = np.atleast_1d(np.array(schedule, dtype=np.float64))
    except (TypeError, ValueError):
        levels = np.empty(0)
    if levels.ndim != 1 or not levels.size or not (np.isfinite(levels) & (levels >= 0)).all():
        raise ValueError(
            "schedule must be a temperature, a pair (hot, cold) or a list of temperatures, "
            f"all finite and not negative, not {schedule!r}"
        )
    if len(levels) == 2:
        spacing = np.geomspace if levels.all() else np.linspace
        return spacing(levels[0], levels[1], LEVELS)
    return levels


def in_steps(levels: NDArray[np.float64], unit: float) -> NDArray[np.float32]:
    """Temperatures for a kernel. The cap keeps them finite in float32."""
    return (np.minimum(levels, 1e30 * unit) / unit).astype(np.float32)


def level_at(done: Any, total: float, levels: int) -> Any:
    """The level for the next of `total` sweeps or steps. `done` may be an array.

    Each level gets an equal share. If there are too few for that, the first and last still get one.
    """
    if total >= levels:
        return done * levels // total  # plain arithmetic, as the mesh calls this at every step
    return np.rint((levels - 1) * (done / (total - 1) if total > 1 else done + 1)).astype(np.intp)
