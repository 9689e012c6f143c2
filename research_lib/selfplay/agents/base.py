"""The Agent protocol, and the simplest agent."""

from typing import Protocol

import numpy as np

from ..common import Array
from ..games.base import Boards, Script


class Agent(Protocol):
    """One agent serves all its slots of a batch of games at once."""

    watches: bool
    """Whether `act` is also called for slots that only watch. Their moves are ignored."""

    def begin(self, slots: Array, best: Array) -> None:
        """New games begin. Where best[game, seat] is true, it is not to explore."""

    def act(self, boards: Boards, slots: Array, random: np.random.Generator) -> Array:
        """A move for each of these slots, which are among those given to `begin`."""


class ScriptAgent:
    """A game's bot, or an agent's file that the game knows how to run."""

    watches = False

    def __init__(self, script: Script) -> None:
        self._script = script

    def begin(self, slots: Array, best: Array) -> None:
        pass

    def act(self, boards: Boards, slots: Array, random: np.random.Generator) -> Array:
        return self._script(boards, slots, random)
