"""A run as a NumPy .npz file. It holds the weights, from which the tables follow exactly."""

import os
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .._support.files import atomic_write
from .._support.memory import check_memory
from .weights import ENTRIES, SHARING_BYTES, Weights, material_only

_VERSION = 1
_MAX_BYTES = 2**30


class Epoch(NamedTuple):
    """Move agreement after `epoch` updates. Epoch 0 knows only material."""

    epoch: int
    train: float
    held_out: float
    seconds: float


class Checkpoint(NamedTuple):
    fingerprint: str  # of the games and the seed
    weights: Weights
    history: list[Epoch]


def save(path: str | os.PathLike[str], run: Checkpoint) -> None:
    fields = run.weights._asdict()
    fields.update(version=_VERSION, fingerprint=run.fingerprint, history=run.history)
    with atomic_write(path) as file:
        np.savez_compressed(file, **fields)


def load(path: str | os.PathLike[str]) -> Checkpoint:
    try:
        with zipfile.ZipFile(Path(path).expanduser()) as archive:
            _check_size(sum(member.file_size for member in archive.infolist()))
        with np.load(Path(path).expanduser(), allow_pickle=False) as stored:
            if (version := stored["version"].item()) != _VERSION:
                raise _RefusedError(f"is in format version {version}: upgrade to read it")
            weights = Weights(*(stored[name] for name in Weights._fields))
            history = [Epoch(int(row[0]), *row[1:]) for row in stored["history"].tolist()]
            if [row.epoch for row in history] != list(range(len(history) or 1)):
                raise ValueError
            if not _is_sound(weights):
                raise ValueError
            return Checkpoint(str(stored["fingerprint"]), weights, history)
    except OSError as error:
        raise ValueError(f"{path}: cannot be read: {error.strerror or error}") from error
    except _RefusedError as error:
        raise ValueError(f"{path}: {error}") from error
    except Exception as error:  # zipfile and NumPy answer damage with a dozen kinds
        raise ValueError(f"{path}: is not a checkpoint of shogi.learn, or is damaged") from error


class _RefusedError(Exception):
    pass


def _check_size(size: int) -> None:
    if size > _MAX_BYTES:
        raise _RefusedError(f"is past the size limit, {_MAX_BYTES:,} bytes")
    try:
        check_memory(size + SHARING_BYTES, "reading it")
    except ValueError as error:
        raise _RefusedError(error) from error


def _is_sound(weights: Weights) -> bool:
    blank = material_only()
    return bool(
        [(array.dtype, array.ndim) for array in weights] == [(array.dtype, 1) for array in blank]
        and len(weights.shared) == len(weights.squares) == len(blank.shared)
        and np.isfinite(weights.shared).all()
        and (weights.squares > 0).all()
        and len(weights.entries) == len(weights.corrections)
        and ((weights.entries >= 0) & (weights.entries < ENTRIES)).all()
    )
