"""A problem as its user stated it, and the value of a state."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from .tables import in_order, is_pandas

Kind: TypeAlias = Literal["qubo", "ising", "maxcut"]
Sense: TypeAlias = Literal["min", "max"]
Matrix: TypeAlias = Any  # a square NumPy array, or a SciPy CSR array of float64
States: TypeAlias = ArrayLike | Mapping[Any, int]

_KIND_NAMES = {"qubo": "QUBO", "ising": "Ising model", "maxcut": "max-cut"}
_BLOCK_VALUES = 2**17


@dataclass(frozen=True, eq=False, repr=False)
class Problem:
    """Made by `qubo`, `ising`, `maxcut`, `from_dimod` or `read`.

    With M = `couplings`, whose diagonal is zero, the value of a state s is `offset` plus

    - qubo (s is 0 or 1) and ising (s is -1 or 1): linear @ s + s @ M @ s
    - maxcut (s is 0 or 1): the sum of M[i, j] wherever s[i] != s[j]
    """

    kind: Kind
    sense: Sense
    linear: NDArray[np.float64]
    couplings: Matrix
    offset: float
    labels: Sequence[Hashable]
    format: str | None = None  # what `read` took the file for

    @property
    def n(self) -> int:
        return len(self.linear)

    @property
    def is_sparse(self) -> bool:
        return bool(sparse.issparse(self.couplings))

    def value(self, state: States) -> Any:
        """The value of a state, or of each row of states, in float64 from the coefficients given.

        A state is an array in the order of `labels`, or a dict or a pandas series by label.
        """
        bits = self._to_bits(state)
        rows = np.atleast_2d(bits)
        values = np.empty(len(rows))
        step = max(1, 2**20 // max(self.n, 1))
        for first in range(0, len(rows), step):
            values[first : first + step] = self._evaluate(rows[first : first + step].T)
        return values if bits.ndim == 2 else float(values[0])

    def _size_of_terms(self, state: NDArray[np.int8]) -> float:
        """What the state's value would be if none of its terms cancelled."""
        sizes = replace(self, linear=abs(self.linear), couplings=abs(self.couplings), offset=0.0)
        return abs(self.offset) + sizes.value(abs(state))

    def _evaluate(self, bits: NDArray[np.bool_]) -> NDArray[np.float64]:
        s = bits.astype(np.float64, order="C")
        if self.kind == "maxcut":
            return self.offset + self._bilinear(np.hstack([s, 1 - s])).reshape(2, -1).sum(axis=0)
        if self.kind == "ising":
            s = 2 * s - 1
        return self.offset + np.einsum("i,ik->k", self.linear, s) + self._bilinear(s)

    def _bilinear(self, s: NDArray[np.float64]) -> NDArray[np.float64]:
        left = 1 - s if self.kind == "maxcut" else s
        if self.is_sparse:
            return np.einsum("ik,ik->k", left, self.couplings @ s)
        # By blocks, so that a float32 matrix is never widened whole.
        total = np.zeros(s.shape[1])
        used = np.flatnonzero(left.any(axis=1))
        step = max(16, _BLOCK_VALUES // max(self.n, 1))
        for first in range(0, len(used), step):
            rows = used[first : first + step]
            total += (left[rows] * (self.couplings[rows].astype(np.float64) @ s)).sum(axis=0)
        return total

    def _to_bits(self, state: States) -> NDArray[np.bool_]:
        if is_pandas(state, 1) or is_pandas(state, 2):
            table: Any = state
            if (state := in_order(table, self.labels, "the state")) is None:  # type: ignore[assignment]
                raise ValueError("the state's labels are not the problem's variables")
        if isinstance(state, Mapping):
            missing = [label for label in self.labels if label not in state]
            if missing:
                raise ValueError(f"the state has no value for variable {missing[0]!r}")
            state = [state[label] for label in self.labels]
        values = np.asarray(state)
        if values.ndim not in (1, 2) or values.shape[-1] != self.n:
            raise ValueError(f"a state needs {self.n} values, not an array of shape {values.shape}")
        low = -1 if self.kind == "ising" else 0
        bits = values == 1
        wrong = ~bits & (values != low)
        if wrong.any():
            raise ValueError(
                f"a state of this {_KIND_NAMES[self.kind]} holds {low} and 1, "
                f"not {values[wrong].tolist()[0]!r}"
            )
        return bits

    def _from_bits(self, bits: NDArray[np.bool_]) -> NDArray[np.int8]:
        return from_bits(bits, self.kind)

    def __str__(self) -> str:
        size = f"{self.n:,} variable{'' if self.n == 1 else 's'}"
        size += f", {self.couplings.nnz:,} couplings" if self.is_sparse else ", dense"
        aim = "minimise" if self.sense == "min" else "maximise"
        origin = f", read as {self.format}" if self.format else ""
        return f"{_KIND_NAMES[self.kind]} ({size}), {aim}{origin}"

    def __repr__(self) -> str:
        return f"<Problem: {self}>"


def from_bits(bits: NDArray[np.bool_], kind: str) -> NDArray[np.int8]:
    values = bits.view(np.int8)
    return 2 * values - 1 if kind == "ising" else values


def check_problem(problem: object) -> None:
    if hasattr(problem, "block"):
        raise ValueError("problem comes from lazy_qubo or random_qubo: only solve_tiled takes it")
    if not isinstance(problem, Problem):
        raise ValueError(
            f"problem must come from anneal.qubo, ising, maxcut, from_dimod or read, "
            f"not be a {type(problem).__name__}"
        )
