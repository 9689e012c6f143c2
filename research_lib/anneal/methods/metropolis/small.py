"""A short anneal of a small problem, in one launch: the host's side of kernels/small.cl.

Preparing a problem for the other kernels takes milliseconds, which is longer than such a search.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....compute import Device
from ....compute.choose import cpu_first, get_device, is_auto
from ....compute.opencl import OpenCLDevice
from ... import tuning
from ...encoding.schedule import LEVELS, Levels
from ...model.blocks import Floats
from ...search.budget import Budget
from ..loading import load_kernel

_MOST_VARIABLES, _MOST_LEVELS = 256, 2048
_SETTINGS = 8
# Powers of the temperature in which derived levels are evenly spaced.
SPACING_POWERS = {"derived": 0.0, "geometric": 1e-7, "linear": -1.0}
# Past these sizes, float64 sums lose the small terms, and the general way must take over.
_WIDEST_RANGE, _SMALLEST, _LARGEST = 1e9, 1e-100, 1e100


class Annealed(NamedTuple):
    """`states` and `energies` have the best of each replica, and then its last."""

    levels: Levels
    states: NDArray[np.int8]
    energies: Floats


def small_device(n: int, replicas: int, budget: Budget, device: str | Device) -> OpenCLDevice | None:
    """The CPU, if this is one short anneal that needs no watching."""
    if budget.sweeps is None or not budget.is_plain or not 0 < n <= _MOST_VARIABLES:
        return None
    if replicas * (budget.sweeps + n / 8) * (n + 4) > tuning.MOST_SMALL_PROPOSALS:
        return None
    with budget.compiling():  # the first call tests the device
        chosen = cpu_first(device) if is_auto(device) else get_device(device)
    is_fit = isinstance(chosen, OpenCLDevice) and not chosen.is_gpu and chosen.has_float64
    return chosen if is_fit else None  # type: ignore[return-value]


def anneal_small(
    device: OpenCLDevice,
    budget: Budget,
    terms: tuple[Floats, NDArray[Any]],
    low: int,
    replicas: int,
    seed: int,
    levels: Levels | tuple[str, int] = ("derived", LEVELS),
    skips: bool = True,
) -> Annealed | None:
    """Lower linear @ s + s @ couplings @ s, for s of `low` and 1. None if the terms do not suit.

    `levels` are the temperatures, or the spacing and the count of those to derive.
    """
    (linear, couplings), n = terms, len(terms[0])
    is_given = not isinstance(levels, tuple)
    power, count = (SPACING_POWERS[levels[0]], levels[1]) if not is_given else (0, len(levels))
    if not 0 < count <= _MOST_LEVELS:
        return None
    inputs = np.empty(_SETTINGS + _MOST_LEVELS + n + n * n)
    inputs[:_SETTINGS] = n, low, replicas, budget.sweeps, count, is_given, skips, power
    if is_given:
        inputs[_SETTINGS : _SETTINGS + count] = np.minimum(levels, 1e200)
    numbers = inputs[_SETTINGS + _MOST_LEVELS :]
    numbers[:n] = linear
    np.add(couplings, couplings.T, out=numbers[n:].reshape(n, n), dtype=np.float64)
    sizes = np.abs(numbers)
    largest = sizes.max()
    if not _SMALLEST < largest < _LARGEST or sizes[sizes < largest / _WIDEST_RANGE].any():
        return None

    kernel = load_kernel(
        device,
        budget,
        "small.cl",
        "anneal",
        MOST_VARIABLES=_MOST_VARIABLES,
        MOST_LEVELS=_MOST_LEVELS,
        HOT_ACCEPTANCE=tuning.HOT_ACCEPTANCE,
        COLD_ACCEPTANCE=tuning.COLD_ACCEPTANCE,
    )
    budget.end_phase("prepare")
    results = np.empty(count + replicas * 2 * (n + 1))
    with device.borrow(results, [inputs]) as arrays:
        kernel(min(replicas, device.compute_units), *arrays, np.uint64(seed))
    budget.end_phase("anneal")
    rows = results[count:].reshape(replicas, 2, n + 1).swapaxes(0, 1)
    return Annealed(results[:count], rows[..., :n].astype(np.int8, order="C"), rows[..., n])
