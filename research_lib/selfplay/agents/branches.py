"""Copies of positions for a search to play on: the `fork` of the searches."""

from typing import Any

import numpy as np

from ..common import Array, nested, seeded
from ..games import Boards, Game, moves_of
from ..games.base import draw_among


class Branches:
    """A row for each of `games`, which may repeat. They take a net's actions as moves.

    Boards with a method `select(games, random)` are copied once. Any others are copied whole, as
    often as a game repeats, and the games that are not wanted are left behind.
    """

    def __init__(
        self, game: Game, boards: Any, games: Array, width: int, random: np.random.Generator
    ) -> None:
        """`width` is that of the net's policy."""
        self._game, self._width, self.acting = game, width, boards.acting[games]
        self.eliminates = getattr(boards, "eliminates", False)
        rows = np.arange(len(games))
        self._parts: list[tuple[Boards, Array, Array]]
        """Boards, the rows that they hold, and which of their games those are."""
        if hasattr(boards, "select"):
            self._parts = [(boards.select(games, random), rows, rows)]
            return
        order = np.argsort(games, kind="stable")
        repeats = rows - np.searchsorted(games[order], games[order])
        own_rows = [order[repeats == number] for number in range(repeats.max() + 1)]
        self._parts = [(boards.copy(random), own, games[own]) for own in own_rows]

    def observe(self, slots: Array) -> tuple[Any, Array]:
        seats, parts, places = self.acting.shape[1], [], []
        wanted = np.full(self.acting.shape, -1)
        wanted.put(slots, np.arange(len(slots)))
        for boards, rows, games in self._parts:
            which, seat = np.nonzero(wanted[rows] >= 0)
            if len(which):
                seen, legal = self._game.observe(boards, games[which] * seats + seat)
                parts.append((seen, self._widened(legal)))
                places.append(wanted[rows[which], seat])
        if len(self._parts) == 1 and self._parts[0][1] is self._parts[0][2]:
            return parts[0]
        return nested.take(nested.join(np.concatenate, parts), np.concatenate(places).argsort())

    def _widened(self, legal: Array) -> Array:
        lacking = self._width - legal.shape[1]
        return np.pad(legal, [(0, 0), (0, lacking)]) if lacking else legal

    def step(self, actions: Array) -> None:
        for boards, rows, games in self._parts:
            acting, moves = np.zeros_like(boards.acting), np.zeros(boards.acting.shape, np.int64)
            acting[games], moves[games] = self.acting[rows], actions[rows]
            if not acting.any():
                continue
            boards.acting = acting
            slots = np.flatnonzero(acting)
            moves.put(slots, moves_of(self._game, boards, slots, moves.take(slots)))
            running = self.acting[rows].any(axis=1, keepdims=True)
            if np.any(boards.step(moves)):
                raise ValueError(f"search counts only outcomes, but {self._game.name} has rewards")
            self.acting[rows] = boards.acting[games] & running

    def outcomes(self) -> Array:
        outcomes = np.zeros(self.acting.shape)
        for boards, rows, games in self._parts:
            outcomes[rows] = boards.outcomes()[games]
        return outcomes


def suits_a_tree(game: Game) -> bool:
    """Whether one seat moves at a time, and the same moves always give the same game.

    Also raises if the game cannot be searched. Its own word on chance counts where it gives one.
    """
    if game.hides_information:
        raise ValueError(f"{game.name} may hide information, which a search would see")
    with seeded(0) as random:
        first, histories = game.start(np.ones((8, game.seats), bool), random), []
        for seed in range(2):
            with seeded(1, seed) as chance:
                try:
                    boards = first.copy(chance)
                except (TypeError, ValueError, RuntimeError) as error:
                    raise ValueError(f"{game.name} cannot be searched: {error}") from error
                histories.append(_random_play(game, boards))
    one_moves = all(acting.sum(axis=1).max() <= 1 for acting, _ in histories[0][:-1])
    try:
        np.testing.assert_equal(histories[0], histories[1])
    except AssertionError:
        return False
    return one_moves and not getattr(game, "has_chance", False)


def _random_play(game: Game, boards: Boards) -> list[Any]:
    random, history = np.random.default_rng(0), list[Any]()
    while len(slots := np.flatnonzero(boards.acting)) and len(history) < 500:
        seen, legal = game.observe(boards, slots)
        history.append((boards.acting.copy(), nested.apply(np.copy, seen)))
        actions, moves = draw_among(legal, random), np.zeros(boards.acting.shape, np.int64)
        moves.put(slots, moves_of(game, boards, slots, actions))
        boards.step(moves)
    return [*history, None if len(slots) else boards.outcomes()]
