"""What the trainer asks of a game. Many games are played side by side.

A *slot* is one seat of one game, numbered `game * seats + seat`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import nn

from ..config import refuse_unknown

Array = NDArray[Any]
Script = Callable[[Any, Array, np.random.Generator], Array]
"""Takes boards and slots, and gives a move for each slot."""


class Boards(ABC):
    """Games in progress."""

    acting: Array
    """[game, seat]: who must move. A game is over when nobody must."""
    watching: Array | None = None
    """[game, seat]: who sees the position without moving."""

    @abstractmethod
    def step(self, moves: Array) -> Array | None:
        """Plays moves[game, seat] of those acting, and gives their rewards if the game has any."""

    @abstractmethod
    def outcomes(self) -> Array:
        """[game, seat], higher is better. NaN for a game that does not count."""

    @abstractmethod
    def frame(self, game: int) -> Any:
        """The position, for a replay."""


class Game(ABC):
    """Rules, and how a net sees them."""

    name: str
    seats: int
    actions: int | None = None
    observation_shape: tuple[int, ...] | None = None
    scale: float | None = None
    """If observations are stored as small integers, what to multiply them by for the net."""
    defaults: Mapping[str, Any] = {}
    scripts: Mapping[str, Script] = {}

    @abstractmethod
    def start(self, followed: Array, random: np.random.Generator) -> Boards:
        """A game may end early once the places of its followed[game, seat] are settled."""

    @abstractmethod
    def observe(self, boards: Any, slots: Array) -> tuple[Any, Array]:
        """The observations and legal[slot, action]. Columns that are left off are illegal."""

    @abstractmethod
    def net(self) -> nn.Module:
        """A new, untrained net."""

    def moves(self, boards: Any, slots: Array, actions: Array) -> Array:
        """The moves that a net's actions stand for."""
        return actions

    def script(self, name: str) -> Script:
        try:
            refuse_unknown([name], self.scripts, "opponent")
        except ValueError as error:
            known = ", ".join(self.scripts)
            raise ValueError(f"{error} ({self.name} has {known}, or give a .pth file)") from None
        return self.scripts[name]

    def other_views(self) -> Sequence["Game"]:
        """Games with the same boards, whose nets can therefore be opponents."""
        return ()

    def __repr__(self) -> str:
        return f"<Game {self.name}, {self.seats} seats>"


def draw_among(allowed: Array, random: np.random.Generator) -> Array:
    """For each row, one of its true columns."""
    return np.where(allowed, random.random(allowed.shape), -1).argmax(axis=1)
