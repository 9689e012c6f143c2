"""Drivers do not survive a fork, so a child must not call one that its parent has started."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from .device import DeviceUnavailableError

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


@contextmanager
def starting(back_end: str) -> Iterator[None]:
    """Count the back end as started from here on, unless it turns out to have no device."""
    _started.add(back_end)
    try:
        yield
    except DeviceUnavailableError:
        _started.discard(back_end)
        raise
