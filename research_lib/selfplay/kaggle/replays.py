"""Learning the winners' moves from Kaggle's replays, for a warm start."""

import os
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..._support.files import plain_suffix
from ..._support.memory import available_memory
from ..._support.progress import progress_bar
from .. import nets
from ..agents.factory import new_net
from ..common import interruptible, nested, raise_if_interrupted, seeded
from ..common.clock import Clock, GateSource, open_gate
from ..config import checked, whole
from ..games import kaggle_titles, make_game
from ..games.kaggle_game import Demonstrations, KaggleGame
from ..learning.imitation import ImitationLearner
from ..nets import NetSource, weights
from ..nets.devices import on_device, torch_threads

PathLike = str | os.PathLike[str]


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
    """Train a warm start on the winners' moves in Kaggle's replays.

    The value learns from every seat, as winners alone would teach it that every game is won.
    Ctrl-C writes the weights so far, and is then raised.

    Parameters
    ----------
    replays : path or list of paths
        ``.json`` files, compressed or not, or folders of them. A broken file is skipped with a
        warning.
    out : str or path
        The ``.pth`` file to write, for `Config`'s ``warm_start``. It must not exist yet.
    game : str, default "hungry_geese"
        The built-in Kaggle game whose observations the net takes.
    net : torch.nn.Module or callable, optional
        A net, or a function that makes one, in place of the game's own. It cannot be recurrent.
    passes : int, default 5
        How often it goes through the replays.
    learning_rate : float, default 0.001
        Adam's.
    seed : int, default 0
        For the first weights and the order of the moves.
    device, threads, gate
        As for `train`.

    Returns
    -------
    dict
        The numbers of ``games`` and of winners' ``moves``, and the ``accuracy`` on every tenth
        game, which is held out (None with fewer than ten).

    Examples
    --------
    >>> from research_lib import selfplay
    >>> selfplay.watch("hungry_geese", ["greedy"]).save("game.json")
    >>> selfplay.imitate("game.json", "start.pth", passes=1)
    {'games': 1, 'moves': ..., 'accuracy': None}
    """
    passes, seed = whole("passes", passes, 1), checked("seed", seed)
    rate = checked("learning_rate", learning_rate)
    rules, target = make_game(game), Path(out).expanduser()
    if not isinstance(rules, KaggleGame):
        raise ValueError(f"imitation reads replays of {kaggle_titles()}, not of {rules.name}")
    if target.exists():
        raise ValueError(f"{out}: exists, and is not overwritten")
    model = new_net(rules, net, seed)
    if nets.first_hidden(model, 1, nets.CPU) is not None:
        raise ValueError("imitation does not train recurrent nets")
    with (
        on_device(device) as where,
        torch_threads(threads),
        torch.enable_grad(),
        open_gate(gate) as own_gate,
    ):
        games = list(_read_all(rules, _files(replays)))
        data = nested.join(np.concatenate, [one for k, one in enumerate(games) if k % 10 != 9])
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ValueError(f"{out}: cannot be written: {error.strerror}") from error
        clock = Clock("learner", own_gate)
        clock.in_time()  # waits out a hold before anything is put on the device
        learner = ImitationLearner(model, rate, rules.scale, where)
        _learn_and_save(learner, data, passes, seed, clock, target)
        hits = []
        for held_out in games[9::10]:
            clock.in_time()
            hits.append(learner.hits(held_out))
    return {
        "games": len(games),
        "moves": sum(int(one.imitated.sum()) for one in games),
        "accuracy": float(np.concatenate(hits).mean()) if sum(map(len, hits)) else None,
    }


def _learn_and_save(
    learner: ImitationLearner, data: Demonstrations, passes: int, seed: int, clock: Clock, out: Path
) -> None:
    """It saves after Ctrl-C too, but not after an error."""

    def go_on() -> bool:
        raise_if_interrupted()
        return clock.in_time()

    with interruptible() as interrupts:
        try:
            with interruptible(), seeded(seed) as random:
                for _ in progress_bar("imitating", range(passes), delay=5):
                    learner.learn(data, random, go_on)
            interrupts.saving = True
        except KeyboardInterrupt:
            interrupts.saving = True
            raise
        finally:
            if interrupts.saving:
                weights.save(weights.copy_of(learner.net), out)


def _files(replays: PathLike | Iterable[PathLike]) -> list[Path]:
    files = []
    for given in [replays] if isinstance(replays, str | os.PathLike) else replays:
        path = Path(given).expanduser()
        inside = (p for p in path.rglob("*") if plain_suffix(p) == ".json")
        files += sorted(inside) if path.is_dir() else [path]
    if not files:
        raise ValueError(f"there is no .json replay in {replays}")
    return files


def _read_all(game: KaggleGame, files: list[Path]) -> Iterator[Demonstrations]:
    """Scraped folders hold broken files and files of notes: those are skipped, with a warning."""
    problems, room = [], available_memory() / 3
    for path in progress_bar("reading replays", files):
        raise_if_interrupted()
        try:
            moves = game.read_replay(path)
        except ValueError as error:
            problems.append(str(error))
            continue
        if (room := room - moves.observations.nbytes) < 0:
            raise ValueError(f"the {len(files):,} replays need more memory than is available")
        yield moves
    if len(problems) == len(files):
        raise ValueError(problems[0])
    if problems:
        warnings.warn(f"skipped {len(problems)} files: {'; '.join(problems[:5])}", stacklevel=3)
