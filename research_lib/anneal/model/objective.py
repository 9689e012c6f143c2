"""A problem as every later stage sees it: a function of bits, of which lower is better."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .lazy import LazyQubo
from .problem import Bits, Problem


@dataclass(frozen=True)
class Convention:
    """All that later stages need to know of a problem's kind and sense."""

    sign: int  # a value times this is lower for a better state
    term_sign: int  # likewise for a coefficient
    weight: int  # 1 if the terms multiply bits, or 2 if they multiply spins, from s = 2x - 1
    step: int  # the change in value for each unit of the encoded energy
    low: int  # what a state holds where the bit is 0

    @classmethod
    def of(cls, problem: Problem | LazyQubo) -> "Convention":
        sign = 1 if problem.sense == "min" else -1
        return {
            "qubo": cls(sign, sign, weight=1, step=1, low=0),
            "ising": cls(sign, sign, weight=2, step=2, low=-1),
            # Maximising a cut is minimising an Ising energy with the same weights.
            "maxcut": cls(sign, -sign, weight=2, step=1, low=0),
        }[problem.kind]

    def states(self, bits: Bits) -> NDArray[np.int8]:
        return 2 * bits.view(np.int8) - 1 if self.low else bits.view(np.int8)

    def best(self, values: ArrayLike) -> int:
        """The place of the first best value."""
        return int(np.argmin(self.sign * np.asarray(values)))


class Objective:
    """The terms to encode, and the user's value of a state of bits."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self.convention = problem, Convention.of(problem)
        self.n, self.is_sparse = problem.n, problem.is_sparse
        self.linear, self.couplings = problem.linear, problem.couplings

    def value(self, bits: Bits) -> Any:
        return self._problem.value(self.convention.states(bits))

    def with_terms(self, linear: NDArray[np.float64], couplings: Any) -> "Objective":
        return Objective(replace(self._problem, linear=linear, couplings=couplings))

    @cached_property
    def largest_coupling(self) -> float:
        return largest(self.couplings.data if self.is_sparse else self.couplings)

    def value_at_zero(self) -> float:
        """Where every bit is 0, as is the encoded energy."""
        if not self.convention.low:
            return self._problem.offset
        return self._problem.offset + float(self.couplings.sum(dtype=float) - self.linear.sum())

    def size_of_terms(self, bits: Bits) -> float:
        """What the state's value would be if none of its terms cancelled."""
        sizes = replace(self._problem, linear=abs(self.linear), couplings=abs(self.couplings))
        sizes = replace(sizes, offset=abs(sizes.offset))
        return sizes.value(abs(self.convention.states(bits)))


def largest(values: NDArray[Any]) -> float:
    """The largest absolute value, found without a copy."""
    return max(float(values.max(initial=0)), -float(values.min(initial=0)))
