"""Learning from files of any size, a round at a time: games, and positions with scores."""

import math
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from .._support.checks import is_number, whole_number
from .._support.interrupts import NotedInterrupt
from .._support.memory import check_memory
from .._support.progress import progress_bar
from .._support.text import printable
from ..trace import now
from ..transfer import Farm
from . import checkpoint as stored
from . import packed
from .backends import need
from .checkpoint import Checkpoint, Epoch
from .corpus import Corpus, Task
from .features import SCALE
from .learning import Result
from .records import Game
from .search import WINDOW, Variations, search, search_scored, winning_chance
from .tables import Tables
from .weights import LEARNING_BYTES, expand, improve

PathLike = str | os.PathLike[str]


def learn_from_files(
    paths: PathLike | Iterable[PathLike] | None,
    comm: Any = None,
    *,
    epochs: int = 3,
    time_limit: float | None = None,
    checkpoint: PathLike | None = None,
    keep: Callable[[Game], object] | None = None,
    result_weight: float = 0.1,
    seed: int = 0,
    progress: bool = True,
) -> Result | None:
    """Learn evaluation tables from files, in memory that does not grow with them.

    From games it learns to rank the played move first, as `learn` does. From packed positions it
    also learns their scores and results. The tables are the same, bit for bit, for any number of
    ranks, and with or without a restart.

    Parameters
    ----------
    paths : str, path or iterable of them
        Files, folders and archives, of what `read` takes and of hcpe or PackedSfenValue records.
        Ranks other than 0 may pass None.
    comm : mpi4py.MPI.Comm, optional
        All its ranks must call this, and rank 0's arguments count.
    epochs : int, default 3
        The passes over the files, with those already in the checkpoint.
    time_limit : float, optional
        Seconds after which this call starts no further round of 32,768 positions.
    checkpoint : str or path, optional
        A file that is written after each round, and resumed if it exists. `load` reads it.
    keep : callable, optional
        Given each `Game`, it says whether to use it. Packed positions are always used.
    result_weight : float, default 0.1
        From 0 to 1: how much of a packed position's target is its game's result, not its score.
    seed : int, default 0
        Draws the order of the updates.
    progress : bool, default True
        Whether to print a line for each epoch, and show a bar.

    Returns
    -------
    Result or None
        None except on rank 0. After Ctrl-C, the tables are those of the last whole round.

    Raises
    ------
    ValueError
        If a file that is named cannot be read, there is too little to learn from, the memory is
        too small, or the checkpoint is from other files or settings.

    Examples
    --------
    >>> from pathlib import Path
    >>> from research_lib import shogi
    >>> _ = Path("games.usi").write_text("7g7f 3c3d 2g2f\\n7g7f 8c8d 6i7h\\n")
    >>> before, after = shogi.learn_from_files("games.usi", epochs=1, progress=False).history
    >>> after.train > before.train
    True
    """
    with Farm(comm) as farm, TemporaryDirectory() as scratch:
        if farm is None:
            return None
        need("numba"), need("cshogi")
        whole_number("epochs", epochs), whole_number("seed", seed)
        if time_limit is not None and not (is_number(time_limit) and time_limit >= 0):
            raise ValueError(f"time_limit must be 0 or more seconds, not {time_limit!r}")
        if not (is_number(result_weight) and 0 <= result_weight <= 1):
            raise ValueError(f"result_weight must be from 0 to 1, not {result_weight!r}")
        if keep is not None and not callable(keep):
            raise ValueError(f"keep must be a function of a game, not {keep!r}")
        deadline = now() + (math.inf if time_limit is None else time_limit)
        stored.check_path(checkpoint)
        with farm.phase("prepare"):
            check_memory(LEARNING_BYTES, "learning")
            corpus = Corpus(_checked(paths), keep, Path(scratch), progress)
            _check_enough(corpus)
            fingerprint = f"{corpus.fingerprint} {seed} {float(result_weight)}"
            run = stored.resume_or_start(checkpoint, fingerprint, epochs)
        master = _Master(farm, corpus, run, checkpoint, result_weight, seed, progress)
        return master.learn(epochs, deadline)


def _checked(paths: Any) -> list[Path]:
    is_many = isinstance(paths, Iterable) and not isinstance(paths, str)
    listed = list(paths) if is_many else [paths]
    for path in listed:
        if not isinstance(path, str | os.PathLike) or not os.fspath(path):
            raise ValueError(f"paths must name files or folders, not {path!r}")
        if not Path(path).expanduser().exists():
            raise ValueError(f"{path}: no such file or folder")
    return [Path(path).expanduser() for path in listed]


def _check_enough(corpus: Corpus) -> None:
    if not (corpus.rounds and corpus.held_out):
        need = "two different games or positions are needed: one to learn, one to hold out"
        raise ValueError("; ".join([f"at least {need}", *_left_out(corpus)]))


