"""Hungry Geese, as our net sees it and as HandyRL's does."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import register_jitable

from ...common import Array, compiled
from ..base import Boards, HandyRLGame
from ..kaggle.base import ReplayedGame, Submission
from . import bots, episodes, futures, pictures, view
from .net import TorusNet
from .rules import GeeseBoards

_DEFAULTS = {"opponents": ("greedy",), "eval_opponents": ("greedy", "careful"), "entropy": 0.01}

# view.py cannot import Numba, as a submission holds it, so it is compiled from here.
_ARITHMETIC = view.bit, view.sideways, view.spread, view.size, view.share, view.offset
for _helper in *_ARITHMETIC, view.explore, view.mark_bodies, view.mark_rivals:
    register_jitable(_helper)


class Geese(ReplayedGame):
    """The rules. Each subclass names its two functions in view.py: to see, and to move."""

    title, kaggle_name = "Hungry Geese", "hungry_geese"
    default_answer = "NORTH"
    configuration = bots.CONFIGURATION
    seats = view.SEATS
    scale = 1 / view.ONE
    _view: Callable[..., tuple[Array, Array]]
    _moves: Callable[..., Array]
    _exported_view: str
    read_replay = episodes.demonstrations
    draw = staticmethod(pictures.draw)

    def __init__(self) -> None:
        self.scripts = {"random": bots.random_moves, "greedy": bots.greedy, "careful": bots.careful}
        self.scripts["rulebase"] = bots.greedy  # as HandyRL's config.yaml calls it
        self.defaults = dict(self.defaults)  # so that changing one game's changes no other's

    def observe(self, boards: GeeseBoards, slots: Array) -> tuple[Array, Array]:
        return self._view(slots, *boards.position)

    def moves(self, boards: GeeseBoards, slots: Array, actions: Array) -> Array:
        return self._moves(boards.headings, slots, actions)

    def start(self, followed: Array, random: np.random.Generator) -> Boards:
        return GeeseBoards(followed, random)

    def kaggle_observation(self, boards: GeeseBoards, slot: int) -> dict[str, Any]:
        frame = boards.frame(slot // self.seats)
        return {key: frame[key] for key in ("geese", "food", "step")} | {"index": slot % self.seats}

    def move_of(self, answer: Any) -> int:
        if not isinstance(answer, str) or answer not in view.DIRECTIONS:
            raise ValueError(f"is not one of {', '.join(view.DIRECTIONS)}")
        return view.DIRECTIONS.index(answer)

    def is_frame(self, frame: Any) -> bool:
        return isinstance(frame, dict) and "geese" in frame

    def replay_document(self, frames: list[Any], names: list[str]) -> dict[str, Any] | None:
        is_whole = frames[-1]["step"] == len(frames) - 1 and not any(frames[-1]["acting"])
        return episodes.document(frames, names) if is_whole else None

    def submission(self) -> Submission:
        ways = f"{self._exported_view}, view.{self._moves.__name__}"
        agent = f"agent = futures.make_agent(player.by_rollouts, {ways})"
        return Submission([view, futures], agent, simulations=192)


class HungryGeese(Geese):
    name = "hungry_geese"
    actions = 3
    observation_shape = (view.FEATURES,)
    defaults = _DEFAULTS | {"games_per_epoch": 256, "batch_size": 1024}
    _view, _moves = staticmethod(compiled(view.own_view)), staticmethod(view.own_moves)
    _exported_view = "futures.own_views"


class HandyRLGeese(Geese):
    name = "hungry_geese_handyrl"
    actions = 4
    observation_shape = (17, view.ROWS, view.COLUMNS)
    defaults = _DEFAULTS | {"games_per_epoch": 64, "batch_size": 128}
    _view, _moves = staticmethod(compiled(view.handyrl_view)), staticmethod(view.handyrl_moves)
    _exported_view = "view.handyrl_view"
    stands_in_for = HandyRLGame(
        "HungryGeese", "handyrl.envs.kaggle.hungry_geese", "with the same observations and net"
    )

    def net(self) -> TorusNet:
        return TorusNet()
