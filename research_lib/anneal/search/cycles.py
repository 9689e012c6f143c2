"""A search of a constrained problem, as a series of ever longer cycles from hot to cold."""

import math
from typing import Protocol

import numpy as np

from ...compute import Device, KernelDevice
from .. import tuning
from ..encoding.schedule import Levels
from ..model.constraints import Reals
from ..model.problem import Values
from ..model.result import StopReason
from .budget import Budget
from .start import Start

STAGES = 48  # of a cycle
_FIRST_LAUNCH_SECONDS = 0.001
_MOST_SWEEPS = 2**32  # of a launch; where there is no move to make, sweeps take no time


class CyclicMethod(Protocol):
    """Replicas that are ready at their start. States are in their problem's own terms.

    Ctrl-C can come at any point, after which the last three methods must still work.
    """

    description: str  # of its moves, for `Result.method`
    shortest_cycle: int = STAGES  # the fewest sweeps that are worth a cycle

    def is_next_cycle_longer(self) -> bool:
        """False asks for another of the same length, to compare with this one."""
        return True

    def begin_cycle(self) -> None:
        """Choose the next cycle's temperatures and starting states."""

    def advance(self, progress: float, sweeps: int, temperature: float | None) -> None:
        """Make these sweeps, at a point of the cycle from 0 (hot) to 1 (cold).

        A `temperature` is the user's, in the units of the value, and replaces the method's own.
        Two calls at one point must do just what one call with all their sweeps does.
        """

    def adopt(self, state: Values) -> None:
        """When it suits, go on from a state that was found elsewhere, and beats all here."""

    def best_scores(self) -> Reals:
        """For each replica, a row with the `ConstrainedProblem.score` of its best state.

        It waits for the sweeps to end, and may be off by rounding.
        """

    def best_states(self) -> Values: ...

    def states(self) -> Values:
        """Where the replicas are now."""


def count_replicas(device: Device, start: Start, budget: Budget) -> int:
    """One for each core. A run that is bounded by sweeps must not depend on the machine."""
    if start.replicas or budget.sweeps is not None or not isinstance(device, KernelDevice):
        return start.replicas or tuning.REPEATABLE_REPLICAS
    return device.compute_units


def run_cycles(method: CyclicMethod, schedule: Levels | None, budget: Budget) -> StopReason:
    """With the user's `schedule`, there is one cycle, with a stage for each temperature."""
    stages = STAGES if schedule is None else len(schedule)
    # The work is counted in sweeps if they are given, and else in seconds.
    by_sweeps = budget.sweeps is not None
    end = budget.sweeps or budget.deadline
    length = method.shortest_cycle if by_sweeps else tuning.FIRST_CYCLE_SECONDS
    seconds_per_sweep, sweeps = tuning.LONGEST_LAUNCH, 1

    def spent() -> float:
        return budget.sweeps_done if by_sweeps else budget.now()

    def sweeps_until(moment: float) -> float:
        return round(moment - spent()) if by_sweeps else (moment - spent()) / seconds_per_sweep

    while True:
        method.begin_cycle()
        opens = spent()
        is_last = opens + 2.5 * length >= end or (schedule is not None and math.isfinite(end))
        moments = np.linspace(opens, end if is_last else opens + length, stages + 1)[1:]
        for stage, moment in enumerate(moments.tolist()):
            temperature = None if schedule is None else float(schedule[stage])
            # A sweep can cost a hundred times more after a restart, so a stage begins with a short
            # launch, and the next ones grow.
            sweeps = math.ceil(min(sweeps, _FIRST_LAUNCH_SECONDS / seconds_per_sweep) / 4)
            while (wanted := sweeps_until(moment)) > 0:
                most = min(4 * sweeps, tuning.LONGEST_LAUNCH / seconds_per_sweep)
                sweeps, before = math.ceil(min(wanted, most, _MOST_SWEEPS)), budget.now()
                method.advance(stage / max(stages - 1, 1), sweeps, temperature)
                scores = method.best_scores()
                seconds_per_sweep = max(budget.now() - before, 1e-6) / sweeps
                budget.report(scores, sweeps)
                if reason := budget.stop_reason():
                    return reason
            if stage % 8 == 7:
                budget.meet(lambda: np.vstack([method.best_states(), method.states()]))
        if is_last:
            return "time_limit"
        if method.is_next_cycle_longer():
            length = max(2 * length, 0 if by_sweeps else method.shortest_cycle * seconds_per_sweep)
