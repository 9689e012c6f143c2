"""The learner's loop: draw opponents, play, learn, evaluate, save."""

import copy
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ..trace import now
from . import nested, run, weights
from .actors import DRAWING, EVALUATING, LEARNING, Actor, Harvest, Job, Opponent, RemoteActors
from .agents import NetAgent, NetSource, Stable, is_weights_file, new_net, short_names
from .clock import Clock
from .config import Config
from .evaluation import score
from .interrupts import raise_if_interrupted
from .learner import Learner
from .pool import Pool, snapshot_name
from .scores import Score
from .seeds import seeded

COUNTS = ("games", "steps", "samples", "updates", "seconds")
_SAVE_SECONDS = 30


class OutOfTime(Exception):
    pass


class Trainer:
    def __init__(
        self, folder: Path, config: Config, stable: Stable, net: NetSource, clock: Clock
    ) -> None:
        self.folder, self.config, self.stable, self.clock = folder, config, stable, clock
        self.learner = Learner(
            new_net(stable.game, net, config.seed), config, stable.game.scale, stable.device
        )
        self._fixed = self._sources(config.opponents, "opponent")
        self._judges = self._sources(config.eval_opponents, "eval")
        self.pool = Pool(config, list(self._fixed))
        self._rows: list[dict[str, Any]] = []
        self._epochs_made = 0
        self._saved_at = now()
        self.state = self._state(config.first_epoch, dict.fromkeys(COUNTS, 0))
        """As of the last whole epoch, whatever has interrupted the next."""

    def _sources(self, given: Any, role: str) -> dict[str, tuple[str, str]]:
        """By name: where an opponent came from, and where the run finds it."""
        return {
            name: (source, str(run.kept_path(self.folder, role, number)))
            if is_weights_file(source)
            else (source, source)
            for number, (name, source) in enumerate(zip(short_names(given), given, strict=True), 1)
        }

    def prepare(self) -> dict[str, list[str]]:
        """Checks a new run's inputs and loads its warm start. Writes nothing."""
        for source, _ in *self._fixed.values(), *self._judges.values():
            self.stable.agent(source)
        found = {}
        if self.config.warm_start:
            found = weights.warm_start(self.learner.net, self.config.warm_start)
            self.state = self._state(self.config.first_epoch, self.state["counts"])
        if found:
            name = Path(self.config.warm_start or "").name
            warnings.warn(f"warm start from {name}: {weights.describe(found)}", stacklevel=4)
        self._try_the_net()
        return found

    def _try_the_net(self) -> None:
        """One move shows whether the net and the game agree."""
        game = self.stable.game
        agent = NetAgent(game, self.learner.net, self.stable.device)
        with seeded(self.config.seed) as random:
            boards = game.start(np.ones((2, game.seats), bool), random)
            if not len(slots := np.flatnonzero(boards.acting)):
                return
            agent.sit(slots)
            shapes = nested.apply(lambda leaf: list(leaf.shape), game.observe(boards, slots)[0])
            try:
                agent.decide(boards, slots, np.ones(len(slots), bool), np.zeros(len(slots)))
            except (RuntimeError, TypeError) as error:
                raise ValueError(
                    f"the net cannot take a batch of {game.name}, of the shape {shapes}, "
                    f"as forward(x, hidden): {error}"
                ) from error

    def create(self, warm_start: dict[str, list[str]]) -> None:
        for source, kept in *self._fixed.values(), *self._judges.values():
            if source != kept:
                Path(kept).parent.mkdir(exist_ok=True)
                weights.save(weights.read(source), kept)
        run.write_settings(self.folder, self.config, warm_start)
        self.save(model=False)

    def resume(self) -> None:
        state = run.read_checkpoint(self.folder)
        if found := weights.mismatches(self.learner.net, state["weights"]):
            raise ValueError(
                f"{self.folder}: was trained with another net; pass it as net=. "
                + weights.describe(found, 3)
            )
        run.finish_save(self.folder, state)
        self.learner.net.load_state_dict(state["weights"])
        self.learner.restore_optimiser(state["optimiser"])
        self.pool.restore(state["pool"])
        self.state = self._state(state["epoch"], state["counts"])

    def _state(self, epoch: int, counts: dict[str, float]) -> dict[str, Any]:
        # The seed and the epoch are the whole random state: every stream is derived from them.
        return {
            "seed": self.config.seed,
            "epoch": epoch,
            "counts": counts,
            "weights": weights.copy_of(self.learner.net),
            "optimiser": copy.deepcopy(self.learner.optimiser.state_dict()),
            "pool": self.pool.state(),
        }

    def save(self, model: bool) -> None:
        rows = [row for row in self._rows if row["epoch"] <= self.state["epoch"]]
        run.save(self.folder, self.state, rows, model)
        self._rows, self._saved_at = [], now()

    def train(
        self,
        remote: RemoteActors | None,
        spent: Callable[[dict[str, Any]], str | None],
        on_epoch: Callable[[dict[str, Any], dict[str, Score]], object],
    ) -> str:
        """Gives the reason for stopping: that of `spent`, unless the time runs out first."""
        actor, ahead = Actor(self.config, self.stable), None
        seconds_before = self.state["counts"]["seconds"]
        while not (reason := spent(self.state)):
            epoch = self.state["epoch"] + 1
            job, stale = ahead or self._job(epoch), ahead is not None
            if remote is None:
                self.clock.enter("playing")
                harvests = [actor.work(job, self._tick)]
            else:
                self.clock.enter("waiting")
                if not stale:
                    remote.submit(job)
                harvests = remote.collect(self._tick)
                self.clock.enter("sending")
                remote.submit(ahead := self._job(epoch + 1))
                for span in (span for harvest in harvests for span in harvest.spans):
                    self.clock.trace.add(*span)
            row = self._learn(job, harvests, stale)
            del harvests
            scores = {}
            if self.config.eval_games and epoch % self.config.eval_every == 0:
                scores = self._evaluate(epoch)
                row |= _as_metrics(scores)
            row["seconds"] = seconds_before + self.clock.seconds
            self._end_epoch(row)
            self.clock.enter(None)
            on_epoch(copy.deepcopy(row), scores)
            self._tick()
        return reason

    def _tick(self) -> bool:
        """Out of time, the epoch in hand is dropped. The first is cut short, so as to progress."""
        raise_if_interrupted()
        if not (in_time := self.clock.in_time()) and self._epochs_made:
            raise OutOfTime
        return in_time

    def _job(self, epoch: int) -> Job:
        sources = {name: kept for name, (_, kept) in self._fixed.items()}
        for past in self.pool.snapshots:
            sources[snapshot_name(past)] = str(run.model_path(self.folder, past))
        opponents = []
        for name, chance in self.pool.draw(
            np.random.default_rng([self.config.seed, epoch, DRAWING])
        ).items():
            state = weights.read(sources[name]) if is_weights_file(sources[name]) else None
            opponents.append(Opponent(name, chance, sources[name], state))
        return Job(epoch, self.state["weights"], opponents)

    def _learn(self, job: Job, harvests: list[Harvest], stale: bool) -> dict[str, Any]:
        self.clock.enter("learning")
        parts = [harvest.samples for harvest in harvests if harvest.samples is not None]
        if not parts:
            raise ValueError(
                f"the learner made no move in epoch {job.epoch}. A game is discarded when "
                "reset() or step() gives a true value"
            )
        samples = parts[0] if len(parts) == 1 else nested.join(np.concatenate, parts)
        before = self.state["counts"]
        with seeded(self.config.seed, job.epoch, LEARNING) as random:
            losses = self.learner.learn(samples, before["samples"], stale, random, self._tick)
        won, win_rates = sum((harvest.won for harvest in harvests), np.zeros(1)), {}
        for number, opponent in enumerate(job.opponents, 1):
            if comparisons := float(sum(harvest.comparisons[0, number] for harvest in harvests)):
                wins, staked = float(won[0, number]), float(won[0, number] + won[number, 0])
                self.pool.record(opponent.name, wins, comparisons, staked / comparisons)
                win_rates[opponent.name] = wins / staked
        added = {
            "games": sum(harvest.games for harvest in harvests),
            "steps": sum(harvest.steps for harvest in harvests),
            "samples": int(samples.moved.sum()),
            "updates": losses.pop("updates"),
        }
        counts = {name: before[name] + more for name, more in added.items()}
        return {"epoch": job.epoch, **counts, **losses, "win_rates": win_rates}

    def _evaluate(self, epoch: int) -> dict[str, Score]:
        self.clock.enter("evaluating")
        game, games = self.stable.game, self.config.eval_games
        agent = NetAgent(game, self.learner.net, self.stable.device)
        with seeded(self.config.seed, epoch, EVALUATING) as random:
            return {
                name: score(game, agent, self.stable.agent(kept), games, True, random, self._tick)
                for name, (_, kept) in self._judges.items()
            }

    def _end_epoch(self, row: dict[str, Any]) -> None:
        self.clock.enter("saving")
        epoch = row["epoch"]
        model = self.pool.end_epoch(epoch) or epoch % self.config.save_every == 0
        self._rows.append(row)
        self.state = self._state(epoch, {name: row[name] for name in COUNTS})
        self._epochs_made += 1
        if model or now() - self._saved_at > _SAVE_SECONDS:
            self.save(model)

    def finish(self) -> None:
        """Saves the last whole epoch, also after an error, and also in the middle of a save."""
        self.clock.enter("saving")
        if self._epochs_made:
            saved = run.read_checkpoint(self.folder)
            run.finish_save(self.folder, saved)
            self._rows = [row for row in self._rows if row["epoch"] > saved["epoch"]]
            if self._rows or not saved["model"]:
                self.save(model=True)
        self.clock.enter(None)


def _as_metrics(scores: dict[str, Score]) -> dict[str, Any]:
    return {
        "evaluation": {name: one._asdict() for name, one in scores.items()},
        "outcomes": {name: one.outcome._asdict() for name, one in scores.items() if one.outcome},
        "independent": {name: one.independent for name, one in scores.items()},
    }
