"""A quadratic objective over bounded whole numbers, with constraints."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .bounds import whole_bounds
from .constraints import Constraints, Reals
from .limits import check_variables
from .numbers import ALLOWED, as_real, check_offset, check_sense, first_bad
from .problem import Bits, Problem, States, Values, to_array


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ConstrainedProblem(Problem, ABC):
    """A problem whose states are not just any bits."""

    @property
    def is_constrained(self) -> bool:
        return True

    @property
    def sign(self) -> int:
        """A value times this is lower for a better state."""
        return 1 if self.sense == "min" else -1

    @abstractmethod
    def check_states(self, state: States) -> Values:
        """A user's state, or rows of states, as an array."""

    @abstractmethod
    def score(self, state: Values) -> tuple[float, float]:
        """One checked state's total violation of hard constraints, and its value times `sign`.

        Of two states, that with the lower pair is the better.
        """

    @abstractmethod
    def terms(self, state: Values) -> Reals:
        """What adds up to one checked state's objective."""

    def value(self, state: States) -> Any:
        states = self.check_states(state)
        values = [self.sign * self.score(row)[1] + 0.0 for row in np.atleast_2d(states)]
        return np.array(values) if states.ndim == 2 else values[0]

    value.__doc__ = Problem.value.__doc__


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class QuadraticProgram(ConstrainedProblem):
    constraints: Constraints
    squares: Reals  # the coefficient of each variable's square
    low: Values
    high: Values
    is_spin: Bits  # such a variable is -1 or 1, and never 0

    @cached_property
    def row_sizes(self) -> Reals:
        return self.constraints.sizes(np.maximum(-self.low, self.high).astype(np.float64))

    @cached_property
    def tolerances(self) -> Reals:
        return self.constraints.tolerances(self.row_sizes)

    @property
    def nearest_to_zero(self) -> Values:
        return np.where(self.is_spin, self.low, np.clip(0, self.low, self.high))

    def check_states(self, state: States) -> Values:
        values = as_real(to_array(self, state), "a state")
        is_right = (self.low <= values) & (values <= self.high) & (values == np.round(values))
        for place in np.argwhere(~is_right | (self.is_spin & (values == 0)))[:1]:
            i, found = place[-1], values[tuple(place)].item()
            low, high = self.low[i], self.high[i]
            is_pair = self.is_spin[i] or high - low == 1
            allowed = f"{low} or {high}" if is_pair else f"a whole number from {low} to {high}"
            raise ValueError(f"variable {self.labels[i]!r} is {allowed}, not {found!r}")
        return values.astype(np.int64)

    def score(self, state: Values) -> tuple[float, float]:
        x = state.astype(np.float64)
        value = self.offset + (self.linear + self.squares * x) @ x + self._bilinear(x[:, None])[0]
        excess = self._excess(state)
        penalty = 0.0
        for row, (weight, power) in self.constraints.soft.items():
            penalty, excess[row] = penalty + weight * excess[row] ** power, 0.0
        return float(excess.sum()), float(self.sign * value + penalty)

    def terms(self, state: Values) -> Reals:
        used = np.flatnonzero(state)
        x, pairs = state[used].astype(np.float64), sparse.coo_array(self.couplings[used][:, used])
        own = self.linear[used] * x, self.squares[used] * x * x
        return np.concatenate([[self.offset], *own, pairs.data * x[pairs.row] * x[pairs.col]])

    def violations(self, state: States) -> dict[Hashable, float]:
        checked = self.check_states(state)
        if checked.ndim != 1:
            raise ValueError(f"violations takes one state, not {len(checked)} rows")
        excess, names = self._excess(checked), self.constraints.names
        return {names[row]: float(excess[row]) for row in np.flatnonzero(excess).tolist()}

    violations.__doc__ = Problem.violations.__doc__

    def _excess(self, state: Values) -> Reals:
        return self.constraints.excess(state, self.row_sizes, self.tolerances)

    def _size(self) -> str:
        rows, soft = len(self.constraints), len(self.constraints.soft)
        text = f"{super()._size()}, {rows:,} constraint{'' if rows == 1 else 's'}"
        return text + (f" of which {soft:,} soft" if soft else "")


def constrain(problem: Problem, constraints: Constraints) -> Problem:
    """A QUBO with these constraints."""
    if not len(constraints):
        return problem
    zeros = np.zeros(problem.n, np.int64)
    return QuadraticProgram(
        **vars(problem),
        constraints=constraints,
        squares=np.zeros(problem.n),
        low=zeros,
        high=zeros + 1,
        is_spin=zeros == 1,
    )


def quadratic_program(
    labels: Sequence[Hashable],
    linear: Reals,
    quadratic: Any,
    offset: float,
    sense: str,
    constraints: Constraints,
    low: Reals,
    high: Reals,
    is_spin: Bits | None = None,
) -> Problem:
    """The problem of ``offset + linear @ x + x @ quadratic @ x``, for whole x from low to high.

    `quadratic` is sparse. A bound may be infinite if the constraints imply one. With bits alone
    and no constraints, this is a plain QUBO.
    """
    n = len(labels)
    check_variables(n)
    entries = sparse.coo_array(quadratic, shape=(n, n), dtype=np.float64)
    if (bad := first_bad(linear)) is not None:
        raise ValueError(f"the linear term of {labels[bad]!r} is {linear[bad]}: {ALLOWED}")
    if (bad := first_bad(entries.data)) is not None:
        pair = labels[entries.row[bad]], labels[entries.col[bad]]
        raise ValueError(f"the entry {pair!r} is {entries.data[bad]}: {ALLOWED}")
    squares = entries.diagonal() if n else np.zeros(0)
    couplings = sparse.csr_array(
        (entries.data * (entries.row != entries.col), entries.coords), (n, n)
    )
    couplings.eliminate_zeros()
    first, last = whole_bounds(labels, low, high, constraints)
    stated = check_sense(sense), linear, couplings, check_offset(offset), labels
    if not first.any() and (last == 1).all():
        return constrain(Problem("qubo", stated[0], linear + squares, *stated[2:]), constraints)
    return QuadraticProgram(
        "integer",
        *stated,
        constraints=constraints,
        squares=squares,
        low=first,
        high=last,
        is_spin=np.zeros(n, bool) if is_spin is None else is_spin,
    )
