"""Annealing as an entrant of a race.

In a sparse problem each variable can have a temperature of its own, which grows with its couplings.
Hubs then freeze with the rest, and not long before. That is no longer a sample of any distribution,
but on graphs with hubs it is worth ten times the sweeps or more.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ... import tuning
from ...encoding.arrays import Encoding
from ...search.pace import Pace
from ...search.race import Found
from ..shared import Shared
from .kernel_chains import KernelChains


def temperature_scales(encoding: Encoding) -> NDArray[np.float32]:
    stiffness = np.maximum(encoding.stiffness, 1, dtype=np.float32)
    return (stiffness / np.median(stiffness[:: 1 + encoding.n // 512])) ** tuning.SCALE_POWER


def annealing(
    shared: Shared, chains: KernelChains, temperatures: NDArray[np.float32], pace: Pace
) -> Iterator[Found]:
    """The `chains` are at their start. Each run melts them again."""
    pace.sweep_seconds, is_dense = shared.sweep_seconds, shared.encoding.is_dense
    for sweeps in pace.lengths(tuning.FIRST_RACE_SWEEPS, tuning.LONG_ANNEAL * shared.encoding.n):
        for found in anneal(chains, temperatures, pace, sweeps, not is_dense, ends_run=True):
            yield replace(found, lasts=True)


def anneal(
    chains: KernelChains,
    temperatures: NDArray[np.float32],
    pace: Pace,
    sweeps: int,
    culls: bool,
    ends_run: bool = False,
) -> Iterator[Found]:
    states, last, levels = partial(chains.states, best=True), 0, len(temperatures)
    for done in pace.launches(sweeps):
        # Even a short anneal ends with a few sweeps at the last temperature, which is 0.
        level = np.minimum(done * levels * (1 + 1 / sweeps), levels - 1).astype(np.intp)
        is_new = np.diff(level, prepend=last) > 0 if culls else None
        energies, last = chains.run(temperatures[level], is_new), level[-1]
        yield Found(energies, states, len(done), ends_run and done[-1] == 1)
