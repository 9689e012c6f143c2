"""Finds a device by name, or the best one that works."""

import re
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import cache
from typing import TypeVar

import numpy as np

from . import cuda, forks, opencl
from .device import Device, DeviceUnavailableError, KernelDevice
from .driver import DriverDevice
from .random import philox

T = TypeVar("T")

_HOST = Device("numpy", f"NumPy {np.__version__}")
_BACK_ENDS = {"cuda": cuda, "opencl": opencl}


def list_devices(back_end: str) -> list[KernelDevice]:
    """List the devices of one back end, without testing them.

    Parameters
    ----------
    back_end : {"cuda", "opencl"}
        CUDA's cards are in CUDA's order. OpenCL's devices are in order of power, CPUs last.

    Returns
    -------
    list of KernelDevice
        At least one.

    Raises
    ------
    DeviceUnavailableError
        If there is none. The message says what to install.

    Examples
    --------
    >>> from research_lib import compute
    >>> compute.list_devices("opencl")[0].name
    'opencl:0'
    """
    if back_end not in _BACK_ENDS:
        raise ValueError(f'back_end must be "cuda" or "opencl", not {back_end!r}')
    return list(_BACK_ENDS[back_end].devices())


def get_device(device: str | Device = "auto") -> Device:
    """Find a device by name, or the best one that works.

    Parameters
    ----------
    device : str or Device, default "auto"
        ``"auto"`` takes the first that passes `check_device`: CUDA, OpenCL GPUs, OpenCL CPUs. If
        only NumPy is left, it warns once. ``"cuda"``, ``"opencl"`` and ``"numpy"`` name a back
        end's first device, and ``"cuda:1"`` or ``"opencl:1"`` another. A `Device` is returned
        as it is.

    Returns
    -------
    Device
        The same object at every call. All but NumPy are a `KernelDevice`.

    Raises
    ------
    DeviceUnavailableError
        If a device asked for by name cannot be used. It never falls back on another.

    Examples
    --------
    >>> from research_lib import compute
    >>> compute.get_device("opencl").name
    'opencl:0'
    """
    if isinstance(device, DriverDevice):
        forks.check(device.back_end)
    if isinstance(device, Device):
        return device
    name = str(device).lower()
    if name == "numpy":
        return _HOST
    if name == "auto":
        return _for_auto(0, bool(forks.inherited))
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


def device_for_rank(device: str | Device, local_rank: int) -> Device:
    """Like `get_device`, but the ranks of one host take its equally good GPUs in turn.

    A `Device`, or a name with an index, is taken as it is. No other GPU is opened.
    """
    name = None if isinstance(device, Device) else str(device).lower()
    if name == "auto":
        return _for_auto(local_rank, bool(forks.inherited))
    if name in _BACK_ENDS:
        return _in_order_for(local_rank, list_devices(name))[0]
    return get_device(device)


def _in_order_for(local_rank: int, found: list[KernelDevice]) -> list[KernelDevice]:
    """Rotate the GPUs that are as good as the first, and put the other devices after them."""
    first = found[0]
    # A GPU of under half the first one's size gives a rank less than sharing the first would.
    equals = [first] + [
        device
        for device in found[1:]
        if device.is_gpu
        and device.family == first.family
        and 2 * device.compute_units > first.compute_units
    ]
    turn = local_rank % len(equals)
    return equals[turn:] + equals[:turn] + [device for device in found if device not in equals]


def device_of(array: object) -> DriverDevice | None:
    """Return the device that holds a pyopencl or CuPy array, or None for anything else.

    Kernels built on it run in the pyopencl array's own queue, or in CuPy's current stream.
    """
    if (cupy := sys.modules.get("cupy")) and isinstance(array, cupy.ndarray):
        return cuda.devices()[array.device.id]
    if (arrays := sys.modules.get("pyopencl.array")) and isinstance(array, arrays.Array):
        return opencl.device_for(array.queue)
    return None


def check_device(device: KernelDevice) -> None:
    """Compile and run a small kernel, and compare its answer with NumPy's.

    Parameters
    ----------
    device : KernelDevice
        The device to test.

    Raises
    ------
    DeviceUnavailableError
        If the kernel does not run, or gives a wrong answer.

    Examples
    --------
    >>> from research_lib import compute
    >>> compute.check_device(compute.get_device("opencl")) is None
    True
    """
    counters, key = np.arange(8).reshape(2, 4), 2**63 + 1
    try:
        right = np.array_equal(philox(counters, key, device), philox(counters, key))
    except Exception as error:  # drivers and compilers share no narrower base class
        raise DeviceUnavailableError(f"{device} cannot run a kernel: {error}") from error
    if not right:
        raise DeviceUnavailableError(f"{device} gave a wrong answer to a test kernel")


def is_auto(device: str | Device) -> bool:
    return not isinstance(device, Device) and str(device).lower() == "auto"


def first_with_room(device: str | Device, load: Callable[[Device], T]) -> tuple[Device, T]:
    """Call `load` on the device. For "auto", go on to the next while it raises MemoryError."""
    chosen = get_device(device)
    working = _working(0, [])
    tried = []
    while True:
        try:
            return chosen, load(chosen)
        except MemoryError as error:
            if not is_auto(device) or chosen is _HOST:
                raise
            tried.append(chosen)
            chosen = next((other for other in working if other not in tried), _HOST)
            warnings.warn(f"Using {chosen}, as {tried[-1]} has no room: {error}", stacklevel=3)


def cpu_first(device: str | Device) -> Device:
    """Like `get_device`, for branching work in float64, which a GPU does badly."""
    if is_auto(device):
        return _cpu_for_auto(bool(forks.inherited))
    chosen = get_device(device)
    if isinstance(chosen, KernelDevice) and not chosen.has_float64:
        raise DeviceUnavailableError(f"{chosen} has no float64, which this work needs")
    return chosen


@cache
def _cpu_for_auto(is_forked: bool) -> Device:
    best = _for_auto(0, is_forked)
    if not isinstance(best, KernelDevice) or (best.has_float64 and not best.is_gpu):
        return best
    usable = [device for device in _working(0, []) if device.has_float64]
    return min(usable, key=lambda device: device.is_gpu, default=_HOST)


@cache
def _for_auto(local_rank: int, is_forked: bool) -> Device:
    """`is_forked` is an argument so that a child does not get its parent's cached answer."""
    reasons = [f"drivers do not survive a fork, so {forks.USE_SPAWN}"]
    if not is_forked and (best := next(_working(local_rank, reasons), None)):
        return best
    warnings.warn(f"Only NumPy is left, which is far slower: {reasons[-1]}", stacklevel=4)
    return _HOST


def _working(local_rank: int, reasons: list[str]) -> Iterator[KernelDevice]:
    """Yield the devices that pass the test kernel, best first, and note why the others do not."""
    for back_end in _BACK_ENDS:
        try:
            found = list_devices(back_end)
        except DeviceUnavailableError as error:
            reasons.append(str(error))
            continue
        for device in _in_order_for(local_rank, found):
            try:
                check_device(device)
            except DeviceUnavailableError as error:
                reasons.append(str(error))
            else:
                yield device
