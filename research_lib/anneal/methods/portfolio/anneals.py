"""Annealing as an entrant of a race.

In a sparse problem each variable can have a temperature of its own, which grows with its couplings.
Hubs then freeze with the rest, and not long before. That is no longer a sample of any distribution,
but on graphs with hubs it finds far better states.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ... import tuning
from ...encoding.arrays import Encoding
from ...encoding.pilot import schedule_at
from ...encoding.schedule import Scales, in_steps
from ...search.pace import Pace
from ...search.race import Found
from ..metropolis.kernel_chains import KernelChains
from ..metropolis.thresholds import SEARCHING
from .shared import Shared


def first_scales(encoding: Encoding) -> Scales | None:
    """Where there are fields, one temperature for all is more often the better."""
    return None if encoding.is_dense or not encoding.is_mirrored else _scales(encoding)


def _scales(encoding: Encoding) -> Scales:
    stiffness = np.maximum(encoding.stiffness, 1, dtype=np.float32)
    return (stiffness / np.median(stiffness[:: 1 + encoding.n // 512])) ** tuning.SCALE_POWER


def annealing(shared: Shared, pace: Pace) -> Iterator[Found]:
    return _anneals(shared, shared.chains, shared.temperatures, pace)


def scaled_annealing(shared: Shared, pace: Pace) -> Iterator[Found]:
    """The other way, for where `annealing` has one temperature for all."""
    descents, encoding, scales = shared.descents, shared.encoding, _scales(shared.encoding)
    if encoding.is_dense or encoding.is_mirrored or scales.max() < tuning.UNEVEN * scales.min():
        return
    chains = KernelChains(encoding, shared.device, rule=SEARCHING, scales=scales)
    shared.budget.timings["compile"] += chains.compile_seconds
    chains.start(shared.random_states(len(shared.pool.energies)), shared.seed())
    levels = schedule_at(descents, descents.minima, scales)
    yield from _anneals(shared, chains, in_steps(levels, 1), pace)


def _anneals(
    shared: Shared, chains: KernelChains, temperatures: NDArray[np.float32], pace: Pace
) -> Iterator[Found]:
    """The `chains` are at their start. Each run melts them again."""
    pace.sweep_seconds, encoding = shared.sweep_seconds(), shared.encoding
    for sweeps in pace.lengths(tuning.FIRST_RACE_SWEEPS, long=encoding.n):
        for found in anneal(chains, temperatures, pace, sweeps, not encoding.is_dense):
            yield replace(found, lasts=True, last=partial(chains.states, best=False))


def anneal(
    chains: KernelChains, temperatures: NDArray[np.float32], pace: Pace, sweeps: int, culls: bool
) -> Iterator[Found]:
    states, last, levels = partial(chains.states, best=True), 0, len(temperatures)
    for done in pace.launches(sweeps):
        # Even a short anneal ends with a few sweeps at the last temperature, which is 0.
        level = np.minimum(done * levels * (1 + 1 / sweeps), levels - 1).astype(np.intp)
        is_new = np.diff(level, prepend=last) > 0 if culls else None
        energies, last = chains.run(temperatures[level], is_new), level[-1]
        yield Found(energies, states, len(done), ends_run=done[-1] == 1)
