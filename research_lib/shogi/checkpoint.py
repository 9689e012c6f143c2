"""A run as a NumPy .npz file. It holds the weights, from which the tables follow exactly."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .._support.archives import RefusedError, open_archive
from .._support.files import atomic_write
from .._support.memory import check_memory
from .weights import ENTRIES, SHARING_BYTES, Weights, material_only

_VERSION = 1
_MAX_BYTES = 2**30
_DAMAGED = "is not a checkpoint of shogi.learn, or is damaged"


class Epoch(NamedTuple):
    """One row of ``Result.history``: how well the tables predict moves after an epoch.

    Agreement is the share of positions, from 0 to 1, where the search ranks the played move first.

    Attributes
    ----------
    epoch : int
        The number of updates so far. Epoch 0 knows only material.
    train : float
        The agreement on a sample of the training games.
    held_out : float
        The agreement on the games that are never learned from.
    seconds : float
        The time that this epoch took.

    Examples
    --------
    >>> from research_lib import shogi
    >>> row = shogi.Epoch(epoch=3, train=0.41, held_out=0.35, seconds=12.0)
    >>> f"{row.held_out:.0%} after {row.epoch} epochs"
    '35% after 3 epochs'
    """

    epoch: int
    train: float
    held_out: float
    seconds: float


class Checkpoint(NamedTuple):
    fingerprint: str  # of the games and the seed
    weights: Weights
    history: list[Epoch]
    rounds: int = 0  # of `learn_from_files`, done since the last epoch ended


def save(path: str | os.PathLike[str], run: Checkpoint) -> None:
    fields = run.weights._asdict()
    fields.update(version=_VERSION, fingerprint=run.fingerprint, history=run.history)
    if run.rounds:
        fields.update(rounds=run.rounds)
    with atomic_write(path) as file:
        np.savez_compressed(file, **fields)


def load(path: str | os.PathLike[str]) -> Checkpoint:
    with (
        open_archive(path, _MAX_BYTES, _DAMAGED) as file,
        np.load(file, allow_pickle=False) as stored,
    ):
        if (version := stored["version"].item()) != _VERSION:
            raise RefusedError(f"is in format version {version}: upgrade to read it")
        weights = Weights(*(stored[name] for name in Weights._fields))
        history = [Epoch(int(row[0]), *row[1:]) for row in stored["history"].tolist()]
        check_memory(SHARING_BYTES, "reading it", RefusedError)  # _is_sound builds that matrix
        epochs = [row.epoch for row in history]
        if epochs != list(range(len(history) or 1)) or not _is_sound(weights):
            raise RefusedError(_DAMAGED)
        return Checkpoint(
            str(stored["fingerprint"]), weights, history, int(stored.get("rounds", 0))
        )


def check_path(path: object) -> None:
    if path is not None and not isinstance(path, str | os.PathLike):
        raise ValueError(f"checkpoint must name a file, not {path!r}")
    if path is not None and not Path(path).expanduser().parent.is_dir():
        raise ValueError(f"{path}: its folder does not exist")


def resume_or_start(
    path: str | os.PathLike[str] | None, fingerprint: str, epochs: int
) -> Checkpoint:
    check_path(path)
    if path is None or not Path(path).expanduser().exists():
        return Checkpoint(fingerprint, material_only(), [])
    run = load(path)
    if run.fingerprint != fingerprint:
        raise ValueError(f"{path}: is from other games or settings: name another file")
    if run.history[-1].epoch > epochs:
        raise ValueError(f"{path}: is already at epoch {run.history[-1].epoch}, past {epochs}")
    return run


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
