"""Compiles a kernel in which each work-item is a group, and counts the time as compiling."""

from typing import Any

from ...compute import KernelDevice
from ...compute.device import Kernel
from ..search.budget import Budget
from . import KERNELS

_launched: set[Kernel] = set()


def load_kernel(
    device: KernelDevice, budget: Budget, file: str, name: str, **macros: Any
) -> Kernel:
    with budget.compiling():
        kernel = device.build(KERNELS / file, **macros).kernel(name)

    def launch(groups: int, /, *arguments: Any) -> None:
        if kernel in _launched:
            return kernel(groups, *arguments)
        with budget.compiling():  # PoCL finishes compiling at a kernel's first launch
            kernel(groups, *arguments)
            device.synchronize()
        _launched.add(kernel)

    return launch
