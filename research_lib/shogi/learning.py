"""Bonanza's batch learning on a farm: workers search the games, and the master updates."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

from .._support.checks import whole_number
from .._support.interrupts import NotedInterrupt
from .._support.memory import check_memory
from ..trace import Trace, now
from ..transfer import Farm
from . import checkpoint as stored
from .backends import need
from .checkpoint import Checkpoint, Epoch
from .records import Game
from .tables import Tables, credit, mean_credit, usable, variations
from .weights import LEARNING_BYTES, TABLES_BYTES, expand, improve


@dataclass(frozen=True, eq=False)
class Result:
    """What `learn`, `learn_from_files` and `load` return.

    Attributes
    ----------
    tables : Tables
        The learned evaluation.
    history : list of Epoch
        The agreement with the played moves after each epoch, from epoch 0.
    trace : Trace
        What each rank did and when, for ``plots.timeline``. After `load` it is empty.
    interrupted : bool
        Whether Ctrl-C ended the run. The result is then that of the last whole epoch.

    Examples
    --------
    >>> from research_lib import shogi
    >>> start = "lnsgkgsnl/1r5b1/ppppppppp/9/9/9/PPPPPPPPP/1B5R1/LNSGKGSNL b - 1"
    >>> games = [shogi.Game(start, ["7g7f", reply]) for reply in ("3c3d", "8c8d")]
    >>> result = shogi.learn(games, epochs=0, progress=False)
    >>> result
    <Result of 0 epochs: held-out agreement 3.4%, from 3.4% with material only>
    >>> result.tables.evaluate(start)
    0.0
    """

    tables: Tables
    history: list[Epoch]
    trace: Trace
    interrupted: bool = False

    def __repr__(self) -> str:
        first, last = self.history[0], self.history[-1]
        return (
            f"<Result of {last.epoch} epochs{', interrupted' * self.interrupted}: held-out "
            f"agreement {last.held_out:.1%}, from {first.held_out:.1%} with material only>"
        )


def learn(
    games: Iterable[Game] | None,
    comm: Any = None,
    *,
    epochs: int = 5,
    held_out: float | Iterable[Game] = 0.2,
    checkpoint: str | os.PathLike[str] | None = None,
    seed: int = 0,
    progress: bool = True,
) -> Result | None:
    """Learn evaluation tables under which the played moves rank first.

    The tables are the same, bit for bit, for any number of ranks, and with or without a restart.
    It needs the ``shogi`` extra, about 700 MB on rank 0, and 200 MB on each other rank.

    Parameters
    ----------
    games : iterable of Game or None
        As `read` returns them. Repeated games count once, and those without moves or without
        both kings are left out. Ranks other than 0 may pass None.
    comm : mpi4py.MPI.Comm, optional
        All its ranks must call `learn`, and rank 0's arguments count. By default this process does
        all the work.
    epochs : int, default 5
        The total number of updates, with those already in the checkpoint.
    held_out : float or iterable of Game, default 0.2
        The games that are measured on and never learned from: a share of `games`, or a list.
    checkpoint : str or path, optional
        A file that is written after each epoch, and resumed if it exists.
    seed : int, default 0
        Draws the held-out games and the order of the updates.
    progress : bool, default True
        Whether to print a line for each epoch, and show a bar in long phases.

    Returns
    -------
    Result or None
        None except on rank 0. After Ctrl-C, the result of the last whole epoch.

    Raises
    ------
    ValueError
        If a game is illegal, there are fewer than two, the memory is too small, or the checkpoint
        is from other games or another seed.

    Examples
    --------
    >>> from research_lib import shogi
    >>> start = "lnsgkgsnl/1r5b1/ppppppppp/9/9/9/PPPPPPPPP/1B5R1/LNSGKGSNL b - 1"
    >>> games = [shogi.Game(start, ["7g7f", reply]) for reply in ("3c3d", "8c8d")]
    >>> before, after = shogi.learn(games, epochs=1, progress=False).history
    >>> after.train > before.train
    True
    """
    with Farm(comm) as farm:
        if farm is None:
            return None
        need("numba")
        for name, value in ("epochs", epochs), ("seed", seed):
            if not (isinstance(value, Integral) and value > 1):  # neither has an upper limit
                whole_number(name, value)
        with farm.phase("prepare"):
            train, test = _split(usable(games or ()), held_out, seed)
            check_memory(LEARNING_BYTES, "learning")
            run = stored.resume_or_start(checkpoint, _fingerprint(train, test, seed), epochs)
        return _Master(farm, run, train, test, checkpoint, seed, progress).learn(epochs)


def load(path: str | os.PathLike[str]) -> Result:
    """Read the tables and the history from a checkpoint.

    Parameters
    ----------
    path : str or path
        A file that `learn` was given as its ``checkpoint``.

    Returns
    -------
    Result
        That of the last epoch in the file, with an empty trace.

    Raises
    ------
    ValueError
        If the file is missing, damaged or from a later release, or the memory is too small.

    Examples
    --------
    >>> from research_lib import shogi
    >>> start = "lnsgkgsnl/1r5b1/ppppppppp/9/9/9/PPPPPPPPP/1B5R1/LNSGKGSNL b - 1"
    >>> games = [shogi.Game(start, ["7g7f", reply]) for reply in ("3c3d", "8c8d")]
    >>> result = shogi.learn(games, epochs=0, checkpoint="run.npz", progress=False)
    >>> shogi.load("run.npz").history == result.history
    True
    """
    run = stored.load(path)
    check_memory(TABLES_BYTES, f"{path}: its tables")
    return Result(expand(run.weights), run.history, Trace())


def load_tables(path: str) -> Tables:
    """Those of a checkpoint, or of a folder of KPPT files."""
    return Tables.load_kppt(path) if Path(path).expanduser().is_dir() else load(path).tables


@dataclass
class _Master:
    """Rank 0's part of `learn`. `run` is always that of the last whole epoch."""

    farm: Farm
    run: Checkpoint
    train: list[Game]
    test: list[Game]
    checkpoint: str | os.PathLike[str] | None
    seed: int
    progress: bool

    def learn(self, epochs: int) -> Result:
        first = len(self.run.history)
        resumed = f"; resuming after epoch {first - 1}" if first else ""
        self._say(f"{len(self.train):,} games to learn from, {len(self.test):,} held out{resumed}")
        try:
            with NotedInterrupt() as interrupt:
                with self.farm.phase("prepare"):
                    tables = expand(self.run.weights)
                if 0 < first <= epochs:  # else epoch 0 shares them, or nothing is left to do
                    self.farm.share(tables)
                for epoch in range(first, epochs + 1):
                    interrupt.release()
                    tables = self._run_epoch(epoch, tables)
        except KeyboardInterrupt:
            if not self.run.history:
                raise
            tables = expand(self.run.weights)
            return Result(tables, self.run.history, self.farm.trace, interrupted=True)
        return Result(tables, self.run.history, self.farm.trace)

    def _run_epoch(self, epoch: int, tables: Tables) -> Tables:
        """Epoch 0 only measures. Measuring also gives the workers the next search's tables."""
        farm, weights, start = self.farm, self.run.weights, now()
        bar = None if self.progress else False
        if epoch:
            found = farm.map(variations, self.train, phase="search", progress=bar)
            with farm.phase("update"):
                weights = improve(weights, found, np.random.default_rng([self.seed, epoch]))
                del found  # to make room for the tables
                tables = expand(weights)
        held = len(self.test)
        sample = self.train[:: max(len(self.train) // held, 1)]  # about as many as are held out
        credits = farm.map(credit, self.test + sample, shared=tables, phase="measure", progress=bar)
        row = Epoch(epoch, mean_credit(credits[held:]), mean_credit(credits[:held]), now() - start)
        self.run = self.run._replace(weights=weights, history=[*self.run.history, row])
        if self.checkpoint is not None:
            with farm.phase("update"):
                stored.save(self.checkpoint, self.run)
        agreement = f"{row.train:.1%} in training, {row.held_out:.1%} held out"
        self._say(f"epoch {epoch}: agreement {agreement} ({row.seconds:.1f} s)")
        return tables

    def _say(self, line: str) -> None:
        if self.progress:
            print(line, flush=True)


def _split(
    games: list[Game], held_out: float | Iterable[Game], seed: int
) -> tuple[list[Game], list[Game]]:
    if isinstance(held_out, Real):
        if not 0 < float(held_out) < 1:
            raise ValueError(f"held_out must be games, or a share between 0 and 1, not {held_out}")
        count = min(max(round(float(held_out) * len(games)), 1), len(games) - 1)
        test = [games[k] for k in np.random.default_rng(seed).permutation(len(games))[:count]]
    else:
        test = usable(held_out, "held_out")  # type: ignore[arg-type]
    unseen = set(map(_text, test))
    train = [game for game in games if _text(game) not in unseen]
    if not train or not test:
        raise ValueError("at least two different games are needed: one to learn, one to hold out")
    return train, test


def _text(game: Game) -> str:
    return " ".join([game.start, *game.moves])


def _fingerprint(train: list[Game], test: list[Game], seed: int) -> str:
    text = "\n".join([*map(_text, train), str(seed), *map(_text, test)])
    return hashlib.sha256(text.encode()).hexdigest()
