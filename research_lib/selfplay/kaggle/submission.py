"""Writing a run's agent as one file for Kaggle, which needs only NumPy."""

import tempfile
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from ..._support.files import atomic_write
from ..agents import AgentFactory, NetAgent
from ..common import interruptible, raise_if_interrupted, seeded
from ..config import Config, PathLike, as_json, checked, is_weights_file
from ..games import REPLAYED, KaggleGame, moves_of
from ..games.base import draw_among
from ..nets import NetSource, weights
from ..nets.to_numpy import to_numpy
from ..playing.conformance import check_net
from ..runs.run import Run, members
from .checking import check_in_interpreter
from .writing import submission_text

_MAX_BYTES = 100 * 2**20


@interruptible()
def export(
    run: Run | PathLike,
    out: PathLike = "submission.py",
    *,
    epoch: int | None = None,
    net: NetSource = None,
    simulations: int | None = None,
) -> Path:
    """Write a Kaggle submission: one file that plays and searches with NumPy alone.

    Before anything is written, the NumPy copy of the net is checked against torch, and the file
    plays a few moves in Kaggle's interpreter, if that is installed.

    Parameters
    ----------
    run : Run, str or path
        A run of one of Kaggle's games, its folder, or a ``.pth`` file of Hungry Geese or ConnectX.
    out : str or path, default "submission.py"
        The file to write.
    epoch : int, optional
        A saved epoch of the run. By default its `Run.mixture`.
    net : torch.nn.Module or callable, optional
        The net that `train` was given, if any. It may use linear, convolution, pooling and
        normalisation layers, the usual activations, and reshaping.
    simulations : int, optional
        The most that the search of a move runs. It also stops at half of the move's time limit.
        0 plays the net's own move. By default 2,000 for ConnectX and 192 for Hungry Geese. Other
        games have no search.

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
    >>> path = selfplay.export(run, "submission.py", simulations=0)
    >>> selfplay.watch(run, [path, "random"]).names[0]
    'submission.py'
    """
    if Path(out).suffix != ".py":
        raise ValueError(f"{out}: Kaggle needs a file whose name ends in .py")
    agent = _agent(run, epoch, net)
    game = agent.nets[0].game
    assert isinstance(game, KaggleGame)
    own = game.submission()
    count = own.simulations if simulations is None else checked("simulations", simulations)
    if count and not own.simulations:
        raise ValueError(f"a submission for {game.name} has no search: leave simulations out")
    examples = _some_observations(agent.nets[0])
    try:
        recorded = [to_numpy(one.net, examples, value=count > 0) for one in agent.nets]
    except ValueError as error:
        if not count or simulations is not None:
            raise
        recorded, count = [to_numpy(one.net, examples, value=False) for one in agent.nets], 0
        warnings.warn(f"the submission does not search, as {error}", stacklevel=3)
    program, _, takes_batches = recorded[0]
    chances = (np.array(agent.chances) / sum(agent.chances)).tolist()
    settings = {"program": program, "scale": game.scale or 1, "simulations": count}
    settings |= {"chances": chances, "samples": agent.samples, "takes_batches": takes_batches}
    text = submission_text(game.title, own, settings, [one.arrays for one in recorded]).encode()
    if len(text) > _MAX_BYTES:
        raise ValueError(f"the submission would be past Kaggle's limit, {_MAX_BYTES:,} bytes")
    with tempfile.TemporaryDirectory() as folder:
        (trial := Path(folder, "submission.py")).write_bytes(text)
        check_in_interpreter(game, trial)
    raise_if_interrupted()
    with atomic_write(out) as file:
        file.write(text)
    return Path(out).expanduser()


class _Agent(NamedTuple):
    nets: list[NetAgent]
    chances: tuple[float, ...] = (1.0,)
    samples: bool = False


def _agent(run: Run | PathLike, epoch: int | None, net: NetSource) -> _Agent:
    if not isinstance(run, Run) and is_weights_file(str(run)):
        if epoch is not None:
            raise ValueError("epoch needs a run, not a file of weights")
        return _Agent([_agent_of_weights(run, net)])
    run = run if isinstance(run, Run) else Run(run)
    name, config = as_json(run.config)["game"].rpartition("::")[2], run.config
    for game in REPLAYED:
        theirs = getattr(game, "stands_in_for", None)  # a run on HandyRL's own version counts too
        if theirs and name in (theirs.name, theirs.module):
            config = Config(game.name)
    factory = AgentFactory(config, run.factory.net if net is None else net)
    if not isinstance(factory.game, KaggleGame):
        games = "Hungry Geese, ConnectX and Kaggle's other games"
        raise ValueError(f"only {games} have a submission, and this run is of {name}")
    states, chances = zip(*members(run, "mixture" if epoch is None else epoch), strict=True)
    nets = [factory.net_agent(run.folder.name, state) for state in states]
    return _Agent(nets, chances, samples=run.config.choice == "nash")


def _agent_of_weights(path: PathLike, net: NetSource) -> NetAgent:
    """Of the game that the weights and the net fit."""
    state, errors = weights.read(path), []
    for game in "hungry_geese", "connectx":
        try:
            check_net(agent := AgentFactory(Config(game), net).net_agent(str(path), state))
            return agent
        except ValueError as error:
            errors.append(error)
    raise errors[0]


def _some_observations(agent: NetAgent) -> torch.Tensor:
    """From the first steps of a few games of random legal moves."""
    game, seen = agent.game, list[Any]()
    with seeded(0) as random:
        boards = game.start(np.ones((4, game.seats), bool), random)
        while len(slots := np.flatnonzero(boards.acting)) and len(seen) < 24:
            observations, legal = game.observe(boards, slots)
            seen.append(observations[: 4 if not seen else 1])
            moves = np.zeros(boards.acting.shape, np.int64)
            moves.put(slots, moves_of(game, boards, slots, draw_among(legal, random)))
            boards.step(moves)
    return torch.from_numpy(np.concatenate(seen)).float() * (game.scale or 1)
