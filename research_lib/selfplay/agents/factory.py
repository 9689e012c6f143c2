"""Making agents from names and weights."""

import copy
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import nn

from ..common import seeded
from ..config.checks import is_file_name, is_weights_file
from ..games.base import Game
from ..nets import CPU, NetSource, weights
from .base import Agent, ScriptAgent
from .net import NetAgent


def new_net(game: Game, source: NetSource, seed: int = 0) -> nn.Module:
    """A module is copied, and a function or class is called."""
    if source is not None and not callable(source):
        raise ValueError(f"net must be a torch module or make one, not {source!r:.60}")
    with seeded(seed):
        net = copy.deepcopy(source) if isinstance(source, nn.Module) else (source or game.net)()
    if not isinstance(net, nn.Module):
        raise ValueError(f"a net must be a torch module, not {type(net).__name__}")
    return net


class AgentFactory:
    """Weights go to the first net that they fit: `net`, the game's own, or another view's."""

    def __init__(self, game: Game, net: NetSource = None, device: torch.device = CPU) -> None:
        self.game, self.device = game, device
        self._sources = [(game, net), *([(game, None)] if net is not None else [])]
        self._sources += [(view, None) for view in game.other_views()]
        self._untrained: dict[int, nn.Module] = {}

    def agent(self, name: str, state: weights.Weights | None = None) -> Agent:
        if state is None and not is_weights_file(name):
            return ScriptAgent(self.game.script(name))
        return self.net_agent(name, weights.read(name) if state is None else state)

    def net_agent(self, name: str, state: weights.Weights) -> NetAgent:
        for number, (view, source) in enumerate(self._sources):
            if number not in self._untrained:
                self._untrained[number] = new_net(view, source)
            if not weights.mismatches(self._untrained[number], state):
                net = copy.deepcopy(self._untrained[number])
                net.load_state_dict(state)
                return NetAgent(view, net.to(self.device), self.device)
        found = weights.describe(weights.mismatches(self._untrained[0], state), 3)
        raise ValueError(f"{name}: the weights are of another net; pass it as net=. {found}")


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
