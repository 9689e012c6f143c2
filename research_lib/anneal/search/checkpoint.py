"""The file in which `solve` keeps its best states, for a later call to go on from."""

import json
import os
import warnings
from pathlib import Path

import numpy as np

from ..._support.archives import RefusedError, open_archive
from ..._support.files import atomic_write
from ..model.constraints import Reals
from ..model.identity import identity
from ..model.problem import Problem, Values

VERSION = 1
_MOST_BYTES = 2**34


class Checkpoint:
    """`states`, `history` and `calls` are what the file held when this call began, if anything."""

    def __init__(self, path: str | os.PathLike[str], problem: Problem) -> None:
        if not isinstance(path, str | os.PathLike):
            raise ValueError(f"checkpoint must be a file's name, not {path!r}")
        self._path, self._identity, self._has_warned = path, identity(problem), False
        self.states: Values = np.empty((0, problem.n), np.int64)
        self.history, self.calls, self.seconds = np.empty((0, 2)), 0, 0.0
        file = Path(path).expanduser()
        if not (file.parent.is_dir() and os.access(file.parent, os.W_OK)):
            raise ValueError(f"{path}: its folder is missing, or cannot be written to")
        if file.exists() and not (file.is_file() and file.stat().st_size == 0):
            self._read(problem)

    def _read(self, problem: Problem) -> None:
        damaged = "is not a whole checkpoint of solve: name another file"
        with open_archive(self._path, _MOST_BYTES, damaged) as file, np.load(file) as stored:
            header = json.loads(stored["header"].item())
            if (version := header["research_lib search"]) != VERSION:
                raise RefusedError(f"is in format version {version}: upgrade research_lib")
            if header["problem"] != self._identity:
                raise RefusedError("is the checkpoint of another problem: name another file")
            self.states, self.history = stored["states"], stored["history"].reshape(-1, 2)
            self.calls, self.seconds = int(header["calls"]), float(header["seconds"])
            if problem.value(self.states).shape != (len(self.states),):  # which checks them
                raise RefusedError(damaged)

    def save(self, states: Values, history: Reals, seconds: float) -> bool:
        """Return whether it did. A full disk must not end the search, whose result is not lost."""
        header = {"research_lib search": VERSION, "problem": self._identity}
        text = json.dumps(header | {"calls": self.calls + 1, "seconds": self.seconds + seconds})
        try:
            with atomic_write(self._path) as file:
                np.savez(file, header=np.array(text), states=states, history=history)
        except ValueError as error:
            if not self._has_warned:
                message = f"{error}. The search goes on, and will try again"
                warnings.warn(message, stacklevel=2)
            self._has_warned = True
            return False
        return True
