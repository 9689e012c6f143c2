"""Finds the unit in which coefficients are whole numbers, or judges one to round them to."""

import inspect
import math
import sys
import traceback
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

# A few roundings of float64. A coefficient below this share of the unit counts as zero.
_TOLERANCE = 2.0**-50
# Floats between these two have fewer digits, and are all whole multiples of the first.
SMALLEST_FLOAT, SMALLEST_NORMAL = math.ulp(0.0), sys.float_info.min
# Problems this small are never rounded to fewer bits: there is no time to gain.
_SMALL = 64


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
    # Quarters, since going between QUBO and Ising divides by four. 27,720 serves all fractions
    # with a denominator of up to 12.
    decimal = (0.25 / 10**digits for digits in range(7))
    for unit in [1.0, *decimal, 2.0**-16, smallest, smallest / 27720]:
        if unit < SMALLEST_NORMAL or typical < unit / 2 or sizes[-1] > 2**53 * unit:
            continue
        scaled = sizes / unit
        rounded = np.rint(scaled)
        if misfits(scaled, rounded) is None:
            return unit * int(np.gcd.reduce(rounded.astype(np.int64)))
    return None


def rounding_units(
    n: int, candidates: Iterable[float], samples: Sequence[NDArray[np.float64]]
) -> Iterator[float]:
    """Those of the `candidates` that are worth a trial, given samples of the coefficients."""
    for unit in candidates if n > _SMALL else ():
        if unit > SMALLEST_NORMAL and all(keeps_values_apart(part, unit) for part in samples):
            yield unit


def loses_most(values: NDArray[np.float64], unit: float) -> bool:
    """Whether rounding to this unit leaves less than half of the nonzero values."""
    return bool(2 * np.count_nonzero(np.abs(values) > unit) < np.count_nonzero(values))


def warn_if_few_are_left(bias: NDArray[Any], stiffness: NDArray[Any]) -> None:
    """Warn if rounding has left most variables with no term at all."""
    if np.count_nonzero(bias) + np.count_nonzero(stiffness) < len(bias) / 2:
        # The warning names the user's call, however many of the package's lie in between.
        stack = traceback.walk_stack(inspect.currentframe())
        modules = (frame.f_globals.get("__name__", "") for frame, _ in stack)
        warnings.warn(
            "The coefficients span more than 18 orders of magnitude. 64 bits keep the few "
            "greatest and lose the rest, which count as 0: bring them closer together",
            stacklevel=next(k for k, module in enumerate(modules, 1) if not _is_ours(module)),
        )


def _is_ours(module: str) -> bool:
    return module.startswith("research_lib.") and ".tests." not in module


def keeps_values_apart(values: NDArray[np.float64], unit: float) -> bool:
    """Whether rounding leaves most different coefficients different.

    It does not where a small objective sits beside, or on top of, large penalties.
    """
    distinct = np.unique(np.append(values, 0.0))
    distinct = distinct[:: -(-len(distinct) // 256)]
    return len(np.unique(np.rint(distinct / unit))) >= 0.95 * len(distinct)
