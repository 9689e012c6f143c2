"""Scripted geese."""

from typing import Any

import numpy as np

from ...common import Array, compiled
from .rules import GeeseBoards
from .view import CELLS, COLUMNS, HUNGER, LAST_STEP, NEXT, ROWS, SEATS

CONFIGURATION = {
    "rows": ROWS,
    "columns": COLUMNS,
    "episodeSteps": LAST_STEP + 1,
    "hunger_rate": HUNGER,
    "min_food": 2,
    "max_length": 99,
    "actTimeout": 1,
    "runTimeout": 1200,
}


def random_moves(boards: GeeseBoards, slots: Array, random: np.random.Generator) -> Array:
    return random.integers(4, size=len(slots))


def greedy(boards: GeeseBoards, slots: Array, random: np.random.Generator) -> Array:
    """Kaggle's `greedy`: towards food, but onto no body and next to no head."""
    return _greedy(slots, boards.position, random_moves(boards, slots, random))


def careful(boards: GeeseBoards, slots: Array, random: np.random.Generator) -> Array:
    """Keeps room for its body, then keeps clear of heads, then goes for food."""
    return _careful(slots, boards.position, random.random((len(slots), 4)))


@compiled
def _mark_cells(bodies: Array, lengths: Array, seat: int, wait: Array, contested: Array) -> None:
    """In how many moves each cell is free, and whether it is next to a rival's head."""
    wait[:], contested[:] = 0, False
    for goose in range(SEATS):
        for part in range(lengths[goose]):
            wait[bodies[goose, part]] = lengths[goose] - part
        if goose != seat and lengths[goose]:
            for cell in NEXT[bodies[goose, 0]]:
                contested[cell] = True


@compiled
def _greedy(slots: Array, position: Any, moves: Array) -> Array:
    """`moves` stay as they are where no move is safe."""
    bodies, lengths, headings, _, food, _ = position
    wait, contested = np.zeros(CELLS, np.int64), np.zeros(CELLS, np.bool_)
    for row, slot in enumerate(slots):
        game, seat = divmod(slot, SEATS)
        _mark_cells(bodies[game], lengths[game], seat, wait, contested)
        heading, least = headings[game, seat], CELLS
        for direction, cell in enumerate(NEXT[bodies[game, seat, 0]]):
            if wait[cell] or contested[cell] or (heading >= 0 and direction == (heading + 2) % 4):
                continue
            for meal in food[game]:
                # Kaggle's agent does not measure around the edges.
                rows, columns = cell // COLUMNS - meal // COLUMNS, cell % COLUMNS - meal % COLUMNS
                if meal >= 0 and abs(rows) + abs(columns) < least:
                    moves[row], least = direction, abs(rows) + abs(columns)
    return moves


@compiled
def _careful(slots: Array, position: Any, scores: Array) -> Array:
    """`scores` start as noise, which breaks ties."""
    bodies, lengths, headings, _, food, _ = position
    wait, contested = np.zeros(CELLS, np.int64), np.zeros(CELLS, np.bool_)
    arrival, queue = np.zeros(CELLS, np.int64), np.zeros(CELLS, np.int64)
    moves = np.zeros(len(slots), np.int64)
    for row, slot in enumerate(slots):
        game, seat = divmod(slot, SEATS)
        _mark_cells(bodies[game], lengths[game], seat, wait, contested)
        heading = headings[game, seat]
        for goose in range(SEATS):  # a rival that eats keeps its tail
            if goose != seat and lengths[game, goose]:
                for cell in NEXT[bodies[game, goose, 0]]:
                    if cell == food[game, 0] or cell == food[game, 1]:
                        contested[bodies[game, goose, lengths[game, goose] - 1]] = True
        for direction, start in enumerate(NEXT[bodies[game, seat, 0]]):
            if wait[start] > 1 or (heading >= 0 and direction == (heading + 2) % 4):
                scores[row, direction] -= 1e6
                continue
            arrival[:] = 0  # a breadth-first search: in how many moves each cell is reached
            arrival[start], queue[0], done, room, to_food = 1, start, 0, 1, 20
            while done < room:
                cell = queue[done]
                done += 1
                if cell == food[game, 0] or cell == food[game, 1]:
                    to_food = min(to_food, arrival[cell])
                for beside in NEXT[cell]:
                    if not arrival[beside] and wait[beside] <= arrival[cell] + 1:
                        arrival[beside], queue[room] = arrival[cell] + 1, beside
                        room += 1
            lack = max(lengths[game, seat] + 2 - room, 0)
            cost = 1000 * lack + 500 * contested[start] + 2 * to_food - room / 4
            scores[row, direction] -= cost
        moves[row] = scores[row].argmax()
    return moves