def _left_out(corpus: Corpus) -> list[str]:
    filtered = f"{corpus.filtered:,} games were filtered out"
    skipped = f"{corpus.skipped:,} were skipped, as {printable('; '.join(corpus.reasons))}"
    return [filtered] * bool(corpus.filtered) + [skipped] * bool(corpus.skipped)


def _search(tables: Tables, task: Task, window: int, result_weight: float) -> Variations:
    if isinstance(task, Game):
        return search(tables.kkp, tables.kpp, task, window)
    return search_scored(tables.kkp, tables.kpp, packed.decode(*task), window, result_weight)


@dataclass
class _Master:
    """Rank 0's part. `run` is always that of the last whole round."""

    farm: Farm
    corpus: Corpus
    run: Checkpoint
    checkpoint: PathLike | None
    result_weight: float
    seed: int
    progress: bool
    damaged: int = 0

    def learn(self, epochs: int, deadline: float) -> Result:
        corpus, interrupted = self.corpus, False
        sizes = f"{corpus.games:,} games and {corpus.positions:,} packed positions to learn from"
        resumed = [f"resuming after round {self._rounds_done():,}"] * bool(self.run.history)
        self._say("; ".join([sizes, *_left_out(corpus), *resumed]))
        try:
            with NotedInterrupt() as interrupt:
                self._run_rounds(epochs, deadline, interrupt)
        except KeyboardInterrupt:
            if not self.run.history:
                raise
            interrupted = True
        if self.damaged:
            self._say(f"{self.damaged:,} times a packed record was damaged, and left out")
        return Result(expand(self.run.weights), self.run.history, self.farm.trace, interrupted)

    def _rounds_done(self) -> int:
        return (len(self.run.history) - 1) * self.corpus.rounds + self.run.rounds

    def _run_rounds(self, epochs: int, deadline: float, interrupt: NotedInterrupt) -> None:
        began, rounds = now(), self.corpus.rounds
        self.farm.share(expand(self.run.weights))
        if not self.run.history:
            self._keep(self._measured(self.run, began))
        while len(self.run.history) <= epochs and now() < deadline:
            began, name = now(), f"epoch {len(self.run.history)}"
            shown = {"disable": not self.progress, "delay": 2, "unit": "round", "total": rounds}
            with progress_bar(name, None, None, initial=self.run.rounds, **shown) as bar:
                while (run := self._after_round(interrupt)).rounds < rounds:
                    self._keep(run)
                    bar.update()
                    if now() >= deadline:
                        return
            self._keep(self._measured(run, began))

    def _after_round(self, interrupt: NotedInterrupt) -> Checkpoint:
        interrupt.release()
        farm, run, epoch = self.farm, self.run, len(self.run.history)
        rng = np.random.default_rng([self.seed, epoch, run.rounds])
        tasks = self.corpus.tasks(run.rounds, rng)
        found = self._map(tasks, WINDOW * SCALE, "search")
        for task, variations in zip(tasks, found, strict=True):
            self.damaged += 0 if isinstance(task, Game) else len(task[1]) - len(variations.ends)
        with farm.phase("update"):
            farm.share(None)  # to make room for the gradient
            weights = improve(run.weights, found, rng) if found else run.weights
            del found
        farm.share(expand(weights))
        return run._replace(weights=weights, rounds=run.rounds + 1)

    def _map(self, tasks: list[Task], window: int, phase: str) -> list[Variations]:
        work = partial(_search, window=window, result_weight=self.result_weight)
        return self.farm.map(work, tasks, phase=phase, progress=False)

    def _measured(self, run: Checkpoint, began: float) -> Checkpoint:
        """The run with one more row of history. The workers must have its tables."""
        held = self.corpus.held_out
        learned = self.corpus.tasks(0, np.random.default_rng(0))
        sample = learned[:: max(len(learned) // len(held), 1)]
        train, test = (self._map(tasks, 1, "measure") for tasks in (sample, held))
        row = Epoch(len(run.history), _agreement(train), _agreement(test), now() - began)
        line = (
            f"epoch {row.epoch}: agreement {row.train:.1%} in training, {row.held_out:.1%} held out"
        )
        if errors := [_errors(found) for found in test if found.targets is not None]:
            line += f"; chance of winning off by {np.concatenate(errors).mean():.1%}"
        self._say(f"{line} ({row.seconds:.1f} s)")
        return run._replace(history=[*run.history, row], rounds=0)

    def _keep(self, run: Checkpoint) -> None:
        self.run = run
        if self.checkpoint is not None:
            with self.farm.phase("update"):
                stored.save(self.checkpoint, run)

    def _say(self, line: str) -> None:
        if self.progress:
            print(line, flush=True)


def _agreement(found: list[Variations]) -> float:
    """Over the positions that name a legal move."""
    credit = np.concatenate([[], *(each.credit for each in found)])
    return float(np.nanmean(credit)) if np.isfinite(credit).any() else math.nan


def _errors(found: Variations) -> Any:
    first_rows = np.append(0, found.ends)[:-1]
    return np.abs(winning_chance(found.values[first_rows] / SCALE) - found.targets)
