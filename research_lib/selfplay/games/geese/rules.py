"""Hungry Geese as Kaggle's interpreter plays it, for many games at once."""

import copy
from typing import Any, Self

import numpy as np

from ...common import Array, compiled
from ..base import Boards
from ..kaggle.base import FORFEIT
from .view import CELLS, HUNGER, LAST_STEP, NEXT, SEATS


class GeeseBoards(Boards):
    eliminates = True

    def __init__(self, followed: Array, random: np.random.Generator) -> None:
        count = len(followed)
        cells = random.random((count, CELLS)).argsort(axis=1)[:, : SEATS + 2]
        self.bodies = np.zeros((count, SEATS, CELLS + 1), np.int64)
        self.bodies[:, :, 0] = cells[:, :SEATS]
        self.lengths = np.ones((count, SEATS), np.int64)
        self.headings = np.full((count, SEATS), -1, np.int64)
        self.last_heads = np.full((count, SEATS), -1, np.int64)
        self.food = cells[:, SEATS:].astype(np.int64, order="C")
        self.steps = np.zeros(count, np.int64)
        self.rewards = np.zeros((count, SEATS), np.int64)
        self.acting = np.ones((count, SEATS), bool)
        self._followed, self._random = followed, random

    @property
    def position(self) -> tuple[Array, ...]:
        return self.bodies, self.lengths, self.headings, self.last_heads, self.food, self.steps

    def step(self, moves: Array) -> None:
        draws = self._random.random(self.food.shape)
        _advance(moves, draws, self._followed, self.acting, self.rewards, self.position)

    def outcomes(self) -> Array:
        return places(self.rewards)

    def select(self, games: Array, random: np.random.Generator) -> Self:
        chosen = copy.copy(self)
        vars(chosen).update((k, v[games]) for k, v in vars(self).items() if k != "_random")
        vars(chosen).update(_followed=np.ones_like(chosen.acting), _random=random)
        return chosen

    def frame(self, game: int) -> dict[str, Any]:
        geese = zip(self.bodies[game], self.lengths[game], strict=True)
        return {
            "geese": [body[:length].tolist() for body, length in geese],
            "food": [cell for cell in self.food[game].tolist() if cell >= 0],
            "step": int(self.steps[game]),
            "rewards": self.rewards[game].tolist(),
            "headings": self.headings[game].tolist(),
            "acting": self.acting[game].tolist(),
        }


def places(rewards: Array) -> Array:
    """1 for the first place down to -1 for the last. Equal rewards share their places."""
    return np.sign(rewards[..., :, None] - rewards[..., None, :]).sum(axis=-1) / (SEATS - 1)


@compiled
def _move(body: Array, length: int, direction: int, food: Array, step: int) -> int:
    """The goose's new length, 0 if it bit itself or starved."""
    head = NEXT[body[0], direction]
    if head == food[0]:
        food[0] = -1
    elif head == food[1]:
        food[1] = -1
    else:
        length -= 1
    for part in range(length, 0, -1):
        body[part] = body[part - 1]
        if body[part] == head:
            return 0
    body[0] = head
    return length + (step % HUNGER != 0)


@compiled
def _place_food(food: Array, draws: Array, bodies: Array, lengths: Array) -> None:
    empty = np.ones(CELLS, np.bool_)
    for seat in range(SEATS):
        for part in range(lengths[seat]):
            empty[bodies[seat, part]] = False
    for which in range(2):
        if food[which] < 0:
            if food[1 - which] >= 0:
                empty[food[1 - which]] = False
            cells = np.flatnonzero(empty)
            if len(cells):
                food[which] = cells[int(draws[which] * len(cells))]


@compiled
def _advance(
    moves: Array, draws: Array, followed: Array, acting: Array, rewards: Array, position: Any
) -> None:
    bodies, lengths, headings, last_heads, food, steps = position
    occupants = np.zeros(CELLS, np.int8)
    for game in range(len(moves)):
        if not acting[game].any():
            continue
        steps[game] += 1
        occupants[:] = 0
        for seat in range(SEATS):
            body, length, direction = bodies[game, seat], lengths[game, seat], moves[game, seat]
            last_heads[game, seat] = body[0] if length else -1
            if length:
                heading = headings[game, seat]
                if direction == FORFEIT:
                    length, direction, rewards[game, seat] = 0, heading, -1
                elif heading >= 0 and direction == (heading + 2) % 4:
                    length = 0
                else:
                    length = _move(body, length, direction, food[game], steps[game])
                lengths[game, seat], headings[game, seat] = length, direction
                for part in range(length):
                    occupants[body[part]] += 1
        alive = followed_alive = 0
        for seat in range(SEATS):
            if lengths[game, seat] and occupants[bodies[game, seat, 0]] == 1:
                rewards[game, seat] = (steps[game] + 1) * 100 + lengths[game, seat]
                alive += 1
                followed_alive += followed[game, seat]
            else:
                lengths[game, seat] = 0
        if food[game, 0] < 0 or food[game, 1] < 0:
            _place_food(food[game], draws[game], bodies[game], lengths[game])
        goes_on = alive > 1 and followed_alive > 0 and steps[game] < LAST_STEP
        for seat in range(SEATS):
            acting[game, seat] = goes_on and lengths[game, seat] > 0
