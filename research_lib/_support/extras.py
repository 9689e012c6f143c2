"""Optional libraries are imported when first used, and a missing one names its extra.

scripts/make-env.sh imports this before anything is installed.
"""

import importlib
import platform
import re
import subprocess
import sys
from types import ModuleType

_OLDEST_GPU_OF_CUDA_13 = 7.5  # compute capability


def how_to_install(extra: str) -> str:
    return f'run `pip install ".[{extra}]"` in the research_lib checkout{_and_then(extra)}'


def _and_then(extra: str) -> str:
    """What an extra cannot bring on this platform, as there is no wheel for it."""
    machine = sys.platform, platform.machine()
    if extra == "pocl" and machine != ("linux", "x86_64"):
        if sys.platform == "linux":
            return ", and install the system's PoCL (on Debian, `apt install pocl-opencl-icd`)"
        driver = "intel-opencl-rt" if sys.platform == "win32" else "pocl"
        return f", after `conda install -c conda-forge pyopencl {driver}`"
    if extra in ("mpi", "mpich") and sys.platform == "win32":
        return ", and then `pip install impi-rt` if this machine has no MPI"
    if extra == "mpi":
        return ', or `".[mpich]"` if this machine has no MPI'
    if extra in ("torch", "selfplay") and machine == ("darwin", "x86_64"):
        return ", after `conda install -c conda-forge pytorch`"
    if extra == "shogi" and sys.version_info[:2] == (3, 12):
        return ", and then `pip install --no-deps cshogi`"
    return ""


def need(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except (ImportError, RuntimeError) as error:  # the latter: mpi4py finds no MPI library
        raise ImportError(
            f"{module} cannot be loaded ({error}): {how_to_install(extra)}"
        ) from error


def cuda_extra(in_torch: int, in_driver: int) -> str:
    """CuPy shares NVIDIA's packages with PyTorch, so PyTorch's CUDA comes before the driver's."""
    return "cuda13" if (in_torch or in_driver) >= 13 else "cuda"


def cuda_of_torch() -> int:
    """The major version of CUDA that the installed PyTorch is built for, or 0."""
    try:
        version = importlib.import_module("torch").version.cuda
    except (ImportError, OSError, ValueError):  # the last two, from a mismatched binary
        return 0
    return int(version.partition(".")[0]) if version else 0


def cuda_of_driver() -> int:
    """The newest major version of CUDA that the driver and all its GPUs can run, or 0."""
    found = re.search(r"CUDA (?:\w+ )?Version *: *(\d+)", _nvidia_smi())
    if not found:
        return 0
    listed = _nvidia_smi("--query-gpu=compute_cap", "--format=csv,noheader")
    oldest = min(map(float, re.findall(r"^\d+\.\d+$", listed, re.MULTILINE)), default=99)
    return min(int(found[1]), 12) if oldest < _OLDEST_GPU_OF_CUDA_13 else int(found[1])


def _nvidia_smi(*options: str) -> str:
    try:
        return subprocess.check_output(
            ["nvidia-smi", *options], stderr=subprocess.DEVNULL, errors="replace", timeout=30
        )
    except (OSError, subprocess.SubprocessError):
        return ""
