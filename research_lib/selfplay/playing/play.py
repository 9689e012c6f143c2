"""Playing a batch of games to their ends."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..agents.base import Agent
from ..common import Array, raise_if_interrupted
from ..games.base import Boards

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
