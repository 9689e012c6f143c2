"""What the OpenCL and CUDA devices offer to this package, beyond the public `KernelDevice`."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from numpy.typing import NDArray

from . import forks
from .device import DeviceArray, KernelDevice


class Extent(NamedTuple):
    """The bytes that an array takes up in a buffer. Plain addresses count as buffer 0."""

    buffer: int
    start: int
    stop: int

    def overlaps(self, other: "Extent") -> bool:
        return self.buffer == other.buffer and self.start < other.stop and other.start < self.stop


class DriverDevice(KernelDevice):
    """The base of every real `KernelDevice`. It lets kernels work on arrays that callers made."""

    back_end: str  # "OpenCL" or "CUDA"

    def download(self, array: DeviceArray) -> NDArray[Any]:
        forks.check(self.back_end)
        return array.get()

    def argument(self, array: NDArray[Any]) -> DeviceArray:
        """Like `upload`, and quicker, but it serves only kernels and `download`."""
        return self.upload(array)

    @contextmanager
    def borrow(
        self, out: NDArray[Any], inputs: Sequence[NDArray[Any]]
    ) -> Iterator[list[DeviceArray]]:
        """Yield kernel arguments for these contiguous host arrays, with that for `out` first.

        When the block ends, `out` holds what was written. It must be an input, or overlap none.
        """
        sources = [self.upload(array) for array in inputs]
        same = [source for source, array in zip(sources, inputs, strict=True) if array is out]
        target = same[0] if same else self.empty(out.shape, out.dtype)
        yield [target, *sources]
        self.read(target, out)

    @abstractmethod
    def is_contiguous(self, array: DeviceArray) -> bool:
        """Whether a kernel can take this array as it is, and will see it in C order."""

    @abstractmethod
    def extent(self, array: DeviceArray) -> Extent:
        """Where a contiguous array lies in memory."""
