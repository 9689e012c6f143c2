"""A run in memory while it trains: how it starts or resumes, and when it is saved."""

import copy
import os
import warnings
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ...trace import now
from ..agents import AgentFactory, short_names
from ..config import Config, as_json, settings
from ..league.pool import Pool
from ..learning import Learner, restore_optimiser
from ..learning.policy_gradient import Experience, PolicyGradientLearner
from ..learning.search_targets import SearchLearner
from ..nets import weights
from ..playing.conformance import check_net
from . import files
from .run import Run

_SAVE_SECONDS = 30
_MAY_CHANGE = ("epochs", "eval_every", "eval_games", "save_every")


class TrainingState:
    def __init__(self, folder: Path, config: Config, factory: AgentFactory) -> None:
        config = settings.completed(config, factory.game.defaults)
        config = settings.with_full_paths(config, os.path.abspath)  # to resume from any folder
        self.folder, self.config, self.factory = folder, config, factory
        self.agent = factory.new_agent(config.seed)
        if factory.game.seats == 1 and (config.exploiters or config.choice == "nash"):
            raise ValueError(f"a league needs two seats, and {factory.game.name} has one")
        kind = SearchLearner if config.simulations else PolicyGradientLearner
        self.learner: Learner[Experience] = kind(self.agent, config)
        self.exploiters: list[Learner[Experience]] = [
            kind(factory.new_agent(config.seed), config) for _ in range(config.exploiters or 0)
        ]
        self.opponents, self.eval_opponents = (
            dict(zip(short_names(list(sources)), sources.values(), strict=True))
            for sources in files.opponent_sources(folder, config)
        )
        self.pool = Pool(config, self.opponents)
        self.has_advanced = False
        """Whether an epoch has ended since the run was opened."""
        self._unsaved_rows: list[dict[str, Any]] = []
        self._saved_at = now()

    def open(self, until: ExitStack) -> None:
        """Locks the folder, and starts a run or resumes one. If it cannot start, writes nothing."""
        misfits = None if self._has_begun() else self._prepare()
        files.lock(self.folder, until)
        # Asked again, as another process may have begun a run before we had the lock.
        if misfits is None or self._has_begun():
            return self._resume()
        for sources in files.opponent_sources(self.folder, self.config):
            for name, source in sources.items():
                if source != name:
                    Path(source).parent.mkdir(exist_ok=True)
                    weights.save(weights.read(name), source)
        files.write_settings(self.folder, self.config, misfits)
        self.save(model=False)

    def _has_begun(self) -> bool:
        """A kill can come between the writing of the two files."""
        return (self.folder / files.SETTINGS).exists() and (self.folder / files.CHECKPOINT).exists()

    def _prepare(self) -> files.Misfits:
        """Checks a new run's inputs and loads its warm start."""
        config, net, misfits = self.config, self.agent.net, {}
        as_json(config)  # raises if the settings cannot be stored
        files.refuse_to_overwrite(self.folder, config.first_epoch)
        for name in *(config.opponents or ()), *(config.eval_opponents or ()):
            self.factory.agent(name)
        if config.warm_start and (misfits := weights.warm_start(net, config.warm_start)):
            note = f"warm start from {Path(config.warm_start).name}: {weights.describe(misfits)}"
            warnings.warn(note, stacklevel=4)  # the caller of train
        self.restart_exploiters()
        self._take_checkpoint(config.first_epoch, files.Counts())
        check_net(self.agent, config.seed)
        if config.simulations:
            check_net(self.factory.searching(self.agent, 1), config.seed)
        return misfits

    def _resume(self) -> None:
        before = Run(self.folder)
        old, new = as_json(before.config), as_json(self.config)
        if changed := [name for name in new if new[name] != old[name] and name not in _MAY_CHANGE]:
            listed = ", ".join(f"{name} is {old[name]!r}, not {new[name]!r}" for name in changed)
            raise ValueError(
                f"{self.folder}: holds a run whose {listed}. To change that, start a run in "
                "another folder with this one's models/latest.pth as its warm start"
            )
        saved = files.read_checkpoint(self.folder)
        if found := weights.mismatches(self.agent.net, saved.weights):
            advice = f"pass it as net=. {weights.describe(found, 3)}"
            raise ValueError(f"{self.folder}: was trained with another net; {advice}")
        files.finish_save(self.folder, saved)
        self.learner.net.load_state_dict(saved.weights)
        restore_optimiser(self.learner.optimiser, saved.optimiser)
        for exploiter, its in zip(self.exploiters, saved.exploiters, strict=True):
            exploiter.net.load_state_dict(its["weights"])
            restore_optimiser(exploiter.optimiser, its["optimiser"])
        self.pool.restore(saved.pool)
        self._take_checkpoint(saved.epoch, saved.counts)
        if old != new:
            files.write_settings(self.folder, self.config, before.warm_start)

    def _take_checkpoint(self, epoch: int, counts: files.Counts) -> None:
        """A copy, so that it stays whole whatever interrupts the next epoch."""
        own, *exploiters = map(_copy_of, [self.learner, *self.exploiters])
        parts = self.config.seed, epoch, counts, own["weights"], own["optimiser"], self.pool.state()
        self.checkpoint = files.Checkpoint(*parts, exploiters=exploiters)

    def restart_exploiters(self) -> None:
        """From the learner's weights, so that they look for its weaknesses of today."""
        for exploiter in self.exploiters:
            exploiter.net.load_state_dict(self.learner.net.state_dict())
            exploiter.optimiser.state.clear()

    def end_epoch(self, epoch: int, counts: files.Counts, row: dict[str, Any]) -> None:
        model = self.pool.is_due(epoch) or epoch % self.config.save_every == 0
        self._unsaved_rows.append(row)
        self._take_checkpoint(epoch, counts)
        self.has_advanced = True
        if model or now() - self._saved_at > _SAVE_SECONDS:
            self.save(model)

    def save(self, model: bool) -> None:
        rows = [row for row in self._unsaved_rows if row["epoch"] <= self.checkpoint.epoch]
        files.save(self.folder, self.checkpoint, rows, model)
        self._unsaved_rows, self._saved_at = [], now()

    def finish(self) -> None:
        """Saves the last whole epoch, also after an error, and also in the middle of a save."""
        if self.has_advanced:
            saved = files.read_checkpoint(self.folder)
            files.finish_save(self.folder, saved)
            self._unsaved_rows = [row for row in self._unsaved_rows if row["epoch"] > saved.epoch]
            if self._unsaved_rows or not saved.model:
                self.save(model=True)


def _copy_of(learner: Learner[Experience]) -> dict[str, Any]:
    optimiser = copy.deepcopy(learner.optimiser.state_dict())
    return {"weights": weights.copy_of(learner.net), "optimiser": optimiser}
