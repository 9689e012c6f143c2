"""CUDA devices, through CuPy."""

import ctypes
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._support.extras import how_to_install
from . import forks
from .device import DeviceArray, DeviceUnavailableError, Kernel
from .driver import DriverDevice, Extent


def _discover() -> list["CudaDevice"]:
    try:
        import cupy
    except ImportError as error:
        raise DeviceUnavailableError(
            f"CuPy cannot be imported: with an NVIDIA GPU, {how_to_install('cuda')}, "
            'or `".[cuda13]"` for CUDA 13 (`research-lib doctor` says which fits)'
        ) from error
    remedy = "CUDA needs an NVIDIA GPU and a driver as new as CuPy's CUDA (check with nvidia-smi)"
    try:
        count = cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        if "cudaErrorInitializationError" in str(error):
            remedy = f"CUDA cannot start, as in a fork of a process that used it: {forks.USE_SPAWN}"
        raise DeviceUnavailableError(f"{remedy}; CuPy says {error}") from error
    if count == 0:
        raise DeviceUnavailableError(remedy)
    return [CudaDevice(index) for index in range(count)]


devices = forks.once_per_process("CUDA", _discover)


@cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


def _is_open(index: int) -> bool:
    """Whether any library in this process has a context on the card. CuPy cannot tell."""
    try:
        driver = _driver()
    except OSError:  # CuPy for ROCm
        return False
    card, flags, active = ctypes.c_int(), ctypes.c_uint(), ctypes.c_int()
    driver.cuDeviceGet(ctypes.pointer(card), index)
    driver.cuDevicePrimaryCtxGetState(card, ctypes.pointer(flags), ctypes.pointer(active))
    return bool(active.value)


class _ForeignStream(NamedTuple):
    """Another library's stream, in the form that CuPy takes."""

    handle: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle  # the protocol's version comes first


class CudaDevice(DriverDevice):
    """CuPy works on the thread's current card, so every call makes this card current first."""

    is_gpu = True
    has_float64 = True
    back_end = family = "CUDA"

    def __init__(self, index: int) -> None:
        import cupy

        properties = cupy.cuda.runtime.getDeviceProperties(index)
        super().__init__(f"cuda:{index}", properties["name"].decode())
        self._cupy = cupy
        self._index = index
        self.compute_units = properties["multiProcessorCount"]
        self.max_group_size = properties["maxThreadsPerBlock"]
        self.max_array_bytes = self.memory_bytes = properties["totalGlobalMem"]

    @contextmanager
    def _current(self) -> Iterator[None]:
        """Unlike `with cupy.cuda.Device(1)`, this opens no context on card 0 when it ends.

        Every thread starts on card 0, and making a card current opens it. So the thread goes back
        to card 0 only if that is open already.
        """
        forks.check(self.back_end)
        runtime = self._cupy.cuda.runtime
        before = runtime.getDevice()
        runtime.setDevice(self._index)
        try:
            yield
        finally:
            if before != self._index and (before != 0 or _is_open(0)):
                runtime.setDevice(before)

    def _compile(self, source: str, group_size: int) -> Callable[[str], Kernel]:
        with self._current():
            module = self._cupy.RawModule(code=source)
            module.compile()

        def find(name: str) -> Kernel:
            with self._current():
                kernel = module.get_function(name)

            def launch(groups: int, /, *arguments: Any) -> None:
                with self._current():
                    kernel((groups,), (group_size,), arguments)

            return launch

        return find

    def empty(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> DeviceArray:
        with self._current():
            return self._cupy.empty(shape, dtype)

    def upload(self, array: NDArray[Any]) -> DeviceArray:
        with self._current():
            return self._cupy.asarray(np.asarray(array, order="C"), blocking=True)

    def download(self, array: DeviceArray) -> NDArray[Any]:
        with self._current():
            return super().download(array)

    def write(self, source: NDArray[Any], target: DeviceArray) -> None:
        with self._current():
            target.set(source)
        self.synchronize()

    def read(self, source: DeviceArray, target: NDArray[Any]) -> None:
        with self._current():
            source.get(out=target)

    def is_contiguous(self, array: DeviceArray) -> bool:
        return array.flags.c_contiguous

    def extent(self, array: DeviceArray) -> Extent:
        return Extent(0, array.data.ptr, array.data.ptr + array.nbytes)

    def copy(self, source: DeviceArray, target: DeviceArray) -> None:
        with self._current():
            self._cupy.copyto(target, source)

    def view(self, address: int, count: int, dtype: DTypeLike, owner: object) -> DeviceArray:
        """A flat array over another library's memory on this card. It keeps `owner` alive."""
        cuda = self._cupy.cuda
        with self._current():
            memory = cuda.UnownedMemory(
                address, count * np.dtype(dtype).itemsize, owner, self._index
            )
            return self._cupy.ndarray((count,), dtype, cuda.MemoryPointer(memory, 0))

    @contextmanager
    def on_stream(self, handle: int) -> Iterator[None]:
        """Queue the block's work on another library's stream, given as its cudaStream_t."""
        streams = self._cupy.cuda.Stream
        with (
            self._current(),
            streams.from_external(_ForeignStream(handle)) if handle else streams.null,
        ):
            yield

    def synchronize(self) -> None:
        with self._current():
            self._cupy.cuda.get_current_stream().synchronize()
