"""The Learner that copies the moves of replays."""

from collections.abc import Callable

import numpy as np
import torch
from torch.nn.functional import mse_loss

from .. import nets
from ..agents import NetAgent
from ..common import Array, nested
from ..config.tuning import IMITATION_BATCH, IMITATION_VALUE_DIVISOR
from ..games import Demonstrations
from . import Progress


class ImitationLearner:
    def __init__(self, agent: NetAgent, rate: float) -> None:
        self.net, self._scale, self._device = agent.net, agent.game.scale, agent.device
        self.optimiser: torch.optim.Optimizer = torch.optim.Adam(self.net.parameters(), rate)

    def learn(
        self, data: Demonstrations, random: np.random.Generator, go_on: Callable[[], bool]
    ) -> Progress:
        """One pass."""
        if not data.imitated.any():
            raise ValueError("the replays hold no move of a winner")
        self.net.train()
        count, updates = len(data.actions), 0
        for rows in np.array_split(random.permutation(count), -(-count // IMITATION_BATCH)):
            if not go_on():
                break
            loss = self._loss(nested.take(data, rows))
            if not loss.isfinite():
                raise ValueError("the loss is NaN or infinite: try a lower learning_rate")
            self.optimiser.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            self.optimiser.step()
            updates += 1
        return Progress(updates, {})

    def _loss(self, data: Demonstrations) -> torch.Tensor:
        batch = nets.as_tensors(data, self._device)
        outputs = nets.call(self.net, batch.observations, None, self._scale)
        logs = nets.log_policy(outputs["policy"], batch.legal)
        chosen = logs.gather(1, batch.actions[:, None])[batch.imitated]
        loss = -chosen.sum() / max(len(chosen), 1)
        if "value" in outputs:
            loss += mse_loss(outputs["value"], batch.outcomes) / IMITATION_VALUE_DIVISOR
        return loss

    @torch.no_grad()
    def hits(self, data: Demonstrations) -> Array:
        """For each imitated move, whether it is the net's best."""
        batch = nets.as_tensors(data, self._device)
        logits = nets.call(self.net.eval(), batch.observations, None, self._scale)["policy"]
        best = nets.log_policy(logits, batch.legal).argmax(1)
        return (best == batch.actions)[batch.imitated].numpy(force=True)
