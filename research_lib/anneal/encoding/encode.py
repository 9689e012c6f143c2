"""Encodes a problem that is held whole, in the narrowest whole numbers that serve it."""

from collections.abc import Iterator
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..._support.memory import check_memory
from .. import tuning
from ..model.objective import Objective, largest
from ..model.spans import SAMPLE, as_slice, in_parts, spread_sample
from . import arrays, units
from .arrays import LIMITS, Encoding, Integers, aligned_zeros, narrowest, padded


def encodings(objective: Objective, dense: bool | None = None) -> Iterator[Encoding]:
    """Yield the exact encoding, or ever finer rounded ones. Each is made when it is asked for."""
    size = objective.n + (objective.couplings.nnz if objective.is_sparse else 0)
    if dense is False and not objective.is_sparse:
        size += int(np.count_nonzero(objective.couplings))
    check_memory(80 * size, f"solving a problem of {objective.n:,} variables")
    terms = _Terms(objective, dense)
    samples = terms.sample, spread_sample(objective.linear)
    sample = np.concatenate(samples)
    # The unit is guessed from a sample. A coefficient that does not fit joins the sample.
    for _ in range(4):
        unit = units.common_unit(sample)
        if unit is None or not terms.fits(unit):
            break
        try:
            yield terms.encode(unit, exact=True)
            return
        except _MisfitError as error:
            sample = np.concatenate([sample, error.args[0][:SAMPLE]])

    # Just inside each limit, to leave room for rounding up.
    in_32_bits = terms.field_bound / (0.9 * LIMITS[np.dtype("i4")])
    in_16_bits = objective.convention.weight * terms.largest / 32760
    coarse = [in_16_bits, in_32_bits] if terms.dense and in_16_bits > in_32_bits else [in_32_bits]
    for unit in units.rounding_units(objective.n, coarse, samples):
        yield terms.encode(unit, exact=False, is_finest=False)
    finest = terms.encode(max(terms.total / 2**61, units.SMALLEST_FLOAT), exact=False)
    if units.loses_most(sample, finest.unit):
        units.warn_if_few_are_left(finest.bias, finest.stiffness)
    yield finest


class _MisfitError(Exception):
    """Its argument is the coefficients that are not multiples of the unit."""


class _Terms:
    """A problem's coefficients, with the bounds that choosing a unit needs."""

    def __init__(self, objective: Objective, dense: bool | None) -> None:
        self.convention, self.linear = objective.convention, objective.linear
        n, matrix = objective.n, objective.couplings
        share = 2 * matrix.nnz / n**2 if objective.is_sparse else 1
        if objective.is_sparse and share > 0.5:
            matrix = matrix.toarray()  # no more than three times the size, and far faster
        self.matrix = matrix
        if not sparse.issparse(matrix):
            rows = spread_sample(np.arange(n), 16)
            some = matrix[rows].astype(np.float64) + matrix[:, rows].T
            share = np.count_nonzero(some) / some.size
        has_few = share * n * n <= tuning.FEW_COUPLINGS
        least = tuning.DENSE_SHARE_IF_FEW if has_few else tuning.DENSE_SHARE
        self.dense = share >= least if dense is None else dense

        if sparse.issparse(matrix) or not self.dense:
            if not sparse.issparse(matrix):
                matrix = sparse.csr_array(matrix, dtype=np.float64)
            self.pairs = matrix + matrix.T
            self.sample = spread_sample(self.pairs.data)
            self.largest = largest(self.pairs.data)
            self.count = self.pairs.nnz
            row_bound = self.largest * int(np.diff(self.pairs.indptr).max())
        else:
            self.pairs = None
            self.sample = spread_sample(some[some != 0])
            self.largest = 2 * objective.largest_coupling
            self.count = n * n
            row_bound = self.largest * n
        self.field_bound = largest(self.linear) + row_bound

    @cached_property
    def total(self) -> float:
        """No energy is larger in size."""
        rows = [self.pairs.data] if self.pairs is not None else self.matrix
        pairs = sum(float(np.abs(row).sum(dtype=np.float64)) for row in rows)
        return 2 * (float(np.abs(self.linear).sum()) + (1 if self.pairs is not None else 2) * pairs)

    def fits(self, unit: float) -> bool:
        # The first bound saves a pass over the couplings.
        return self.field_bound * len(self.linear) < 2**59 * unit or self.total < 2**61 * unit

    def encode(self, unit: float, exact: bool, is_finest: bool = True) -> Encoding:
        convention, weight, n = self.convention, self.convention.weight, len(self.linear)
        top = weight * round(self.largest / unit)
        dtype, side = narrowest(top), padded(n)
        if self.dense:
            check_memory(side * side * dtype.itemsize, f"the couplings of {n:,} variables")

        def whole(values: NDArray[Any]) -> NDArray[Any]:
            scaled = values / (convention.term_sign * unit)
            rounded = np.rint(scaled)
            if exact and (bad := units.misfits(scaled, rounded)) is not None:
                raise _MisfitError(values[bad])
            return rounded

        linear = whole(self.linear).astype(np.int64)
        if self.pairs is None:
            couplings = aligned_zeros((side, side), dtype)
            # float32 is twice as fast, and ample for rounding to 16 bits.
            is_coarse = not exact and dtype.itemsize <= 2 and 1e-30 < unit < 1e30
            work = np.float32 if is_coarse else float

            def fill(rows: slice, columns: slice) -> None:
                # Copied before it is transposed, as reading columns in place thrashes the cache.
                tile = self.matrix[columns, rows].copy().T.astype(work, order="C")
                tile += self.matrix[rows, columns]
                couplings[rows, columns] = tile = whole(tile).astype(dtype) * weight
                couplings[columns, rows] = tile.T

            cuts = map(as_slice, in_parts(range(n), tuning.SYMMETRY_TILE))
            arrays.on_all_cores(fill, list(combinations_with_replacement(cuts, 2)))
            sums, sizes = arrays.dense_row_sums(couplings[:n])
        else:
            values = whole(self.pairs.data).astype(dtype) * weight
            couplings = sparse.csr_array((values, self.pairs.indices, self.pairs.indptr), (n, n))
            sums, sizes = (_row_sums(v, self.pairs.indptr) for v in (values, np.abs(values)))
            if self.dense:
                couplings.resize((side, side))
                couplings = couplings.toarray(out=aligned_zeros((side, side), dtype))
        bias, field_bound = arrays.bias_on_bits(linear, sums, sizes, convention)
        return Encoding(
            couplings=couplings,
            bias=bias.astype(np.promote_types(dtype, narrowest(field_bound))),
            stiffness=sizes,
            largest=top,
            unit=convention.step * unit,
            noise=0.0 if exact else arrays.rounding_noise(self.count / 2 + n),
            is_finest=is_finest,
        )


def _row_sums(values: Integers, row_start: Integers) -> Integers:
    sums = np.zeros(len(row_start) - 1, np.int64)
    filled = np.flatnonzero(np.diff(row_start))
    sums[filled] = np.add.reduceat(values, row_start[filled], dtype=np.int64)
    return sums
