"""What a search method is. docs/architecture.md has the recipe for a new one."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from ...compute import Device
from ..encoding.arrays import Encoding, Integers
from ..encoding.schedule import Levels
from ..model.problem import Bits
from ..model.result import StopReason
from .budget import Budget
from .start import Start


@dataclass(frozen=True)
class Outcome:
    """What only the method can tell the result. `Result` describes the fields."""

    final_states: Bits
    schedule: Levels = field(default_factory=lambda: np.empty(0))
    swap_rates: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))
    independent: bool = True
    order: Integers | None = None  # in which the result lists the replicas
    algorithm: str = "annealing"
    helped_by: Device | None = None  # a second device that took part


class Method(Protocol):
    """Lowers the energies of some replicas. It knows no kind, sense, label or target."""

    dense: bool | None = None  # the layout of couplings that it needs, if it needs one
    hottest: float = 0.0  # the highest temperature that the user has asked for, if any

    def prepare(
        self, encodings: Iterator[Encoding], device: Device, start: Start, budget: Budget
    ) -> Encoding:
        """Choose one of these ever finer encodings, and set the replicas at their start."""

    def search(self, budget: Budget) -> StopReason:
        """Search, and call `budget.report` at least every 50 ms.

        Ctrl-C raises KeyboardInterrupt at any point, after which the three below must still work.
        """

    def adopt(self, state: Bits, finder: str) -> None:
        """Take in a state that was found elsewhere, and is better than any here, if that helps."""
        return

    def best_energies(self) -> Integers:
        """Each replica's lowest so far."""

    def best_states(self) -> Bits:
        """A copy of the states that had those energies."""

    def outcome(self) -> Outcome: ...
