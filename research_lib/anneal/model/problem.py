"""A problem as its user stated it, and the value of a state."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from .spans import in_parts
from .tables import in_order, is_pandas

Kind: TypeAlias = Literal["qubo", "ising", "maxcut"]
AnyKind: TypeAlias = Kind | Literal["integer", "qap", "tsp"]
Sense: TypeAlias = Literal["min", "max"]
Matrix: TypeAlias = Any  # a square NumPy array, or a SciPy CSR array of float64
Bits: TypeAlias = NDArray[np.bool_]
Values: TypeAlias = NDArray[np.int64]  # a state as its user writes it, or rows of states
States: TypeAlias = ArrayLike | Mapping[Any, int]

_KIND_NAMES = {
    "qubo": "QUBO",
    "ising": "Ising model",
    "maxcut": "max-cut",
    "integer": "integer model",
    "qap": "quadratic assignment",
    "tsp": "tour",
}
_BLOCK_VALUES = 2**17


@dataclass(frozen=True, eq=False, repr=False)
class Problem:
    """A problem as it was stated.

    Make one with `qubo`, `ising`, `maxcut`, `qap`, `tsp`, `from_dimod` or `read`. With M for
    `couplings`, the value of a state s is `offset` plus

    - for a QUBO (s is 0 or 1) or an Ising model (s is -1 or 1): ``linear @ s + s @ M @ s``;
    - for a max-cut (s is 0 or 1): the sum of ``M[i, j]`` wherever ``s[i] != s[j]``.

    An integer model adds squares and soft constraints to a QUBO's terms. `qap` and `tsp` state
    their own values, and have no `linear` or `couplings` but zeros.

    Attributes
    ----------
    kind : {"qubo", "ising", "maxcut", "integer", "qap", "tsp"}
        Which of these it is.
    sense : {"min", "max"}
        Whether a lower or a higher value is better.
    linear : ndarray
        A term for each variable.
    couplings : ndarray or scipy.sparse.csr_array
        A square matrix whose diagonal is zero.
    offset : float
        Added to every value.
    labels : sequence
        The variables, in the order in which a state lists them.
    format : str or None
        What `read` took the file for.
    n : int
        The number of variables.
    is_sparse : bool
        Whether `couplings` is a sparse matrix.
    is_constrained : bool
        Whether it has constraints, integer variables or a permutation for a state.

    Examples
    --------
    >>> from research_lib import anneal
    >>> anneal.maxcut({("a", "b"): 1, ("b", "c"): 2})
    <Problem: max-cut (3 variables, 2 couplings), maximise>
    """

    kind: AnyKind
    sense: Sense
    linear: NDArray[np.float64]
    couplings: Matrix
    offset: float
    labels: Sequence[Hashable]
    format: str | None = None

    @property
    def n(self) -> int:
        return len(self.linear)

    @property
    def is_sparse(self) -> bool:
        return bool(sparse.issparse(self.couplings))

    @property
    def is_constrained(self) -> bool:
        return False

    def violations(self, state: States) -> dict[Hashable, float]:
        """The constraints that a state breaks, soft ones included.

        Parameters
        ----------
        state : array, dict or pandas series
            One state, as for `value`.

        Returns
        -------
        dict
            By a constraint's name or row: how far its left side is outside its limits.
        """
        self.value(state)  # which checks the state
        return {}

    def value(self, state: States) -> Any:
        """The value of a state, in float64 from the coefficients given.

        Parameters
        ----------
        state : array, dict or pandas series
            In the order of `labels`, or by label. An array or a table may have a row for each of
            several states.

        Returns
        -------
        float or ndarray
            One value, or one for each row.
        """
        bits = to_bits(self, state)
        parts = in_parts(np.atleast_2d(bits), max(1, 2**20 // max(self.n, 1)))
        values = np.concatenate([np.empty(0), *(self._evaluate(rows.T) for rows in parts)])
        return values if bits.ndim == 2 else float(values[0])

    def _evaluate(self, bits: Bits) -> NDArray[np.float64]:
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
        for rows in in_parts(used, max(16, _BLOCK_VALUES // max(self.n, 1))):
            total += (left[rows] * (self.couplings[rows].astype(np.float64) @ s)).sum(axis=0)
        return total

    def _size(self) -> str:
        size = f"{self.n:,} variable{'' if self.n == 1 else 's'}"
        return size + (f", {self.couplings.nnz:,} couplings" if self.is_sparse else ", dense")

    def __str__(self) -> str:
        aim = "minimise" if self.sense == "min" else "maximise"
        origin = f", read as {self.format}" if self.format else ""
        is_binary = self.kind == "qubo" and self.is_constrained
        name = "binary model" if is_binary else _KIND_NAMES[self.kind]
        return f"{name} ({self._size()}), {aim}{origin}"

    def __repr__(self) -> str:
        return f"<Problem: {self}>"


def to_array(problem: Problem, state: Any) -> NDArray[Any]:
    """A user's state, or rows of states, in the order of the problem's labels."""
    is_table = is_pandas(state, 1) or is_pandas(state, 2)
    if is_table and (state := in_order(state, problem.labels, "the state")) is None:
        raise ValueError("the state's labels are not the problem's variables")
    if isinstance(state, Mapping):
        missing = [label for label in problem.labels if label not in state]
        if missing:
            raise ValueError(f"the state has no value for variable {missing[0]!r}")
        state = [state[label] for label in problem.labels]
    values = np.asarray(state)
    if values.ndim not in (1, 2) or values.shape[-1] != problem.n:
        raise ValueError(f"a state needs {problem.n} values, not an array of shape {values.shape}")
    return values


def to_bits(problem: Problem, state: Any) -> Bits:
    """Checks a user's state, or rows of states, and gives True where a variable is 1."""
    values = to_array(problem, state)
    low = -1 if problem.kind == "ising" else 0
    bits = values == 1
    wrong = ~bits & (values != low)
    if wrong.any():
        kind, first = _KIND_NAMES[problem.kind], values[wrong].tolist()[0]
        raise ValueError(f"a state of this {kind} holds {low} and 1, not {first!r}")
    return bits


def check_problem(problem: object) -> None:
    if hasattr(problem, "block"):
        raise ValueError("problem comes from lazy_qubo or random_qubo: only solve_tiled takes it")
    if not isinstance(problem, Problem):
        raise ValueError(
            f"problem must come from anneal.qubo, ising, maxcut, qap, tsp, from_dimod or read, "
            f"not be a {type(problem).__name__}"
        )


def check_unconstrained(problem: object, caller: str) -> None:
    if isinstance(problem, Problem) and problem.is_constrained:
        raise ValueError(f"{caller} takes no constraints, integers or permutations: use solve")
