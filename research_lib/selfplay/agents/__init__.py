"""The Agent protocol, for whoever takes a seat, and making agents from names and weights."""

import copy
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from torch import nn

from ..common import Array, seeded
from ..common.clock import Tick
from ..config import Config, as_json, checks
from ..games import REPLAYED, Boards, Game, KaggleGame, Script, find_script, make_game
from ..games.openspiel import OpenSpielGame
from ..nets import CPU, NetSource, weights
from .branches import suits_a_tree
from .net import NetAgent as NetAgent
from .searching import SearchAgent as SearchAgent


class Agent(Protocol):
    """One agent serves all its slots of a batch of games at once."""

    watches: bool = False
    """Whether `act` is also called for slots that only watch. Their moves are ignored."""

    def begin(self, slots: Array, best: Array) -> None:
        """New games begin. Where best[game, seat] is true, it is not to explore."""
        return  # an agent that keeps nothing between moves has nothing to do

    def act(self, boards: Boards, slots: Array, random: np.random.Generator) -> Array:
        """A move for each of these slots, which are among those given to `begin`."""


class ScriptAgent(Agent):
    """A game's bot, or an agent's file that the game knows how to run."""

    def __init__(self, script: Script) -> None:
        self._script = script

    def act(self, boards: Boards, slots: Array, random: np.random.Generator) -> Array:
        return self._script(boards, slots, random)


class MixtureAgent(Agent):
    """For each seat of each game, one of its members is drawn to play it throughout."""

    watches = True

    def __init__(self, members: Sequence[Agent], chances: Sequence[float], samples: bool) -> None:
        """With `samples`, they never play their best move: an equilibrium needs the chances."""
        self._samples = samples
        self._members, self._chances = members, np.array(chances) / sum(chances)

    def begin(self, slots: Array, best: Array) -> None:
        self._slots, self._best = slots, best & (not self._samples)
        self._drawn: Array | None = None

    def act(self, boards: Boards, slots: Array, random: np.random.Generator) -> Array:
        if self._drawn is None:
            self._drawn = random.choice(len(self._members), self._best.size, p=self._chances)
            for number, member in enumerate(self._members):
                member.begin(self._slots[self._drawn[self._slots] == number], self._best)
        moves = np.zeros(len(slots), np.int64)
        for number, member in enumerate(self._members):
            own = (self._drawn[slots] == number) & (member.watches | boards.acting.take(slots))
            if own.any():
                moves[own] = member.act(boards, slots[own], random)
        return moves


class AgentFactory:
    """Makes the agents of a Config's game, and on first use the game itself."""

    def __init__(self, config: Config, net: NetSource = None, device: torch.device = CPU) -> None:
        self._config, self.net, self.device = config, net, device
        self._untrained: dict[int, nn.Module] = {}

    @cached_property
    def game(self) -> Game:
        game = self._config.game
        if isinstance(game, str) and game.startswith("<class "):  # a folder stores only the name
            ways = "pass its Config again, or pass it as in Run(folder, game=)"
            raise ValueError(f"the run's game is {game}: {ways}")
        return make_game(game, self._config.game_args, self._config.observers)

    @property
    def identity(self) -> object:
        """Equal where the rules are, however the game was named."""
        if isinstance(game := self.game, KaggleGame):
            return game.title, game.configuration, game.seats
        if isinstance(game, OpenSpielGame):
            return game.rules.get_type().short_name, game.rules.get_parameters()
        return game.name, as_json(self._config)["game_args"]

    @cached_property
    def by_tree(self) -> bool:
        """Which search suits the game. It raises if none does."""
        return suits_a_tree(self.game)

    def searching(
        self, agent: NetAgent, simulations: int | None, tick: Tick = lambda: None
    ) -> NetAgent | SearchAgent:
        return SearchAgent(agent, simulations, self.by_tree, tick) if simulations else agent

    def new_agent(self, seed: int) -> NetAgent:
        """With an untrained net."""
        return NetAgent(self.game, _new_net(self.game, self.net, seed), self.device)

    def agent(self, name: str, state: weights.Weights | None = None) -> Agent:
        if state is None and not checks.is_weights_file(name):
            return ScriptAgent(find_script(self.game, name))
        return self.net_agent(name, weights.read(name) if state is None else state)

    def net_agent(self, name: str, state: weights.Weights) -> NetAgent:
        """With the first net that fits: `net`, the game's own, or one for the same Kaggle game."""
        siblings = [one for one in REPLAYED if one.title == getattr(self.game, "title", None)]
        sources = [(self.game, self.net), *((game, None) for game in [self.game, *siblings])]
        for number, (game, source) in enumerate(sources):
            if number not in self._untrained:
                self._untrained[number] = _new_net(game, source, seed=0)
            if not weights.mismatches(self._untrained[number], state):
                net = copy.deepcopy(self._untrained[number])
                net.load_state_dict(state)
                return NetAgent(game, net, self.device)
        found = weights.describe(weights.mismatches(self._untrained[0], state), 3)
        raise ValueError(f"{name}: the weights are of another net; pass it as net=. {found}")


def _new_net(game: Game, source: NetSource, seed: int) -> nn.Module:
    """A module is copied, and a function or class is called."""
    if source is not None and not callable(source):
        raise ValueError(f"net must be a torch module or make one, not {source!r:.60}")
    with seeded(seed):
        net = copy.deepcopy(source) if isinstance(source, nn.Module) else (source or game.net)()
    if not isinstance(net, nn.Module):
        raise ValueError(f"a net must be a torch module, not {type(net).__name__}")
    return net


def short_names(names: Sequence[str]) -> list[str]:
    """For each file, the shortest end of its path that tells it from the others."""

    def end(name: str, parts: int) -> str:
        return Path(*Path(name).parts[-parts:]).as_posix() if checks.is_file_name(name) else name

    def shortest(name: str) -> str:
        for parts in range(1, len(Path(name).parts)):
            if [end(other, parts) for other in names].count(end(name, parts)) == 1:
                return end(name, parts)
        return name

    return [shortest(name) for name in names]


Stable = AgentFactory  # a Run that the first release pickled looks for it by this name
