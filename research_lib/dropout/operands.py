"""Checks callers' arrays, and turns them into the contiguous ones that kernels work on."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..compute import Device, DeviceUnavailableError, get_device
from ..compute.choose import device_of
from ..compute.driver import DriverDevice, Extent

Array: TypeAlias = Any  # of NumPy, pyopencl or CuPy
_DTYPES = (np.dtype(np.float32), np.dtype(np.float64))
_CACHE_LINE = 64
_LEAST_ALIGNED_BYTES = 2**16  # aligning a smaller array costs more than it saves


class Operands:
    """The arrays of one call, the first of which decides where it runs and what comes back.

    `device` runs the kernels, and is None if NumPy does the work.
    """

    def __init__(self, device: str | Device, out: Array | None, **inputs: Array) -> None:
        self._names = list(inputs)
        self.inputs = [_as_array(name, value) for name, value in inputs.items()]
        self.first = first = self.inputs[0]
        self._owner = owner = _owner_of(first)
        self.on_host = owner is None
        if owner is None:
            chosen = get_device(device)
            self.device = chosen if isinstance(chosen, DriverDevice) else None
        else:
            _check_not_moved(self._names[0], owner, device)
            self.device = owner
        if self.device and first.dtype.itemsize == 8 and not self.device.has_float64:
            raise DeviceUnavailableError(
                f'{self.device} has no float64: use float32, or device="numpy"'
            )
        for name, array in zip(self._names[1:], self.inputs[1:], strict=True):
            self._check_like_first(name, array)
        self.out = out
        if out is not None:
            self._check_out(out)

    def _check_like_first(self, name: str, array: Array) -> None:
        first_name, owner = self._names[0], _owner_of(array)
        if owner is not self._owner:
            places = [place or "the host" for place in (owner, self._owner)]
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
            raise ValueError(f"out must be an array like {self._names[0]}, not {_type_name(out)}")
        self._check_like_first("out", _as_array("out", out))
        self.check_shape("out", out)
        if self.on_host and not out.flags.writeable:
            raise ValueError("out is read-only")
        if out.size and any(n > 1 and not s for n, s in zip(out.shape, out.strides, strict=True)):
            raise ValueError("out is a broadcast view, in which values share their memory")

    def run(self, work: Callable[..., None]) -> Array:
        """Calls `work(out, *inputs)` with contiguous arrays on `device`, and returns the result."""
        if self.on_host and self.device:
            work = partial(run_on_device, self.device, work)
        return self.run_where_they_are(work)

    def run_where_they_are(self, work: Callable[..., None]) -> Array:
        """Like `run`, but host arrays stay on the host.

        The `out` that `work` gets is its first input itself, or overlaps none.
        """
        arrays = self._owner or _HOST
        inputs, target = list(self.inputs), self.out
        if not self.first.size:
            return arrays.empty_like(self.first) if target is None else target
        for k, array in enumerate(inputs):
            if not arrays.is_contiguous(array):
                inputs[k] = arrays.empty_like(array)
                arrays.copy(array, inputs[k])
        if target is not None and arrays.is_contiguous(target):
            if target is inputs[0] or arrays.extent(target) == arrays.extent(inputs[0]):
                inputs[0] = target
            others = inputs[1:] if inputs[0] is target else inputs
            if any(arrays.extent(target).overlaps(arrays.extent(other)) for other in others):
                target = None
        else:
            target = None
        if target is None:
            is_our_copy = inputs[0] is not self.first and inputs[0] is not self.out
            target = inputs[0] if is_our_copy else arrays.empty_like(self.first)
        work(target, *inputs)
        if self.out is None or self.out is target:
            return target
        arrays.copy(target, self.out)
        return self.out


def run_on_device(
    device: DriverDevice, work: Callable[..., None], out: NDArray[Any], *inputs: NDArray[Any]
) -> None:
    """Calls `work(out, *inputs)` with device arrays in the place of these host arrays."""
    with device.borrow(out, inputs) as borrowed:
        work(*borrowed)


class _HostArrays:
    """Does for NumPy's arrays what a DriverDevice does for its own."""

    @staticmethod
    def empty_like(array: NDArray[Any]) -> NDArray[Any]:
        if array.nbytes < _LEAST_ALIGNED_BYTES:
            return np.empty(array.shape, array.dtype)
        # NumPy aligns to 16 bytes, so each of a kernel's stores would straddle two cache lines.
        memory = np.empty(array.nbytes + _CACHE_LINE, np.uint8)
        return np.ndarray(array.shape, array.dtype, memory, -memory.ctypes.data % _CACHE_LINE)

    @staticmethod
    def is_contiguous(array: NDArray[Any]) -> bool:
        return array.flags.c_contiguous and array.flags.aligned

    @staticmethod
    def copy(source: NDArray[Any], target: NDArray[Any]) -> None:
        np.copyto(target, source)

    @staticmethod
    def extent(array: NDArray[Any]) -> Extent:
        start = array.ctypes.data
        return Extent(0, start, start + array.nbytes)


_HOST = _HostArrays()


def _type_name(value: object) -> str:
    return f"{type(value).__module__}.{type(value).__name__}".removeprefix("builtins.")


def _owner_of(array: Array) -> DriverDevice | None:
    return None if isinstance(array, np.ndarray) else device_of(array)


def _as_array(name: str, value: Any) -> Array:
    if type(value) is not np.ndarray and device_of(value) is None:
        is_plain = isinstance(value, np.ndarray | np.generic | list | tuple | float)
        if not is_plain or isinstance(value, np.ma.MaskedArray):
            kind = _type_name(value)
            hint = "; for tensors there is TorchDropout" if kind.startswith("torch") else ""
            raise ValueError(f"{name} must be a NumPy, pyopencl or CuPy array, not {kind}{hint}")
        value = np.asarray(value)
    if value.dtype not in _DTYPES:
        raise ValueError(f"{name} must be float32 or float64, not {value.dtype}")
    return value


def _check_not_moved(name: str, owner: DriverDevice, device: str | Device) -> None:
    asked = device.name if isinstance(device, Device) else str(device).lower()
    if asked not in ("auto", owner.name, owner.name.partition(":")[0]):
        raise ValueError(
            f"{name} is on {owner.name} and stays there, but device is {asked!r}: "
            'move the array, or leave device as "auto"'
        )
