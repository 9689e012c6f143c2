"""The file that MPICH keeps in /dev/shm, which it removes only if the job ends in good order."""

import functools
import re
from contextlib import suppress
from pathlib import Path

_MAPPED = re.compile(rb" (/dev/shm/mpich_shm_\w+)$", re.MULTILINE)


@functools.cache
def unlink_mpich_file() -> None:
    """Call it after MPI_Init, which returns once all ranks on this host have mapped the file.

    Without its name, the memory goes with the last rank, however that ends. Open MPI's ranks map
    their files later, and its launcher removes them.
    """
    with suppress(OSError):  # only Linux lists the mappings, and another rank may be quicker
        for path in _MAPPED.findall(Path("/proc/self/maps").read_bytes()):
            Path(path.decode()).unlink()
