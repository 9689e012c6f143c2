"""A dense random problem, any block of which can be made anywhere, from the seed alone."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ..._support.checks import LARGEST_SEED, whole_number
from ...compute import Device, KernelDevice, philox
from ..methods import KERNELS
from ..model.lazy import LazyQubo
from ..model.limits import check_variables
from ..model.spans import as_slice, diagonal_of

UNIT, LARGEST = 2.0**-15, 2**15 - 1


def random_qubo(n: int, seed: int = 0) -> LazyQubo:
    """A dense random QUBO for `solve_tiled`, of which each rank makes only its own tile.

    It minimises the sum over i <= j of ``Q[i, j] * s[i] * s[j]``, with Q uniform on (-1, 1) in
    16 bits.

    Parameters
    ----------
    n : int
        The number of variables.
    seed : int, default 0
        Which problem of that size. It is the same on every machine.

    Returns
    -------
    LazyQubo
        It holds no matrix.

    Examples
    --------
    >>> from research_lib import anneal
    >>> problem = anneal.random_qubo(100_000, seed=7)
    >>> problem.block(range(2), range(50_000, 50_003)).shape
    (2, 3)
    """
    check_variables(n := whole_number("n", n, 1))
    return UniformQubo(n, whole_number("seed", seed, 0, LARGEST_SEED))


def _mix_bits(bits: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """A hash, with the multipliers of MurmurHash3's last step. kernels/uniform.cl has the same."""
    bits = (bits ^ bits >> 16) * np.uint32(0x85EBCA6B)
    return (bits ^ bits >> 13) * np.uint32(0xC2B2AE35)


def _top_half(bits: NDArray[np.uint32]) -> NDArray[np.int16]:
    """The upper 16 bits, as a signed coefficient."""
    values = (bits.view(np.int32) >> 16).astype(np.int16)
    values[values < -LARGEST] = 0  # so that the range is symmetric
    return values


class UniformQubo(LazyQubo):
    def __init__(self, n: int, seed: int) -> None:
        super().__init__(n, self._entries, "min", upper=True)
        self._seed = seed

    def __reduce__(self) -> tuple[type["UniformQubo"], tuple[int, int]]:
        return UniformQubo, (self.n, self._seed)

    @cached_property
    def _words(self) -> NDArray[np.uint32]:
        """Random words for each variable. A coupling is a hash of its two variables' words."""
        counters = np.zeros((self.n, 4), np.uint32)
        counters[:, 0], counters[:, 3] = np.arange(self.n), 2
        return philox(counters, self._seed).T.copy()

    @cached_property
    def whole_linear(self) -> NDArray[np.int16]:
        return _top_half(self._words[2])

    @property
    def field_bound(self) -> int:
        """A size that no field passes, known without summing the rows.

        A field is largest when it has a row's positive entries alone, whose mean sum is n / 4. By
        Hoeffding's inequality, the chance that they pass it by 10 * sqrt(n) is below e**-200.
        """
        return round(LARGEST * (self.n / 4 + 10 * math.sqrt(self.n) + 1))

    def _couplings(self, rows: range, columns: range) -> NDArray[np.int16]:
        (a, b), i, j = self._words[:2], as_slice(rows), as_slice(columns)
        return _top_half(_mix_bits(_mix_bits(a[i, None] + a[j]) + (b[i, None] ^ b[j])))

    def _entries(self, rows: range, columns: range) -> NDArray[np.float64]:
        block = self._couplings(rows, columns)
        i, j = diagonal_of(rows, columns)
        block[i, j] = self.whole_linear[rows.start + i]
        return block.astype(np.float64) * UNIT

    def generator(self, device: Device) -> Callable[[range, range], NDArray[np.int16]]:
        """Makes blocks of symmetric couplings, as multiples of UNIT. Ignore their diagonal."""
        if not isinstance(device, KernelDevice):
            return self._couplings
        group_size = min(256, device.max_group_size) if device.is_gpu else 1
        fill = device.build(KERNELS / "uniform.cl", group_size).kernel("fill")
        a, b = map(device.upload, self._words[:2])

        def generate(rows: range, columns: range) -> NDArray[np.int16]:
            block = device.empty((len(rows), len(columns)), np.int16)
            where = np.array([rows.start, columns.start, len(columns)], np.int32)
            fill(len(rows), *where, a, b, block)
            return device.download(block)

        return generate
