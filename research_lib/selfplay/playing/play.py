"""Playing a batch of games to their ends, and matches of many such batches."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..agents import Agent
from ..common import Array, raise_if_interrupted
from ..common.clock import Tick
from ..config.tuning import GAMES_AT_ONCE
from ..games import Boards, Game
from .scores import Score, score_of

MAX_STEPS = 100_000
_HASH_FACTOR = 6364136223846793005


class Played(NamedTuple):
    outcomes: Array
    steps: Array
    move_hashes: Array
    """[game, seat]: equal where the moves were."""


def play(
    boards: Boards,
    agents: Sequence[Agent],
    seating: Array,
    best: Array | bool,
    random: np.random.Generator,
    after_step: Callable[[Array | None], object] = lambda rewards: None,
) -> Played:
    """Seats agents[seating[game, seat]]. Where `best` is true, a net plays its best move."""
    seated = [(agent, np.flatnonzero(seating == number)) for number, agent in enumerate(agents)]
    seated = [(agent, own) for agent, own in seated if len(own)]
    for agent, own in seated:
        agent.begin(own, np.full(seating.shape, best))
    moves, steps = np.zeros(seating.shape, np.int64), np.zeros(len(seating), np.int64)
    hashes = np.zeros_like(moves)
    for _ in range(MAX_STEPS):
        raise_if_interrupted()
        running = boards.acting.any(axis=1)
        if not running.any():
            return Played(boards.outcomes(), steps, hashes)
        seeing = boards.acting if boards.watching is None else boards.acting | boards.watching
        for agent, own in seated:
            slots = own[(seeing if agent.watches else boards.acting).take(own)]
            if len(slots):
                moves.put(slots, agent.act(boards, slots, random))
        hashes = hashes * _HASH_FACTOR + moves
        rewards = boards.step(moves)
        steps += running
        after_step(rewards)
    raise ValueError(f"a game did not end within {MAX_STEPS:,} steps")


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
        outcomes, seating, independent = self.play([agent, opponent], ~own, own)
        if not len(outcomes):
            cause = "reset() or step() gave a true value"
            raise ValueError(f"{self.game.name} discarded every game: {cause}")
        return score_of(np.take_along_axis(outcomes, seating.argsort(axis=1), axis=1), independent)

    def play(self, pair: list[Agent], layouts: Array, followed: Array) -> tuple[Array, Array, int]:
        """The games go through layouts[layout, seat], which is true at the second agent's seats.

        Gives the outcomes and seating of those that count, and how many are independent.
        Games that chance decides are independent draws, even where they coincide. But if each
        layout gave the same moves and outcome every time, its repeats are no further evidence.
        """
        outcomes, seatings, seen = [], [], set[tuple[int, bytes, bytes]]()
        for numbers in np.array_split(np.arange(self.games), -(-self.games // GAMES_AT_ONCE)):
            which = numbers % len(layouts)
            seating = layouts[which].astype(np.int8)
            boards = self.game.start(followed[which], self.random)
            played = play(boards, pair, seating, self.best, self.random, lambda _: self.tick())
            counted = np.flatnonzero(~np.isnan(played.outcomes).any(axis=1))
            outcomes.append(played.outcomes[counted])
            seatings.append(seating[counted])
            for k in counted:
                if len(seen) > len(layouts):
                    break
                seen.add((which[k], played.move_hashes[k].tobytes(), played.outcomes[k].tobytes()))
        varied = len(seen) > len({layout for layout, _, _ in seen})
        independent = sum(map(len, outcomes)) if varied else len(seen)
        return np.concatenate(outcomes), np.concatenate(seatings), independent
