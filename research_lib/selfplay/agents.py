"""Who can take a seat: a script, or a net that serves all its seats in one batch."""

import copy
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from . import nested, nets, weights
from .config import is_file_name
from .games.base import Array, Boards, Game, Script
from .jit import compiled
from .seeds import seeded

NetSource = nn.Module | Callable[[], nn.Module] | None


class Decision(NamedTuple):
    observations: Any
    legal: Array
    actions: Array
    probabilities: Array
    """The net's probability of each action, which is not the chance of a best move."""
    values: dict[str, Array]
    hidden: Any
    """The state before the decision."""


class NetAgent:
    def __init__(self, view: Game, net: nn.Module, device: torch.device) -> None:
        self.view, self.net, self.device = view, net, device
        self._own_slots = np.zeros(0, int)
        self._hidden: Any = None

    def sit(self, slots: Array) -> None:
        self.net.eval()
        self._own_slots = slots
        self._hidden = nets.first_hidden(self.net, len(slots), self.device)

    def decide(self, boards: Boards, slots: Array, best: Array, draws: Array) -> Decision:
        observations, legal = self.view.observe(boards, slots)
        rows = None if self._hidden is None else np.searchsorted(self._own_slots, slots)
        before = nested.take(self._hidden, rows)
        with torch.no_grad():
            inputs = nets.as_tensors(observations, self.device)
            if self.view.scale is None:  # the net may change its arguments in place
                inputs = nested.apply(torch.clone, inputs)
            outputs = nets.call(self.net, inputs, nested.take(self._hidden, rows), self.view.scale)
            nested.apply(lambda h, new: h.__setitem__(rows, new), self._hidden, outputs["hidden"])
        logits = np.ascontiguousarray(outputs["policy"].float().numpy(force=True))
        width, needed = logits.shape[1], self.view.actions or legal.shape[1]
        if width < needed or width != (self.view.actions or width) or len(logits) != len(slots):
            raise ValueError(
                f"the net's policy has the shape {list(logits.shape)}, but {self.view.name} "
                f"needs [{len(slots)}, {needed}]"
            )
        if width > legal.shape[1]:
            legal = np.pad(legal, [(0, 0), (0, width - legal.shape[1])])
        actions, probabilities = _choose(logits, legal, best, draws)
        if not (probabilities > 0).all():
            raise ValueError("the net gave NaN or infinity: try a lower learning_rate")
        values = {k: outputs[k].float().numpy(force=True) for k in outputs.keys() & HEADS}
        return Decision(observations, legal, actions, probabilities, values, before)


HEADS = ("value", "return")
Agent = NetAgent | Script


@compiled
def _choose(logits: Array, legal: Array, best: Array, draws: Array) -> tuple[Array, Array]:
    actions, probabilities = np.zeros(len(logits), np.int64), np.zeros(len(logits), np.float32)
    odds = np.zeros(logits.shape[1])
    for row in range(len(logits)):
        top = -1
        for action in range(len(odds)):
            if legal[row, action] and (top < 0 or logits[row, action] > logits[row, top]):
                top = action
        for action in range(len(odds)):
            odds[action] = (
                np.exp(logits[row, action] - logits[row, top]) if legal[row, action] else 0
            )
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


def new_net(game: Game, source: NetSource, seed: int = 0) -> nn.Module:
    """A module is copied, and a function or class is called."""
    if source is not None and not callable(source):
        raise ValueError(f"net must be a torch module or make one, not {source!r:.60}")
    with seeded(seed):
        net = copy.deepcopy(source) if isinstance(source, nn.Module) else (source or game.net)()
    if not isinstance(net, nn.Module):
        raise ValueError(f"a net must be a torch module, not {type(net).__name__}")
    return net


class Stable:
    """Makes agents. Weights go to whichever known net they fit."""

    def __init__(self, game: Game, net: NetSource, device: torch.device) -> None:
        self.game, self.device = game, device
        self._sources = [(game, net), *([(game, None)] if net is not None else [])]
        self._sources += [(view, None) for view in game.other_views()]
        self._blanks: dict[int, nn.Module] = {}

    def agent(self, name: str, state: weights.Weights | None = None) -> Agent:
        if state is None and not is_weights_file(name):
            return self.game.script(name)
        return self.net_agent(name, weights.read(name) if state is None else state)

    def net_agent(self, name: str, state: weights.Weights) -> NetAgent:
        for number, (view, source) in enumerate(self._sources):
            if number not in self._blanks:
                self._blanks[number] = new_net(view, source)
            if not weights.mismatches(self._blanks[number], state):
                net = copy.deepcopy(self._blanks[number])
                net.load_state_dict(state)
                return NetAgent(view, net.to(self.device), self.device)
        found = weights.describe(weights.mismatches(self._blanks[0], state), 3)
        raise ValueError(f"{name}: the weights are of another net; pass it as net=. {found}")


def is_weights_file(name: str) -> bool:
    return is_file_name(name) and not name.lower().endswith(".py")


def short_names(names: Sequence[str]) -> list[str]:
    """For each file, the shortest end of its path that tells it from the others."""

    def end(name: str, parts: int) -> str:
        return Path(*Path(name).parts[-parts:]).as_posix() if is_file_name(name) else name

    def shortest(name: str) -> str:
        for parts in range(1, len(Path(name).parts)):
            if [end(other, parts) for other in names].count(end(name, parts)) == 1:
                return end(name, parts)
        return name

    return [shortest(name) for name in names]
