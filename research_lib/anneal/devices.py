"""Which devices a solve uses. Between a GPU and a CPU, "auto" measures, and remembers on disk."""

import json
import math
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from .._support.files import atomic_write
from ..compute import Device, KernelDevice, get_device
from ..compute.choose import cpu_first, is_auto
from ..compute.driver import DriverDevice
from .model.problem import Problem
from .model.result import Result
from .search.budget import Budget

_VERSION, _TRIAL_SWEEPS = 1, 16
_USUAL_SWEEPS = 1000  # for a search that only time bounds
# By kind of work, and then by device: the seconds of a call with no sweeps, and of a sweep.
Measured = dict[str, dict[str, list[float]]]
_unwritten: Measured = {}


def cpu_and_gpu(wanted: str | Device) -> tuple[DriverDevice | None, Device | None]:
    """Each is None if there is none that works, or if another device was asked for by name."""
    first = get_device(wanted)
    cpu = cpu_first(wanted) if is_auto(wanted) else first
    gpu = first if isinstance(first, KernelDevice) and first.is_gpu else None
    return cpu if isinstance(cpu, DriverDevice) and not cpu.is_gpu else None, gpu


def faster_device(
    problem: Problem,
    replicas: int | None,
    budget: Budget,
    wanted: str | Device,
    trial: Callable[[Budget, Device], Result],
) -> str | Device:
    """For plain annealing. What it measures holds for work of about the same size and layout."""
    with budget.compiling():  # the first call tests the devices
        cpu, gpu = cpu_and_gpu(wanted)
    if cpu is None or gpu is None or not problem.n:
        return wanted
    sizes = problem.n, 1 + problem.couplings.size, replicas or 64
    work = f"{gpu}, {cpu}: " + " ".join(str(size.bit_length() // 2) for size in sizes)
    measured = _read() | _unwritten
    if work not in measured:
        with budget.compiling():  # like compiling, it happens once on a machine
            measured[work] = {"cpu": _measure(trial, cpu), "gpu": _measure(trial, gpu)}
        _write(measured)
    sweeps = budget.sweeps or _USUAL_SWEEPS
    seconds = {name: fixed + sweeps * each for name, (fixed, each) in measured[work].items()}
    # "auto" takes the GPU, and goes on to the CPU if a larger problem has no room there.
    return wanted if seconds["gpu"] < seconds["cpu"] else cpu


def _measure(trial: Callable[[Budget, Device], Result], device: Device) -> list[float]:
    try:
        trial(Budget(sweeps=1, progress=False), device)  # which warms it up
        result = trial(Budget(sweeps=_TRIAL_SWEEPS, progress=False), device)
    except MemoryError:
        return [math.inf, 0.0]
    if result.stop_reason == "interrupted":
        raise KeyboardInterrupt
    return [result.seconds - result.timings["anneal"], result.timings["anneal"] / _TRIAL_SWEEPS]


def _path() -> Path:
    from platformdirs import user_cache_path  # it comes with the OpenCL that a CPU needs

    return user_cache_path("research_lib") / f"devices-{_VERSION}.json"


def _read() -> Measured:
    """A file that is missing or damaged only costs another measurement."""
    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        return {
            work: {name: [float(both[name][0]), float(both[name][1])] for name in ("cpu", "gpu")}
            for work, both in json.loads(_path().read_bytes()).items()
        }
    return {}


def _write(measured: Measured) -> None:
    try:
        _path().parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(_path()) as file:
            file.write(json.dumps(measured, indent=1).encode())
    except OSError:  # a read-only home
        _unwritten.update(measured)
