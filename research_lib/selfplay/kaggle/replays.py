"""Learning the winners' moves from Kaggle's replays, for a warm start."""

import os
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from ..._support import files, memory, progress
from ..agents import AgentFactory, NetAgent
from ..common import interruptible, nested, raise_if_interrupted, seeded
from ..common.clock import Clock, GateSource, open_gates
from ..config import Config, PathLike, checked, naming, whole
from ..games import REPLAYED_TITLES, Demonstrations, ReplayedGame
from ..learning.imitation import ImitationLearner
from ..nets import CPU, NetSource, first_hidden, weights
from ..nets.devices import on_device, torch_for_training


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
    factory, target = AgentFactory(Config(game), net), Path(out).expanduser()
    if not isinstance(rules := factory.game, ReplayedGame):
        raise ValueError(f"imitation reads replays of {REPLAYED_TITLES}, not of {rules.name}")
    if target.exists():
        raise ValueError(f"{out}: exists, and is not overwritten")
    model = factory.new_agent(seed).net
    if first_hidden(model, 1, CPU) is not None:
        raise ValueError("imitation does not train recurrent nets")
    with on_device(device) as where, torch_for_training(threads), open_gates(gate) as gates:
        games = _read_all(rules, replays)
        data = nested.join(np.concatenate, [one for k, one in enumerate(games) if k % 10 != 9])
        with naming(out, "cannot be written"):
            target.parent.mkdir(parents=True, exist_ok=True)
        clock = Clock("learner", gates)
        clock.in_time()  # waits out a hold before anything is put on the device
        learner = ImitationLearner(NetAgent(rules, model, where), rate)
        with interruptible() as interrupts:
            try:
                with interruptible(), seeded(seed) as random:
                    for _ in progress.progress_bar("imitating", range(passes), delay=5):
                        learner.learn(data, random, clock.in_time)
                interrupts.saving = True
            except KeyboardInterrupt:
                interrupts.saving = True
                raise
            finally:
                if interrupts.saving:  # also after Ctrl-C, but not after an error
                    weights.save(weights.copy_of(learner.net), target)
        hits = []
        for held_out in games[9::10]:
            clock.in_time()
            hits.append(learner.hits(held_out))
    return {
        "games": len(games),
        "moves": sum(int(one.imitated.sum()) for one in games),
        "accuracy": float(np.concatenate(hits).mean()) if sum(map(len, hits)) else None,
    }


def _read_all(game: ReplayedGame, replays: PathLike | Iterable[PathLike]) -> list[Demonstrations]:
    """Scraped folders hold broken files and files of notes: those are skipped, with a warning."""
    paths = []
    for given in [replays] if isinstance(replays, str | os.PathLike) else replays:
        path = Path(given).expanduser()
        inside = (p for p in path.rglob("*") if files.plain_suffix(p) == ".json")
        paths += sorted(inside) if path.is_dir() else [path]
    games, problems, room = [], [], memory.available_memory() / 3
    for path in progress.progress_bar("reading replays", paths):
        raise_if_interrupted()
        try:
            games.append(game.read_replay(path))
            room -= games[-1].observations.nbytes
        except ValueError as error:
            problems.append(str(error))
        if room < 0:
            raise ValueError(f"the {len(paths):,} replays need more memory than is available")
    if not games:
        raise ValueError(problems[0] if problems else f"there is no .json replay in {replays}")
    if problems:
        warnings.warn(f"skipped {len(problems)} files: {'; '.join(problems[:5])}", stacklevel=4)
    return games
