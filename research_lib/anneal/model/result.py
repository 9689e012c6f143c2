"""What a solver returns."""

import html
import os
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ... import __version__
from .constrained import ConstrainedProblem
from .problem import Problem
from .saved import load_as, save_fields

StopReason: TypeAlias = Literal[
    "time_limit", "sweeps", "steps", "target", "interrupted", "exhausted"
]
REASONS = {
    "time_limit": "the time limit",
    "sweeps": "the last sweep",
    "steps": "the last step",
    "target": "the target",
    "interrupted": "an interrupt",
    "exhausted": "the last state: this is optimal",
}
_SHOWN, _BROKEN_SHOWN = 32, 5


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


class Printed(ABC):
    """It shows as named rows of text, or as a notebook's table."""

    @abstractmethod
    def _rows(self) -> list[tuple[str, str]]: ...

    def __repr__(self) -> str:
        return "\n".join(f"{name:<10} {text}" for name, text in self._rows())

    def _repr_html_(self) -> str:
        left = 'style="text-align: left"'
        rows = [f"<tr><th>{k}</th><td {left}>{html.escape(v)}</td></tr>" for k, v in self._rows()]
        # The classes keep MathJax from reading a label with dollar signs as a formula.
        return f'<table class="tex2jax_ignore mathjax_ignore">{"".join(rows)}</table>'


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Summary(Printed):
    """What every result of a search has."""

    state: NDArray[np.signedinteger[Any]]
    value: float
    final_states: NDArray[np.int8]
    stop_reason: StopReason
    timings: dict[str, float]
    method: str

    def __post_init__(self) -> None:
        # In int64, so that a user's sums over it cannot wrap round.
        object.__setattr__(self, "state", np.asarray(self.state, np.int64))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result(Summary):
    """What `solve` and `solve_exact` return. Print it for a summary.

    Values are in the problem's own terms, and states are in the order of ``problem.labels``.

    Attributes
    ----------
    problem : Problem
        What was solved.
    state : ndarray of int64
        The best state. `assignment` is the same by label.
    value : float
        Its value, by the problem's own coefficients, and those of its soft constraints.
    feasible : bool
        Whether it meets every hard constraint. If not, no state that the search met did, and this
        one broke them by the least in total. One-hot groups and the like are kept even so.
    violations : dict
        By name or row, each constraint that it breaks, hard or soft, and by how much.
    states : ndarray of int8
        A row for each replica: its best state. Integers and permutations are int64.
    final_states : ndarray of int8
        Where each replica ended. At a fixed temperature these are samples.
    stop_reason : str
        "time_limit", "sweeps", "target", "interrupted", or "exhausted" if the state is optimal.
    history : ndarray
        Rows of (seconds since the call, best feasible value so far), for ``plots.history``.
        The last row holds `value`.
    timings : dict
        Seconds by phase.
    device : str
        Where it ran.
    method : str
        How the problem was encoded, in words. With constraints: the moves, and what they keep.
    sweeps : int
        Made by each replica.
    seed : int or None
        The one that was given or drawn.
    schedule : ndarray
        The temperatures, in the units of the problem's value.
    swap_rates : ndarray
        With tempering, the share of swaps accepted between each temperature and the next.
    independent : bool
        Whether each row of `states` is a run of its own. If not, rows may be copies of each other.
    algorithm : str
        Which method found the best state: a name that `solve` takes, "tempering", "reduction" if
        nothing was left to search, "exact" from `solve_exact`, or "moves" with constraints. It is
        "checkpoint" if nothing beat the stored state.
    solutions : list of (ndarray, float)
        Up to `keep` distinct feasible states with their values, the best first.
    kept : ndarray or None
        With `keep`, a row for each state that was kept.
    settings : dict
        The arguments of `solve` that shaped the search, with the seed that it used.
    version : str
        That of the research_lib that made it.

    Examples
    --------
    >>> from research_lib import anneal
    >>> result = anneal.solve(anneal.qubo([[1, -3], [0, 1]]), sweeps=50, replicas=4)
    >>> result.value, result.state, result.states.shape
    (-1.0, array([1, 1]), (4, 2))
    """

    problem: Problem
    states: NDArray[np.int8]
    history: NDArray[np.float64]
    device: str
    sweeps: int = 0
    seed: int | None = None
    schedule: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))
    swap_rates: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))
    independent: bool = True
    algorithm: str = "annealing"
    kept: NDArray[Any] | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    version: str = __version__

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it to one file, with its problem, settings and history.

        Parameters
        ----------
        path : str or path
            Replaced only once the new file is whole. Labels must be such as `write` takes.

        Examples
        --------
        >>> from research_lib import anneal
        >>> anneal.solve(anneal.maxcut({("a", "b"): 2}), sweeps=10, seed=7).save("result.npz")
        >>> result = anneal.Result.load("result.npz")
        >>> result.value, result.settings["seed"]
        (2.0, 7)
        """
        save_fields({each.name: getattr(self, each.name) for each in fields(self)}, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Result":
        """Read a file that `save` wrote. It runs no code from it.

        Parameters
        ----------
        path : str or path
            The file. Any other, or a damaged one, raises `ValueError`.

        Returns
        -------
        Result
            As it was saved.
        """

        def make(**stored: Any) -> Result:
            repr(result := cls(**stored))  # which tries most fields
            result.problem.value(result.state)
            return result

        return load_as(make, path)

    @cached_property
    def solutions(self) -> list[tuple[NDArray[np.int64], float]]:
        """Up to `keep` distinct feasible states with their values, the best first."""
        problem, states = self.problem, self._feasible_kept.astype(np.int64)
        found, sign = [(s, problem.value(s)) for s in states], 1 if problem.sense == "min" else -1
        return found[:1] + sorted(found[1:], key=lambda pair: sign * pair[1])

    @cached_property
    def _feasible_kept(self) -> NDArray[Any]:
        problem, rows = self.problem, self.state[None] if self.kept is None else self.kept
        if not isinstance(problem, ConstrainedProblem):
            return rows
        # The feasible ones come first.
        return rows[
            : bisect_left(rows, True, key=lambda row: problem.score(row.astype(int))[0] > 0)
        ]

    @cached_property
    def values(self) -> NDArray[np.float64]:
        """The value of each row of `states`. Count successes in it only if `independent`."""
        # One at a time, so that each is summed in the same order as `value` was.
        return np.array([self.problem.value(state) for state in self.states])

    @cached_property
    def feasible(self) -> bool:
        """Whether the best state meets every hard constraint."""
        problem = self.problem
        return not isinstance(problem, ConstrainedProblem) or not problem.score(self.state)[0]

    @cached_property
    def violations(self) -> dict[Hashable, float]:
        """The constraints that the best state breaks, and by how much."""
        return self.problem.violations(self.state) if self.problem.is_constrained else {}

    @property
    def assignment(self) -> dict[Hashable, int]:
        """The best state, by label."""
        return dict(zip(self.problem.labels, self.state.tolist(), strict=True))

    @property
    def seconds(self) -> float:
        """The time that the whole call took."""
        return sum(self.timings.values())

    def _rows(self) -> list[tuple[str, str]]:
        work = f"{counted(len(self.states), 'replica')} x {counted(self.sweeps, 'sweep')}, "
        if len(self.states) > 1:
            work += "independent, " if self.independent else "not independent, "
        work += f"seed {self.seed}; "
        return [
            ("cut" if self.problem.kind == "maxcut" else "value", f"{self.value:.12g}"),
            *self._feasibility_rows(),
            ("state", self._describe_state()),
            *self._kept_rows(),
            ("problem", str(self.problem)),
            ("stopped at", REASONS[self.stop_reason] if self.feasible else self._infeasible_reason),
            ("search", (work if self.sweeps else "") + self.method),
            *[("found by", self.algorithm)] * (self.algorithm not in ("exact", "moves")),
            *swap_row(self.swap_rates),
            ("device", self.device),
            seconds_row(self.timings),
        ]

    def _kept_rows(self) -> list[tuple[str, str]]:
        if self.kept is None or len(self.kept) < 2 or not len(rows := self._feasible_kept):
            return []
        last = self.problem.value(rows[-1])
        return [("solutions", f"{len(rows):,}, from {self.value:.12g} to {last:.12g}")]

    def _describe_state(self) -> str:
        labels = self.problem.labels
        if self.problem.kind != "qubo" or not self.problem.is_constrained or len(labels) <= 8:
            return describe_state(self.state, labels)
        # Under constraints, few bits are 1, and those are the answer.
        ones = np.flatnonzero(self.state).tolist()
        shown = ones[: _SHOWN if isinstance(labels, range) else 8]
        text = ", ".join(repr(labels[i]) for i in shown) + ", ..." * (len(shown) < len(ones))
        return f"{len(ones):,} of {len(labels):,} at 1{': ' * bool(ones)}{text}"

    @property
    def _infeasible_reason(self) -> str:
        is_proven = self.stop_reason == "exhausted"
        return "the last state: none is feasible" if is_proven else REASONS[self.stop_reason]

    def _feasibility_rows(self) -> list[tuple[str, str]]:
        if not self.problem.is_constrained:
            return []
        rows = [("feasible", "yes" if self.feasible else "no: no feasible state was found")]
        if self.violations:
            worst = sorted(self.violations.items(), key=lambda item: -item[1])
            text = ", ".join(f"{name!r} by {amount:.6g}" for name, amount in worst[:_BROKEN_SHOWN])
            count = counted(len(worst), "soft constraint" if self.feasible else "constraint")
            rows.append(("breaks", f"{count}: {text}{', ...' * (len(worst) > _BROKEN_SHOWN)}"))
        return rows


def seconds_row(timings: dict[str, float]) -> tuple[str, str]:
    phases = ", ".join(f"{phase} {seconds:.3f}" for phase, seconds in timings.items())
    return "seconds", f"{sum(timings.values()):.3f} ({phases})"


def swap_row(rates: NDArray[np.float64]) -> list[tuple[str, str]]:
    if not len(rates):
        return []
    offered = rates[~np.isnan(rates)]
    span = f"{offered.min():.0%} to {offered.max():.0%}" if len(offered) else "none offered or"
    return [("swaps", f"{span} accepted, between {len(rates) + 1} temperatures")]


def describe_state(state: NDArray[Any], labels: Sequence[Hashable]) -> str:
    if isinstance(labels, range):
        parts = list(map(str, state[:_SHOWN].tolist()))
    else:
        parts = [f"{k!r}: {v}" for k, v in zip(labels, state[:8].tolist(), strict=False)]
    text = (" " if isinstance(labels, range) else ", ").join(parts)
    return text + (" ..." if len(parts) < len(state) else "")
