"""What a run has in memory while it trains, and when that is saved."""

import copy
from pathlib import Path
from typing import Any

from ...trace import now
from ..agents.factory import AgentFactory, short_names
from ..config import Config
from ..league.pool import Pool
from ..learning.base import Learner, restore_optimiser
from ..learning.policy_gradient import Experience
from ..nets import weights
from . import files
from .files import Checkpoint, Counts

_SAVE_SECONDS = 30


class TrainingState:
    def __init__(
        self, folder: Path, config: Config, factory: AgentFactory, learner: Learner[Experience]
    ) -> None:
        self.folder, self.config, self.factory, self.learner = folder, config, factory, learner
        self.opponents, self.eval_opponents = (
            dict(zip(short_names(list(sources)), sources.values(), strict=True))
            for sources in files.opponent_sources(folder, config)
        )
        self.pool = Pool(config, list(self.opponents))
        self.has_advanced = False
        """Whether an epoch has ended since the run was opened."""
        self._unsaved_rows: list[dict[str, Any]] = []
        self._saved_at = now()
        self.take_checkpoint(config.first_epoch, Counts())

    def take_checkpoint(self, epoch: int, counts: Counts) -> None:
        """A copy, so that it stays whole whatever interrupts the next epoch."""
        net = weights.copy_of(self.learner.net)
        optimiser = copy.deepcopy(self.learner.optimiser.state_dict())
        pool = self.pool.state()
        self.checkpoint = Checkpoint(self.config.seed, epoch, counts, net, optimiser, pool)

    def resume(self) -> None:
        saved = files.read_checkpoint(self.folder)
        if found := weights.mismatches(self.learner.net, saved.weights):
            raise ValueError(
                f"{self.folder}: was trained with another net; pass it as net=. "
                + weights.describe(found, 3)
            )
        files.finish_save(self.folder, saved)
        self.learner.net.load_state_dict(saved.weights)
        restore_optimiser(self.learner.optimiser, saved.optimiser)
        self.pool.restore(saved.pool)
        self.take_checkpoint(saved.epoch, saved.counts)

    def end_epoch(self, epoch: int, counts: Counts, row: dict[str, Any]) -> None:
        model = self.pool.end_epoch(epoch) or epoch % self.config.save_every == 0
        self._unsaved_rows.append(row)
        self.take_checkpoint(epoch, counts)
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
