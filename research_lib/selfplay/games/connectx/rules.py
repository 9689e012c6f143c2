"""ConnectX as Kaggle's interpreter plays it, for many games at once. A submission holds this file.

Cells are numbered row by row from the top. They hold 1 for the first player, 2 for the second and
0 where they are empty.
"""

import copy
from typing import Any

import numpy as np

PLANES = 7


class Layout:
    """A board's size, and the lines that win on it."""

    def __init__(self, rows: int, columns: int, inarow: int) -> None:
        self.rows, self.columns, self.inarow = rows, columns, inarow
        along = np.arange(inarow)
        lines = [
            (row + down * along) * columns + column + right * along
            for down, right in ((0, 1), (1, 0), (1, 1), (1, -1))
            for row in range(rows - down * (inarow - 1))
            for column in range(columns)
            if 0 <= column + right * (inarow - 1) < columns
        ]
        self.lines = np.zeros((rows * columns, len(lines)), np.float32)
        """[cell, line]: 1 where the cell is in the line."""
        for number, cells in enumerate(lines):
            self.lines[cells, number] = 1


class Grids:
    def __init__(self, layout: Layout, cells: Any) -> None:
        self.layout, self.cells = layout, np.array(cells, np.int8)
        self.free = (self.cells.reshape(len(cells), layout.rows, -1) == 0).sum(axis=1)
        self.acting = (np.count_nonzero(self.cells, axis=1) % 2)[:, None] == np.arange(2)
        self.results = np.zeros(self.acting.shape)

    def step(self, moves: Any) -> None:
        """A move off the board or into a full column loses."""
        layout, (games, seats) = self.layout, np.nonzero(self.acting)
        columns = moves[games, seats]
        valid = (columns >= 0) & (columns < layout.columns)
        valid &= self.free[games, columns * valid] > 0
        self.acting[games, seats] = False
        if not valid.all():
            self.results[games[~valid]] = np.where(seats[~valid, None] == np.arange(2), -1, 1)
            games, seats, columns = games[valid], seats[valid], columns[valid]
        self.free[games, columns] -= 1
        self.cells[games, self.free[games, columns] * layout.columns + columns] = seats + 1
        own = (self.cells[games] == seats[:, None] + 1).astype(np.float32)
        won = (own @ layout.lines).max(axis=1, initial=0) == layout.inarow
        self.results[games, seats], self.results[games, 1 - seats] = won, 0.0 - won
        self.acting[games, 1 - seats] = ~won & self.free[games].any(axis=1)

    def outcomes(self) -> Any:
        return self.results

    def observe(self, slots: Any) -> tuple[Any, Any]:
        """Planes 0 and 1 are the mover's marks and the other's, and 2 the cells that can be played.

        3 and 4 are the empty cells that would complete a line for each, and 5 and 6 count, up to
        3, the open lines that an empty cell would bring within one mark of that.
        """
        layout, (games, seats) = self.layout, np.divmod(slots, 2)
        cells, count = self.cells[games], len(games)
        seen = np.zeros((PLANES, count, cells.shape[1]), np.int8)
        seen[0], seen[1] = cells == (seats[:, None] + 1), cells == (2 - seats[:, None])
        empty = cells == 0
        seen[2] = empty
        seen[2, :, : -layout.columns] &= ~empty[:, layout.columns :]
        marks = seen[:2].astype(np.float32) @ layout.lines
        lacking = layout.inarow - marks + layout.inarow * marks[::-1]
        for plane, missing, most in (3, 1, 1), (5, 2, 3):
            through = (lacking == missing).astype(np.float32) @ layout.lines.T
            seen[plane : plane + 2] = np.minimum(through, most) * empty
        planes = seen.transpose(1, 0, 2).reshape(count, PLANES, layout.rows, layout.columns)
        return np.ascontiguousarray(planes), self.free[games] > 0

    def select(self, games: Any, random: Any = None) -> Any:
        chosen = copy.copy(self)
        for name in "cells", "free", "acting", "results":
            setattr(chosen, name, getattr(self, name)[games])
        return chosen


def make_agent(choose: Any, layout: Layout) -> Any:
    """The function that Kaggle calls. `choose(fork, seconds)` gives a column."""

    def agent(observation: Any, configuration: Any = None) -> int:
        given = configuration or {}
        for name in "rows", "columns", "inarow":
            if given.get(name, own := getattr(layout, name)) != own:
                raise ValueError(f"this agent was trained with {name} {own}")
        grids = Grids(layout, [observation["board"]])
        grids.acting[0] = np.arange(1, 3) == observation["mark"]
        return choose(grids.select, given.get("actTimeout", 2))

    return agent
