"""What `sample` returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..model.problem import Problem
from ..model.result import Printed, counted, swap_row


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Samples(Printed):
    """What `sample` returns. Print it for a summary.

    With a ladder, `states`, `values` and `effective_size` begin with an axis for its temperatures.

    Attributes
    ----------
    problem : Problem
        What was sampled.
    states : ndarray of int8
        A row for each sample, in the order of ``problem.labels``. Those of chain k are
        ``states[k::chains]``.
    values : ndarray
        The value of each.
    temperature : float or ndarray
        As it was given.
    effective_size : float or ndarray
        How many independent samples they are worth: a mean's standard error is the standard
        deviation over the root of this. It is NaN if Ctrl-C left too few to tell.
    chains : int
        The independent chains.
    burn_in, thin : int
        The sweeps that each chain made before it sampled, and then for each sample.
    swap_rates : ndarray
        With a ladder, the share of swaps accepted between neighbours, from the coldest up.
    stop_reason : str
        "count" or "interrupted".
    device : str
        Where it ran.
    seed : int
        With it the call repeats.

    Examples
    --------
    >>> from research_lib import anneal
    >>> samples = anneal.sample(anneal.qubo([[1, -3], [0, 1]]), temperature=[0.5, 1, 2], count=200)
    >>> samples.states.shape, samples.values.shape, samples.effective_size.shape
    ((3, 200, 2), (3, 200), (3,))
    """

    problem: Problem
    states: NDArray[np.int8]
    values: NDArray[np.float64]
    temperature: Any
    effective_size: Any
    chains: int
    burn_in: int
    thin: int
    swap_rates: NDArray[np.float64]
    stop_reason: str
    device: str
    seed: int

    def _rows(self) -> list[tuple[str, str]]:
        count, rows = self.values.shape[-1], []
        levels, sizes = np.atleast_1d(self.temperature, self.effective_size)
        for level, values, size in zip(levels, np.atleast_2d(self.values), sizes, strict=True):
            mean = f"mean value {values.mean():.6g} +- {values.std() / np.sqrt(size):.2g}"
            rows.append((f"T = {level:.4g}", f"{mean}, effective size {size:,.0f}"))
        work = f"{counted(self.burn_in, 'sweep')} of burn-in, then {self.thin:,} a sample"
        stopped = ", until an interrupt" * (self.stop_reason == "interrupted")
        return [
            *rows,
            ("samples", f"{count:,} from {counted(self.chains, 'chain')}{stopped}"),
            ("each chain", f"{work}, seed {self.seed}"),
            *swap_row(self.swap_rates),
            ("problem", str(self.problem)),
            ("device", self.device),
        ]
