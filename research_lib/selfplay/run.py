"""A run is a folder. docs/selfplay.md lists what is in it.

The checkpoint is written first and holds all that follows it, so a resumed run can finish a
save that was cut short, and never has to replace a model.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from torch import nn

from .._support.files import atomic_write
from ..trace import Trace
from . import nets, weights
from .agents import NetSource, Stable, is_weights_file
from .config import Config
from .games import make_game
from .weights import Weights

VERSION = 1
SETTINGS, CHECKPOINT, METRICS = "run.json", "checkpoint.pt", "metrics.jsonl"


class Run:
    """Reads a run's folder, also while it trains.

    A folder holds no code: pass the `game` class and the `net` again if `train` was given them.
    """

    def __init__(
        self, folder: str | os.PathLike[str], *, game: type | None = None, net: NetSource = None
    ) -> None:
        self.folder = Path(folder).expanduser().absolute()
        self._net = net
        try:
            about = json.loads((self.folder / SETTINGS).read_bytes())
            _check_version(about)
            self.config = Config().changed(about["config"] | ({"game": game} if game else {}))
            self.warm_start: dict[str, list[str]] = about["warm_start"]
        except OSError as error:
            raise ValueError(f"{folder}: is not a run: {SETTINGS}: {error.strerror}") from error
        except (json.JSONDecodeError, UnicodeError, KeyError, TypeError, RecursionError) as error:
            raise ValueError(f"{folder}: {SETTINGS} is damaged") from error
        except ValueError as error:
            raise ValueError(f"{folder}: {error}") from error
        self.trace = Trace()
        self.stop_reason: str | None = None

    @property
    def metrics(self) -> list[dict[str, Any]]:
        """A row for each epoch up to the last save."""
        path = self.folder / METRICS
        lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
        try:
            rows = [json.loads(line) for line in lines if line.strip()]
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{path}: is damaged: {error}") from error
        if not all(isinstance(row, dict) for row in rows):
            raise ValueError(f"{path}: is damaged: a line is not a JSON object")
        return rows

    @property
    def epoch(self) -> int:
        return read_checkpoint(self.folder)["epoch"]

    @property
    def epochs(self) -> list[int]:
        """Those whose weights are in models/."""
        return saved_epochs(self.folder)

    @property
    def pool(self) -> list[int]:
        """The epochs of the snapshots that are in the pool."""
        return read_checkpoint(self.folder)["pool"]["snapshots"]

    def weights(self, epoch: int | None = None) -> Weights:
        """The state dict of a saved epoch, by default the latest."""
        if epoch is None:
            return read_checkpoint(self.folder)["weights"]
        if epoch not in (saved := self.epochs):
            nearest = sorted(sorted(saved, key=lambda other: abs(other - epoch))[:2])
            raise ValueError(f"epoch {epoch} was not saved; the nearest are {nearest}")
        return weights.read(model_path(self.folder, epoch))

    def net(self, epoch: int | None = None) -> nn.Module:
        return self._stable.net_agent(self.folder.name, self.weights(epoch)).net.eval()

    def _kept(self, name: str) -> Weights | None:
        """The weights that the run knew under this name, whatever has become of their file."""
        for role, names in (
            ("opponent", self.config.opponents),
            ("eval", self.config.eval_opponents),
        ):
            if names and name in names and is_weights_file(name):
                return weights.read(kept_path(self.folder, role, names.index(name) + 1))
        return None

    @cached_property
    def _stable(self) -> Stable:
        config = self.config
        if str(config.game).startswith("<class ") and not isinstance(config.game, type):
            raise ValueError(f"the run's game is {config.game}: pass it, as in Run(folder, game=)")
        game = make_game(config.game, config.game_args, config.observers)
        return Stable(game, self._net, nets.CPU)

    def __repr__(self) -> str:
        return f"<Run {self.folder.name!r} of {self.config._stored()['game']}>"


def model_path(folder: Path, epoch: int | str) -> Path:
    return folder / "models" / f"{epoch}.pth"


def kept_path(folder: Path, role: str, number: int) -> Path:
    """The run's own copy of an opponent that was given as a file of weights."""
    return folder / "pool" / f"{role}-{number}.pth"


def saved_epochs(folder: Path) -> list[int]:
    return sorted(int(p.stem) for p in folder.glob("models/*.pth") if p.stem.isdecimal())


def read_checkpoint(folder: Path) -> dict[str, Any]:
    state = weights.load_tensors(folder / CHECKPOINT)
    try:
        _check_version(state)
    except (ValueError, KeyError, TypeError, IndexError) as error:
        raise ValueError(f"{folder / CHECKPOINT}: is not a checkpoint of ours: {error}") from error
    return state


def _check_version(content: dict[str, Any]) -> None:
    if content["version"] != VERSION:
        raise ValueError(f"it is in format version {content['version']}: upgrade to read it")


@contextmanager
def sole_use(folder: Path) -> Iterator[None]:
    lock = FileLock(folder / ".lock", timeout=0)
    try:
        (folder / "models").mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise ValueError(f"{folder}: another process is training there") from None
    except OSError as error:
        raise ValueError(f"{folder}: cannot be written: {error.strerror}") from error
    try:
        # Of a trainer killed on another host, atomic_write can tell only an hour later.
        for place in folder, folder / "models", folder / "pool":
            for half_written in place.glob(f".{'[0-9a-f]' * 16}.tmp"):
                half_written.unlink()
        yield
    finally:
        lock.release()


def refuse_to_overwrite(folder: Path, first_epoch: int) -> None:
    """A new run may start beside the models that it starts from, but not on top of any."""
    paths = [model_path(folder, epoch) for epoch in saved_epochs(folder) if epoch > first_epoch]
    paths += [model_path(folder, "latest"), folder / METRICS, folder / CHECKPOINT]
    for path in paths:
        if path.exists():
            raise ValueError(f"{path}: a new run would overwrite it: choose another folder")


def write_settings(folder: Path, config: Config, warm_start: dict[str, list[str]]) -> None:
    about = {"version": VERSION, "config": config._stored(), "warm_start": warm_start}
    with atomic_write(folder / SETTINGS) as file:
        file.write(json.dumps(about, indent=1).encode() + b"\n")


def save(folder: Path, state: dict[str, Any], rows: list[dict[str, Any]], model: bool) -> None:
    """`rows` are the metrics since the last save. `model` asks for models/N.pth too."""
    path = folder / METRICS
    state = state | {
        "version": VERSION,
        "model": model,
        "metrics_bytes": path.stat().st_size if path.exists() else 0,
        "metrics": "".join(json.dumps(row) + "\n" for row in rows),
    }
    weights.save(state, folder / CHECKPOINT)
    finish_save(folder, state)


def finish_save(folder: Path, state: dict[str, Any]) -> None:
    if state["model"] and not model_path(folder, state["epoch"]).exists():
        weights.save(state["weights"], model_path(folder, state["epoch"]))
    weights.save(state["weights"], model_path(folder, "latest"))
    try:
        with (folder / METRICS).open("ab") as file:
            file.write(state["metrics"].encode()[max(file.tell() - state["metrics_bytes"], 0) :])
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise ValueError(f"{folder / METRICS}: cannot be written: {error.strerror}") from error
