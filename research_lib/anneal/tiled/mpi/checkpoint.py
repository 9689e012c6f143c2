"""How far a tiled run has come, and the file that keeps it. Nothing in it depends on the grid."""

import hashlib
import json
import os
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from ...._support.archives import RefusedError, open_archive
from ...._support.files import atomic_write
from ...encoding.arrays import Integers
from ...encoding.schedule import Levels
from ...model.problem import Bits

VERSION = 1


@dataclass
class Progress:
    schedule: Levels
    states: Bits
    energies: Integers
    best_states: Bits
    best_energies: Integers
    order: Integers  # the replica at each temperature
    swaps: Integers  # accepted between each temperature and the next
    counts: Integers  # of sweeps and flips


def at_start(schedule: Levels, states: Bits, energies: Integers, rungs: int) -> Progress:
    order, swaps, counts = np.arange(len(states)), np.zeros(rungs - 1, int), np.zeros(2, int)
    best = states.copy(), energies.copy()
    return Progress(schedule, states, energies, *best, order, swaps, counts)


def digest(*parts: Any) -> str:
    """A short hash of these numbers, by which a checkpoint names its schedule or its problem."""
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
        if not _is_sound(progress, shape, settings["temperatures"]):
            raise RefusedError(damaged)
        return progress


def _is_sound(progress: Progress, shape: tuple[int, int], rungs: int) -> bool:
    """Whether its arrays have the shapes and types of a new run's, and hold possible values."""
    schedule = np.zeros(max(1, progress.schedule.size))
    new = at_start(schedule, np.zeros(shape, bool), np.zeros(shape[0], int), rungs)
    found, wanted = ([(a.shape, a.dtype.kind) for a in vars(p).values()] for p in (progress, new))
    if found != wanted:
        return False
    return sorted(progress.order) == list(new.order) and min(progress.counts) >= 0
