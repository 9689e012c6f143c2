"""Say which back ends work, and how to get each missing one."""

import argparse
import importlib
import os
import shutil
import subprocess
import sys
import warnings
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Literal, NamedTuple

from .._support.extras import cuda_extra, cuda_of_driver, cuda_of_torch, how_to_install

_EXTRA_OF_PACKAGE = {
    "ipyparallel": "mpi",
    "jupyterlab": "lab",
    "matplotlib": "plots",
    "dimod": "dimod",
    "highspy": "lp",
    "torch": "selfplay",
    "numba": "selfplay",
    "cshogi": "shogi",
}
# Each package of CuPy, with its major version of CUDA if its name tells.
_CUPYS = {"cupy": 0, "cupy-cuda11x": 11, "cupy-cuda12x": 12, "cupy-cuda13x": 13}
_MPI_PROBE = """
from mpi4py import MPI
ranks = MPI.COMM_WORLD.allreduce(1)
if MPI.COMM_WORLD.rank == 0:
    print(ranks, *MPI.get_vendor()[:1], ".".join(map(str, MPI.get_vendor()[1])))
"""


class Finding(NamedTuple):
    name: str
    status: Literal["ok", "missing", "fault"]
    detail: str


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """There are none."""


def run(arguments: argparse.Namespace) -> int:
    from .. import compute

    in_torch, in_driver = cuda_of_torch(), cuda_of_driver()
    devices = _devices(cuda_extra(in_torch, in_driver))
    for findings in devices, _cupy(in_torch, in_driver), _mpi(), _packages():
        for name, status, detail in findings:
            print(f"{name:<12} {status:<8} {detail}", flush=True)
    with warnings.catch_warnings(action="ignore"):
        print(f'\ndevice="auto" takes {compute.get_device()}')
    return 0


def _devices(extra_for_cuda: str) -> Iterator[Finding]:
    from .. import compute

    yield Finding("numpy", "ok", compute.get_device("numpy").model)
    for back_end in "opencl", "cuda":
        try:
            devices = compute.list_devices(back_end)
        except compute.DeviceUnavailableError as error:
            detail = str(error)
            if back_end == "cuda" and isinstance(error.__cause__, ImportError):
                remedy = how_to_install(extra_for_cuda)
                detail = f"CuPy cannot be imported: with an NVIDIA GPU, {remedy}"
            yield Finding(back_end, "missing", detail)
            continue
        for device in devices:
            try:
                compute.check_device(device)
            except compute.DeviceUnavailableError as error:
                yield Finding(device.name, "missing", str(error))
            else:
                size = f"{'GPU' if device.is_gpu else 'CPU'}, {device.compute_units} units"
                yield Finding(device.name, "ok", f"{device.model}: {size}")


def _cupy(in_torch: int, in_driver: int) -> Iterator[Finding]:
    """Whether CuPy, PyTorch and the driver agree on a major version of CUDA."""
    if in_torch > in_driver > 0:
        detail = f"PyTorch is for CUDA {in_torch}, and this driver and GPU run CUDA {in_driver}"
        remedy = f"update the driver, or install a PyTorch for CUDA {in_driver}"
        yield Finding("driver", "fault", f"{detail}: {remedy}")
    installed = [name for name in _CUPYS if any(metadata.distributions(name=name))]
    if not installed:
        return
    name, version = installed[0], _CUPYS[installed[0]]
    if len(installed) > 1:
        fault = f"{' and '.join(installed)} overwrite each other"
    elif version and in_torch >= 12 and version != in_torch:
        fault = f"{name} is for CUDA {version}, and PyTorch for CUDA {in_torch}"
    elif not in_torch and version > in_driver > 0:
        fault = f"{name} is for CUDA {version}, and this driver and GPU run CUDA {in_driver}"
    else:
        yield Finding("cupy", "ok", f"{name} {metadata.version(name)}")
        return
    remedy = how_to_install(cuda_extra(in_torch, in_driver))
    yield Finding("cupy", "fault", f"{fault}: `pip uninstall {' '.join(installed)}`, then {remedy}")


def _mpi() -> Iterator[Finding]:
    """Starts two ranks: with the mpiexec of another MPI, each would run alone, with no error."""
    search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    launcher = shutil.which("mpiexec", path=search_path)
    remedy = how_to_install("mpich")
    if launcher is None:
        yield Finding("mpi", "missing", f"no mpiexec: {remedy}")
        return
    from ..transfer.own_cluster import OVERSUBSCRIBE

    command = [launcher, "-n", "2", sys.executable, "-c", _MPI_PROBE]
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=30,
            env=OVERSUBSCRIBE | os.environ,
        )
    except (OSError, subprocess.TimeoutExpired):
        yield Finding("mpi", "missing", "`mpiexec -n 2` does not start, or does not end in 30 s")
        return
    ranks, _, library = done.stdout.strip().partition(" ")
    if done.returncode:
        cause = next((line for line in reversed(done.stderr.splitlines()) if line.strip("- ")), "")
        yield Finding("mpi", "missing", f"`mpiexec -n 2` failed ({cause}): {remedy}")
    elif ranks != "2":
        yield Finding("mpi", "missing", f"mpiexec and mpi4py use different MPIs: {remedy}")
    else:
        yield Finding("mpi", "ok", f"{library}: 2 ranks formed one world")


def _packages() -> Iterator[Finding]:
    for name, extra in _EXTRA_OF_PACKAGE.items():
        try:
            importlib.import_module(name)
        except (ImportError, OSError, ValueError):  # the last two, from a mismatched binary
            yield Finding(name, "missing", how_to_install(extra))
        else:
            yield Finding(name, "ok", metadata.version(name))
