"""Hungry Geese, as our net sees it and as HandyRL's does."""

from collections.abc import Sequence

import numpy as np
from numba.extending import register_jitable
from torch import nn

from ...jit import compiled
from ...nets import Perceptron, TorusNet
from ..base import Array, Boards, Game, Script
from . import bots, view
from .rules import Ponds

for _helper in (
    *(view.bit, view.sideways, view.spread, view.size, view.share, view.offset),
    *(view.explore, view.mark_bodies, view.mark_rivals),
):
    register_jitable(_helper)
_own_view = compiled(view.own_view)
_handyrl_view = compiled(view.handyrl_view)


class Geese(Game):
    seats = view.SEATS
    scale = 1 / view.ONE

    def __init__(self, games_per_epoch: int, batch_size: int) -> None:
        self.scripts = {"random": bots.random_moves, "greedy": bots.greedy, "careful": bots.careful}
        self.defaults = {
            "opponents": ("greedy",),
            "eval_opponents": ("greedy", "careful"),
            "entropy": 0.01,
            "games_per_epoch": games_per_epoch,
            "batch_size": batch_size,
        }

    def start(self, followed: Array, random: np.random.Generator) -> Boards:
        return Ponds(followed, random)

    def script(self, name: str) -> Script:
        name = "greedy" if name == "rulebase" else name  # as HandyRL's config.yaml calls it
        return bots.kaggle_agent(name) if name.lower().endswith(".py") else super().script(name)


class HungryGeese(Geese):
    name = "hungry_geese"
    actions = 3
    observation_shape = (view.FEATURES,)

    def __init__(self) -> None:
        super().__init__(games_per_epoch=256, batch_size=1024)

    def observe(self, boards: Ponds, slots: Array) -> tuple[Array, Array]:
        return _own_view(slots, *boards.position)

    def moves(self, boards: Ponds, slots: Array, actions: Array) -> Array:
        return (np.maximum(boards.headings.take(slots), 0) + actions + 3) % 4

    def net(self) -> nn.Module:
        return Perceptron(view.FEATURES, (128, 128), 3)

    def other_views(self) -> Sequence[Game]:
        return [HandyRLGeese()]


class HandyRLGeese(Geese):
    name = "hungry_geese_handyrl"
    actions = 4
    observation_shape = (17, view.ROWS, view.COLUMNS)

    def __init__(self) -> None:
        super().__init__(games_per_epoch=64, batch_size=128)

    def observe(self, boards: Ponds, slots: Array) -> tuple[Array, Array]:
        return _handyrl_view(slots, *boards.position)

    def moves(self, boards: Ponds, slots: Array, actions: Array) -> Array:
        return view.HANDYRL_DIRECTIONS[actions]

    def net(self) -> nn.Module:
        return TorusNet()

    def other_views(self) -> Sequence[Game]:
        return [HungryGeese()]
