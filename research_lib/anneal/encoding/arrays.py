"""The encoded problem, and the integer arrays that it is made of."""

import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..model.objective import Convention
from ..model.problem import Bits, Matrix
from ..model.spans import in_parts

T = TypeVar("T")
Integers: TypeAlias = NDArray[np.signedinteger[Any]]

# The widest vector of a kernel, as in kernels/metropolis.h. Dense rows are padded to a multiple.
MAX_LANES = 32
# The largest size that each type is used for. Each is exact in float32, as thresholds need.
LIMITS = {np.dtype(f"i{size}"): top for size, top in [(1, 127), (2, 32767), (4, 2**30), (8, 2**62)]}


@dataclass(frozen=True, kw_only=True)
class BaseEncoding:
    """All of an encoded problem but its couplings, which may be spread over ranks.

    A variable's field is the change in energy when it goes from 0 to 1.
    """

    # Its type holds every field that can occur. A row's sum alone may wrap round in that type,
    # so add the bias before widening.
    bias: Integers
    stiffness: Integers  # the total size of each variable's couplings
    largest: int  # no coupling is larger in size
    unit: float  # one step of energy, in the problem's terms
    noise: float  # the typical error of an energy, in steps; 0 if nothing was rounded
    is_finest: bool = True  # whether no encoding with more bits is on offer

    @property
    def n(self) -> int:
        return len(self.bias)

    @property
    def precision(self) -> str:
        return "rounded" if self.noise else "exact"


@dataclass(frozen=True, kw_only=True)
class Encoding(BaseEncoding):
    couplings: Matrix  # a CSR array, or a dense one whose sides are padded with zeros

    @property
    def is_dense(self) -> bool:
        return not sparse.issparse(self.couplings)

    @cached_property
    def spin_fields(self) -> Integers:
        """Twice each variable's field where all the others are half way between 0 and 1."""
        n, graph = self.n, self.couplings
        sums = dense_row_sums(graph[:n])[0] if self.is_dense else graph @ np.ones(n, np.int64)
        return 2 * self.bias.astype(np.int64) + sums

    @property
    def is_mirrored(self) -> bool:
        """Whether every state has the energy of its mirror image, as in a cut."""
        return not self.spin_fields.any()

    def fields(self, states: Bits, variables: Integers) -> Integers:
        """The fields of these variables, with a row for each state."""
        bits, bias = states.astype(self.bias.dtype), self.bias[variables]
        if self.is_dense:
            return np.einsum("ij,kj->ki", self.couplings[variables, : self.n], bits) + bias
        if 8 * len(variables) > self.n:  # picking out the rows would take longer
            return (self.couplings @ bits.T)[variables].T + bias
        return (self.couplings[variables] @ bits.T).T + bias

    def __str__(self) -> str:
        layout = "dense" if self.is_dense else "sparse"
        types = f"{self.couplings.dtype} couplings, {self.bias.dtype} fields"
        return f"{layout}, {types}, {self.precision}"


def padded(n: int) -> int:
    return -(-n // MAX_LANES) * MAX_LANES


def narrowest(bound: float) -> np.dtype[Any]:
    return next(dtype for dtype, limit in LIMITS.items() if bound < limit or dtype.itemsize == 8)


def rounding_noise(terms: float) -> float:
    """The typical error of a sum of rounded terms, each of whose errors has a variance of 1/12."""
    return math.sqrt(terms / 12)


def bias_on_bits(
    linear: Integers, sums: Integers, sizes: Integers, convention: Convention
) -> tuple[Integers, int]:
    """The bias, and the largest size of a field, from the rows' sums and their sums of sizes."""
    bias = linear - sums // 2 if convention.weight == 2 else linear
    return bias, int(np.abs([bias + (sums + sizes) // 2, bias + (sums - sizes) // 2]).max())


def aligned_zeros(shape: tuple[int, int], dtype: np.dtype[Any]) -> Integers:
    """Zeros, aligned so that an OpenCL CPU device can use it without a copy."""
    size, alignment = shape[0] * shape[1] * dtype.itemsize, 4096
    raw = np.zeros(size + alignment, np.uint8)
    start = -raw.ctypes.data % alignment
    return raw[start : start + size].view(dtype).reshape(shape)


def dense_row_sums(rows: Integers) -> tuple[Integers, Integers]:
    """Each row's sum, and its sum of sizes. A few rows at a time, so that no large copy is made."""
    total = np.int32 if rows.itemsize <= 2 and rows.shape[1] < 2**16 else np.int64

    def add_up(block: Integers) -> list[Integers]:
        return [np.einsum("ij->i", part, dtype=total) for part in (block, np.abs(block))]

    found = on_all_cores(add_up, [(block,) for block in in_parts(rows, 64)])
    sums, sizes = np.concatenate(found, axis=1, dtype=np.int64)
    return sums, sizes


def on_all_cores(work: Callable[..., T], jobs: Sequence[tuple[Any, ...]]) -> list[T]:
    """NumPy lets other threads run while it computes. A few jobs are not worth starting them."""
    if len(jobs) < 24:
        return [work(*job) for job in jobs]
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as threads:
        return list(threads.map(work, *zip(*jobs, strict=True)))
