"""Learning the winners' moves from Kaggle's replays of Hungry Geese, for a warm start."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from tqdm import tqdm

from .._support.files import plain_suffix
from .._support.memory import available_memory
from . import nested, nets, weights
from .agents import NetSource, new_net
from .clock import Clock, GateSource, opened
from .config import checked, whole
from .games import make_game
from .games.base import Array, Game
from .games.geese import Geese, episodes
from .interrupts import interruptible, raise_if_interrupted
from .learner import log_policy
from .seeds import seeded

PathLike = str | os.PathLike[str]
_BATCH = 256


@interruptible()
def imitate(
    replays: PathLike | Iterable[PathLike],
    out: PathLike,
    *,
    game: str = "hungry_geese",
    net: NetSource = None,
    passes: int = 5,
    learning_rate: float = 1e-3,
    seed: int = 0,
    device: str = "auto",
    threads: int | None = None,
    gate: GateSource = None,
) -> dict[str, Any]:
    """Trains on replay files or folders of them, and writes the weights to `out`.

    The policy learns the winners' moves. The value learns from every seat, as winners alone would
    teach it that all is won. Gives the numbers of `games` and `moves`, and the `accuracy` on every
    tenth game, which is held out (None with fewer than ten).
    """
    passes, seed = whole("passes", passes, 1), checked("seed", seed)
    rate = checked("learning_rate", learning_rate)
    geese, target = make_game(game), Path(out).expanduser()
    if not isinstance(geese, Geese):
        raise ValueError(f"imitation reads replays of Hungry Geese, not of {geese.name}")
    if target.exists():
        raise ValueError(f"{out}: exists, and is not overwritten")
    model = new_net(geese, net, seed)
    if nets.first_hidden(model, 1, nets.CPU) is not None:
        raise ValueError("imitation does not train recurrent nets")
    with (
        nets.on_device(device) as where,
        nets.torch_threads(threads),
        torch.enable_grad(),
        opened(gate) as own_gate,
    ):
        lessons = list(_read_all(geese, _files(replays)))
        taught = nested.join(np.concatenate, [one for k, one in enumerate(lessons) if k % 10 != 9])
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ValueError(f"{out}: cannot be written: {error.strerror}") from error
        at_gate = Clock("learner", own_gate).in_time
        at_gate()  # before anything is put on the device
        with interruptible() as interrupts:
            try:
                with interruptible(), seeded(seed) as random:
                    _fit(model.to(where), taught, geese.scale, passes, rate, where, random, at_gate)
                interrupts.saving = True
            except KeyboardInterrupt:
                interrupts.saving = True
                raise
            finally:
                if interrupts.saving:
                    weights.save(weights.copy_of(model), target)
        hits = []
        for lesson in lessons[9::10]:
            at_gate()
            hits.append(_hits(model, lesson, geese.scale, where))
    return {
        "games": len(lessons),
        "moves": sum(int(lesson["copied"].sum()) for lesson in lessons),
        "accuracy": float(np.concatenate(hits).mean()) if sum(map(len, hits)) else None,
    }


def _files(replays: PathLike | Iterable[PathLike]) -> list[Path]:
    files = []
    for given in [replays] if isinstance(replays, str | os.PathLike) else replays:
        path = Path(given).expanduser()
        inside = (p for p in path.rglob("*") if plain_suffix(p) == ".json")
        files += sorted(inside) if path.is_dir() else [path]
    if not files:
        raise ValueError(f"there is no .json replay in {replays}")
    return files


def _read_all(game: Game, files: list[Path]) -> Iterator[dict[str, Array]]:
    """Scraped folders hold broken files and files of notes: those are skipped, with a warning."""
    problems, room = [], available_memory() / 3
    for path in tqdm(files, "reading replays", delay=1, disable=None, leave=False):
        raise_if_interrupted()
        try:
            lesson = lessons_of(game, episodes.read(path))
        except ValueError as error:
            problems.append(str(error))
            continue
        if (room := room - lesson["seen"].nbytes) < 0:
            raise ValueError(f"the {len(files):,} replays need more memory than is available")
        yield lesson
    if len(problems) == len(files):
        raise ValueError(problems[0])
    if problems:
        warnings.warn(f"skipped {len(problems)} files: {'; '.join(problems[:5])}", stacklevel=3)


def lessons_of(game: Game, episode: episodes.Episode) -> dict[str, Array]:
    slots = np.flatnonzero(episode.moves >= 0)
    boards: Any = SimpleNamespace(position=episode.position, headings=episode.position[2])
    seen, legal = game.observe(boards, slots)
    meanings = [game.moves(boards, slots, np.full(len(slots), a)) for a in range(legal.shape[1])]
    played = np.column_stack(meanings) == episode.moves.take(slots)[:, None]
    outcomes = episode.outcomes[slots % game.seats]
    return {
        "seen": seen,
        "legal": legal,
        "actions": played.argmax(axis=1),
        "copied": (played & legal).any(axis=1) & (outcomes == episode.outcomes.max()),
        "outcomes": outcomes.astype(np.float32),
    }


def _fit(
    net: nn.Module,
    lessons: dict[str, Array],
    scale: float | None,
    passes: int,
    rate: float,
    device: torch.device,
    random: np.random.Generator,
    at_gate: Callable[[], object],
) -> None:
    if not lessons["copied"].any():
        raise ValueError("the replays hold no move of a winner")
    optimiser, count = torch.optim.Adam(net.parameters(), rate), len(lessons["actions"])
    net.train()
    for _ in tqdm(range(passes), "imitating", delay=5, disable=None, leave=False):
        for rows in np.array_split(random.permutation(count), -(-count // _BATCH)):
            raise_if_interrupted()
            at_gate()
            batch = nets.as_tensors(nested.take(lessons, rows), device)
            outputs = nets.call(net, batch["seen"], None, scale)
            logs = log_policy(outputs["policy"], batch["legal"])
            chosen = logs.gather(1, batch["actions"][:, None])[batch["copied"]]
            loss = -chosen.sum() / max(len(chosen), 1)
            if "value" in outputs:
                # Lightly, as a few thousand outcomes are soon learned by heart.
                loss = loss + functional.mse_loss(outputs["value"], batch["outcomes"]) / 10
            if not loss.isfinite():
                raise ValueError("the loss is NaN or infinite: try a lower learning_rate")
            optimiser.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            optimiser.step()


@torch.no_grad()
def _hits(
    net: nn.Module, lesson: dict[str, Array], scale: float | None, device: torch.device
) -> Array:
    batch = nets.as_tensors(lesson, device)
    logs = log_policy(nets.call(net.eval(), batch["seen"], None, scale)["policy"], batch["legal"])
    return (logs.argmax(1) == batch["actions"])[batch["copied"]].numpy(force=True)
