"""OpenCL and CUDA devices behind one small interface. See docs/compute.md."""

from .choose import check_device, get_device, list_devices
from .device import Device, DeviceUnavailableError, KernelDevice
from .random import philox

__all__ = [
    "Device",
    "DeviceUnavailableError",
    "KernelDevice",
    "check_device",
    "get_device",
    "list_devices",
    "philox",
]
