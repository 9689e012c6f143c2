"""The training loop: draw opponents, play, learn, evaluate, save."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..agents.net import NetAgent
from ..common import raise_if_interrupted
from ..common.clock import Clock
from ..common.seeds import DRAWING, EVALUATING, LEARNING, seeded
from ..config import is_weights_file
from ..league.pool import snapshot_name
from ..learning.base import Progress
from ..learning.policy_gradient import Experience
from ..nets import weights
from ..playing.actors import Actor, Job, JobResult, Opponent
from ..playing.matches import Matches
from ..playing.ranks import RemoteActors
from ..playing.scores import Score
from . import files
from .state import TrainingState


class OutOfTime(Exception):
    pass


class TrainingLoop:
    def __init__(self, state: TrainingState, actors: Actor | RemoteActors, clock: Clock) -> None:
        self._state, self._config, self._actors, self._clock = state, state.config, actors, clock

    def run(
        self,
        budgets: Mapping[str, int],
        on_epoch: Callable[[dict[str, Any], dict[str, Score]], object],
    ) -> str:
        """Gives the name of the budget that was used up, or raises OutOfTime."""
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

            scores = {}
            if is_evaluated := config.eval_games and epoch % config.eval_every == 0:
                clock.enter("evaluating")
                scores = self._evaluate(epoch)

            clock.enter("saving")
            samples, updates = before.samples + samples, before.updates + progress.updates
            counts = files.Counts(games, steps, samples, updates, earlier_seconds + clock.seconds)
            row = {"epoch": epoch, **counts._asdict(), **progress.metrics, "win_rates": win_rates}
            row |= _as_metrics(scores) if is_evaluated else {}
            row["seconds"] = row.pop("seconds")  # the last column
            state.end_epoch(epoch, counts, row)

            clock.enter(None)
            on_epoch(copy.deepcopy(row), scores)
            self._tick()
        return used_up

    def _tick(self) -> bool:
        """Called after every step and update, to pause at the gate and to check the time.

        When time is up, the unfinished epoch is dropped. A call's first epoch is only cut short,
        so that every call makes progress.
        """
        raise_if_interrupted()
        if not (in_time := self._clock.in_time()) and self._state.has_advanced:
            raise OutOfTime
        return in_time

    def _draw_job(self, epoch: int) -> Job:
        state, random = self._state, np.random.default_rng([self._config.seed, epoch, DRAWING])
        sources = state.opponents | {
            snapshot_name(past): str(files.model_path(state.folder, past))
            for past in state.pool.snapshots
        }
        opponents = []
        for name, chance in state.pool.draw(random).items():
            loaded = weights.read(sources[name]) if is_weights_file(sources[name]) else None
            opponents.append(Opponent(name, chance, sources[name], loaded))
        return Job(epoch, state.checkpoint.weights, opponents)

    def _learn(self, job: Job, result: JobResult) -> tuple[int, Progress]:
        """Also gives the number of moves that were learned from."""
        if result.samples is None:
            raise ValueError(
                f"the learner made no move in epoch {job.epoch}. A game is discarded when "
                "reset() or step() gives a true value"
            )
        checkpoint = self._state.checkpoint
        stale = job.weights is not checkpoint.weights
        experience = Experience(result.samples, checkpoint.counts.samples, stale)
        with seeded(self._config.seed, job.epoch, LEARNING) as random:
            progress = self._state.learner.learn(experience, random, self._tick)
        return int(result.samples.moved.sum()), progress

    def _update_pool(self, job: Job, result: JobResult) -> dict[str, float]:
        """Gives the learner's win rate in this epoch against each opponent that it met."""
        win_rates = {}
        for number, opponent in enumerate(job.opponents, 1):
            if comparisons := float(result.comparisons[0, number]):
                won = float(result.won[0, number])
                staked = won + float(result.won[number, 0])
                self._state.pool.record(opponent.name, won, comparisons, staked / comparisons)
                win_rates[opponent.name] = won / staked
        return win_rates

    def _evaluate(self, epoch: int) -> dict[str, Score]:
        factory, opponents = self._state.factory, self._state.eval_opponents
        agent = NetAgent(factory.game, self._state.learner.net, factory.device)
        with seeded(self._config.seed, epoch, EVALUATING) as random:
            matches = Matches(factory.game, self._config.eval_games, True, random, self._tick)
            return {name: matches.score(agent, factory.agent(at)) for name, at in opponents.items()}


def _used_up(budgets: Mapping[str, int], checkpoint: files.Checkpoint) -> str | None:
    used = checkpoint.counts._asdict() | {"epochs": checkpoint.epoch}
    return next((name for name, most in budgets.items() if used[name] >= most), None)


def _as_metrics(scores: dict[str, Score]) -> dict[str, Any]:
    return {
        "evaluation": {name: one._asdict() for name, one in scores.items()},
        "outcomes": {name: one.outcome._asdict() for name, one in scores.items() if one.outcome},
        "independent": {name: one.independent for name, one in scores.items()},
    }
