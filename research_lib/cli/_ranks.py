"""Whether a command runs on several ranks."""

import os
from typing import Any


def world() -> Any:
    """The communicator, if mpiexec started several of this command."""
    size = os.environ.get("OMPI_COMM_WORLD_SIZE") or os.environ.get("PMI_SIZE") or "1"
    if size == "1":
        return None
    from ..transfer.backends import mpi

    if str((comm := mpi().COMM_WORLD).size) != size:
        raise ValueError("this mpiexec is not that of mpi4py's MPI: see `research-lib doctor`")
    return comm
