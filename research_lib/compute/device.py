"""What every back end offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeAlias

from numpy.typing import DTypeLike, NDArray

from .source import assemble

DeviceArray: TypeAlias = Any  # the back end's own array: pyopencl.array.Array or cupy.ndarray


class DeviceUnavailableError(ValueError):
    """A device cannot be used. The message says why, and how to get it."""


class NoRoomError(DeviceUnavailableError, MemoryError):
    """The work is too large for a device."""


class Extent(NamedTuple):
    """The bytes that an array takes up in a buffer. Plain addresses count as buffer 0."""

    buffer: int
    start: int
    stop: int

    def overlaps(self, other: "Extent") -> bool:
        return self.buffer == other.buffer and self.start < other.stop and other.start < self.stop


class Kernel(Protocol):
    def __call__(self, groups: int, /, *arguments: Any) -> None:
        """Queue `groups` work-groups. Arguments are device arrays and NumPy scalars."""


class Program:
    """A compiled kernel file."""

    def __init__(self, find: Callable[[str], Kernel]) -> None:
        self._find = find
        self._kernels: dict[str, Kernel] = {}

    def kernel(self, name: str) -> Kernel:
        if name not in self._kernels:
            self._kernels[name] = self._find(name)
        return self._kernels[name]


class Device:
    """Somewhere to compute. This base class is the host itself, where NumPy does the work."""

    def __init__(self, name: str, model: str) -> None:
        self.name = name
        self.model = model

    def __str__(self) -> str:
        return f"{self.name} ({self.model})"

    def __repr__(self) -> str:
        return f"<Device {self}>"


class KernelDevice(Device, ABC):
    """A device that runs kernel files, in the order in which they are queued."""

    is_gpu: bool
    compute_units: int
    max_group_size: int
    max_array_bytes: int
    has_float64: bool
    _memory_bytes: int
    _family: object = None  # equal for devices of one driver that are all cards, or all built in

    def __init__(self, name: str, model: str) -> None:
        super().__init__(name, model)
        self._programs: dict[tuple[object, ...], Program] = {}

    def _check_process(self) -> None:
        """Raise DeviceUnavailableError in a forked child that cannot use this device."""

    def build(self, path: Path, group_size: int = 1, **defines: object) -> Program:
        """Compile a kernel file with these macros. The back end keeps the result on disk."""
        key = (path, group_size, *defines.items())
        if key not in self._programs:
            source = assemble(Path(path), group_size, defines)
            self._programs[key] = self._compile(source, group_size)
        return self._programs[key]

    @abstractmethod
    def _compile(self, source: str, group_size: int) -> Program: ...

    @abstractmethod
    def empty(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> DeviceArray:
        """Allocate an array, or raise MemoryError."""

    def empty_like(self, array: DeviceArray) -> DeviceArray:
        """Allocate a contiguous array of the same shape and type."""
        return self.empty(array.shape, array.dtype)

    @abstractmethod
    def upload(self, array: NDArray[Any]) -> DeviceArray:
        """Copy an array to the device, in C order."""

    def share(self, array: NDArray[Any]) -> DeviceArray:
        """Like `upload`, for an array that nobody will change: a CPU may skip the copy."""
        return self.upload(array)

    def download(self, array: DeviceArray) -> NDArray[Any]:
        """Wait for queued work, then copy an array to the host."""
        self._check_process()
        return array.get()

    @abstractmethod
    def write(self, source: NDArray[Any], target: DeviceArray) -> None:
        """Like `upload`, into an array that exists. Both are contiguous."""

    @abstractmethod
    def read(self, source: DeviceArray, target: NDArray[Any]) -> None:
        """Like `download`, into an array that exists. Both are contiguous."""

    @contextmanager
    def _borrow(
        self, inputs: Sequence[NDArray[Any]], out: NDArray[Any]
    ) -> Iterator[list[DeviceArray]]:
        """Yield kernel arguments for these contiguous host arrays. A CPU copies nothing.

        When the block ends, `out` holds what was written. It is an input, or overlaps none.
        """
        sources = [self.upload(array) for array in inputs]
        same = [source for source, array in zip(sources, inputs, strict=True) if array is out]
        target = same[0] if same else self.empty(out.shape, out.dtype)
        yield [*sources, target]
        self.read(target, out)

    @abstractmethod
    def _is_contiguous(self, array: DeviceArray) -> bool:
        """Whether a kernel can take this array as it is, and will see it in C order."""

    @abstractmethod
    def _extent(self, array: DeviceArray) -> Extent:
        """Where a contiguous array lies."""

    @abstractmethod
    def copy(self, source: DeviceArray, target: DeviceArray) -> None:
        """Copy on the device between views of one shape and type that do not overlap."""

    def _require_float64(self) -> None:
        if not self.has_float64:
            raise DeviceUnavailableError(f'{self} has no float64: use float32, or device="numpy"')

    @abstractmethod
    def synchronize(self) -> None:
        """Wait for queued work."""
