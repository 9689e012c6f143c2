"""How far a tiled run has come, and the file that keeps it. Nothing in it depends on the grid."""

import hashlib
import json
import os
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...._support.archives import RefusedError, open_archive
from ...._support.files import atomic_write
from ...model.problem import Bits

VERSION = 1


@dataclass
class Progress:
    schedule: NDArray[np.float64]
    states: Bits
    energies: NDArray[np.int64]
    best_states: Bits
    best_energies: NDArray[np.int64]
    order: NDArray[np.int64]  # the replica at each temperature
    swaps: NDArray[np.int64]  # accepted between each temperature and the next
    counts: NDArray[np.int64]  # of sweeps and flips


def digest(*parts: Any) -> str:
    """Stands for these numbers in the settings."""
    arrays = (np.asarray(part, "<f8").tobytes() for part in parts)
    return hashlib.sha256(b"".join(arrays)).hexdigest()[:16]


def save(path: str | os.PathLike[str], settings: dict[str, Any], progress: Progress) -> None:
    header = np.array(json.dumps({"research_lib": VERSION, **settings}))
    with atomic_write(path) as file:
        np.savez(file, header=header, **vars(progress))


def read(path: str | os.PathLike[str], settings: dict[str, Any]) -> Progress | None:
    """The progress of a run with these settings, or None if there is no such file yet."""
    file = Path(path).expanduser()
    if not file.exists():
        if not os.access(file.parent, os.W_OK):
            raise ValueError(f"{path}: its folder is missing, or cannot be written to")
        return None
    shape = settings["replicas"], settings["variables"]
    most_bytes = 8 * shape[0] * shape[1] + 2**28
    damaged = "is not a whole checkpoint: name another file"
    with open_archive(path, most_bytes, damaged) as opened, np.load(opened) as stored:
        header = dict(json.loads(stored["header"].item()))
        if (version := header["research_lib"]) != VERSION:
            raise RefusedError(f"is in format version {version}: upgrade research_lib to read it")
        for name, value in settings.items():
            if header[name] != value:
                raise RefusedError(
                    f"is of a run with {name} {header[name]}, not {value}: name another file"
                )
        progress = Progress(*(stored[field.name] for field in fields(Progress)))
        _check(progress, shape, settings)
        return progress


def _check(progress: Progress, shape: tuple[int, int], settings: dict[str, Any]) -> None:
    whole = {"energies": shape[0], "best_energies": shape[0], "order": shape[0], "counts": 2}
    layouts = {name: ((size,), "i") for name, size in whole.items()} | {
        "swaps": ((settings["temperatures"] - 1,), "i"),
        "schedule": ((max(1, progress.schedule.size),), "f"),
    }
    for name, array in vars(progress).items():
        if (array.shape, array.dtype.kind) != layouts.get(name, (shape, "b")):
            raise ValueError
    if sorted(progress.order) != list(range(shape[0])) or progress.counts.min() < 0:
        raise ValueError
