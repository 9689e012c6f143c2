"""The Learner for self-play: PPO, or HandyRL's targets, on one epoch's samples."""

import warnings
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from .. import nets
from ..agents import NetAgent
from ..common import Array, nested
from ..config import Config, tuning
from ..playing.actors import Samples
from . import LOSSES, Progress, descend, new_optimiser, set_rate
from .targets import targets

_Arrays = dict[str, Array]


class Experience(NamedTuple):
    samples: Samples
    samples_before: int
    """How many the run has learned from already."""
    stale: bool
    """Whether older weights played them."""


class _Batch(NamedTuple):
    rows: Array
    """[row], or for a recurrent net [time, stretch]. A short stretch repeats its last row."""
    real: Array | None = None
    """False for those repeats."""
    stretches: Array | None = None


class PolicyGradientLearner:
    def __init__(self, agent: NetAgent, config: Config) -> None:
        self.net, self.scale, self.device = agent.net, agent.game.scale, agent.device
        self.config = config
        self.optimiser = new_optimiser(self.net, config.learning_rate, self.device)

    def learn(self, data: Experience, random: Generator, go_on: Callable[[], bool]) -> Progress:
        samples, samples_before, stale = data
        rate = set_rate(self.optimiser, self.config, samples_before)
        _warn_of_a_capped_value(samples)
        totals, updates = torch.zeros(len(LOSSES), device=self.device), 0
        for batch, wanted in self._batches_and_targets(samples, stale, random):
            self.net.train()
            rows, outputs = self._forward(samples, batch)
            given = nets.as_tensors(nested.take(wanted, rows), self.device)
            loss, parts = self._loss(outputs, given)
            descend(self.optimiser, loss)
            totals += parts
            updates += 1
            if not go_on():
                break
        means = dict(zip(LOSSES, (totals / updates).tolist(), strict=True))
        return Progress(updates, means | {"learning_rate": rate})

    def _batches_and_targets(
        self, samples: Samples, stale: bool, random: Generator
    ) -> Iterator[tuple[_Batch, _Arrays]]:
        vtrace = "VTRACE" in (self.config.policy_target, self.config.value_target)
        for number in range(self.config.passes):
            if vtrace and (stale or number):  # V-trace's ratios need the current policy
                wanted = self._targets(samples, *self._predict(samples, random))
            elif number == 0:
                wanted = self._targets(samples, samples.policy, samples.values)
            for batch in self._batches(samples, random):
                yield batch, wanted

    def _targets(self, samples: Samples, policy: Array, values: _Arrays) -> _Arrays:
        config, zeros = self.config, np.zeros_like(samples.outcomes)
        ratios = np.where(samples.moved, np.minimum(policy / samples.behaviour, 1), 1)
        # As in HandyRL, `value` predicts the outcome, undiscounted, and `return` the rewards.
        streams = {
            "value": (samples.outcomes * samples.last, (~samples.last).astype(np.float32)),
            "return": (samples.rewards, samples.discounts),
        }
        wanted, advantages = {}, zeros
        for head, stream in streams.items():
            given = values.get(head, zeros), *stream, ratios, config.td_lambda
            kind = config.policy_target if head in values else "MC"
            advantages = advantages + targets(kind, *given)[1]
            if head in values:
                wanted[head] = targets(config.value_target, *given)[0]
        if config.policy_target == "PPO" and samples.moved.sum() > 1:
            moves = advantages[samples.moved]
            advantages = (advantages - moves.mean()) / (moves.std() + np.float32(1e-6))
        assert config.entropy is not None
        return wanted | {
            "legal": samples.legal,
            "actions": samples.actions[:, None],
            "advantages": advantages * samples.moved,
            "moved": samples.moved,
            "policy": samples.policy,
            "behaviour": samples.behaviour,
            "bonus": config.entropy * (1 - samples.progress * (1 - config.entropy_decay)),
        }

    def _loss(self, outputs: dict[str, Tensor], given: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        logs = nets.log_policy(outputs["policy"], given["legal"])
        chosen, advantages = logs.gather(1, given["actions"])[:, 0], given["advantages"]
        if self.config.policy_target == "PPO":
            # The last factor corrects for moves that were taken as the best, and not sampled.
            change = (chosen - given["policy"].log()).exp()
            clipped = change.clamp(1 - tuning.PPO_CLIP, 1 + tuning.PPO_CLIP)
            gain = torch.minimum(change * advantages, clipped * advantages)
            gain = gain * (given["policy"] / given["behaviour"])
        else:
            gain = (chosen.detach().exp() / given["behaviour"]).clamp(max=1) * chosen * advantages
        entropy = -(logs.exp() * logs).sum(1) * given["moved"]
        value_loss = torch.zeros((), device=self.device)
        if "value" in outputs:
            value_loss += nn.functional.mse_loss(outputs["value"], given["value"]) / 2
        if "return" in outputs:
            value_loss += nn.functional.smooth_l1_loss(outputs["return"], given["return"])
        loss = value_loss - (gain + given["bonus"] * entropy).mean()
        with torch.no_grad():
            return loss, torch.stack([-gain.mean(), value_loss, entropy.mean()])

    def _batches(self, samples: Samples, random: Generator) -> Iterator[_Batch]:
        assert self.config.batch_size is not None
        total = len(samples.actions)
        count = max(1, round(total / self.config.batch_size))
        if samples.hidden is None:
            yield from map(_Batch, np.array_split(random.permutation(total), count))
            return
        firsts = np.flatnonzero(samples.starts)
        lengths = np.diff(firsts, append=total)
        for picked in np.array_split(random.permutation(len(firsts)), min(count, len(firsts))):
            times = np.arange(lengths[picked].max())[:, None]
            rows = firsts[picked] + np.minimum(times, lengths[picked] - 1)
            yield _Batch(rows, (times < lengths[picked]).ravel(), picked)

    def _forward(self, samples: Samples, batch: _Batch) -> tuple[Array, dict[str, Tensor]]:
        hidden = nets.as_tensors(nested.take(samples.hidden, batch.stretches), self.device)
        steps = []
        for rows in np.atleast_2d(batch.rows):
            seen = nets.as_tensors(nested.take(samples.observations, rows), self.device)
            steps.append(nets.call(self.net, seen, hidden, self.scale))
            hidden = steps[-1].pop("hidden")
        if batch.real is None:
            return batch.rows, steps[0]
        return nested.take((batch.rows.ravel(), nested.join(torch.cat, steps)), batch.real)

    @torch.no_grad()
    def _predict(self, samples: Samples, random: Generator) -> tuple[Array, _Arrays]:
        self.net.eval()
        policy, values = np.empty_like(samples.policy), nested.apply(np.empty_like, samples.values)
        for batch in self._batches(samples, random):
            rows, outputs = self._forward(samples, batch)
            legal = torch.as_tensor(samples.legal[rows], device=self.device)
            chances = nets.log_policy(outputs["policy"], legal).exp().numpy(force=True)
            policy[rows] = chances[np.arange(len(rows)), samples.actions[rows]]
            for head in values:
                values[head][rows] = outputs[head].numpy(force=True)
        return policy, values


def _warn_of_a_capped_value(samples: Samples) -> None:
    """Targets are built on the net's values, so their cap would cut large stakes down."""
    values = samples.values.get("value")
    if values is not None and 0.99 < abs(values).max() <= 1 < abs(samples.outcomes).max() - 1e-3:
        warnings.warn(
            "the net's value seems to stop at 1, as tanh does, but the game's outcomes go further, "
            "so large stakes count for too little: divide the outcomes by the largest possible",
            stacklevel=6,  # the caller of train
        )
