"""The Learner for play with search: the net learns to say at once what the search found."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from numpy.random import Generator

from .. import nets
from ..agents import NetAgent
from ..common import nested
from ..config import Config, tuning
from . import LOSSES, Progress, descend, new_optimiser, set_rate
from .policy_gradient import Experience
from .targets import targets


class SearchLearner:
    def __init__(self, agent: NetAgent, config: Config) -> None:
        self.net, self._game, self._device = agent.net, agent.game, agent.device
        self._config = config
        self.optimiser = new_optimiser(self.net, config.learning_rate, self._device)

    def learn(self, data: Experience, random: Generator, go_on: Callable[[], bool]) -> Progress:
        rate = set_rate(self.optimiser, self._config, data.samples_before)
        totals, updates = torch.zeros(len(LOSSES), device=self._device), 0
        self.net.train()
        for batch in self._batches(data, random):
            seen, legal, improved, values = nets.as_tensors(batch, self._device)
            outputs = nets.call(self.net, seen, None, self._game.scale)
            logs = nets.log_policy(outputs["policy"], legal)
            policy_loss = -(improved * logs).sum(1).mean()
            value_loss = torch.nn.functional.mse_loss(outputs["value"], values)
            descend(self.optimiser, policy_loss + value_loss)
            with torch.no_grad():
                totals += torch.stack([policy_loss, value_loss, -(logs.exp() * logs).sum(1).mean()])
            updates += 1
            if not go_on():
                break
        means = dict(zip(LOSSES, (totals / updates).tolist(), strict=True))
        return Progress(updates, means | {"learning_rate": rate})

    def _batches(self, data: Experience, random: Generator) -> Iterator[tuple[Any, ...]]:
        """Each time that a sample comes up, it is in the next of the game's symmetries."""
        samples, config, symmetries = data.samples, self._config, self._game.symmetries
        assert config.batch_size is not None
        # V-trace keeps the random moves of an opening out of the values before them.
        ratios = np.minimum(samples.policy / samples.behaviour, 1)
        ends = samples.outcomes * samples.last, (~samples.last).astype(np.float32)
        values = targets("VTRACE", samples.values["value"], *ends, ratios, config.td_lambda)[0]
        count, columns = (
            len(values),
            (samples.observations, samples.legal, samples.improved, values),
        )
        forms = random.integers(1 + len(symmetries), size=count)
        for _ in range(config.passes * tuning.SEARCH_REUSE):
            forms = (forms + 1) % (1 + len(symmetries))
            batches = max(1, round(count / config.batch_size))
            for rows in np.array_split(random.permutation(count), batches):
                seen, legal, improved, _ = batch = nested.take(columns, rows)
                for form, (turn, order) in enumerate(symmetries, 1):
                    own = np.flatnonzero(forms[rows] == form)
                    turned = (
                        turn(nested.take(seen, own)),
                        legal[own][:, order],
                        improved[own][:, order],
                    )
                    nested.apply(
                        lambda old, new, own=own: old.__setitem__(own, new), batch[:3], turned
                    )
                yield batch
