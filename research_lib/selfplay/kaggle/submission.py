"""Writing a net as one file for Kaggle, which needs only NumPy."""

import base64
import inspect
import io
import json
from pathlib import Path

import numpy as np
import torch

from ..._support.files import atomic_write
from ..agents import AgentFactory, NetAgent, ScriptAgent
from ..common import Array, interruptible, raise_if_interrupted, seeded
from ..config import Config, PathLike, as_json, is_weights_file
from ..games import REPLAYED, REPLAYED_TITLES, KaggleGame
from ..nets import NetSource, numpy_net, to_numpy, weights
from ..playing.play import play
from ..runs.run import Run

_MAX_BYTES = 100 * 2**20
_TEMPLATE = '''\
"""A {title} agent, written by research_lib (format version 1). It needs NumPy alone."""

from __future__ import annotations

import base64
import io
import json

{numpy_net}
PROGRAM = json.loads({program!r})
ARRAYS = dict(np.load(io.BytesIO(base64.b64decode("""
{arrays}
"""))))


def policy(observations):
    return run_program(PROGRAM, ARRAYS, observations.astype(np.float32) * {scale!r})


{agent}'''


@interruptible()
def export(
    run: Run | PathLike,
    out: PathLike = "submission.py",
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
    player = _agent(run, epoch, net)
    game = player.game
    assert isinstance(game, KaggleGame)
    program, arrays = to_numpy.to_numpy(player.net, _some_observations(game))
    packed = io.BytesIO()
    np.savez_compressed(packed, **arrays)
    text = _TEMPLATE.format(
        title=game.title,
        numpy_net=inspect.getsource(numpy_net),
        program=json.dumps(program),
        arrays=base64.encodebytes(packed.getvalue()).decode(),
        scale=game.scale or 1,
        agent=game.submission(),
    )
    if len(text) > _MAX_BYTES:
        raise ValueError(f"the submission would be past Kaggle's limit, {_MAX_BYTES:,} bytes")
    raise_if_interrupted()
    with atomic_write(out) as file:
        file.write(text.encode())
    return Path(out).expanduser()


def _agent(run: Run | PathLike, epoch: int | None, net: NetSource) -> NetAgent:
    if not isinstance(run, Run) and is_weights_file(str(run)):
        if epoch is not None:
            raise ValueError("epoch needs a run, not a file of weights")
        return AgentFactory(Config(), net).net_agent(str(run), weights.read(run))
    run = run if isinstance(run, Run) else Run(run)
    name = as_json(run.config)["game"].rpartition("::")[2]
    for game in REPLAYED:
        theirs = getattr(game, "stands_in_for", None)  # a run on HandyRL's own version counts too
        if name == game.name or (theirs and name in (theirs.name, theirs.module)):
            factory = AgentFactory(Config(game.name), run.factory.net if net is None else net)
            return factory.net_agent(run.folder.name, run.weights(epoch))
    raise ValueError(f"only {REPLAYED_TITLES} has a submission, and this run is of {name}")


def _some_observations(game: KaggleGame) -> torch.Tensor:
    """From one game between copies of its last, and so strongest, opponent for evaluation."""
    script = game.scripts[game.defaults["eval_opponents"][-1]]
    seating, seen = np.zeros((1, game.seats), int), []

    def look_and_move(boards: object, slots: Array, random: np.random.Generator) -> Array:
        seen.append(game.observe(boards, slots[:1])[0])
        return script(boards, slots, random)

    with seeded(0) as random:
        play(game.start(seating == 0, random), [ScriptAgent(look_and_move)], seating, True, random)
    return torch.from_numpy(np.concatenate(seen[::8])).float() * (game.scale or 1)
