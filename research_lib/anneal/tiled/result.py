"""What `solve_tiled` and `simulate` return."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...trace import Trace
from ..model.result import REASONS, Summary, counted, describe_state, seconds_row, swap_row
from .trace import record_of


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TiledResult(Summary):
    """What `solve_tiled` and `simulate` return. Print it for a summary.

    `elapsed`, `totals` and `trace` are in seconds from `solve_tiled`, and in modelled cycles from
    `simulate`. A PE is a processing element.

    Attributes
    ----------
    state : ndarray of int64
        The best state, in the order of `labels`.
    value : float
        Its value, by the problem's own coefficients.
    labels : sequence
        The problem's variables.
    final_states : ndarray of int8
        Where each replica ended. With tempering they are in the order of the temperatures.
    stop_reason : str
        "sweeps", "steps" or "interrupted".
    proposals, flips : int
        Flips that were proposed, and accepted, by all replicas together.
    schedule : ndarray
        The temperatures, in the units of the problem's value.
    swap_rates : ndarray
        With tempering, the share of swaps accepted between each temperature and the next.
    rows, columns : list of int
        The variable at which each row, and each column, of tiles starts, and then their number.
    tile_bytes : ndarray
        What each rank or PE holds, in the shape of the grid or mesh.
    elapsed : float
        The time of the search.
    totals : dict of ndarray
        For each phase, the time that each rank or PE spent in it. They add up to `elapsed`.
    trace : Trace
        The start of the search, span by span, for ``plots.timeline``.
    timings : dict
        The seconds that the call took, by phase.
    method : str
        The protocol and the encoding, in words.
    seed : int
        With it the run repeats.

    Examples
    --------
    >>> from research_lib import anneal
    >>> result = anneal.simulate(anneal.qubo([[1, -3], [0, 1]]), mesh=(2, 2), steps=200)
    >>> result.value, result.rows, result.totals["broadcast"].shape
    (-1.0, [0, 1, 2], (2, 2))
    """

    labels: Sequence[Hashable]
    proposals: int
    flips: int
    schedule: NDArray[np.float64]
    swap_rates: NDArray[np.float64]
    rows: list[int]
    columns: list[int]
    tile_bytes: NDArray[np.int64]
    elapsed: float
    totals: dict[str, NDArray[np.float64]]
    trace: Trace
    seed: int

    @property
    def assignment(self) -> dict[Hashable, int]:
        """The best state, by label."""
        return dict(zip(self.labels, self.state.tolist(), strict=True))

    @property
    def step_times(self) -> NDArray[np.float64]:
        """When each step of the trace began, and then when the last one ended.

        A step of the article's protocol is one proposal, and one of the fast protocol is a sweep.
        """
        return record_of(self.trace).step_times

    def critical_path(self, step: int = 0) -> Trace:
        """The chain of work and messages that made a step as long as it was.

        On real ranks, who sent the message that ended a wait is inferred from the times.

        Parameters
        ----------
        step : int, default 0
            One of the traced steps, counted from 0.

        Returns
        -------
        Trace
            Spans that follow each other from the step's start to its end. A message's journey is
            the phase "in flight", in the lane of its receiver.

        Examples
        --------
        >>> from research_lib import anneal
        >>> run = anneal.simulate(anneal.qubo([[1, -3], [0, 1]]), mesh=(2, 2), steps=5)
        >>> longest = max(run.critical_path(3), key=lambda span: span.end - span.start)
        >>> longest.lane, longest.phase
        ('PE (0,0)', 'random numbers')
        """
        return Trace(record_of(self.trace).critical_path(step), self.trace.unit)

    def _rows(self) -> list[tuple[str, str]]:
        grid = f"{len(self.rows) - 1} x {len(self.columns) - 1}"
        replicas = counted(len(self.final_states), "replica")
        work = f"{replicas}, {self.proposals:,} proposals in all, "
        cycles = "cycles", f"{self.elapsed:,.0f}, modelled"
        return [
            ("value", f"{self.value:.12g}"),
            ("state", describe_state(self.state, self.labels)),
            ("stopped at", REASONS[self.stop_reason]),
            ("search", f"{work}{self.flips:,} flips, seed {self.seed}"),
            *swap_row(self.swap_rates),
            ("tiles", f"{grid}, of up to {self.tile_bytes.max():,} bytes; {self.method}"),
            cycles if self.trace.unit == "cycles" else seconds_row(self.timings),
        ]
