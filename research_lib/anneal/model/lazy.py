"""A QUBO whose matrix is read or computed a block at a time, and never held whole."""

import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from ..._support.checks import whole_number
from .build import NOT_SYMMETRIC
from .limits import check_variables
from .numbers import ALLOWED, as_real, check_sense, first_bad
from .problem import Bits, Kind, Sense
from .spans import as_slice, pieces


class LazyQubo:
    """A QUBO whose matrix is never held whole. `lazy_qubo` and `random_qubo` make one.

    Only `solve_tiled` and `simulate` take it.

    Attributes
    ----------
    n : int
        The number of variables.
    kind : str
        Always "qubo".
    sense : {"min", "max"}
        Whether a lower or a higher value is better.
    labels : range
        The variables, from 0.

    Examples
    --------
    >>> from research_lib import anneal
    >>> anneal.lazy_qubo(lambda i, j: i - j, n=1_000_000).block(range(2), range(3))
    array([[ 0., -1., -2.],
           [ 1.,  0., -1.]])
    """

    kind: Kind = "qubo"

    def __init__(
        self, n: int, read: Callable[[range, range], ArrayLike], sense: Sense, upper: bool
    ) -> None:
        self.n, self.sense, self.labels = n, sense, range(n)
        self._read, self._upper = read, upper

    def block(self, rows: range, columns: range) -> NDArray[np.float64]:
        """Part of the matrix Q, for which a state's value is ``s @ Q @ s``.

        Parameters
        ----------
        rows, columns : range
            Consecutive variables.
        """
        n = self.n
        for span in rows, columns:
            is_consecutive = isinstance(span, range) and span.step == 1
            if not is_consecutive or not 0 <= span.start <= span.stop <= n:
                raise ValueError(f"a block needs consecutive ranges within {n:,}, not {span!r}")
        shape = len(rows), len(columns)
        if not all(shape) or (self._upper and rows.start >= columns.stop):
            return np.zeros(shape)
        values = as_real(self._read(rows, columns), "Q")
        try:
            block = np.broadcast_to(values, shape).astype(np.float64, order="C")
        except ValueError:
            raise ValueError(f"Q gave shape {values.shape} for a block of {shape}") from None
        if self._upper and rows.stop > columns.start:
            block = np.triu(block, rows.start - columns.start)
        if (bad := first_bad(block)) is not None:
            i, j = divmod(bad, shape[1])
            raise ValueError(f"the entry ({rows[i]}, {columns[j]}) is {block[i, j]}: {ALLOWED}")
        return block

    def value(self, state: ArrayLike) -> float:
        """A state's value in float64. It reads the whole matrix.

        Parameters
        ----------
        state : array
            A 0 or a 1 for each variable.
        """
        bits = np.asarray(state)
        if bits.shape != (self.n,) or not np.isin(bits, (0, 1)).all():
            raise ValueError(f"a state needs {self.n} values, each 0 or 1")
        return float(partial_values(self, bits[None] == 1, self.labels, self.labels)[0])

    def __repr__(self) -> str:
        aim = "minimise" if self.sense == "min" else "maximise"
        return f"<LazyQubo: {self.n:,} variables, {aim}>"


def partial_values(
    problem: LazyQubo, states: Bits, rows: range, columns: range
) -> NDArray[np.float64]:
    """What one tile's entries add to the value of each state."""
    parts = [np.zeros(len(states))]
    for i, j in pieces(rows, columns):
        left = np.einsum("ki,ij->kj", states[:, as_slice(i)].astype(float), problem.block(i, j))
        parts.append((left * states[:, as_slice(j)]).sum(axis=1))
    return np.array([math.fsum(terms) for terms in zip(*parts, strict=True)])


def lazy_qubo(Q: Any, n: int | None = None, *, sense: str = "min", upper: bool = False) -> LazyQubo:
    """Make a QUBO for `solve_tiled`, of which each rank reads or computes only its own tile.

    Parameters
    ----------
    Q : path, array or callable
        A .npy file, an array that can be sliced (a memory map, an HDF5 dataset), or a function
        ``Q(i, j)`` of a column and a row of indices. It is not copied, and must not change.
    n : int, optional
        The number of variables. A function needs it.
    sense : {"min", "max"}
        Whether a lower or a higher value is better.
    upper : bool, default False
        If True, the sum is over i <= j. An array must then be symmetric, or empty below the
        diagonal. What a function gives there is ignored.

    Returns
    -------
    LazyQubo
        For `solve_tiled`.

    Examples
    --------
    >>> from research_lib import anneal
    >>> problem = anneal.lazy_qubo(lambda i, j: i + j, n=3, upper=True)
    >>> problem.value([0, 1, 1])
    9.0
    """
    n = None if n is None else whole_number("n", n, 1)
    if isinstance(Q, str | os.PathLike):
        Q = _map(Q)
    elif sparse.issparse(Q):
        Q = Q.tocsr()  # other layouts cannot be sliced

    def stored(rows: range, columns: range) -> Any:
        block = Q[as_slice(rows), as_slice(columns)]
        return as_real(block.toarray() if sparse.issparse(block) else block, "Q")

    def read(rows: range, columns: range) -> Any:
        if callable(Q):
            i, j = (np.arange(span.start, span.stop) for span in (rows, columns))
            return Q(i[:, None], j)
        block = stored(rows, columns)
        if upper:
            above = rows.start - columns.start + 1
            mirror = np.triu(stored(columns, rows).T, above)
            if mirror.any() and not np.allclose(mirror, np.triu(block, above), 1e-6, 0, True):
                raise ValueError(NOT_SYMMETRIC)
        return block

    if not callable(Q):
        shape = tuple(getattr(Q, "shape", ()))
        if len(shape) != 2 or shape[0] != shape[1] or n not in (None, shape[0]):
            side = "" if n is None else f" of side {n}"
            given = shape or type(Q).__name__
            raise ValueError(f"Q must be a square array{side}, a path or a function, not {given}")
        n = shape[0]
    if n is None:
        raise ValueError("Q is a function, so n must say how many variables there are")
    check_variables(n)
    return LazyQubo(int(n), read, check_sense(sense), upper)


def _map(path: str | os.PathLike[str]) -> Any:
    try:
        return np.lib.format.open_memmap(Path(path).expanduser(), mode="r")
    except OSError as error:
        raise ValueError(f"{path}: {error.strerror}") from None
    except (ValueError, OverflowError) as error:
        cause = f"is not a whole, unzipped .npy file of numbers ({error})"
        raise ValueError(f"{path}: {cause}") from None
