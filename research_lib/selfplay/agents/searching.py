"""A net with a search, as an Agent."""

from typing import Any

import numpy as np
import torch
from numpy.random import Generator

from ..._support.memory import available_memory
from .. import nets
from ..common import Array, compiled, nested, raise_if_interrupted
from ..common.clock import Tick
from ..config import tuning
from ..games import Boards, moves_of
from ..games.base import draw_among
from ..search import rollouts, tree
from .branches import Branches
from .net import NetAgent

_BATCH = 256


class _Trees(tree.Trees):
    descend, back_up = staticmethod(compiled(tree.descend)), staticmethod(compiled(tree.back_up))


class SearchAgent:
    watches = False

    def __init__(self, agent: NetAgent, simulations: int, by_tree: bool, tick: Tick) -> None:
        """`tick` is called between batches, as a move may take long."""
        if nets.first_hidden(agent.net, 1, agent.device) is not None:
            raise ValueError("a recurrent net cannot search")
        self._agent, self._simulations, self._by_tree = agent, simulations, by_tree
        self.game, self._tick = agent.game, tick
        self.opens_at_random = False
        """Whether its games begin with a few random moves, so that it learns of odd positions."""

    def begin(self, slots: Array, best: Array) -> None:
        self._agent.begin(slots, best)
        self._best, self._opening = best, np.full(len(best), self.opens_at_random)

    def act(self, boards: Boards, slots: Array, random: Generator) -> Array:
        return self.decide(boards, slots, random)[0]

    def decide(self, boards: Boards, slots: Array, random: Generator) -> tuple[Array, Any]:
        """As `NetAgent.decide`, but the policy and the value are the search's."""
        record = self._agent.decide(boards, slots, random)[1]
        if "value" not in record["values"]:
            raise ValueError("a search needs a net that gives a 'value'")
        legal, best = record["legal"], self._best.take(slots)
        actions, values = np.zeros(len(slots), np.int64), np.zeros(len(slots), np.float32)
        improved = np.zeros(legal.shape, np.float32)
        # A tree takes up to a kilobyte for each simulation.
        most = max(1, int(min(available_memory() / 4, 2**30) / 1024 / self._simulations))
        for explores in False, True:
            rows = np.flatnonzero(best != explores)
            for part in (rows[at : at + most] for at in range(0, len(rows), most)):
                found = self._search(boards, slots[part], legal.shape[1], explores, random)
                actions[part], improved[part], values[part] = found
        games = slots // self.game.seats
        self._opening &= random.random(len(self._opening)) < tuning.OPENING_GOES_ON
        at_random = self._opening[games] & ~best
        actions[at_random] = draw_among(legal[at_random], random)
        policy = improved[np.arange(len(slots)), actions].clip(min=1e-9)
        behaviour = np.where(at_random, 1 / legal.sum(axis=1), policy).astype(np.float32)
        record |= {"actions": actions, "policy": policy, "behaviour": behaviour}
        record |= {"values": {"value": values}, "improved": improved}
        return moves_of(self.game, boards, slots, actions), record

    def _search(
        self, boards: Boards, slots: Array, width: int, explores: bool, random: Generator
    ) -> tuple[Array, Array, Array]:
        games, seats = np.divmod(slots, self.game.seats)

        def fork(roots: Array) -> Branches:
            return Branches(self.game, boards, games[roots], width, random)

        def go_on() -> bool:
            raise_if_interrupted()
            self._tick()
            return True

        if self._by_tree:
            noise = random.gumbel(size=(len(slots), width)) if explores else None
            at_once = 1 if explores else min(max(_BATCH // len(slots), 1), tree.AT_ONCE)
            trees = _Trees(fork, self._evaluate, len(slots), self._simulations)
            return trees.run(noise, at_once, go_on)
        actions, improved, values = rollouts.look_ahead(
            fork, self._evaluate, seats, self._simulations, random, go_on=go_on
        )
        if explores:
            actions = (improved.cumsum(axis=1) > random.random((len(slots), 1))).argmax(axis=1)
        return actions, improved, values

    @torch.no_grad()
    def _evaluate(self, parts: list[Any]) -> tuple[Array, Array]:
        inputs = nets.as_tensors(nested.join(np.concatenate, parts), self._agent.device)
        outputs = nets.call(self._agent.net, inputs, None, self.game.scale)
        logits, values = (outputs[key].float().numpy(force=True) for key in ("policy", "value"))
        return logits, values
