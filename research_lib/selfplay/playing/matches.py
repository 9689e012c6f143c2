"""Matches between two agents, who take the seats in turn."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..agents.base import Agent
from ..common import Array
from ..config.tuning import GAMES_AT_ONCE
from ..games.base import Game
from .actors import Tick
from .play import play
from .scores import Score, score_of


class Match(NamedTuple):
    """The games that were not discarded."""

    outcomes: Array
    seating: Array
    independent: int


@dataclass(frozen=True)
class Matches:
    """How matches are played: so many `games` each, with the nets' `best` moves or sampled ones."""

    game: Game
    games: int
    best: bool
    random: np.random.Generator
    tick: Tick = lambda: None

    def score(self, agent: Agent, opponent: Agent) -> Score:
        """The agent takes each seat in turn, and the opponent all the others."""
        own = np.eye(self.game.seats, dtype=bool)
        match = self.play([agent, opponent], ~own, own)
        if not len(match.outcomes):
            cause = "reset() or step() gave a true value"
            raise ValueError(f"{self.game.name} discarded every game: {cause}")
        own_first = np.take_along_axis(match.outcomes, match.seating.argsort(axis=1), axis=1)
        return score_of(own_first, match.independent)

    def play(self, agents: Sequence[Agent], layouts: Array, followed: Array) -> Match:
        """The games go through layouts[layout, seat], which is true at the second agent's seats.

        Games that chance decides are independent draws, even where they coincide. But if each
        layout gave the same moves and outcome every time, its repeats are no further evidence.
        """
        outcomes, seatings, seen = [], [], set[tuple[int, bytes, bytes]]()
        for numbers in np.array_split(np.arange(self.games), -(-self.games // GAMES_AT_ONCE)):
            which = numbers % len(layouts)
            seating = layouts[which].astype(np.int8)
            boards = self.game.start(followed[which], self.random)
            played = play(boards, agents, seating, self.best, self.random, lambda _: self.tick())
            counted = np.flatnonzero(~np.isnan(played.outcomes).any(axis=1))
            outcomes.append(played.outcomes[counted])
            seatings.append(seating[counted])
            for k in counted:
                if len(seen) > len(layouts):
                    break
                seen.add((which[k], played.move_hashes[k].tobytes(), played.outcomes[k].tobytes()))
        varied = len(seen) > len({layout for layout, _, _ in seen})
        independent = sum(map(len, outcomes)) if varied else len(seen)
        return Match(np.concatenate(outcomes), np.concatenate(seatings), independent)
