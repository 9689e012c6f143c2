"""An actor plays an epoch's games, and records the learner's moves in them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...trace import Span
from ..agents import Agent, AgentFactory, NetAgent, SearchAgent
from ..common import Array, nested, seeded, seeds
from ..common.clock import Clock, Tick
from ..config import Config, tuning
from ..games import Boards
from ..nets.weights import Weights
from .play import Played, play
from .scores import pairwise


class Samples(NamedTuple):
    """One row for each position that the learner saw. A seat's rows are together and in order."""

    observations: Any
    legal: Array
    actions: Array
    moved: Array
    """False where the seat only watched."""
    policy: Array
    """The net's probability of the action, at the time."""
    behaviour: Array
    """The chance that the action really had: 1 for a deterministic move."""
    values: dict[str, Array]
    last: Array
    """True for a seat's last row, whether the game ended or the seat was knocked out."""
    outcomes: Array
    rewards: Array
    """Discounted, from this row to the seat's next."""
    discounts: Array
    progress: Array
    """How much of the game had gone by, from 0 to 1."""
    starts: Array
    """True every `forward_steps` rows of a seat: a recurrent net learns in such stretches."""
    hidden: Any
    """The net's state at each start."""
    improved: Array | None = None
    """[row, action]: the search's policy. `policy` and `values` are then the search's too."""


class Opponent(NamedTuple):
    name: str
    chance: float
    source: str
    weights: Weights | None


class Job(NamedTuple):
    epoch: int
    weights: Weights
    opponents: list[Opponent]
    exploiters: Sequence[Weights] = ()


class JobResult(NamedTuple):
    samples: Samples | None
    games: int
    steps: int
    won: Array
    """[i, j]: the stakes that i won from j. 0 is the learner; opponents and exploiters follow."""
    comparisons: Array
    spans: Sequence[Span] = ()
    exploits: Sequence[Samples | None] = ()
    """Each exploiter's own samples."""


class Actor:
    """Keeps nothing that matters between jobs, so the learner's folder is the whole run."""

    def __init__(self, config: Config, factory: AgentFactory, number: int = 0, of: int = 1) -> None:
        assert config.games_per_epoch is not None
        self._config, self._factory, self._number = config, factory, number
        self._games = len(range(number, config.games_per_epoch, of))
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
        recorders = [self._recorder(one, tick) for one in (job.weights, *job.exploiters)]
        opponents = [  # a search would learn little from games that the net alone must lose
            factory.searching(one, config.simulations, tick) if isinstance(one, NetAgent) else one
            for one in self._opponents.values()
        ]
        agents: list[Agent] = [recorders[0], *opponents, *recorders[1:]]

        def after_step(rewards: Array | None) -> None:
            for recorder in recorders:
                recorder.rewards.append(rewards)
            tick()

        with seeded(config.seed, job.epoch, seeds.PLAYING, self._number) as random:
            chances = [opponent.chance for opponent in job.opponents]
            seating, best = draw_seats(config, self._games, factory.game.seats, chances, random)
            seat_exploiters(seating, range(1 + len(opponents), len(agents)), random)
            boards = factory.game.start((seating == 0) | (seating > len(opponents)), random)
            played = play(boards, agents, seating, best, random, after_step)
        counted = ~np.isnan(played.outcomes[:, 0])
        games, steps = int(counted.sum()), int(played.steps[counted].sum())
        stakes = pairwise(played.outcomes, seating, len(agents))
        samples, *exploits = (recorder.samples(played) for recorder in recorders)
        return JobResult(samples, games, steps, *stakes, exploits=exploits)

    def _recorder(self, weights: Weights, tick: Tick) -> "_Recorder":
        net = self._factory.net_agent("the learner", weights)
        agent = self._factory.searching(net, self._config.simulations, tick)
        if isinstance(agent, SearchAgent):
            agent.opens_at_random = True
        return _Recorder(agent, self._config.gamma, self._config.forward_steps)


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


def seat_exploiters(seating: Array, numbers: range, random: np.random.Generator) -> None:
    """The last games go to the exploiters, each with one seat and the learner in all the others."""
    if numbers:
        games = seating[
            len(seating) - int(len(seating) * tuning.EXPLOITED_SHARE + random.random()) :
        ]
        games[:] = 0
        seats = random.integers(seating.shape[1], size=len(games))
        games[np.arange(len(games)), seats] = random.choice(numbers, len(games))


class _Recorder:
    """An Agent that plays as its net does, and records each decision."""

    def __init__(self, agent: NetAgent | SearchAgent, gamma: float, forward_steps: int) -> None:
        self.watches = agent.watches
        self._agent, self._gamma, self._stretch = agent, gamma, forward_steps
        self._rows: list[dict[str, Any]] = []
        self.rewards: list[Array | None] = []
        """Of each step so far. The caller appends them."""

    def begin(self, slots: Array, best: Array) -> None:
        self._agent.begin(slots, best)
        self._decisions = np.zeros(best.size, int)

    def act(self, boards: Boards, slots: Array, random: np.random.Generator) -> Array:
        moves, row = self._agent.decide(boards, slots, random)
        row["starts"] = starts = self._decisions[slots] % self._stretch == 0
        row["hidden"] = nested.apply(lambda h: h[starts].numpy(force=True), row["hidden"])
        times, moved = np.full(len(slots), len(self.rewards)), boards.acting.take(slots)
        self._rows.append(row | {"slots": slots, "times": times, "moved": moved})
        self._decisions[slots] += 1
        return moves

    def samples(self, played: Played) -> Samples | None:
        if not self._rows:
            return None
        rows = nested.join(np.concatenate, self._rows)
        self._rows.clear()
        order = np.argsort(rows["slots"], kind="stable")
        order = order[~np.isnan(played.outcomes.take(rows["slots"][order]))]
        if not len(order):
            return None
        place_of_state = np.cumsum(rows["starts"]) - 1
        hidden = nested.take(rows.pop("hidden"), place_of_state[order[rows["starts"][order]]])
        rows = nested.take(rows, order)
        slots, times = rows.pop("slots"), rows.pop("times")
        last = np.append(slots[1:] != slots[:-1], True)
        discounts = np.where(last, 0, self._gamma ** np.diff(times, append=0).clip(0))
        to_come = self._rewards_to_come(slots, times)
        return Samples(
            **rows,
            last=last,
            outcomes=played.outcomes.take(slots).astype(np.float32),
            rewards=(to_come - discounts * np.append(to_come[1:], 0)).astype(np.float32),
            discounts=discounts.astype(np.float32),
            progress=(times / played.steps[slots // played.outcomes.shape[1]]).astype(np.float32),
            hidden=hidden,
        )

    def _rewards_to_come(self, slots: Array, times: Array) -> Array:
        if self.rewards[0] is None:
            return np.zeros(len(slots))
        totals = np.array(self.rewards, float).reshape(len(self.rewards), -1)
        if not np.isfinite(totals).all():
            raise ValueError("reward() must give finite numbers")
        for time in range(len(totals) - 2, -1, -1):
            totals[time] += self._gamma * totals[time + 1]
        return totals[times, slots]
