"""The files in a run's folder. docs/selfplay.md lists them.

The checkpoint is written first and holds all that follows it, so a resumed run can finish a
save that was cut short, and never has to replace a model.
"""

import json
import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from ..._support.files import atomic_write
from ..config import Config, as_json, is_weights_file, naming
from ..league.pool import PoolState, exploiter_name
from ..nets import weights

VERSION = 1
SETTINGS, CHECKPOINT, METRICS = "run.json", "checkpoint.pt", "metrics.jsonl"
_LATER_SETTINGS = {"exploiters": 0, "simulations": 0}  # as they were in runs that lack them

Misfits = dict[str, list[str]]
"""The parameters that a warm start could not load, by the reason."""


class Counts(NamedTuple):
    """Totals since the run began."""

    games: int = 0
    steps: int = 0
    samples: int = 0
    updates: int = 0
    seconds: float = 0


class Checkpoint(NamedTuple):
    """A run after a whole epoch. Every stream of random numbers derives from seed and epoch."""

    seed: int
    epoch: int
    counts: Counts
    weights: weights.Weights
    optimiser: dict[str, Any]
    pool: PoolState
    version: int = VERSION
    # The rest of its save, for `finish_save`: whether to write models/N.pth, and the lines that
    # follow the first `metrics_bytes` of metrics.jsonl.
    model: bool = False
    metrics_bytes: int = 0
    metrics: str = ""
    exploiters: Sequence[dict[str, Any]] = ()
    """The `weights` and `optimiser` of each."""


def model_path(folder: Path, epoch: int | str) -> Path:
    return folder / "models" / f"{epoch}.pth"


def member_path(folder: Path, name: str) -> Path:
    """Of a snapshot in the pool: N.pth for "epoch N", and exploiter-1-of-epoch-N.pth."""
    return model_path(folder, name.removeprefix("epoch ").replace(" ", "-"))


def saved_epochs(folder: Path) -> list[int]:
    return sorted(int(p.stem) for p in folder.glob("models/*.pth") if p.stem.isdecimal())


def opponent_sources(folder: Path, config: Config) -> tuple[dict[str, str], dict[str, str]]:
    """Where the run finds each of its `opponents`, and each of its `eval_opponents`.

    That is the name itself, except for a file of weights, of which the run keeps a copy.
    """

    def sources(role: str, names: Sequence[str] | None) -> dict[str, str]:
        return {
            name: str(folder / "pool" / f"{role}-{number}.pth") if is_weights_file(name) else name
            for number, name in enumerate(names or (), 1)
        }

    return sources("opponent", config.opponents), sources("eval", config.eval_opponents)


def read_settings(folder: Path) -> tuple[Config, Misfits]:
    try:
        about = json.loads((folder / SETTINGS).read_bytes())
        _check_version(about)
        return Config().changed(_LATER_SETTINGS | dict(**about["config"])), about["warm_start"]
    except (json.JSONDecodeError, UnicodeError, KeyError, TypeError, RecursionError) as error:
        raise ValueError(f"{SETTINGS} is damaged") from error


def write_settings(folder: Path, config: Config, misfits: Misfits) -> None:
    about = {"version": VERSION, "config": as_json(config), "warm_start": misfits}
    with atomic_write(folder / SETTINGS) as file:
        file.write(json.dumps(about, indent=1).encode() + b"\n")


def read_metrics(folder: Path) -> list[dict[str, Any]]:
    path = folder / METRICS
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
    try:
        rows = [json.loads(line) for line in lines if line.strip()]
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path}: is damaged: {error}") from error
    if not all(isinstance(row, dict) for row in rows):
        raise ValueError(f"{path}: is damaged: a line is not a JSON object")
    return rows


def read_checkpoint(folder: Path) -> Checkpoint:
    stored = weights.load_tensors(folder / CHECKPOINT)
    try:
        _check_version(stored)
        parts = {"counts": Counts(**stored["counts"]), "pool": PoolState(**stored["pool"])}
        return Checkpoint(**stored | parts)
    except (ValueError, KeyError, TypeError, IndexError) as error:
        raise ValueError(f"{folder / CHECKPOINT}: is not a checkpoint of ours: {error}") from error


def _check_version(content: dict[str, Any]) -> None:
    if content["version"] != VERSION:
        raise ValueError(f"it is in format version {content['version']}: upgrade to read it")


def save(folder: Path, checkpoint: Checkpoint, rows: list[dict[str, Any]], model: bool) -> None:
    """`rows` are the metrics since the last save. `model` asks for models/N.pth too."""
    path = folder / METRICS
    checkpoint = checkpoint._replace(
        model=model,
        metrics_bytes=path.stat().st_size if path.exists() else 0,
        metrics="".join(json.dumps(row) + "\n" for row in rows),
    )
    parts = {"counts": checkpoint.counts._asdict(), "pool": checkpoint.pool._asdict()}
    weights.save(checkpoint._asdict() | parts, folder / CHECKPOINT)
    finish_save(folder, checkpoint)


def finish_save(folder: Path, checkpoint: Checkpoint) -> None:
    if checkpoint.model and not model_path(folder, checkpoint.epoch).exists():
        weights.save(checkpoint.weights, model_path(folder, checkpoint.epoch))
    for number, exploiter in enumerate(checkpoint.exploiters, 1):
        name = exploiter_name(number, checkpoint.epoch)
        if name in checkpoint.pool.exploiters and not member_path(folder, name).exists():
            weights.save(exploiter["weights"], member_path(folder, name))
    weights.save(checkpoint.weights, model_path(folder, "latest"))
    with naming(folder / METRICS, "cannot be written"), (folder / METRICS).open("ab") as file:
        written = max(file.tell() - checkpoint.metrics_bytes, 0)
        file.write(checkpoint.metrics.encode()[written:])
        file.flush()
        os.fsync(file.fileno())


def lock(folder: Path, until: ExitStack) -> None:
    with naming(folder, "cannot be written"):
        (folder / "models").mkdir(parents=True, exist_ok=True)
        try:
            until.enter_context(FileLock(folder / ".lock", timeout=0))
        except Timeout:
            raise ValueError("another process is training there") from None
    # atomic_write spares another host's temporary files for an hour, but the lock shows them dead.
    for place in folder, folder / "models", folder / "pool":
        for half_written in place.glob(f".{'[0-9a-f]' * 16}.tmp"):
            half_written.unlink()


def refuse_to_overwrite(folder: Path, first_epoch: int) -> None:
    """A new run may start beside the models that it starts from, but not on top of any."""
    paths = [model_path(folder, epoch) for epoch in saved_epochs(folder) if epoch > first_epoch]
    paths += [model_path(folder, "latest"), folder / METRICS, folder / CHECKPOINT]
    for path in paths:
        if path.exists():
            raise ValueError(f"{path}: a new run would overwrite it: choose another folder")
