"""Both MPI libraries. RESEARCH_LIB_OPENMPI names a folder in which Open MPI is installed."""

import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

import pytest

from conftest import ROOT, missing

from ..own_cluster import OVERSUBSCRIBE
from .ranks import Job


class Mpi(NamedTuple):
    name: str
    mpiexec: str
    environment: dict

    def start(self, ranks, *arguments, **options):
        command = [self.mpiexec, "-n", str(ranks), sys.executable, "-m", "mpi4py", *arguments]
        options = {"stdin": subprocess.DEVNULL, "stderr": subprocess.PIPE} | options
        return subprocess.Popen(
            command, stdout=subprocess.PIPE, text=True, env=self.environment, **options
        )

    def run(self, code, ranks=2):
        start = "from mpi4py import MPI\nfrom research_lib import transfer\ncomm = MPI.COMM_WORLD\n"
        process = self.start(ranks, "-c", start + textwrap.dedent(code))
        out, err = process.communicate()
        return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def find_mpi(name):
    environment = os.environ | {"PYTHONPATH": str(ROOT), "MPIEXEC_TIMEOUT": "500"}
    folders = [str(Path(sys.executable).parent), os.environ["PATH"]]
    if name == "Open MPI":
        if not os.environ.get("RESEARCH_LIB_OPENMPI"):
            missing("RESEARCH_LIB_OPENMPI names no folder with Open MPI")
        home = Path(os.environ["RESEARCH_LIB_OPENMPI"]).absolute()
        folders = [str(home / "bin")]
        environment |= {
            # conda's mpi4py is tied to one library. PyPI's, installed here, loads either.
            "PYTHONPATH": os.pathsep.join([str(home / "site-packages"), str(ROOT)]),
            "PATH": os.pathsep.join([*folders, os.environ["PATH"]]),
            "LD_LIBRARY_PATH": str(home / "lib"),
            "MPI4PY_MPIABI": "openmpi",
            "OMPI_MCA_btl": "self,vader",  # or it complains on a machine without a network
            "OMPI_MCA_pml": "ob1",
            "OMPI_ALLOW_RUN_AS_ROOT": "1",
            "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
            **OVERSUBSCRIBE,
        }
    mpiexec = shutil.which("mpiexec", path=os.pathsep.join(folders))
    return Mpi(name, mpiexec or missing(f"{name} is not installed"), environment)


@pytest.fixture(scope="package", params=["MPICH", "Open MPI"], ids=["mpich", "openmpi"])
def mpi(request):
    return find_mpi(request.param)


@pytest.fixture(scope="package")
def job(mpi):
    job = Job(mpi)
    yield job
    assert job.stop() == (0, "")
