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
from typing import NamedTuple

from .._extras import how_to_install

_PACKAGES = {
    "ipyparallel": "mpi",
    "jupyterlab": "lab",
    "matplotlib": "plots",
    "dimod": "dimod",
    "torch": "selfplay",
    "numba": "selfplay",
    "cshogi": "shogi",
}
_MPI_PROBE = """
from mpi4py import MPI
ranks = MPI.COMM_WORLD.allreduce(1)
if MPI.COMM_WORLD.rank == 0:
    print(ranks, *MPI.get_vendor()[:1], ".".join(map(str, MPI.get_vendor()[1])))
"""


class Finding(NamedTuple):
    name: str
    works: bool
    detail: str


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """There are none."""


def run(arguments: argparse.Namespace) -> int:
    from .. import compute

    for findings in _devices(), _mpi(), _packages():
        for name, works, detail in findings:
            print(f"{name:<12} {'ok' if works else 'missing':<8} {detail}", flush=True)
    with warnings.catch_warnings(action="ignore"):
        print(f'\ndevice="auto" takes {compute.get_device()}')
    return 0


def _devices() -> Iterator[Finding]:
    from .. import compute

    yield Finding("numpy", True, compute.get_device("numpy").model)
    for back_end in "opencl", "cuda":
        try:
            devices = compute.list_devices(back_end)
        except compute.DeviceUnavailableError as error:
            yield Finding(back_end, False, str(error))
            continue
        for device in devices:
            try:
                compute.check_device(device)
            except compute.DeviceUnavailableError as error:
                yield Finding(device.name, False, str(error))
            else:
                sort = "GPU" if device.is_gpu else "CPU"
                yield Finding(
                    device.name, True, f"{device.model}: {sort}, {device.compute_units} units"
                )


def _mpi() -> Iterator[Finding]:
    """Two real ranks, since one MPI's launcher with another's library starts worlds of one."""
    search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    launcher = shutil.which("mpiexec", path=search_path)
    if launcher is None:
        yield Finding("mpi", False, f"no mpiexec: {how_to_install('mpich')}")
        return
    command = [launcher, "-n", "2", sys.executable, "-c", _MPI_PROBE]
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=30
        )
    except (OSError, subprocess.TimeoutExpired):
        yield Finding("mpi", False, "`mpiexec -n 2` does not start, or does not end in 30 s")
        return
    ranks, _, library = done.stdout.strip().partition(" ")
    if done.returncode:
        cause = next((line for line in reversed(done.stderr.splitlines()) if line.strip("- ")), "")
        yield Finding("mpi", False, f"`mpiexec -n 2` failed ({cause}): {how_to_install('mpich')}")
    elif ranks != "2":
        yield Finding(
            "mpi", False, f"mpiexec and mpi4py use different MPIs: {how_to_install('mpich')}"
        )
    else:
        yield Finding("mpi", True, f"{library}: 2 ranks formed one world")


def _packages() -> Iterator[Finding]:
    for name, extra in _PACKAGES.items():
        try:
            importlib.import_module(name)
        except (ImportError, OSError, ValueError):  # the last two, from a mismatched binary
            yield Finding(name, False, how_to_install(extra))
        else:
            yield Finding(name, True, metadata.version(name))
