"""Finds a device by name, or the best one that works."""

import re
import sys
import warnings
from functools import cache

import numpy as np

from . import cuda, opencl
from .device import Device, DeviceUnavailableError, KernelDevice
from .random import philox

_HOST = Device("numpy", f"NumPy {np.__version__}")
_BACK_ENDS = {"cuda": cuda, "opencl": opencl}


def list_devices(back_end: str) -> list[KernelDevice]:
    """List the devices of "cuda" or "opencl", or say why there are none."""
    if back_end not in _BACK_ENDS:
        raise ValueError(f'back_end must be "cuda" or "opencl", not {back_end!r}')
    return list(_BACK_ENDS[back_end].devices())


def get_device(device: str | Device = "auto") -> Device:
    """Return "numpy", "opencl", "cuda", a card such as "cuda:1", or for "auto" the best that works.

    A device asked for by name never falls back on another.
    """
    if isinstance(device, Device):
        return device
    name = str(device).lower()
    if name == "numpy":
        return _HOST
    if name == "auto":
        best = _best()
        # By name again, so that a forked process gets an error and not its parent's device.
        return get_device(best.name)
    match = re.fullmatch(r"(cuda|opencl)(?::(\d+))?", name)
    if not match:
        raise ValueError(
            f'device must be "auto", "cuda", "opencl", "numpy" or a card such as "cuda:1", '
            f"not {device!r}"
        )
    found = list_devices(match[1])
    index = int(match[2] or 0)
    if index >= len(found):
        raise DeviceUnavailableError(f"there is no {name}, only {', '.join(map(str, found))}")
    return found[index]


def device_of(array: object) -> KernelDevice | None:
    """Return the device that holds a pyopencl or CuPy array, or None for anything else.

    Kernels built on it run in the pyopencl array's own queue, or in CuPy's current stream.
    """
    if (cupy := sys.modules.get("cupy")) and isinstance(array, cupy.ndarray):
        return cuda.devices()[array.device.id]
    if (arrays := sys.modules.get("pyopencl.array")) and isinstance(array, arrays.Array):
        return opencl.device_for(array.queue)
    return None


def check_device(device: KernelDevice) -> None:
    """Compile and run a small kernel, and raise DeviceUnavailableError unless it is right."""
    counters, key = np.arange(8).reshape(2, 4), 2**63 + 1
    try:
        right = np.array_equal(philox(counters, key, device), philox(counters, key))
    except Exception as error:  # drivers and compilers share no narrower base class
        raise DeviceUnavailableError(f"{device} cannot run a kernel: {error}") from error
    if not right:
        raise DeviceUnavailableError(f"{device} gave a wrong answer to a test kernel")


@cache
def _best() -> Device:
    reasons = []
    for back_end in _BACK_ENDS:
        try:
            found = list_devices(back_end)
        except DeviceUnavailableError as error:
            reasons.append(str(error))
            continue
        for device in found:
            try:
                check_device(device)
            except DeviceUnavailableError as error:
                reasons.append(str(error))
            else:
                return device
    warnings.warn(f"Only NumPy is left, which is far slower: {reasons[-1]}", stacklevel=4)
    return _HOST
