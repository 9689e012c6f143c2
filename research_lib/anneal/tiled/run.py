"""The sweeps of a tiled run: its temperatures, its best states and its checkpoints."""

from collections.abc import Callable
from time import perf_counter

import numpy as np
from numpy.typing import NDArray

from ..prepare import PILOT_REPLICAS, PILOT_SWEEPS, STIFFEST, random_states, rounding_is_lost
from ..schedule import derive_schedule, in_steps, level_at
from ..tempering import Ladder
from ..tiling import UPDATE, WAITING
from .checkpoint import Progress
from .grid import Grid
from .load import Loaded
from .protocols import Stretches
from .stopping import StopRequest

CHECKPOINT_SECONDS = 10.0


def pilot(grid: Grid, protocol: Stretches, loaded: Loaded) -> NDArray[np.float64] | None:
    """A schedule from descents, as in `solve`, or None if they show that more bits are needed."""
    n = len(loaded.bias)
    protocol.start(random_states(PILOT_REPLICAS, n, seed=0), seed=0)
    for sweep in range(PILOT_SWEEPS):
        part = protocol.sweep(sweep, np.zeros(PILOT_REPLICAS, np.float32))
    scale, minima = loaded.scale, grid.total(part)[:-1]
    # A dense problem's n**2 / 2 coefficients are each off by a uniform part of a step.
    if not scale.is_finest and not rounding_is_lost(minima, scale.largest, n / 24**0.5):
        return None
    costs = (protocol.fields() * np.where(protocol.states, -1, 1)).astype(np.float64)
    stiffest = np.argsort(-loaded.stiffness, kind="stable")[:STIFFEST]
    stiff_cost = float(np.median(costs[:, stiffest]))
    return derive_schedule(costs, protocol.states, stiff_cost) * scale.step


def fresh_progress(
    protocol: Stretches, n: int, schedule: NDArray[np.float64], replicas: int, rungs: int, seed: int
) -> Progress:
    states = random_states(replicas, n, seed)
    energies = protocol.start(states, seed)
    ladder = np.arange(replicas), np.zeros(rungs - 1, np.int64)
    return Progress(
        schedule, states, energies, states.copy(), energies.copy(), *ladder, np.zeros(2, np.int64)
    )


def ladder_of(progress: Progress, step: float, seed: int) -> Ladder | None:
    """It shares its arrays with `progress`."""
    if not len(progress.swaps):
        return None
    ladder = Ladder(in_steps(progress.schedule, step), len(progress.order), seed)
    ladder.order, ladder.accepted = progress.order, progress.swaps
    ladder.rounds = int(progress.counts[0])
    return ladder


def run_sweeps(
    grid: Grid,
    protocol: Stretches,
    progress: Progress,
    sweeps: int,
    temperatures: NDArray[np.float32],
    ladder: Ladder | None,
    interrupt: StopRequest,
    show: Callable[[float], None],
    save: Callable[[], None],
) -> None:
    """Collective. All ranks stop, and save, after the same sweep."""
    saved = perf_counter()
    for sweep in range(progress.counts[0], sweeps):
        level = temperatures[level_at(sweep, sweeps, len(temperatures))]
        now = ladder.temperatures if ladder else np.full(len(progress.order), level)
        part = protocol.sweep(sweep, now)
        votes = interrupt.pending, perf_counter() - saved >= CHECKPOINT_SECONDS
        total = grid.total(np.append(part, votes))
        protocol.stopwatch.mark(WAITING)
        progress.states, progress.energies = protocol.states, total[:-3]
        flips, stop, is_due = total[-3:]
        progress.counts += 1, flips
        improved = progress.energies < progress.best_energies
        progress.best_states[improved] = progress.states[improved]
        progress.best_energies[improved] = progress.energies[improved]
        if ladder:
            ladder.swap(progress.energies)
        if is_due or stop or sweep == sweeps - 1:
            save()
            saved = perf_counter()
        show((sweep + 1) / sweeps)
        protocol.stopwatch.mark(UPDATE)
        if stop:
            return
