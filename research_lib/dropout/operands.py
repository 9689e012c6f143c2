"""Checks callers' arrays, and turns them into the contiguous ones that kernels work on."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .. import compute
from ..compute import Device, KernelDevice
from ..compute.choose import device_of
from ..compute.device import Extent

Array: TypeAlias = Any  # of NumPy, pyopencl or CuPy
_DTYPES = (np.dtype(np.float32), np.dtype(np.float64))
_CACHE_LINE = 64
_WORTH_ALIGNING = 2**16  # bytes


class Operands:
    """The arrays of one call, the first of which decides where it runs and what comes back."""

    def __init__(self, device: str | Device, out: Array | None, **inputs: Array) -> None:
        self._names = list(inputs)
        self.inputs = [_as_array(name, value) for name, value in inputs.items()]
        self.first = first = self.inputs[0]
        self._home = _home_of(first)
        self.on_host = self._home is None
        self.device = compute.get_device(device) if self._home is None else self._home
        if self._home is not None:
            _check_stays_put(self._names[0], self._home, device)
        if isinstance(self.device, KernelDevice) and first.dtype.itemsize == 8:
            self.device._require_float64()
        for name, array in zip(self._names[1:], self.inputs[1:], strict=True):
            self._check_like_first(name, array)
        self.out = out
        if out is not None:
            self._check_out(out)

    def _check_like_first(self, name: str, array: Array) -> None:
        first_name, home = self._names[0], _home_of(array)
        if home is not self._home:
            places = [place or "the host" for place in (home, self._home)]
            if str(places[0]) == str(places[1]):
                raise ValueError(f"{name} and {first_name} must have the same OpenCL queue")
            raise ValueError(f"{name} is on {places[0]}, but {first_name} is on {places[1]}")
        if array.dtype != self.first.dtype:
            raise ValueError(f"{name} is {array.dtype}, but {first_name} is {self.first.dtype}")

    def check_shape(self, name: str, array: Array) -> None:
        if array.shape != self.first.shape:
            raise ValueError(
                f"{name} has shape {array.shape}, but {self._names[0]} has {self.first.shape}"
            )

    def _check_out(self, out: Array) -> None:
        if not isinstance(out, np.ndarray) and device_of(out) is None:
            raise ValueError(f"out must be an array like {self._names[0]}, not {_kind(out)}")
        self._check_like_first("out", _as_array("out", out))
        self.check_shape("out", out)
        if self.on_host and not out.flags.writeable:
            raise ValueError("out is read-only")
        if out.size and any(n > 1 and not s for n, s in zip(out.shape, out.strides, strict=True)):
            raise ValueError("out is a broadcast view, in which values share their memory")

    def run(self, work: Callable[..., None]) -> Array:
        """Calls `work(*inputs, out)` with contiguous arrays, and returns the result.

        They are where the caller's are. `out` is the first input itself, or overlaps none.
        """
        arrays = _HOST if self._home is None else self._home
        inputs, target = list(self.inputs), self.out
        if not self.first.size:
            return arrays.empty_like(self.first) if target is None else target
        for k, array in enumerate(inputs):
            if not arrays._is_contiguous(array):
                inputs[k] = arrays.empty_like(array)
                arrays.copy(array, inputs[k])
        if target is not None and arrays._is_contiguous(target):
            if target is inputs[0] or arrays._extent(target) == arrays._extent(inputs[0]):
                inputs[0] = target
            others = inputs[1:] if inputs[0] is target else inputs
            if any(arrays._extent(target).overlaps(arrays._extent(other)) for other in others):
                target = None
        else:
            target = None
        if target is None:
            is_our_copy = inputs[0] is not self.first and inputs[0] is not self.out
            target = inputs[0] if is_our_copy else arrays.empty_like(self.first)
        work(*inputs, target)
        if self.out is None or self.out is target:
            return target
        arrays.copy(target, self.out)
        return self.out


def on_device(device: KernelDevice, work: Callable[..., None], *arrays: Array) -> None:
    """Calls `work` with device arrays. Host arrays are lent to it, and the last gets its result."""
    *inputs, out = arrays
    if not isinstance(out, np.ndarray):
        work(*arrays)
        return
    with device._borrow(inputs, out) as borrowed:
        work(*borrowed)


class _HostArrays:
    """What a KernelDevice does for its own arrays."""

    @staticmethod
    def empty_like(array: NDArray[Any]) -> NDArray[Any]:
        if array.nbytes < _WORTH_ALIGNING:
            return np.empty(array.shape, array.dtype)
        # NumPy aligns to 16 bytes, so each of a kernel's stores would straddle two cache lines.
        memory = np.empty(array.nbytes + _CACHE_LINE, np.uint8)
        return np.ndarray(array.shape, array.dtype, memory, -memory.ctypes.data % _CACHE_LINE)

    @staticmethod
    def _is_contiguous(array: NDArray[Any]) -> bool:
        return array.flags.c_contiguous and array.flags.aligned

    @staticmethod
    def copy(source: NDArray[Any], target: NDArray[Any]) -> None:
        np.copyto(target, source)

    @staticmethod
    def _extent(array: NDArray[Any]) -> Extent:
        start = array.ctypes.data
        return Extent(0, start, start + array.nbytes)


_HOST = _HostArrays()


def _kind(value: object) -> str:
    return f"{type(value).__module__}.{type(value).__name__}".removeprefix("builtins.")


def _home_of(array: Array) -> KernelDevice | None:
    return None if isinstance(array, np.ndarray) else device_of(array)


def _as_array(name: str, value: Any) -> Array:
    if type(value) is not np.ndarray and device_of(value) is None:
        is_plain = isinstance(value, np.ndarray | np.generic | list | tuple | float)
        if not is_plain or isinstance(value, np.ma.MaskedArray):
            hint = "; for tensors there is TorchDropout" if _kind(value).startswith("torch") else ""
            raise ValueError(
                f"{name} must be a NumPy, pyopencl or CuPy array, not {_kind(value)}{hint}"
            )
        value = np.asarray(value)
    if value.dtype not in _DTYPES:
        raise ValueError(f"{name} must be float32 or float64, not {value.dtype}")
    return value


def _check_stays_put(name: str, home: KernelDevice, device: str | Device) -> None:
    asked = device.name if isinstance(device, Device) else str(device).lower()
    if asked not in ("auto", home.name, home.name.partition(":")[0]):
        raise ValueError(
            f"{name} is on {home.name} and stays there, but device is {asked!r}: "
            'move the array, or leave device as "auto"'
        )
