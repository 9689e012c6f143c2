"""Actors play an epoch's games: in the learner's process, or on the other MPI ranks."""

import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..trace import Span, now
from . import nested, nets
from .agents import Agent, Stable
from .clock import Clock
from .config import Config
from .games.base import Array
from .play import Recorder, Samples, play
from .pool import draw_seats
from .scores import pairwise
from .seeds import seeded
from .weights import Weights

if TYPE_CHECKING:
    from ..transfer import Channel

PLAYING, DRAWING, LEARNING, EVALUATING = range(1, 5)
"""With the seed and the epoch, each of these names a stream of random numbers."""
_HEARTBEAT_SECONDS = 0.5
_PATIENCE_SECONDS = 0.02


class Opponent(NamedTuple):
    name: str
    chance: float
    source: str
    weights: Weights | None


class Job(NamedTuple):
    epoch: int
    weights: Weights
    opponents: list[Opponent]


class Harvest(NamedTuple):
    samples: Samples | None
    games: int
    steps: int
    won: Array
    """The stakes won between the learner, who is number 0, and the job's opponents."""
    comparisons: Array
    spans: Sequence[Span] = ()


class Actor:
    """Keeps nothing that matters between jobs, so the learner's folder is the whole run."""

    def __init__(self, config: Config, stable: Stable, number: int = 0, actors: int = 1) -> None:
        assert config.games_per_epoch is not None
        self._config, self._stable, self._number = config, stable, number
        self._games = len(range(number, config.games_per_epoch, actors))
        self._agents: dict[str, Agent] = {}

    def work(self, job: Job, tick: Callable[[], object]) -> Harvest:
        config, game = self._config, self._stable.game
        self._agents = {
            o.name: self._agents.get(o.name) or self._stable.agent(o.source, o.weights)
            for o in job.opponents
        }
        agents = [self._stable.net_agent("the learner", job.weights), *self._agents.values()]
        recorder = Recorder(config.gamma, config.forward_steps)
        with seeded(config.seed, job.epoch, PLAYING, self._number) as random:
            chances = [opponent.chance for opponent in job.opponents]
            seating, best = draw_seats(config, self._games, game.seats, chances, random)
            played = play(
                *(game, agents, seating, best, random),
                followed=seating == 0,
                recorder=recorder,
                tick=lambda boards: tick(),
            )
        samples, counted = recorder.samples(played), ~np.isnan(played.outcomes[:, 0])
        won, comparisons = pairwise(played.outcomes, seating, len(agents))
        return Harvest(
            samples,
            games=int(counted.sum()),
            steps=int(played.steps[counted].sum()),
            won=won,
            comparisons=comparisons,
        )


class RemoteActors:
    """The learner's end. The ranks play the next epoch while it learns from this one."""

    def __init__(self, channel: "Channel", timeout: float) -> None:
        self._channel, self._timeout = channel, timeout
        self._ranks = range(1, channel.size)

    def send(self, message: Any) -> None:
        from ..transfer import TransferError

        for rank in self._ranks:
            try:
                self._channel.send(message, rank, timeout=self._timeout)
            except (TimeoutError, TransferError) as error:
                raise self._lost(rank, error) from error

    def submit(self, job: Job) -> None:
        self.send(nested.apply(lambda x: x.numpy() if hasattr(x, "numpy") else x, job))

    def dismiss(self, tick: Callable[[], object]) -> None:
        """A paused actor leaves only after the hold, which in turn waits for our `tick`."""
        self.send(None)
        while True:
            with suppress(TimeoutError):
                return self._channel.close(timeout=_PATIENCE_SECONDS)
            tick()

    def collect(self, tick: Callable[[], object]) -> list[Harvest]:
        return [self._harvest(rank, tick) for rank in self._ranks]

    def _harvest(self, rank: int, tick: Callable[[], object]) -> Harvest:
        from ..transfer import TransferError

        silence = 0.0  # counted in waits, so that a pause in `tick` is not held against the actor
        while True:
            tick()
            try:
                message = self._channel.recv(rank, timeout=_PATIENCE_SECONDS)
            except (TimeoutError, TransferError) as error:
                silence += _PATIENCE_SECONDS
                if silence > self._timeout or not isinstance(error, TimeoutError):
                    raise self._lost(rank, error) from error
                continue
            if isinstance(message, Harvest):
                return message
            if isinstance(message, Exception):
                raise message
            silence = 0

    def _lost(self, rank: int, error: Exception) -> RuntimeError:
        silent = isinstance(error, TimeoutError)
        how = f"was silent for {self._timeout:g} s" if silent else "has left"
        return RuntimeError(f"the actor on rank {rank} {how}")


class _Dismissed(Exception):
    pass


@contextmanager
def _pulse_while_paused(channel: "Channel", clock: Clock) -> Iterator[None]:
    """The learner, who may be on a machine with no hold, must not take a pause for death."""
    from ..transfer import TransferError

    def pulse() -> None:
        while not over.wait(_HEARTBEAT_SECONDS):
            if clock.at_gate:
                with suppress(TimeoutError, TransferError):
                    channel.send("paused", 0, timeout=_HEARTBEAT_SECONDS)

    over, thread = threading.Event(), threading.Thread(target=pulse, daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()


def serve(channel: "Channel", make_actor: Callable[[dict[str, Any]], Actor], clock: Clock) -> None:
    """An actor rank's whole life. Its errors are raised by the learner, who can save first."""
    from ..transfer import TransferError

    actor, last_word = None, now()

    def tick() -> None:
        nonlocal last_word
        clock.in_time()
        if now() - last_word > _HEARTBEAT_SECONDS:
            last_word = now()
            channel.send("alive", 0)
        if channel.poll(0):
            raise _Dismissed

    def work(job: Job) -> Harvest:
        nonlocal actor
        try:
            clock.in_time()
            clock.enter("playing")
            actor = actor or make_actor(settings)
            job = nested.apply(
                lambda x: nets.as_tensors(x.copy(), nets.CPU) if hasattr(x, "shape") else x, job
            )
            harvest = actor.work(job, tick)
        finally:
            clock.rest()
        return harvest._replace(spans=list(clock.take_trace()))

    clock.rest()  # waiting for a paused learner behind an open gate would block the holder
    # A TransferError means that the learner has left, and it reports why.
    with suppress(TransferError, _Dismissed), _pulse_while_paused(channel, clock):
        settings = channel.recv(0)
        while settings is not None and (job := channel.recv(0)) is not None:
            try:
                channel.isend(work(job), 0)
            except (TransferError, _Dismissed):
                raise
            except ValueError as error:
                channel.send(ValueError(f"on rank {channel.rank}: {error}"), 0)
            except Exception:
                report = f"the actor on rank {channel.rank} failed:\n{traceback.format_exc()}"
                channel.send(RuntimeError(report), 0)
