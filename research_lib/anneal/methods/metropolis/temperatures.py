"""The temperatures that the user asked for with `schedule` and `tempering`."""

import math
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from ...._support.checks import whole_number
from ... import tuning
from ...encoding.schedule import LEVELS, Levels


class Temperatures(Protocol):
    @property
    def hottest(self) -> float:
        """Of those that the user gave, or 0."""

    def levels(self, derived: Levels) -> Levels:
        """The temperatures to use, given those that the pilot derived."""


class Schedule:
    """The checked arguments. `rungs` is the number of temperatures of a ladder, or 1 with none."""

    def __init__(
        self, schedule: ArrayLike | None, tempering: Any, n: int, replicas: int | None
    ) -> None:
        self.given = None if schedule is None else check_levels(schedule)
        self.hottest = 0.0 if self.given is None else float(self.given.max())
        try:
            is_flag = isinstance(tempering, bool | np.bool_)
            asked = None if is_flag else whole_number("tempering", tempering, 2, 2**16 - 1)
        except ValueError as error:
            raise ValueError(f"{error}. It may also be True or False") from None
        self.rungs = self._count_rungs(asked, n, replicas) if tempering else 1

    def _count_rungs(self, asked: int | None, n: int, replicas: int | None) -> int:
        if self.given is not None and (len(self.given) < 2 or not self.given.all()):
            raise ValueError("with tempering, schedule needs two or more temperatures, all above 0")
        listed = len(self.given) if self.given is not None and len(self.given) > 2 else None
        if listed and asked not in (None, listed):
            raise ValueError(f"tempering is {asked}, but schedule lists {listed} temperatures")
        # For swaps to pass, neighbouring temperatures must differ by a share of about 1 / sqrt(n).
        usual = min(64, max(8, 2 ** round(math.log2(0.5 * math.sqrt(n + 1)))))
        rungs = listed or asked or (max(replicas, 2) if replicas and replicas % usual else usual)
        if replicas and replicas % rungs:
            raise ValueError(
                f"replicas must be a multiple of the {rungs} temperatures, not {replicas}"
            )
        return rungs

    @property
    def ends_steady(self) -> bool:
        """Whether it stays at a last temperature above 0, as one does to draw samples."""
        last = np.zeros(1) if self.given is None else self.given[-2:]
        return bool(last[-1] > 0 and last[0] == last[-1])

    def levels(self, derived: Levels) -> Levels:
        """A pair is the two ends of a geometric schedule or ladder, or of a linear one to 0."""
        levels = derived if self.given is None else self.given
        if self.given is None and self.rungs > 1:
            levels = derived[[int(LEVELS * tuning.LADDER_FROM), int(LEVELS * tuning.LADDER_TO)]]
        if len(levels) != 2:
            return levels
        spacing = np.geomspace if levels.all() else np.linspace
        return spacing(levels[0], levels[1], self.rungs if self.rungs > 1 else LEVELS)


def check_levels(schedule: ArrayLike) -> Levels:
    try:
        levels = np.atleast_1d(np.array(schedule, dtype=np.float64))
    except (TypeError, ValueError):
        levels = np.empty(0)
    if levels.ndim != 1 or not levels.size or not (np.isfinite(levels) & (levels >= 0)).all():
        raise ValueError(
            "schedule must be a temperature, a pair (hot, cold) or a list of temperatures, "
            f"all finite and not negative, not {schedule!r}"
        )
    return levels
