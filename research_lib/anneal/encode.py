"""Restates a problem in the narrowest whole numbers that serve it, for the kernels.

Every kind becomes: minimise bias @ x + x @ couplings @ x / 2 over x of zeros and ones, with
symmetric couplings. Whole numbers make rows short, and keep running energies free of drift.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .model.limits import check_memory
from .model.problem import Matrix, Problem
from .units import (
    SMALLEST_FLOAT,
    SMALLEST_NORMAL,
    cap_penalties,
    common_unit,
    keeps_values_apart,
    loses_most,
    misfits,
    warn_if_few_are_left,
)

Integers: TypeAlias = NDArray[np.signedinteger[Any]]

RUN = 32  # as in kernels/metropolis.h; dense rows are padded to a multiple of it
# The largest size that each type is used for. Each is exact in float32, as thresholds need.
LIMITS = {np.dtype(f"i{size}"): top for size, top in [(1, 127), (2, 32767), (4, 2**30), (8, 2**62)]}
# Above these shares of nonzero couplings, whole rows serve better than lists of neighbours. While
# the lists are short enough to stay in the cache, their many replicas are worth a slower sweep.
_DENSE_SHARE, _DENSE_SHARE_IF_FEW, _FEW = 0.03, 0.08, 400_000
# Problems this small are never rounded to fewer bits: there is no time to gain.
SMALL = 64
_SAMPLE = 1024
_TILE = 240


@dataclass(frozen=True)
class Encoding:
    couplings: Matrix  # a CSR array, or a dense one whose sides are padded with zeros
    # Its type holds every field that can occur. A row's sum alone may wrap round in that type,
    # so add the bias before widening.
    bias: Integers
    stiffness: Integers  # the total size of each variable's couplings
    largest: int  # no coupling is larger in size
    unit: float  # one step of energy, in the problem's terms
    noise: float  # the typical error of an energy, in steps; 0 if nothing was rounded

    @property
    def is_dense(self) -> bool:
        return not sparse.issparse(self.couplings)

    def flip_costs(self, states: NDArray[np.bool_], variables: Integers) -> NDArray[np.float64]:
        """What flipping each of these variables would cost, in each state."""
        rows = self.couplings[variables]
        if self.is_dense:
            sums = np.einsum("ij,kj->ki", rows[:, : len(self.bias)], states.astype(self.bias.dtype))
        else:
            sums = (rows @ states.T.astype(self.bias.dtype)).T
        fields = (sums + self.bias[variables]).astype(np.float64)
        return np.where(states[:, variables], -fields, fields)

    def __str__(self) -> str:
        layout = "dense" if self.is_dense else "sparse"
        precision = "rounded" if self.noise else "exact"
        return f"{layout}, {self.couplings.dtype} couplings, {self.bias.dtype} fields, {precision}"


def encodings(
    problem: Problem, dense: bool | None = None, hottest: float = 0.0
) -> Iterator[tuple[Encoding, bool]]:
    """Yield the exact encoding, or ever finer rounded ones, each with whether it is the last.

    `hottest` is the highest temperature that the user has asked for.
    """
    terms = _Terms(problem, dense)
    sample = np.concatenate([terms.sample, spread_sample(terms.linear)])
    smallest = np.abs(sample[sample != 0]).min(initial=math.inf)
    if (
        terms.field_bound > 1e9 * smallest
        and (capped := cap_penalties(problem, hottest)) is not problem
    ):
        yield from encodings(capped, dense, hottest)
        return
    # The unit is guessed from a sample. A coefficient that does not fit joins the sample.
    for _ in range(4):
        unit = common_unit(sample)
        if unit is None or not terms.fits(unit):
            break
        try:
            yield terms.encode(unit, exact=True), True
            return
        except _MisfitError as error:
            sample = np.concatenate([sample, error.values[:_SAMPLE]])

    if problem.n > SMALL:
        # Just inside each limit, to leave room for rounding up.
        in_32_bits = terms.field_bound / (0.9 * LIMITS[np.dtype("i4")])
        in_16_bits = terms.weight * terms.largest / 32760
        units = [in_16_bits] if terms.dense and in_16_bits > in_32_bits else []
        for unit in [*units, in_32_bits]:
            parts = terms.sample, spread_sample(terms.linear)
            if unit > SMALLEST_NORMAL and all(keeps_values_apart(part, unit) for part in parts):
                yield terms.encode(unit, exact=False), False
    finest = terms.encode(max(terms.total / 2**61, SMALLEST_FLOAT), exact=False)
    if loses_most(sample, finest.unit):
        warn_if_few_are_left(finest.bias, finest.stiffness)
    yield finest, True


def spread_sample(values: NDArray[Any], size: int = _SAMPLE) -> NDArray[Any]:
    """Up to `size` of the values, the same ones every time."""
    if len(values) <= size:
        return values
    # Steps of the golden ratio fall into step with no pattern in the data.
    return values[(np.arange(size) * 0.6180339887498949 % 1 * len(values)).astype(np.intp)]


def narrowest(bound: float) -> np.dtype[Any]:
    return next(dtype for dtype, limit in LIMITS.items() if bound < limit or dtype.itemsize == 8)


class _MisfitError(Exception):
    def __init__(self, values: NDArray[np.float64]) -> None:
        self.values = values


class _Terms:
    """A problem's coefficients, with the bounds that choosing a unit needs."""

    def __init__(self, problem: Problem, dense: bool | None) -> None:
        self.problem, self.linear = problem, problem.linear
        n, matrix = problem.n, problem.couplings
        self.on_spins = problem.kind != "qubo"
        self.weight = 2 if self.on_spins else 1  # from s = 2x - 1
        share = 2 * matrix.nnz / n**2 if problem.is_sparse else 1
        if problem.is_sparse and share > 0.5:
            matrix = matrix.toarray()  # no more than three times the size, and far faster
        self.matrix = matrix
        if not sparse.issparse(matrix):
            rows = spread_sample(np.arange(n), 16)
            some = matrix[rows].astype(np.float64) + matrix[:, rows].T
            share = np.count_nonzero(some) / some.size
        least = _DENSE_SHARE_IF_FEW if share * n * n <= _FEW else _DENSE_SHARE
        self.dense = share >= least if dense is None else dense

        if sparse.issparse(matrix) or not self.dense:
            matrix = sparse.csr_array(matrix, dtype=np.float64)
            self.pairs = matrix + matrix.T
            self.sample = spread_sample(self.pairs.data)
            self.largest = _largest(self.pairs.data)
            self.count = self.pairs.nnz
            row_bound = self.largest * int(np.diff(self.pairs.indptr).max())
        else:
            self.pairs = None
            self.sample = spread_sample(some[some != 0])
            self.largest = 2 * _largest(matrix)
            self.count = n * n
            row_bound = self.largest * n
        self.field_bound = _largest(self.linear) + row_bound

    @cached_property
    def total(self) -> float:
        """No energy is larger in size."""
        rows = [self.pairs.data] if self.pairs is not None else self.matrix
        pairs = sum(float(np.abs(row).sum(dtype=np.float64)) for row in rows)
        return 2 * (float(np.abs(self.linear).sum()) + (1 if self.pairs is not None else 2) * pairs)

    def fits(self, unit: float) -> bool:
        # The first bound saves a pass over the couplings.
        return self.field_bound * self.problem.n < 2**59 * unit or self.total < 2**61 * unit

    def encode(self, unit: float, exact: bool) -> Encoding:
        problem, n = self.problem, self.problem.n
        # Maximising a cut is minimising an Ising energy with the same weights.
        sign = 1 if (problem.sense == "min") != (problem.kind == "maxcut") else -1
        largest = self.weight * round(self.largest / unit)
        dtype = narrowest(largest)
        side = -(-n // RUN) * RUN
        if self.dense:
            check_memory(side * side * dtype.itemsize, f"the couplings of {n:,} variables")

        def whole(values: NDArray[Any]) -> NDArray[Any]:
            scaled = values / (sign * unit)
            rounded = np.rint(scaled)
            if exact and (bad := misfits(scaled, rounded)) is not None:
                raise _MisfitError(values[bad])
            return rounded

        bias = whole(self.linear).astype(np.int64)
        if self.pairs is None:
            couplings = aligned_zeros((side, side), dtype)
            # float32 is twice as fast, and ample for rounding to 16 bits.
            work = (
                np.float32 if not exact and dtype.itemsize <= 2 and 1e-30 < unit < 1e30 else float
            )
            for rows, columns in _upper_tiles(n):
                # Copied first: read down its columns in place, a tile can thrash the cache.
                tile = self.matrix[columns, rows].copy().T.astype(work, order="C")
                tile += self.matrix[rows, columns]
                couplings[rows, columns] = tile = whole(tile).astype(dtype) * self.weight
                couplings[columns, rows] = tile.T
            sums, sizes = dense_row_sums(couplings[:n])
        else:
            values = whole(self.pairs.data).astype(dtype) * self.weight
            couplings = sparse.csr_array((values, self.pairs.indices, self.pairs.indptr), (n, n))
            sums, sizes = (_row_sums(v, self.pairs.indptr) for v in (values, np.abs(values)))
            if self.dense:
                couplings.resize((side, side))
                couplings = couplings.toarray(out=aligned_zeros((side, side), dtype))
        if self.on_spins:
            bias -= sums // 2
        extremes = np.abs([bias + (sums + sizes) // 2, bias + (sums - sizes) // 2])
        field_type = np.promote_types(dtype, narrowest(extremes.max()))
        # Each coefficient is off by a uniform part of a step, whose variance is 1/12.
        noise = 0.0 if exact else math.sqrt((self.count / 2 + n) / 12)
        step = 2 * unit if problem.kind == "ising" else unit
        return Encoding(couplings, bias.astype(field_type), sizes, largest, step, noise)


def _largest(values: NDArray[Any]) -> float:
    return max(float(values.max(initial=0)), -float(values.min(initial=0)))


def _upper_tiles(n: int) -> Iterator[tuple[slice, slice]]:
    """Tiles small enough that a tile and its mirror image stay in the cache."""
    cuts = [slice(first, min(first + _TILE, n)) for first in range(0, n, _TILE)]
    return ((rows, columns) for k, rows in enumerate(cuts) for columns in cuts[k:])


def aligned_zeros(shape: tuple[int, int], dtype: np.dtype[Any]) -> Integers:
    """Zeros, aligned so that an OpenCL CPU device can use it without a copy."""
    size, alignment = shape[0] * shape[1] * dtype.itemsize, 4096
    raw = np.zeros(size + alignment, np.uint8)
    start = -raw.ctypes.data % alignment
    return raw[start : start + size].view(dtype).reshape(shape)


def dense_row_sums(rows: Integers) -> tuple[Integers, Integers]:
    short = rows.itemsize <= 2 and rows.shape[1] < 2**16
    total = np.int32 if short else np.int64
    blocks = [rows[first : first + 32] for first in range(0, len(rows), 32)]
    sums = [np.einsum("ij->i", block, dtype=total) for block in blocks]
    sizes = [np.einsum("ij->i", np.abs(block), dtype=total) for block in blocks]
    return np.concatenate(sums, dtype=np.int64), np.concatenate(sizes, dtype=np.int64)


def _row_sums(values: Integers, row_start: Integers) -> Integers:
    sums = np.zeros(len(row_start) - 1, np.int64)
    filled = np.flatnonzero(np.diff(row_start))
    sums[filled] = np.add.reduceat(values, row_start[filled], dtype=np.int64)
    return sums
