"""What the mesh simulator and the MPI solver share: the cuts, the phases and the result."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..trace import Trace
from .model.limits import is_whole
from .model.result import REASONS, StopReason, Summary, counted, describe_state, swap_row

PHASES = ("random numbers", "broadcast", "ΔE", "reduction", "update", "waiting")
RANDOM, BROADCAST, DELTA, REDUCTION, UPDATE, WAITING = PHASES


def check_shape(shape: Any, name: str) -> tuple[int, int]:
    is_pair = isinstance(shape, tuple | list | np.ndarray) and len(shape) == 2
    if not is_pair or not all(is_whole(side, 1, 31) for side in shape):
        raise ValueError(f"{name} must be (rows, columns), both at least 1, not {shape!r}")
    return int(shape[0]), int(shape[1])


def cut(n: int, parts: int) -> list[int]:
    """Where each part starts, and n. They differ by one at most, and the longer ones come last."""
    size, longer = divmod(n, parts)
    return [k * size + max(0, k - (parts - longer)) for k in range(parts + 1)]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TiledResult(Summary):
    """From `simulate`, whose times are modelled cycles, or `solve_tiled`, whose are seconds.

    `totals` and `tile_bytes` have an entry for each PE or rank, in the shape of the mesh or grid.
    """

    state: NDArray[np.signedinteger[Any]]  # int64, as in `Result`
    value: float
    labels: Sequence[Hashable]
    final_states: NDArray[np.int8]  # with tempering, in the order of the temperatures
    stop_reason: StopReason
    proposals: int  # by all replicas together, as is `flips`
    flips: int
    schedule: NDArray[np.float64]
    swap_rates: NDArray[np.float64]
    rows: list[int]  # where each row of tiles starts, and n
    columns: list[int]
    tile_bytes: NDArray[np.int64]
    elapsed: float  # the time of the search, which is what `totals` add up to
    totals: dict[str, NDArray[np.float64]]  # by phase
    trace: Trace  # the start of the search, span by span
    timings: dict[str, float]  # seconds that the call took, by phase
    method: str
    seed: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "state", np.asarray(self.state, np.int64))

    @property
    def assignment(self) -> dict[Hashable, int]:
        return dict(zip(self.labels, self.state.tolist(), strict=True))

    def _rows(self) -> list[tuple[str, str]]:
        grid = f"{len(self.rows) - 1} x {len(self.columns) - 1}"
        replicas = counted(len(self.final_states), "replica")
        work = f"{replicas}, {self.proposals:,} proposals in all, "
        phases = ", ".join(f"{phase} {seconds:.3f}" for phase, seconds in self.timings.items())
        is_modelled = self.trace.unit == "cycles"
        return [
            ("value", f"{self.value:.12g}"),
            ("state", describe_state(self.state, self.labels)),
            ("stopped at", REASONS[self.stop_reason]),
            ("search", f"{work}{self.flips:,} flips, seed {self.seed}"),
            *swap_row(self.swap_rates),
            ("tiles", f"{grid}, of up to {self.tile_bytes.max():,} bytes; {self.method}"),
            ("cycles", f"{self.elapsed:,.0f}, modelled")
            if is_modelled
            else ("seconds", f"{sum(self.timings.values()):.3f} ({phases})"),
        ]
