"""Searches that are one launch on a CPU: the host's side of kernels/small.cl and first_try.cl.

Preparing a problem for the other kernels takes milliseconds, which is longer than such a search.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....compute import Device
from ....compute.choose import cpu_first, get_device, is_auto
from ....compute.device import DeviceArray
from ....compute.opencl import OpenCLDevice
from ... import tuning
from ...encoding.arrays import MAX_LANES
from ...encoding.schedule import LEVELS, Levels
from ...model.blocks import Floats
from ...search.budget import Budget
from ..loading import load_kernel
from .macros import sparse_macros
from .thresholds import threshold_table

# Powers of the temperature in which derived levels are evenly spaced.
_POWERS = {"derived": 0.0, "geometric": 1e-7, "linear": -1.0}
# Past these sizes float64 sums lose the small terms, and the other kernels must take over.
_WIDEST_RANGE, _SMALLEST, _LARGEST = 1e9, 1e-100, 1e100


class Terms(NamedTuple):
    """Lower linear @ s + values @ (s[rows] * s[columns]), where s is `low` or 1."""

    linear: NDArray[Any]
    values: NDArray[Any]
    rows: NDArray[Any]
    columns: NDArray[Any]
    low: int


class Annealed(NamedTuple):
    """`states` and `energies` each have the replicas' best, and then their last."""

    states: NDArray[np.int8]
    energies: Floats
    levels: Levels
    sweeps: int


@dataclass(frozen=True)
class SmallAnneal:
    """`levels` are the temperatures, or the spacing and the count of those to derive.

    With a `target`, each replica is the best of a vector's lanes, and `sweeps` is the most in all.
    """

    replicas: int
    sweeps: int
    seed: int
    levels: Levels | tuple[str, int] = ("derived", LEVELS)
    skips: bool = True
    target: float | None = None

    def is_short(self, n: int, pairs: int) -> bool:
        return self.replicas * (self.sweeps + 8) * (4 + n + pairs / 8) <= tuning.MOST_SMALL_WORK

    def run(self, terms: Terms, device: OpenCLDevice, budget: Budget) -> Annealed | None:
        """None if the terms span too wide a range."""
        n, pairs, groups = len(terms[0]), len(terms[1]), min(self.replicas, device.compute_units)
        if isinstance(self.levels, tuple):
            given, power, count = np.empty(0), _POWERS[self.levels[0]], self.levels[1]
        else:
            given, power, count = np.minimum(self.levels, 1e200), 0, len(self.levels)
        sizes = np.abs(np.concatenate(terms[:2], dtype=np.float64))
        sizes = sizes[sizes != 0]
        if not (count and sizes.size and _SMALLEST < (largest := sizes.max()) < _LARGEST):
            return None
        if (smallest := sizes.min()) < largest / _WIDEST_RANGE:
            return None

        macros = {name: getattr(tuning, name) for name in ("HOT_ACCEPTANCE", "COLD_ACCEPTANCE")}
        file, unit, room, table = "small.cl", 0, count + 4 * n + 3 * pairs, []
        if self.target is not None:
            is_whole = np.array_equal(multiples := sizes / smallest, np.rint(multiples))
            degrees = np.bincount(np.concatenate(terms[2:4]), minlength=1)
            is_narrow = is_whole and (1 + degrees.max()) * largest < 127 * smallest
            macros |= sparse_macros(np.dtype(np.int8 if is_narrow else np.int16))
            file, unit = "first_try.cl", is_whole * smallest * (1 - terms.low)
            room, table = room + (MAX_LANES // 4 + 2) * n + 2 * pairs + 128, [_table(device)]
        kernel = load_kernel(device, budget, file, "search", **macros)
        settings = [n, pairs, terms.low, self.replicas, self.sweeps, self.skips, count, len(given)]
        more = [power, self.target or 0, unit, room]
        numbers = np.concatenate([settings, more, given, *terms[:4]], dtype=np.float64)
        results = self.replicas * 2 * (n + 1)
        output = np.empty(results + groups * room + 1)
        output[-1] = 0
        budget.end_phase("prepare")
        with device.borrow(output, [numbers]) as arrays:
            kernel(groups, *arrays, np.uint64(self.seed), *table)
        budget.end_phase("anneal")
        rows = output[:results].reshape(-1, 2, n + 1).swapaxes(0, 1)
        states, levels = rows[..., :n].astype(np.int8, order="C"), output[results:][:count].copy()
        return Annealed(states, rows[..., n], levels, int(output[-1]) or self.sweeps)


def cpu_for(n: int, wanted: str | Device, budget: Budget) -> OpenCLDevice | None:
    """None if the problem is too large, or the device that is wanted is no CPU."""
    if not 0 < n <= tuning.MOST_SMALL_VARIABLES:
        return None
    with budget.compiling():  # the first call tests the device
        device = cpu_first(wanted) if is_auto(wanted) else get_device(wanted)
    if isinstance(device, OpenCLDevice) and not device.is_gpu and device.has_float64:
        return device
    return None


@cache
def _table(device: OpenCLDevice) -> DeviceArray:
    return device.argument(threshold_table())
