"""Writing a net as one file for Kaggle, which needs only NumPy."""

import ast
import base64
import inspect
import io
import json
import os
from pathlib import Path
from types import ModuleType

import numpy as np
import torch
from torch import Tensor, nn

from ..._support.files import atomic_write
from ..agents.base import ScriptAgent
from ..agents.factory import AgentFactory
from ..common import interruptible, raise_if_interrupted, seeded
from ..config import Config, as_json, is_weights_file
from ..games import kaggle_games, kaggle_titles, stands_in_for
from ..games.kaggle_game import KaggleGame
from ..nets import NetSource, numpy_net, weights
from ..nets.to_numpy import to_numpy
from ..playing.play import play
from ..runs.run import Run

_MAX_BYTES = 100 * 2**20
_TEMPLATE = '''\
"""A {title} agent, written by research_lib (format version 1). It needs NumPy alone."""

from __future__ import annotations

import base64
import io
import json
import math
from typing import Any

import numpy as np
{modules}
PROGRAM = json.loads({program!r})
ARRAYS = dict(np.load(io.BytesIO(base64.b64decode("""
{arrays}
"""))))


def policy(observations):
    return run_program(PROGRAM, ARRAYS, observations.astype(np.float32) * {scale!r})


agent = {agent}
'''


@interruptible()
def export(
    run: Run | str | os.PathLike[str],
    out: str | os.PathLike[str] = "submission.py",
    *,
    epoch: int | None = None,
    net: NetSource = None,
) -> Path:
    """Write a Kaggle submission: one file that plays the net's best move with NumPy alone.

    The NumPy copy of the net is checked against torch before anything is written.

    Parameters
    ----------
    run : Run, str or path
        A run of Hungry Geese, its folder, or a ``.pth`` file.
    out : str or path, default "submission.py"
        The file to write.
    epoch : int, optional
        A saved epoch of the run. By default the latest.
    net : torch.nn.Module or callable, optional
        The net that `train` was given, if any. It may use linear and 2-D convolution layers,
        batch and layer normalisation, the usual activations, and reshaping.

    Returns
    -------
    pathlib.Path
        The file.

    Raises
    ------
    ValueError
        If the game has no submission, or the net is recurrent or uses another operation.

    Examples
    --------
    >>> from research_lib import selfplay
    >>> run = selfplay.train(selfplay.Config("hungry_geese"), "run", epochs=0)
    >>> path = selfplay.export(run, "submission.py")
    >>> selfplay.watch(run, [path, "random"]).names[0]
    'submission.py'
    """
    if Path(out).suffix != ".py":
        raise ValueError(f"{out}: Kaggle needs a file whose name ends in .py")
    game, model = _game_and_net(run, epoch, net)
    program, arrays = to_numpy(model, _some_observations(game))
    packed = io.BytesIO()
    np.savez_compressed(packed, **arrays)
    modules, agent = game.submission()
    text = _TEMPLATE.format(
        title=game.title,
        modules="".join(map(_after_imports, [*modules, numpy_net])),
        program=json.dumps(program),
        arrays=base64.encodebytes(packed.getvalue()).decode(),
        scale=game.scale or 1,
        agent=agent,
    )
    if len(text) > _MAX_BYTES:
        raise ValueError(f"the submission would be past Kaggle's limit, {_MAX_BYTES:,} bytes")
    raise_if_interrupted()
    with atomic_write(out) as file:
        file.write(text.encode())
    return Path(out).expanduser()


def _game_and_net(
    run: Run | str | os.PathLike[str], epoch: int | None, net: NetSource
) -> tuple[KaggleGame, nn.Module]:
    if not isinstance(run, Run) and is_weights_file(os.fspath(run)):
        if epoch is not None:
            raise ValueError("epoch needs a run, not a file of weights")
        factory = AgentFactory(_kaggle_game(Config()), net)  # a bare file names no game
        agent = factory.net_agent(os.fspath(run), weights.read(run))
    else:
        run = run if isinstance(run, Run) else Run(run)
        factory = AgentFactory(_kaggle_game(run.config), run.code.net if net is None else net)
        agent = factory.net_agent(run.folder.name, run.weights(epoch))
    assert isinstance(agent.game, KaggleGame)
    return agent.game, agent.net


def _kaggle_game(config: Config) -> KaggleGame:
    """The built-in game, also for a run that was trained on HandyRL's own version of it."""
    name = as_json(config)["game"].rpartition("::")[2]
    for game in kaggle_games():
        theirs = stands_in_for(game)
        if name == game.name or (theirs and name in (theirs.name, theirs.module)):
            return game
    raise ValueError(f"only {kaggle_titles()} has a submission, and this run is of {name}")


def _some_observations(game: KaggleGame) -> Tensor:
    """From one game between copies of the last, and so the strongest, of its scripts."""
    *_, script = game.scripts.values()
    seating, seen = np.zeros((1, game.seats), int), []

    def look(_: object = None) -> None:
        if len(slots := np.flatnonzero(boards.acting)):
            seen.append(game.observe(boards, slots[:1])[0])

    with seeded(0) as random:
        boards = game.start(seating == 0, random)
        look()
        play(boards, [ScriptAgent(script)], seating, True, random, look)
    return torch.from_numpy(np.concatenate(seen[::8])).float() * (game.scale or 1)


def _after_imports(module: ModuleType) -> str:
    source = inspect.getsource(module)
    imports = [s for s in ast.parse(source).body if isinstance(s, ast.Import | ast.ImportFrom)]
    return "".join(source.splitlines(keepends=True)[imports[-1].end_lineno :]) + "\n"
