"""The temperatures that `schedule` and `tempering` ask for, and which replica has which."""

import math
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...._support.checks import whole_number
from ... import tuning
from ...encoding.schedule import LEVELS, Levels


class Temperatures(Protocol):
    hottest: float  # of those that the user gave, or 0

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
            raise ValueError(f"replicas={replicas} is not a multiple of the {rungs} temperatures")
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
        levels = np.array(schedule, np.float64, ndmin=1)
    except (TypeError, ValueError):
        levels = np.empty(0)
    if levels.ndim != 1 or not levels.size or not (np.isfinite(levels) & (levels >= 0)).all():
        raise ValueError(
            "schedule must be a temperature, a pair (hot, cold) or a list of temperatures, "
            f"all finite and not negative, not {schedule!r}"
        )
    return levels


class Ladder:
    """Which replica has which temperature. Each full set of temperatures is one ladder."""

    def __init__(self, levels: NDArray[np.float32], replicas: int, seed: int) -> None:
        self._levels, self._seed = levels, seed
        self._gaps = np.diff(1 / np.maximum(levels, 1e-30, dtype=np.float64))
        self.order = np.arange(replicas)  # the replica at each temperature, ladder after ladder
        self.rounds = 0
        self.accepted = np.zeros(len(levels) - 1, np.int64)

    @property
    def temperatures(self) -> NDArray[np.float32]:
        """The temperature that each replica has now."""
        return self._levels[np.argsort(self.order) % len(self._levels)]

    @property
    def swap_rates(self) -> NDArray[np.float64]:
        """NaN for a pair that has had no offer."""
        turns = (self.rounds + 1 - np.arange(len(self.accepted)) % 2) // 2
        offers = turns * (len(self.order) // len(self._levels))
        return self.accepted / np.where(offers, offers, np.nan)

    def swap(self, energies: NDArray[Any]) -> None:
        """Offer a swap to every other pair of neighbours. Even and odd pairs take turns."""
        ladders = self.order.reshape(-1, len(self._levels))
        pairs = slice(self.rounds % 2, None, 2)
        first, second = ladders[:, :-1][:, pairs], ladders[:, 1:][:, pairs]
        # A swap is accepted with probability min(1, exp(-cost)), as a flip is.
        costs = self._gaps[pairs] * (energies[first] - energies[second])
        # Keyed by the round, so that a resumed run draws the same.
        taken = costs < np.random.default_rng([self._seed, self.rounds]).exponential(1, costs.shape)
        first[taken], second[taken] = second[taken], first[taken]
        self.accepted[pairs] += taken.sum(axis=0)
        self.rounds += 1
