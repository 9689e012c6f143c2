"""Kaggle's `negamax`, compiled: it looks five moves ahead, and then likes to sit by its own."""

from typing import Any

import numpy as np

from ...common import Array, compiled

_DEPTH = 4


def negamax(boards: Any, slots: Array, random: np.random.Generator) -> Array:
    """Each move that ties with the best so far replaces it half of the time, as in Kaggle's."""
    best, moves = np.full(len(slots), -np.inf), np.zeros(len(slots), np.int64)
    for column, scores in enumerate(negamax_scores(boards, slots).T):
        ties = (scores == best) & np.isfinite(scores) & (random.random(len(slots)) < 0.5)
        moves[(scores > best) | ties] = column
        best = np.maximum(best, scores)
    return moves


def negamax_scores(boards: Any, slots: Array) -> Array:
    """[slot, column]: infinite for a win at once, and minus infinity for a full column."""
    layout, (games, seats) = boards.layout, np.divmod(slots, 2)
    grids = boards.cells[games].reshape(-1, layout.rows, layout.columns)
    return _scores(grids, boards.free[games], seats + 1, layout.inarow)


@compiled
def _wins(grid: Array, row: int, column: int, mark: int, inarow: int) -> bool:
    for down, right in (0, 1), (1, 0), (1, 1), (1, -1):
        length = 1
        for sign in 1, -1:
            r, c = row + sign * down, column + sign * right
            while 0 <= r < grid.shape[0] and 0 <= c < grid.shape[1] and grid[r, c] == mark:
                r, c, length = r + sign * down, c + sign * right, length + 1
        if length >= inarow:
            return True
    return False


@compiled
def _neighbours(grid: Array, row: int, column: int, mark: int) -> int:
    """Kaggle's does not count a mark below if that is in the bottom row."""
    rows, columns = grid.shape
    count = int(column > 0 and grid[row, column - 1] == mark)
    count += column < columns - 1 and grid[row, column + 1] == mark
    return count + (row < rows - 2 and grid[row + 1, column] == mark)


@compiled
def _settled(grid: Array, free: Array, mark: int, inarow: int, is_last: bool) -> float:
    """A position's score for its mover, or NaN if its moves must be searched."""
    empty, most = free.sum(), 0
    for column in range(len(free)):
        if free[column]:
            if _wins(grid, free[column] - 1, column, mark, inarow):
                return (empty + 1) / 2
            most = max(most, _neighbours(grid, free[column] - 1, column, mark))
    return 0.0 if empty == 0 else (empty + 1) / 2 + most if is_last else np.nan


@compiled
def _scores(grids: Array, frees: Array, marks: Array, inarow: int) -> Array:
    """Depth first, with a stack: Numba cannot cache a function that calls itself."""
    scores, width = np.full(frees.shape, -np.inf), frees.shape[1]
    columns, best = np.zeros(_DEPTH + 1, np.int64), np.zeros(_DEPTH + 1)
    for game in range(len(grids)):
        grid, free, level = grids[game], frees[game], 0
        for column in range(width - 1, -1, -1):  # the first win that it sees is the one it plays
            if free[column] and _wins(grid, free[column] - 1, column, marks[game], inarow):
                scores[game], scores[game, column], level = -np.inf, np.inf, -1
        columns[0] = 0
        while level >= 0:
            column, mark = columns[level], 1 + (marks[game] - 1 + level) % 2
            if column == width:
                score, level = best[level], level - 1
                if level < 0:
                    break
            elif not free[column]:
                columns[level] += 1
                continue
            else:
                free[column] -= 1
                grid[free[column], column] = mark
                score = _settled(grid, free, 3 - mark, inarow, level + 1 == _DEPTH)
                if np.isnan(score):
                    level += 1
                    columns[level], best[level] = 0, -np.inf
                    continue
            column = columns[level]
            grid[free[column], column] = 0
            free[column] += 1
            best[level] = max(best[level], -score)
            if level == 0:
                scores[game, column] = -score
            columns[level] += 1
    return scores
