"""Finds the unit in which coefficients are whole numbers, or judges one to round them to."""

import math
import sys
import traceback
import warnings
from dataclasses import replace
from types import FrameType
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .model.problem import Problem

Bounds: TypeAlias = tuple[float, float]

# A few roundings of float64. A coefficient below this share of the unit counts as zero.
_TOLERANCE = 2.0**-50
# Floats between these two have fewer digits, and are all whole multiples of the first.
SMALLEST_FLOAT, SMALLEST_NORMAL = math.ulp(0.0), sys.float_info.min
# A barrier of this many times the temperature is never crossed: e**-50 is 2e-22.
_NEVER_CROSSED = 50


def misfits(scaled: NDArray[Any], rounded: NDArray[Any]) -> NDArray[np.bool_] | None:
    """Mark the values that are not whole numbers, or return None if all are."""
    if np.array_equal(scaled, rounded):
        return None
    # The cap keeps large values from passing merely by being large.
    bad = np.abs(scaled - rounded) > _TOLERANCE * np.clip(np.abs(rounded), 1, 2**30)
    return bad if bad.any() else None


def common_unit(values: NDArray[np.float64]) -> float | None:
    """The largest unit of which all values are multiples, among those that people use."""
    sizes = np.sort(np.abs(values[values != 0]))
    if sizes.size == 0:
        return 1.0
    typical = float(sizes[len(sizes) // 2])
    smallest = float(sizes[sizes > _TOLERANCE * typical][0])
    # Quarters, since going between QUBO and Ising divides by four. Up to 12 divides 27,720.
    decimal = (0.25 / 10**digits for digits in range(7))
    for unit in [1.0, *decimal, 2.0**-16, smallest, smallest / 27720]:
        if unit < SMALLEST_NORMAL or typical < unit / 2 or sizes[-1] > 2**53 * unit:
            continue
        scaled = sizes / unit
        rounded = np.rint(scaled)
        if misfits(scaled, rounded) is None:
            return unit * int(np.gcd.reduce(rounded.astype(np.int64)))
    return None


def penalty_bounds(gain: float, worst: float, sign: int) -> Bounds | None:
    """Where to clip, if the worst penalty dwarfs all rewards together. `sign` is 1 to minimise."""
    if not 0 < 1000 * gain < worst:
        return None
    cap = 2.0 ** math.ceil(math.log2(2 * gain))
    return (-math.inf, cap) if sign == 1 else (-cap, math.inf)


def cap_penalties(problem: Problem, hottest: float = 0.0) -> Problem:
    """Lower a QUBO's "big M" terms, such as 1e20, to what still outweighs all possible gain.

    A state that pays one of them stays worse than all zeros, and no other state changes its value.
    It also stays out of reach at the `hottest` temperature.
    """
    if problem.kind != "qubo":
        return problem
    sign, couplings = 1 if problem.sense == "min" else -1, problem.couplings
    rows = [problem.linear, *([couplings.data] if problem.is_sparse else couplings)]
    gain = -sum(float(np.minimum(sign * row, 0).sum(dtype=np.float64)) for row in rows)
    worst = max(float((sign * row).max(initial=0)) for row in rows)
    if (bounds := penalty_bounds(gain + _NEVER_CROSSED * hottest, worst, sign)) is None:
        return problem
    capped = couplings.copy()
    values = capped.data if problem.is_sparse else capped
    values.clip(*bounds, out=values)
    return replace(problem, linear=problem.linear.clip(*bounds), couplings=capped)


def loses_most(values: NDArray[np.float64], unit: float) -> bool:
    return bool(2 * np.count_nonzero(np.abs(values) > unit) < np.count_nonzero(values))


def warn_if_few_are_left(bias: NDArray[Any], stiffness: NDArray[Any]) -> None:
    if np.count_nonzero(bias) + np.count_nonzero(stiffness) < len(bias) / 2:
        # The warning names the user's call, however many of the package's lie in between.
        frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
        level = next(k for k, frame in enumerate(frames, 1) if not _is_ours(frame))
        warnings.warn(
            "The coefficients span more than 18 orders of magnitude. 64 bits keep the few "
            "greatest and lose the rest, which count as 0: bring them closer together",
            stacklevel=level,
        )


def _is_ours(frame: FrameType) -> bool:
    module = frame.f_globals.get("__name__", "")
    return module.startswith("research_lib.") and ".tests." not in module


def keeps_values_apart(values: NDArray[np.float64], unit: float) -> bool:
    """Whether rounding leaves most different coefficients different.

    It does not where a small objective sits beside, or on top of, large penalties.
    """
    distinct = np.unique(np.append(values, 0.0))
    distinct = distinct[:: -(-len(distinct) // 256)]
    return len(np.unique(np.rint(distinct / unit))) >= 0.95 * len(distinct)
