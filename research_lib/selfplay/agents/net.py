"""A net as an Agent. It answers for all its slots in one batch."""

from typing import Any

import numpy as np
import torch
from numpy.random import Generator

from .. import nets
from ..common import Array, compiled, nested
from ..games import Boards, Game, moves_of


class NetAgent:
    watches = True

    def __init__(self, game: Game, net: torch.nn.Module, device: torch.device) -> None:
        """`game` is how this net sees the boards, which may differ from how its opponents do."""
        self.game, self.net, self.device = game, net.to(device), device

    def begin(self, slots: Array, best: Array) -> None:
        self.net.eval()
        self._own_slots, self._best = slots, best
        self._hidden = nets.first_hidden(self.net, len(slots), self.device)

    def act(self, boards: Boards, slots: Array, random: Generator) -> Array:
        return self.decide(boards, slots, random)[0]

    def decide(self, boards: Boards, slots: Array, random: Generator) -> tuple[Array, Any]:
        """The moves, and a dict of what led to them, whose keys are fields of `Samples`."""
        game, best, draws = self.game, self._best.take(slots), random.random(len(slots))
        observations, legal = game.observe(boards, slots)
        rows = None if self._hidden is None else np.searchsorted(self._own_slots, slots)
        before = nested.take(self._hidden, rows)
        with torch.no_grad():
            inputs = nets.as_tensors(observations, self.device)
            if game.scale is None:  # the net may change its arguments in place
                inputs = nested.apply(torch.clone, inputs)
            outputs = nets.call(self.net, inputs, nested.take(self._hidden, rows), game.scale)
            nested.apply(lambda h, new: h.__setitem__(rows, new), self._hidden, outputs["hidden"])
        logits = np.ascontiguousarray(outputs["policy"].float().numpy(force=True))
        width, needed = logits.shape[1], game.actions or legal.shape[1]
        if width < needed or width != (game.actions or width) or len(logits) != len(slots):
            wanted = f"{game.name} needs [{len(slots)}, {needed}]"
            raise ValueError(f"the net's policy has the shape {list(logits.shape)}, but {wanted}")
        if width > legal.shape[1]:
            legal = np.pad(legal, [(0, 0), (0, width - legal.shape[1])])
        actions, policy = _choose(logits, legal, best, draws)
        if not (policy > 0).all():
            raise ValueError("the net gave NaN or infinity: try a lower learning_rate")
        values = {k: outputs[k].float().numpy(force=True) for k in outputs.keys() & nets.HEADS}
        moves = moves_of(game, boards, slots, actions)
        behaviour = np.where(best, np.float32(1), policy)
        record = {"observations": observations, "legal": legal, "actions": actions}
        record |= {"policy": policy, "behaviour": behaviour, "values": values, "hidden": before}
        return moves, record


@compiled
def _choose(logits: Array, legal: Array, best: Array, draws: Array) -> tuple[Array, Array]:
    """A legal action for each row and its probability. `draws` are uniform from 0 to 1."""
    actions, probabilities = np.zeros(len(logits), np.int64), np.zeros(len(logits), np.float32)
    odds = np.zeros(logits.shape[1])
    for row in range(len(logits)):
        top = -1
        for action in range(len(odds)):
            if legal[row, action] and (top < 0 or logits[row, action] > logits[row, top]):
                top = action
        for action in range(len(odds)):
            gap = logits[row, action] - logits[row, top]
            odds[action] = np.exp(gap) if legal[row, action] else 0
        total, chosen = odds.sum(), top
        if not best[row]:
            left = draws[row] * total
            for action in range(len(odds)):
                left -= odds[action]
                if left < 0:
                    chosen = action
                    break
        actions[row], probabilities[row] = chosen, odds[chosen] / total
    return actions, probabilities
