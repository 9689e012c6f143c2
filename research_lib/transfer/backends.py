"""The optional libraries, imported when first used."""

from typing import Any

from .._support import extras
from .shared_memory import unlink_mpich_file


def need(module: str) -> Any:
    return extras.need(module, "mpi")


def mpi() -> Any:
    MPI = need("mpi4py.MPI")
    if MPI.Is_initialized():
        unlink_mpich_file()
    return MPI
