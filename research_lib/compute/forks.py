"""Drivers do not survive a fork, so a child must not call one that its parent has started."""

import os
import threading
from collections.abc import Callable
from typing import TypeVar

from .device import DeviceUnavailableError

T = TypeVar("T")

_started: set[str] = set()
inherited: set[str] = set()  # the back ends that a parent of this process had started

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: inherited.update(_started))

USE_SPAWN = 'start workers with multiprocessing.get_context("spawn")'


def check(back_end: str) -> None:
    """Raise DeviceUnavailableError in a forked child that cannot use "OpenCL" or "CUDA"."""
    # Listing OpenCL's devices starts NVIDIA's driver too, which CUDA shares.
    if inherited and (used := inherited & {back_end, "OpenCL"}):
        raise DeviceUnavailableError(
            f"{back_end} cannot work in a process forked from one that has used "
            f"{max(used)}: {USE_SPAWN}"
        )


def once_per_process(back_end: str, discover: Callable[[], list[T]]) -> Callable[[], list[T]]:
    """Wrap the function that starts a driver and lists its devices, so that they are kept."""
    found: list[T] = []
    lock = threading.Lock()  # threads that start together must get the same devices

    def devices() -> list[T]:
        check(back_end)
        with lock:
            if not found:
                _started.add(back_end)
                try:
                    found.extend(discover())
                except DeviceUnavailableError:
                    _started.discard(back_end)
                    raise
            return found

    return devices
