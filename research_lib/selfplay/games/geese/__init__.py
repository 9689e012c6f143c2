"""Hungry Geese, as our net sees it and as HandyRL's does."""

from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numba.extending import register_jitable
from torch import nn

from ...common import Array
from ...common.jit import compiled
from ..base import Boards, Game, HandyRLGame, Script
from ..kaggle_game import Demonstrations, KaggleGame, Pictures
from . import bots, episodes, pictures, submitted, view
from .net import TorusNet
from .rules import GeeseBoards

# view.py cannot import Numba, as a submission holds it, so it is compiled from here.
for _helper in (
    *(view.bit, view.sideways, view.spread, view.size, view.share, view.offset),
    *(view.explore, view.mark_bodies, view.mark_rivals),
):
    register_jitable(_helper)
_own_view = compiled(view.own_view)
_handyrl_view = compiled(view.handyrl_view)


class Geese(KaggleGame):
    title = "Hungry Geese"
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
        return GeeseBoards(followed, random)

    def script(self, name: str) -> Script:
        name = "greedy" if name == "rulebase" else name  # as HandyRL's config.yaml calls it
        return bots.kaggle_agent(name) if name.lower().endswith(".py") else super().script(name)

    def is_frame(self, frame: Any) -> bool:
        return isinstance(frame, dict) and "geese" in frame

    def draw(self, frames: list[Any], names: list[str]) -> Pictures:
        return pictures.draw(frames, names)

    def replay_document(self, frames: list[Any], names: list[str]) -> dict[str, Any] | None:
        is_whole = frames[-1]["step"] == len(frames) - 1 and not any(frames[-1]["acting"])
        return episodes.document(frames, names) if is_whole else None

    def read_replay(self, path: Path) -> Demonstrations:
        return episodes.demonstrations(self, episodes.read(path))


class HungryGeese(Geese):
    name = "hungry_geese"
    actions = 3
    observation_shape = (view.FEATURES,)

    def __init__(self) -> None:
        super().__init__(games_per_epoch=256, batch_size=1024)

    def observe(self, boards: GeeseBoards, slots: Array) -> tuple[Array, Array]:
        return _own_view(slots, *boards.position)

    def moves(self, boards: GeeseBoards, slots: Array, actions: Array) -> Array:
        return view.own_moves(boards.headings, slots, actions)

    def other_views(self) -> Sequence[Game]:
        return [HandyRLGeese()]

    def submission(self) -> tuple[Sequence[ModuleType], str]:
        return [view, submitted], "make_agent(policy, own_view, own_moves)"


class HandyRLGeese(Geese):
    name = "hungry_geese_handyrl"
    actions = 4
    observation_shape = (17, view.ROWS, view.COLUMNS)
    stands_in_for = HandyRLGame(
        "HungryGeese", "handyrl.envs.kaggle.hungry_geese", "with the same observations and net"
    )

    def __init__(self) -> None:
        super().__init__(games_per_epoch=64, batch_size=128)

    def observe(self, boards: GeeseBoards, slots: Array) -> tuple[Array, Array]:
        return _handyrl_view(slots, *boards.position)

    def moves(self, boards: GeeseBoards, slots: Array, actions: Array) -> Array:
        return view.handyrl_moves(boards.headings, slots, actions)

    def net(self) -> nn.Module:
        return TorusNet()

    def other_views(self) -> Sequence[Game]:
        return [HungryGeese()]

    def submission(self) -> tuple[Sequence[ModuleType], str]:
        return [view, submitted], "make_agent(policy, handyrl_view, handyrl_moves)"
