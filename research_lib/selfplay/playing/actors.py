"""An actor plays an epoch's games, and brings back the learner's moves in them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ...trace import Span
from ..agents.base import Agent
from ..agents.factory import AgentFactory
from ..common import Array
from ..common.clock import Clock
from ..common.seeds import PLAYING, seeded
from ..config import Config
from ..nets.weights import Weights
from .play import play
from .recording import Recorder, Samples
from .scores import pairwise

Tick = Callable[[], object]
"""Called after every step. It may pause, or raise to stop the work."""


class Opponent(NamedTuple):
    name: str
    chance: float
    source: str
    weights: Weights | None


class Job(NamedTuple):
    epoch: int
    weights: Weights
    opponents: list[Opponent]


class JobResult(NamedTuple):
    samples: Samples | None
    games: int
    steps: int
    won: Array
    """[i, j]: the stakes that i won from j. The learner is 0, and the job's opponents follow."""
    comparisons: Array
    spans: Sequence[Span] = ()


class Actor:
    """Keeps nothing that matters between jobs, so the learner's folder is the whole run."""

    def __init__(
        self, config: Config, factory: AgentFactory, number: int = 0, actors: int = 1
    ) -> None:
        assert config.games_per_epoch is not None
        self._config, self._factory, self._number = config, factory, number
        self._games = len(range(number, config.games_per_epoch, actors))
        self._opponents: dict[str, Agent] = {}

    def play_epoch(
        self, epoch: int, make_job: Callable[[int], Job], clock: Clock, tick: Tick
    ) -> tuple[Job, JobResult]:
        job = make_job(epoch)
        clock.enter("playing")
        return job, self.work(job, tick)

    def work(self, job: Job, tick: Tick) -> JobResult:
        config, factory = self._config, self._factory
        self._opponents = {
            o.name: self._opponents.get(o.name) or factory.agent(o.source, o.weights)
            for o in job.opponents
        }
        learner = factory.net_agent("the learner", job.weights)
        recorder = Recorder(learner, config.gamma, config.forward_steps)
        agents: list[Agent] = [recorder, *self._opponents.values()]

        def after_step(rewards: Array | None) -> None:
            recorder.end_step(rewards)
            tick()

        with seeded(config.seed, job.epoch, PLAYING, self._number) as random:
            chances = [opponent.chance for opponent in job.opponents]
            seating, best = draw_seats(config, self._games, factory.game.seats, chances, random)
            boards = factory.game.start(seating == 0, random)
            played = play(boards, agents, seating, best, random, after_step)
        counted = ~np.isnan(played.outcomes[:, 0])
        games, steps = int(counted.sum()), int(played.steps[counted].sum())
        stakes = pairwise(played.outcomes, seating, len(agents))
        return JobResult(recorder.samples(played), games, steps, *stakes)


def draw_seats(
    config: Config, games: int, seats: int, chances: Sequence[float], random: np.random.Generator
) -> tuple[Array, Array]:
    """[game, seat]: 0 for the learner or an opponent's number from 1, and who plays best moves."""
    seating = np.zeros((games, seats), np.int64)
    if len(chances):
        is_learner = random.random(seating.shape) < config.learner_share
        lacking = np.flatnonzero(~is_learner.any(axis=1))
        is_learner[lacking, random.integers(seats, size=len(lacking))] = True
        seating = ~is_learner * (1 + random.choice(len(chances), seating.shape, p=chances))
    return seating, random.random(seating.shape) < config.deterministic
