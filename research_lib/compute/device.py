"""The public interface of devices."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeAlias

from numpy.typing import DTypeLike, NDArray

from .source import assemble

DeviceArray: TypeAlias = Any  # the back end's own array: pyopencl.array.Array or cupy.ndarray


class DeviceUnavailableError(ValueError):
    """A device cannot be used. The message says why, and how to get it.

    It is a `ValueError`.

    Examples
    --------
    >>> from research_lib import compute
    >>> try:
    ...     compute.get_device("opencl:99")
    ... except compute.DeviceUnavailableError as error:
    ...     print(error)
    there is no opencl:99, only opencl:0 (...)
    """


class NoRoomError(DeviceUnavailableError, MemoryError):
    """The work is too large for a device."""


class Kernel(Protocol):
    def __call__(self, groups: int, /, *arguments: Any) -> None:
        """Queue `groups` work-groups. Arguments are device arrays and NumPy scalars."""


class Program(NamedTuple):
    """A compiled kernel file. `kernel(name)` gives one of its kernels."""

    kernel: Callable[[str], Kernel]


class Device:
    """Somewhere to compute, as `get_device` returns it.

    This base class is the host itself, where NumPy does the work. Any ``device=`` argument takes a
    `Device` in place of a name.

    Attributes
    ----------
    name : str
        What `get_device` knows it by, such as ``"numpy"`` or ``"cuda:1"``.
    model : str
        What the hardware calls itself, or NumPy's version.

    See Also
    --------
    KernelDevice : An OpenCL or CUDA device.

    Examples
    --------
    >>> from research_lib import compute
    >>> compute.get_device("numpy")
    <Device numpy (NumPy 2...)>
    """

    def __init__(self, name: str, model: str) -> None:
        self.name = name
        self.model = model

    def __str__(self) -> str:
        return f"{self.name} ({self.model})"

    def __repr__(self) -> str:
        return f"<Device {self}>"


class KernelDevice(Device, ABC):
    """An OpenCL or CUDA device, as `get_device` returns it.

    `upload` the arrays, `build` a kernel file, call a kernel, and `download` the result. Kernels
    run in the order in which they are queued. Device arrays are pyopencl's or CuPy's own.

    Attributes
    ----------
    name : str
        What `get_device` knows it by, such as ``"opencl:0"``.
    model : str
        What the hardware calls itself.
    is_gpu : bool
        False for a CPU.
    compute_units : int
        The cores of a CPU, or the multiprocessors of a GPU.
    max_group_size : int
        The most work-items in a group.
    max_array_bytes : int
        The size of the largest array that it can hold.
    has_float64 : bool
        Whether kernels may use ``double``.

    Examples
    --------
    >>> from pathlib import Path
    >>> import numpy as np
    >>> from research_lib import compute
    >>> source = Path("scale.cl")
    >>> _ = source.write_text("KERNEL scale(GLOBAL int *x) { x[GLOBAL_ID] *= FACTOR; }")
    >>> device = compute.get_device("opencl")
    >>> x = device.upload(np.arange(8, dtype=np.int32))
    >>> scale = device.build(source, group_size=4, FACTOR=3).kernel("scale")
    >>> scale(2, x)  # two groups of four
    >>> device.download(x).tolist()
    [0, 3, 6, 9, 12, 15, 18, 21]
    """

    is_gpu: bool
    compute_units: int
    max_group_size: int
    max_array_bytes: int
    has_float64: bool
    memory_bytes: int
    family: object  # equal for the cards of one driver, and again for its built-in GPUs

    def __init__(self, name: str, model: str) -> None:
        super().__init__(name, model)
        self._programs: dict[tuple[object, ...], Program] = {}

    def build(self, path: Path, group_size: int = 1, **defines: object) -> Program:
        """Compile a kernel file, once for each set of arguments. The driver keeps it on disk.

        Parameters
        ----------
        path : pathlib.Path
            The file. It is written with the macros of ``portable.h``, such as ``KERNEL``,
            ``GLOBAL`` and ``GLOBAL_ID``, and may include headers beside it and ``philox.h``.
        group_size : int, default 1
            Work-items in a group. The file sees it as ``GROUP_SIZE``.
        **defines
            More macros, by name.

        Returns
        -------
        Program
            ``program.kernel(name)(groups, *arguments)`` queues that many groups of a kernel.
            Arguments are device arrays, and NumPy scalars of exactly the kernel's types.
        """
        key = (path, group_size, *defines.items())
        if key not in self._programs:
            source = assemble(Path(path), group_size, defines)
            self._programs[key] = Program(cache(self._compile(source, group_size)))
        return self._programs[key]

    @abstractmethod
    def _compile(self, source: str, group_size: int) -> Callable[[str], Kernel]:
        """Compile the text, and return a function that finds a kernel in it by name."""

    @abstractmethod
    def empty(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> DeviceArray:
        """Allocate an array, or raise `MemoryError`.

        Parameters
        ----------
        shape : int or tuple of int
            The length of each axis.
        dtype : numpy.dtype
            The type of its values.

        Returns
        -------
        device array
            Contiguous, and not initialised.
        """

    def empty_like(self, array: DeviceArray) -> DeviceArray:
        """Allocate an array like another.

        Parameters
        ----------
        array : device array
            Gives the shape and the type.

        Returns
        -------
        device array
            Contiguous, and not initialised.
        """
        return self.empty(array.shape, array.dtype)

    @abstractmethod
    def upload(self, array: NDArray[Any]) -> DeviceArray:
        """Copy an array to the device.

        Parameters
        ----------
        array : numpy.ndarray
            In any layout.

        Returns
        -------
        device array
            In C order.
        """

    def share(self, array: NDArray[Any]) -> DeviceArray:
        """Like `upload`, but a CPU may skip the copy.

        Parameters
        ----------
        array : numpy.ndarray
            Neither the host nor a kernel may change it afterwards.

        Returns
        -------
        device array
            In C order.
        """
        return self.upload(array)

    @abstractmethod
    def download(self, array: DeviceArray) -> NDArray[Any]:
        """Wait for queued work, then copy an array to the host.

        Parameters
        ----------
        array : device array
            One on this device.

        Returns
        -------
        numpy.ndarray
            A new array.
        """

    @abstractmethod
    def write(self, source: NDArray[Any], target: DeviceArray) -> None:
        """Like `upload`, into an array that exists.

        Parameters
        ----------
        source : numpy.ndarray
            Contiguous.
        target : device array
            Contiguous, and of the same shape and type.
        """

    @abstractmethod
    def read(self, source: DeviceArray, target: NDArray[Any]) -> None:
        """Like `download`, into an array that exists.

        Parameters
        ----------
        source : device array
            Contiguous.
        target : numpy.ndarray
            Contiguous, and of the same shape and type.
        """

    @abstractmethod
    def copy(self, source: DeviceArray, target: DeviceArray) -> None:
        """Queue a copy from one array on the device to another.

        Parameters
        ----------
        source : device array
            A view with any strides.
        target : device array
            A view of the same shape and type that does not overlap `source`.
        """

    @abstractmethod
    def synchronize(self) -> None:
        """Wait for queued work."""
