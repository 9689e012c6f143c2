"""Tic-tac-toe. A board holds 1 for the first player, 2 for the second and 0 where it is empty."""

from functools import cache, partial

import numpy as np

from ..common import Array
from .base import Boards, Game, HandyRLGame, draw_among

_GRID = np.arange(9).reshape(3, 3)
_LINES = np.array([*_GRID, *_GRID.T, _GRID.diagonal(), _GRID[::-1].diagonal()])
_PLACE = 3 ** np.arange(9)


def _has_line(cells: Array, mark: int) -> Array:
    return (cells[:, _LINES] == mark).all(axis=2).any(axis=1)


class _Grids(Boards):
    def __init__(self, count: int) -> None:
        self.cells = np.zeros((count, 9), np.int8)
        self.acting = np.tile([True, False], (count, 1))
        self.seat = 0

    def step(self, moves: Array) -> None:
        games = np.flatnonzero(self.acting[:, self.seat])
        self.cells[games, moves[games, self.seat]] = self.seat + 1
        over = _has_line(self.cells[games], self.seat + 1) | self.cells[games].all(axis=1)
        self.seat = 1 - self.seat
        self.acting[:] = False
        self.acting[games[~over], self.seat] = True

    def outcomes(self) -> Array:
        first = _has_line(self.cells, 1) * 1.0 - _has_line(self.cells, 2)
        return np.column_stack([first, -first])

    def frame(self, game: int) -> str:
        rows = self.cells[game].reshape(3, 3)
        return "\n".join(" ".join(".XO"[mark] for mark in row) for row in rows)


@cache
def _values() -> Array:
    """What each position is worth to the player who has just moved, by its number in base 3."""
    cells = np.arange(3**9)[:, None] // _PLACE % 3
    values, filled = np.zeros(3**9), np.count_nonzero(cells, axis=1)
    for count in range(9, 0, -1):
        codes, mover = np.flatnonzero(filled == count), 2 - count % 2
        if count < 9:
            values[codes] = -_move_values(values, cells[codes], 3 - mover).max(axis=1)
        values[codes[_has_line(cells[codes], mover)]] = 1
    return values


def _move_values(values: Array, cells: Array, mark: int) -> Array:
    empty = cells == 0
    return np.where(empty, values[(cells @ _PLACE)[:, None] + empty * mark * _PLACE], -np.inf)


def _perfect(boards: _Grids, slots: Array, random: np.random.Generator) -> Array:
    worth = _move_values(_values(), boards.cells[slots // 2], boards.seat + 1)
    return draw_among(worth == worth.max(axis=1, keepdims=True), random)


def _random(boards: _Grids, slots: Array, random: np.random.Generator) -> Array:
    return draw_among(boards.cells[slots // 2] == 0, random)


def _turned(cells: Array, seen: Array) -> Array:
    return seen.reshape(-1, 3, 9)[:, :, cells].reshape(seen.shape)


class TicTacToe(Game):
    """The net sees three planes: the empty cells, its own marks and the other player's."""

    name = "tictactoe"
    seats = 2
    actions = 9
    observation_shape = (3, 3, 3)
    scale = 1.0
    stands_in_for = HandyRLGame("TicTacToe", "handyrl.envs.tictactoe", "whose net is not HandyRL's")

    def __init__(self) -> None:
        self.scripts = {"random": _random, "perfect": _perfect}
        turns = [np.rot90(grid, k).ravel() for grid in (_GRID, _GRID.T) for k in range(4)]
        self.symmetries = [(partial(_turned, cells), cells) for cells in turns[1:]]
        self.defaults = {
            "opponents": ("random",),
            "eval_opponents": ("random", "perfect"),
            "games_per_epoch": 2048,
            "batch_size": 1024,
            "entropy": 0.4,  # so that it also meets the positions that good play avoids
        }

    def start(self, followed: Array, random: np.random.Generator) -> Boards:
        return _Grids(len(followed))

    def observe(self, boards: _Grids, slots: Array) -> tuple[Array, Array]:
        cells, mine = boards.cells[slots // 2], boards.seat + 1
        planes = np.stack([cells == 0, cells == mine, cells == 3 - mine], axis=1)
        return planes.reshape(-1, 3, 3, 3).view(np.int8), cells == 0
