"""`train` sets a run up, and its loop draws opponents, plays, learns, evaluates and saves."""

import copy
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ..._support.text import printable
from ...trace import now
from ...transfer import Channel
from ..agents import Agent, AgentFactory
from ..common import Array, interruptible, seeded, seeds
from ..common.clock import Clock, GateSource, open_gates
from ..config import Config, PathLike, as_json, checks, reading, tuning
from ..league.payoff import leads
from ..learning import Progress
from ..learning.policy_gradient import Experience
from ..nets import NetSource, devices, weights
from ..playing.actors import Actor, Job, JobResult, Opponent
from ..playing.play import Matches
from ..playing.ranks import RemoteActors, serve
from ..playing.scores import Score
from . import files
from .run import Run
from .state import TrainingState
from .tensorboard import tensorboard_log

_REPORT_SECONDS = 10
OnEpoch = Callable[[dict[str, Any]], object] | None


def train(
    config: Config | PathLike | None,
    out: PathLike,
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
    on_epoch: OnEpoch = None,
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
    budgets = {name: checks.whole(name, most) for name, most in given.items() if most is not None}
    time_limit = None if time_limit is None else checks.real("time_limit", time_limit)
    actor_timeout = checks.real("actor_timeout", actor_timeout, 1)
    folder, remote = Path(out).expanduser().absolute(), None
    with ExitStack() as stack:
        ranks = 1 if comm is None else getattr(comm, "size", 0)
        threads = 1 if threads is None and ranks > 1 else threads
        stack.enter_context(devices.torch_for_training(threads))
        gates = stack.enter_context(open_gates(gate))
        clock = Clock("learner", gates, time_limit)
        if ranks != 1:
            channel = stack.enter_context(Channel(comm))
            if channel.rank:
                with interruptible():
                    serve(channel, config, net, Clock(f"actor {channel.rank}", gates))
                return None
            remote = RemoteActors(channel, actor_timeout)

        clock.in_time()  # waits out a hold before anything is put on the device
        with interruptible():
            where = stack.enter_context(devices.on_device(device))
            config = _chosen_config(folder, config)
            state = TrainingState(folder, config, AgentFactory(config, net, where))
            if (actors := ranks - 1) > (state.config.games_per_epoch or 0):
                raise ValueError(f"games_per_epoch must be at least the number of actors, {actors}")
            state.open(until=stack)
            log = stack.enter_context(tensorboard_log(folder, state.checkpoint.epoch))
        if state.config.epochs is not None:
            budgets.setdefault("epochs", state.config.epochs)
        loop = _TrainingLoop(state, remote or Actor(state.config, state.factory), clock, log)
        with interruptible() as interrupts:
            try:
                with interruptible():
                    if remote:
                        remote.send(as_json(state.config))
                    reason = loop.run(budgets, on_epoch, progress)
            except _OutOfTime:
                reason = "time_limit"
            except KeyboardInterrupt:
                reason = "interrupted"
            finally:
                interrupts.saving = True
                clock.enter("saving")
                state.finish()
                clock.enter(None)
            run = Run(folder, game=None if isinstance(config.game, str) else config.game, net=net)
            run.trace, run.stop_reason = clock.take_trace(), reason
            if reason == "interrupted":
                _report_interrupt(state.checkpoint.epoch)
                interrupts.forget()
        if remote:
            remote.dismiss(clock.in_time)
    return run


def _report_interrupt(epoch: int) -> None:
    if "ipykernel" in sys.modules:  # notebooks paint stderr red
        print(f"Stopped at epoch {epoch}, which is saved.")
    else:
        print(f"interrupted: saved up to epoch {epoch}", file=sys.stderr)


def _chosen_config(folder: Path, given: object) -> Config:
    stored = Run(folder).config if (folder / files.SETTINGS).exists() else Config()
    if isinstance(given, str | os.PathLike):
        return reading.read_config(given)
    if not isinstance(given, Config | None):
        raise ValueError(f"config must be a Config or a file, not {type(given).__name__}")
    return given or stored


class _OutOfTime(Exception):
    """The time limit has come in the middle of an epoch."""


class _TrainingLoop:
    """`run` is the training loop, and the other methods are its steps."""

    def __init__(
        self,
        state: TrainingState,
        actors: Actor | RemoteActors,
        clock: Clock,
        log: Callable[..., None],
    ) -> None:
        self._state, self._config, self._actors, self._clock = state, state.config, actors, clock
        self._log = log
        self._reported, self._reported_at = state.checkpoint.counts, -np.inf
        self._unreported_scores: dict[str, Score] = {}

    def run(self, budgets: dict[str, int], on_epoch: OnEpoch, show_progress: bool) -> str:
        """Gives the name of the budget that was used up, or raises _OutOfTime."""
        state, config, clock = self._state, self._config, self._clock
        earlier_seconds = state.checkpoint.counts.seconds
        while not (used_up := _used_up(budgets, state.checkpoint)):
            epoch, before = state.checkpoint.epoch + 1, state.checkpoint.counts

            job, result = self._actors.play_epoch(epoch, self._draw_job, clock, self._tick)

            clock.enter("learning")
            samples, progress = self._learn(job, result)
            win_rates = self._update_pool(job, result)
            games, steps = before.games + result.games, before.steps + result.steps
            del result  # its samples are large

            scores = None
            if config.eval_games and epoch % config.eval_every == 0:
                clock.enter("evaluating")
                scores = self._evaluate(epoch)
            self._take_snapshots(epoch)

            clock.enter("saving")
            samples, updates = before.samples + samples, before.updates + progress.updates
            counts = files.Counts(games, steps, samples, updates, earlier_seconds + clock.seconds)
            row = {"epoch": epoch, **counts._asdict(), **progress.metrics, "win_rates": win_rates}
            row |= {} if scores is None else _as_metrics(scores)
            row["seconds"] = row.pop("seconds")  # the last column
            state.end_epoch(epoch, counts, row)
            self._log(row)

            clock.enter(None)
            if show_progress:
                self._report(epoch, counts, scores or {})
            if on_epoch:
                on_epoch(copy.deepcopy(row))
            self._tick()
        return used_up

    def _tick(self) -> bool:
        """Called after every step and update, to pause at the gate and to check the time.

        When time is up, the unfinished epoch is dropped. A call's first epoch is only cut short,
        so that every call makes progress.
        """
        if not (in_time := self._clock.in_time()) and self._state.has_advanced:
            raise _OutOfTime
        return in_time

    def _draw_job(self, epoch: int) -> Job:
        random = np.random.default_rng([self._config.seed, epoch, seeds.DRAWING])
        state, sources, opponents = self._state, dict(self._state.opponents), []
        sources |= {name: str(files.member_path(state.folder, name)) for name in state.pool.past}
        for name, chance in state.pool.draw(random).items():
            loaded = weights.read(sources[name]) if checks.is_weights_file(sources[name]) else None
            opponents.append(Opponent(name, chance, sources[name], loaded))
        exploiters = [one["weights"] for one in state.checkpoint.exploiters]
        return Job(epoch, state.checkpoint.weights, opponents, exploiters)

    def _learn(self, job: Job, result: JobResult) -> tuple[int, Progress]:
        """Also gives the number of moves that were learned from."""
        if result.samples is None:
            hint = "A game is discarded when reset() or step() gives a true value"
            raise ValueError(f"the learner made no move in epoch {job.epoch}. {hint}")
        checkpoint = self._state.checkpoint
        stale = job.weights is not checkpoint.weights
        experience = Experience(result.samples, checkpoint.counts.samples, stale)
        with seeded(self._config.seed, job.epoch, seeds.LEARNING) as random:
            progress = self._state.learner.learn(experience, random, self._tick)
            for exploiter, own in zip(self._state.exploiters, result.exploits, strict=True):
                if own is not None:
                    exploiter.learn(experience._replace(samples=own), random, self._tick)
        # An epoch after their snapshot, which the checkpoint must still hold.
        if job.epoch % (self._config.snapshot_every * tuning.EXPLOITER_SNAPSHOTS) == 1:
            self._state.restart_exploiters()
        return int(result.samples.moved.sum()), progress

    def _update_pool(self, job: Job, result: JobResult) -> dict[str, float]:
        """Gives the learner's win rate in this epoch against each opponent that it met."""
        win_rates, names = {}, [opponent.name for opponent in job.opponents]
        names += [f"exploiter {k + 1}" for k in range(len(job.exploiters))]
        for number, name in enumerate(names, 1):
            if comparisons := float(result.comparisons[0, number]):
                won = float(result.won[0, number])
                staked = won + float(result.won[number, 0])
                self._state.pool.record(name, won, comparisons, staked / comparisons)
                win_rates[name] = won / staked
        return win_rates

    def _take_snapshots(self, epoch: int) -> None:
        """If they are due, they join the pool, and play their games for its payoff table."""
        state, config = self._state, self._config
        joining = state.pool.end_epoch(epoch)
        if not (joining and state.pool.table):
            return
        self._clock.enter("evaluating")
        learners = zip(joining, [state.learner, *state.exploiters], strict=True)
        unsaved = {name: learner.net.state_dict() for name, learner in learners}

        @cache
        def agent(name: str) -> Agent:
            return state.factory.agent(
                str(files.member_path(state.folder, name)), unsaved.get(name)
            )

        def play(first: str, second: str, games: int) -> Array:
            matches = Matches(state.factory.game, games, False, random, self._tick)
            return leads(matches, agent(first), agent(second))

        assert config.games_per_epoch is not None
        games = int(config.games_per_epoch * config.snapshot_every * tuning.TABLE_SHARE)
        with seeded(config.seed, epoch, seeds.TABLE) as random:
            state.pool.table.fill(play, games, config.games_per_epoch, random)
        state.pool.trim()

    def _evaluate(self, epoch: int) -> dict[str, Score]:
        state, scores = self._state, {}
        agent = state.factory.searching(state.agent, self._config.simulations, self._tick)
        with seeded(self._config.seed, epoch, seeds.EVALUATING) as random:
            matches = Matches(state.factory.game, self._config.eval_games, True, random, self._tick)
            for name, source in state.eval_opponents.items():
                scores[name] = matches.score(agent, state.factory.agent(source))
        return scores

    def _report(self, epoch: int, counts: files.Counts, scores: dict[str, Score]) -> None:
        """Prints a line now and then, with the latest scores since the line before."""
        self._unreported_scores = scores = scores or self._unreported_scores
        if now() - self._reported_at > _REPORT_SECONDS:
            rate = (counts.steps - self._reported.steps) / (counts.seconds - self._reported.seconds)
            line = f"epoch {epoch:>5}  {counts.seconds:6.0f} s  {rate:8,.0f} steps/s"
            shown = [f"{printable(name)} {score}" for name, score in scores.items()]
            print(line, *shown, sep="  ", flush=True)
            self._reported, self._reported_at, self._unreported_scores = counts, now(), {}


def _used_up(budgets: dict[str, int], checkpoint: files.Checkpoint) -> str | None:
    used = checkpoint.counts._asdict() | {"epochs": checkpoint.epoch}
    return next((name for name, most in budgets.items() if used[name] >= most), None)


def _as_metrics(scores: dict[str, Score]) -> dict[str, Any]:
    return {
        "evaluation": {name: one._asdict() for name, one in scores.items()},
        "outcomes": {name: one.outcome._asdict() for name, one in scores.items() if one.outcome},
        "independent": {name: one.independent for name, one in scores.items()},
    }
