"""Bonanza's batch learning on a farm: broadcast, deal the games, collect variations, update."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

from .._support.interrupts import NotedInterrupt
from .._support.memory import check_memory
from ..trace import Trace, now
from ..transfer import Farm
from . import checkpoint as stored
from .backends import need
from .checkpoint import Checkpoint, Epoch
from .records import Game
from .tables import Tables, credit, mean_credit, usable, variations
from .weights import LEARNING_BYTES, TABLES_BYTES, expand, improve, material_only


@dataclass(frozen=True, eq=False)
class Result:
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
    """Learns tables under which the played moves rank first.

    Call it on every rank of `comm`. Rank 0's arguments count, and it gets the result; the others
    get None. A `checkpoint` is written after each epoch, and resumed if it exists.
    """
    with Farm(comm) as farm:
        if farm is None:
            return None
        need("numba")
        for name, value in ("epochs", epochs), ("seed", seed):
            if isinstance(value, bool) or not isinstance(value, Integral) or value < 0:
                raise ValueError(f"{name} must be a whole number from 0, not {value!r}")
        with farm.phase("prepare"):
            train, test = _split(usable(games or ()), held_out, seed)
            check_memory(LEARNING_BYTES, "learning")
            run = _begin(checkpoint, _fingerprint(train, test, seed), epochs)
        return _run(farm, run, train, test, epochs, checkpoint, seed, progress)


def load(path: str | os.PathLike[str]) -> Result:
    """The tables and history in a checkpoint."""
    run = stored.load(path)
    check_memory(TABLES_BYTES, f"{path}: its tables")
    return Result(expand(run.weights), run.history, Trace())


def _run(
    farm: Farm,
    run: Checkpoint,
    train: list[Game],
    test: list[Game],
    epochs: int,
    checkpoint: str | os.PathLike[str] | None,
    seed: int,
    progress: bool,
) -> Result:
    bar = None if progress else False
    sample = train[:: max(len(train) // len(test), 1)]  # as many as are held out
    if progress:
        resumed = f"; resuming after epoch {run.history[-1].epoch}" if run.history else ""
        print(f"{len(train):,} games to learn from, {len(test):,} held out{resumed}", flush=True)
    try:
        with NotedInterrupt() as interrupt:
            with farm.phase("prepare"):
                weights, tables = run.weights, expand(run.weights)
            if 0 < len(run.history) <= epochs:
                farm.share(tables)
            for epoch in range(len(run.history), epochs + 1):
                interrupt.release()
                start = now()
                if epoch:
                    found = farm.map(variations, train, phase="search", progress=bar)
                    with farm.phase("update"):
                        weights = improve(weights, found, np.random.default_rng([seed, epoch]))
                        del found
                        tables = expand(weights)
                credits = farm.map(
                    credit, test + sample, shared=tables, phase="measure", progress=bar
                )
                scores = mean_credit(credits[len(test) :]), mean_credit(credits[: len(test)])
                history = [*run.history, Epoch(epoch, *scores, now() - start)]
                run = run._replace(weights=weights, history=history)
                if checkpoint is not None:
                    with farm.phase("update"):
                        stored.save(checkpoint, run)
                if progress:
                    agreement = f"{scores[0]:.1%} in training, {scores[1]:.1%} held out"
                    seconds = history[-1].seconds
                    print(f"epoch {epoch}: agreement {agreement} ({seconds:.1f} s)", flush=True)
    except KeyboardInterrupt:
        if not run.history:
            raise
        return Result(expand(run.weights), run.history, farm.trace, interrupted=True)
    return Result(tables, run.history, farm.trace)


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


def _begin(path: str | os.PathLike[str] | None, fingerprint: str, epochs: int) -> Checkpoint:
    if path is not None and not isinstance(path, str | os.PathLike):
        raise ValueError(f"checkpoint must name a file, not {path!r}")
    if path is None or not Path(path).expanduser().exists():
        if path is not None and not Path(path).expanduser().parent.is_dir():
            raise ValueError(f"{path}: its folder does not exist")
        return Checkpoint(fingerprint, material_only(), [])
    run = stored.load(path)
    if run.fingerprint != fingerprint:
        raise ValueError(f"{path}: is from other games, held-out games or seed: name another file")
    if run.history[-1].epoch > epochs:
        raise ValueError(f"{path}: is already at epoch {run.history[-1].epoch}, past {epochs}")
    return run
