"""A script that ends a cluster when its owner has gone, as a killed kernel cannot do that itself.

Usage: watchdog.py FOLDER OWNER_PID. The cluster's process ids come on standard input, one a line;
the line "stop" ends it at once. FOLDER is then deleted, and so are the files that its processes
left in shared memory.
"""

import os
import shutil
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

# Of MPICH, and of Open MPI 4 and 5. Any other file that an engine maps may be someone else's.
_MPI_FILES = "/dev/shm/mpich_shm_", "/dev/shm/vader_segment.", "/dev/shm/sm_segment."


def _alive(process: psutil.Process) -> bool:
    try:
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.Error:
        return False


def _with_descendants(processes: list[psutil.Process]) -> list[psutil.Process]:
    family = list(processes)
    for process in processes:
        with suppress(psutil.Error):
            family += process.children(recursive=True)
    return list(dict.fromkeys(family))


def _mpi_files(family: list[psutil.Process]) -> set[str]:
    mapped = set()
    for process in family if psutil.LINUX else ():
        with suppress(psutil.Error):
            mapped |= {mapping.path for mapping in process.memory_maps()}
    return {path for path in mapped if path.startswith(_MPI_FILES)}


def _openmp_files(family: list[psutil.Process]) -> set[str]:
    """LLVM's OpenMP names one after each process. If the id was reused, the file is not ours."""
    ours = [p.pid for p in family if p.is_running() or not psutil.pid_exists(p.pid)]
    return {f"/dev/shm/__KMP_REGISTERED_LIB_{pid}_{os.getuid()}" for pid in ours if psutil.LINUX}


def _watch(folder: str, owner: psutil.Process) -> None:
    known: list[psutil.Process] = []
    stop = threading.Event()

    def listen() -> None:
        for line in sys.stdin:
            if not line.strip().isdigit():
                break
            with suppress(psutil.Error):
                known.extend(_with_descendants([psutil.Process(int(line))]))
        stop.set()

    threading.Thread(target=listen, daemon=True).start()
    # The pipe alone is not enough: a forked child of the owner keeps it open.
    while not stop.wait(0.5) and _alive(owner):
        pass
    family = _with_descendants(known)
    files = _mpi_files(family)
    for ask in psutil.Process.terminate, psutil.Process.kill:
        for process in family:
            with suppress(psutil.Error):
                ask(process)
        for _ in range(100):
            if any(map(_alive, family)):
                time.sleep(0.03)
    for path in files | _openmp_files(family):
        with suppress(OSError):
            Path(path).unlink()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _watch(sys.argv[1], psutil.Process(int(sys.argv[2])))
