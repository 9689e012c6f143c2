"""`train`: checks its arguments, gives each MPI rank its part, and saves however the loop ends."""

import os
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import torch

from ..._support.text import printable
from ...trace import now
from ...transfer import Channel
from ..agents.factory import AgentFactory
from ..common import interruptible
from ..common.clock import Clock, GateSource, open_gate
from ..config import Config, as_json, real, whole
from ..games import make_game
from ..nets import NetSource
from ..nets.devices import on_device, torch_threads
from ..playing.actors import Actor
from ..playing.ranks import RemoteActors, serve
from ..playing.scores import Score
from .files import Counts
from .loop import OutOfTime, TrainingLoop
from .opening import ConfigSource, open_run
from .run import Run

_REPORT_SECONDS = 10


def train(
    config: ConfigSource,
    out: str | os.PathLike[str],
    *,
    net: NetSource = None,
    time_limit: float | None = None,
    epochs: int | None = None,
    steps: int | None = None,
    samples: int | None = None,
    device: str = "auto",
    threads: int | None = None,
    comm: Any = None,
    actor_timeout: float = 120,
    gate: GateSource = None,
    on_epoch: Callable[[dict[str, Any]], object] | None = None,
    progress: bool = True,
) -> Run | None:
    """Train an agent by self-play in a folder, or resume the run that is there.

    With no limit it goes on until Ctrl-C, which saves the last whole epoch and returns.

    Parameters
    ----------
    config : Config, path or None
        The settings, or a YAML file of them. None takes those of the run in `out`. On resuming,
        only ``epochs``, ``eval_every``, ``eval_games`` and ``save_every`` may differ.
    out : str or path
        The run's folder.
    net : torch.nn.Module or callable, optional
        A net, or a function that makes one, in place of the game's own. Its
        ``forward(x, hidden)`` gives a dict with ``"policy"`` and, optionally, ``"value"``.
    time_limit : float, optional
        Seconds for this call, pauses not counted. The unfinished epoch is dropped, unless it is
        the call's first.
    epochs, steps, samples : int, optional
        Stop when the whole run has reached this many epochs, turns of games, or learner's moves.
    device : str, default "auto"
        Any of torch's devices. ``"auto"`` takes CUDA if torch has it.
    threads : int, optional
        Torch's threads. By default as they are, or one under MPI.
    comm : mpi4py.MPI.Comm, optional
        Every rank then makes this call. Rank 0 learns, and the others play.
    actor_timeout : float, default 120
        Seconds of silence from a rank that is not paused, before that is an error.
    gate : pause.Gate, str or list of str, optional
        Training pauses while it, or any of those named, is held.
    on_epoch : callable, optional
        Gets each epoch's dict of metrics.
    progress : bool, default True
        Whether to print a line every 10 seconds.

    Returns
    -------
    Run or None
        None on every rank but 0. Its ``stop_reason`` is ``"interrupted"`` after Ctrl-C.

    Raises
    ------
    ValueError
        If an argument is bad, the net does not fit the game, or the folder holds another run.

    See Also
    --------
    Config, evaluate, export

    Examples
    --------
    >>> from research_lib import selfplay
    >>> config = selfplay.Config("tictactoe", games_per_epoch=16)
    >>> selfplay.train(config, "run", epochs=2, progress=False).epoch
    2
    >>> resumed = selfplay.train(None, "run", epochs=3, progress=False)
    >>> resumed.epoch, resumed.stop_reason
    (3, 'epochs')
    """
    given = {"epochs": epochs, "steps": steps, "samples": samples}
    budgets = {name: whole(name, most) for name, most in given.items() if most is not None}
    time_limit = None if time_limit is None else real("time_limit", time_limit)
    actor_timeout = real("actor_timeout", actor_timeout, 1)
    folder, remote = Path(out).expanduser().absolute(), None
    with ExitStack() as stack:
        ranks = 1 if comm is None else getattr(comm, "size", 0)
        stack.enter_context(torch_threads(1 if threads is None and ranks > 1 else threads))
        stack.enter_context(torch.enable_grad())  # Ctrl-C in a no_grad can leave gradients off
        gate = stack.enter_context(open_gate(gate))
        clock = Clock("learner", gate, time_limit)
        if ranks != 1:
            channel = stack.enter_context(Channel(comm))
            if channel.rank:
                make_actor = partial(_actor_on_rank, channel, config, net)
                with interruptible():
                    serve(channel, make_actor, Clock(f"actor {channel.rank}", gate))
                return None
            remote = RemoteActors(channel, actor_timeout)

        clock.in_time()  # waits out a hold before anything is put on the device
        with interruptible():
            where = stack.enter_context(on_device(device))
            state = open_run(folder, config, net, where, ranks - 1, stack)
        if state.config.epochs is not None:
            budgets.setdefault("epochs", state.config.epochs)
        loop = TrainingLoop(state, remote or Actor(state.config, state.factory), clock)
        reporter = _Reporter(state.checkpoint.counts, progress, on_epoch)
        with interruptible() as interrupts:
            try:
                with interruptible():
                    if remote:
                        remote.send(as_json(state.config))
                    reason = loop.run(budgets, reporter)
            except OutOfTime:
                reason = "time_limit"
            except KeyboardInterrupt:
                reason = "interrupted"
            finally:
                interrupts.saving = True
                clock.enter("saving")
                state.finish()
                clock.enter(None)
            game = state.config.game
            run = Run(folder, game=game if isinstance(game, type) else None, net=net)
            run.trace, run.stop_reason = clock.take_trace(), reason
            if reason == "interrupted":
                print(f"interrupted: saved up to epoch {state.checkpoint.epoch}", file=sys.stderr)
                interrupts.forget()
        if remote:
            remote.dismiss(clock.in_time)
    return run


def _actor_on_rank(
    channel: Channel, own: ConfigSource, net: NetSource, settings: dict[str, Any]
) -> Actor:
    """It takes the learner's `settings`. Only a game's class comes from the rank's own."""
    if isinstance(own, Config) and isinstance(own.game, type):
        settings = settings | {"game": own.game}
    config = Config().changed(settings)
    game = make_game(config.game, config.game_args, config.observers)
    return Actor(config, AgentFactory(game, net), channel.rank - 1, channel.size - 1)


class _Reporter:
    def __init__(
        self, counts: Counts, show: bool, then: Callable[[dict[str, Any]], object] | None
    ) -> None:
        self._last, self._show, self._then = counts._asdict(), show, then
        self._shown_at = -float("inf")
        self._scores = ""

    def __call__(self, row: dict[str, Any], scores: dict[str, Score]) -> None:
        if scores:
            self._scores = "".join(f"  {printable(name)} {one}" for name, one in scores.items())
        if self._show and now() - self._shown_at > _REPORT_SECONDS:
            rate = (row["steps"] - self._last["steps"]) / (row["seconds"] - self._last["seconds"])
            where = f"epoch {row['epoch']:>5}  {row['seconds']:6.0f} s  {rate:8,.0f} steps/s"
            print(where + self._scores, flush=True)
            self._last, self._shown_at, self._scores = row, now(), ""
        if self._then:
            self._then(row)
