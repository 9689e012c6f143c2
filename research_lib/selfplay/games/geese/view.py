"""What a goose sees. Numba compiles this file for training, and a submission holds it as it is.

Directions are north, east, south, west. A position is `bodies[seat]` (head first), `lengths`,
`headings` (-1 before the first move), `last_heads` (-1 if none), `food` (-1 if none) and `step`.
A set of cells is two integers of bits: rows 0 to 3, and rows 4 to 6.
"""

from typing import Any

import numpy as np

ROWS, COLUMNS, CELLS, SEATS = 7, 11, 77, 4
LAST_STEP, HUNGER = 199, 40
DIRECTIONS = ("NORTH", "EAST", "SOUTH", "WEST")
HANDYRL_DIRECTIONS = np.array([0, 2, 3, 1])
STEPS = np.array([[-1, 0], [0, 1], [1, 0], [0, -1]])

ONE = 64  # observations are stored in bytes, in this unit
SIDE, PLANES = 7, 6
WINDOW = SIDE * SIDE
PER_MOVE, PER_RIVAL, PER_FOOD = 16, 9, 3
MOVES_AT = PLANES * WINDOW
RIVALS_AT = MOVES_AT + 3 * PER_MOVE
FOOD_AT = RIVALS_AT + 3 * PER_RIVAL
CLOCKS_AT = FOOD_AT + 2 * PER_FOOD
FEATURES = CLOCKS_AT + 9
HORIZON = 12

LOW, HIGH, ROW = 2**44 - 1, 2**33 - 1, 2**11 - 1
WEST_EDGE = 1 + 2**11 + 2**22 + 2**33
EAST_EDGE = WEST_EDGE << 10


def shifted(down: Any, right: Any) -> Any:
    """[cell, ...]: the cell that lies so many rows down and columns to the right."""
    row, column = np.divmod(np.arange(CELLS).reshape(-1, *[1] * np.ndim(down)), COLUMNS)
    return (row + down) % ROWS * COLUMNS + (column + right) % COLUMNS


NEXT = shifted(STEPS[:, 0], STEPS[:, 1])  # [cell, direction]
AHEAD, ASIDE = SIDE // 2 - np.arange(WINDOW) // SIDE, np.arange(WINDOW) % SIDE - SIDE // 2
SEEN = shifted(  # [head, heading, place in the window]
    np.outer(STEPS[:, 0], AHEAD) + np.outer(STEPS[:, 1], ASIDE),
    np.outer(STEPS[:, 1], AHEAD) - np.outer(STEPS[:, 0], ASIDE),
)


def bit(cell: int) -> tuple[int, int]:
    return (1 << int(cell), 0) if cell < 44 else (0, 1 << int(cell - 44))


def sideways(bits: int) -> int:
    """The cells to the east and west of these, round the edges."""
    west, east = bits & WEST_EDGE, bits & EAST_EDGE
    return (bits ^ east) << 1 | east >> 10 | (bits ^ west) >> 1 | west << 10


def spread(low: int, high: int) -> tuple[int, int]:
    """The neighbours of a set of cells."""
    return (
        (sideways(low) | low << 11 | low >> 11 | high >> 22 | (high & ROW) << 33) & LOW,
        (sideways(high) | high << 11 | high >> 11 | low >> 33 | (low & ROW) << 22) & HIGH,
    )


def size(low: int, high: int) -> int:
    """The number of cells in a set."""
    total = 0
    for bits in (low, high):
        bits -= bits >> 1 & 0x555555555555
        bits = (bits & 0x333333333333) + (bits >> 2 & 0x333333333333)
        total += (bits + (bits >> 4)) & 0x0F0F0F0F0F0F
    total += total >> 24
    return (total + (total >> 8) + (total >> 16)) & 0xFF


def share(amount: int, full: int) -> int:
    """amount / full, cut off at ±1, in the unit of observations."""
    return max(-full, min(int(amount), full)) * ONE // full


def offset(head: int, heading: int, cell: int) -> tuple[int, int]:
    """How far a cell is ahead and to the right, the short way round."""
    down = (cell // COLUMNS - head // COLUMNS + ROWS + 3) % ROWS - 3
    right = (cell % COLUMNS - head % COLUMNS + COLUMNS + 5) % COLUMNS - 5
    rows, columns = STEPS[heading, 0], STEPS[heading, 1]
    return down * rows + right * columns, down * columns - right * rows


def explore(out: Any, cell: int, free: Any, rivals: Any, food: Any) -> None:
    """Floods the board from a cell as tails recede: once alone, once in a race with the rivals.

    A goose can stay alive in a region for about as many moves as the region has cells. `alone`
    and `raced` count the moves for which each flood has had that many.
    """
    low, high = own_low, own_high = bit(cell)
    their_low, their_high = rivals[0] & ~low, rivals[1] & ~high
    alone = raced = 1
    meal = sure_meal = 1 if low & food[0] or high & food[1] else 0
    for move in range(2, HORIZON + 1):
        free_low, free_high = int(free[move, 0]), int(free[move, 1])
        if alone == move - 1:
            near_low, near_high = spread(low, high)
            low, high = low | near_low & free_low, high | near_high & free_high
            alone += size(low, high) >= move
            if not meal and (low & food[0] or high & food[1]):
                meal = move
        near_low, near_high = spread(their_low, their_high)
        their_low |= near_low & free_low & ~own_low
        their_high |= near_high & free_high & ~own_high
        if raced == move - 1:
            near_low, near_high = spread(own_low, own_high)
            own_low |= near_low & free_low & ~their_low
            own_high |= near_high & free_high & ~their_high
            raced += size(own_low, own_high) >= move
            if not sure_meal and (own_low & food[0] or own_high & food[1]):
                sure_meal = move
        if move == 2:
            out[0] = share(size(low, high) - 1, 3)
            out[1] = share(size(own_low, own_high) - 1, 3)
    out[2] = share(HORIZON - alone, HORIZON)
    out[3] = share(HORIZON - raced, HORIZON)
    out[4] = share(size(low, high), CELLS)
    out[5] = share(size(own_low, own_high), 40)
    out[6] = share(size(their_low, their_high), CELLS)
    out[7] = 2 * ONE // (meal + 1) if meal else 0
    out[8] = 2 * ONE // (sure_meal + 1) if sure_meal else 0


def mark_bodies(grid: Any, free: Any, bodies: Any, lengths: Any, seat: int, step: int) -> None:
    """Planes 0 to 3: blocked next move, moves until free, own body, rivals' heads."""
    grid[:] = 0
    free[:] = 0
    until_hunger = HUNGER - step % HUNGER
    for goose in range(SEATS):
        for part in range(lengths[goose]):
            cell, wait = bodies[goose, part], lengths[goose] - part
            if wait > until_hunger + (goose == seat):  # one's own bite is judged before hunger
                wait -= 1
            grid[cell, 0] = ONE * (wait > 1)
            grid[cell, 1] = share(wait, 16)
            grid[cell, 2] = ONE * (goose == seat)
            low, high = bit(cell)
            free[min(wait - 1, HORIZON), 0] |= low
            free[min(wait - 1, HORIZON), 1] |= high
        if lengths[goose] and goose != seat:
            grid[bodies[goose, 0], 3] = ONE
    taken_low = taken_high = 0
    for move in range(HORIZON, 0, -1):
        taken_low, taken_high = taken_low | free[move, 0], taken_high | free[move, 1]
        free[move, 0], free[move, 1] = LOW ^ taken_low, HIGH ^ taken_high


def mark_rivals(
    out: Any, grid: Any, bodies: Any, lengths: Any, headings: Any, seat: int
) -> tuple[int, int]:
    """Describes the rivals, nearest first, and gives the cells that they may move to."""
    head, heading = bodies[seat, 0], max(headings[seat], 0)
    reach_low = reach_high = 0
    previous = -1
    for rank in range(SEATS - 1):
        nearest = 1 << 20
        for goose in range(SEATS):
            if goose != seat and lengths[goose]:
                ahead, aside = offset(head, heading, bodies[goose, 0])
                key = (((abs(ahead) + abs(aside)) * 16 + ahead + 5) * 16 + aside + 5) * 4 + goose
                if previous < key < nearest:
                    nearest = key
        if nearest == 1 << 20:
            break
        previous, goose = nearest, nearest % 4
        rival, lead = bodies[goose, 0], lengths[seat] - lengths[goose]
        back = (headings[goose] + 2) % 4 if headings[goose] >= 0 else -1
        exits = may_eat = 0
        for direction in range(4):
            if direction != back and not grid[NEXT[rival, direction], 0]:
                exits += 1
                may_eat |= grid[NEXT[rival, direction], 4] > 0
        for direction in range(4):
            cell = NEXT[rival, direction]
            if direction != back and not grid[cell, 0]:
                grid[cell, 5] = min(grid[cell, 5] + ONE // exits, ONE)
                low, high = bit(cell)
                reach_low, reach_high = reach_low | low, reach_high | high
                for move in range(3):
                    if cell == NEXT[head, (heading + move + 3) % 4]:
                        at = MOVES_AT + move * PER_MOVE
                        out[at + 1] = ONE
                        out[at + (2 if lead > 0 else 3)] = ONE  # the longer goose ranks higher
        tail = bodies[goose, lengths[goose] - 1]
        for move in range(3):
            if may_eat and tail == NEXT[head, (heading + move + 3) % 4]:
                out[MOVES_AT + move * PER_MOVE + 4] = ONE  # a tail that may stay
        at = RIVALS_AT + rank * PER_RIVAL
        ahead, aside = offset(head, heading, rival)
        out[at], out[at + 1], out[at + 2] = ONE, share(ahead, 5), share(aside, 5)
        out[at + 3], out[at + 4], out[at + 5] = share(lead, 1), share(lead, 4), share(lead, 16)
        out[at + 6], out[at + 7] = share(3 - exits, 3), ONE * may_eat
        out[at + 8] = ONE // max(abs(ahead) + abs(aside) - 1, 1)
    return reach_low, reach_high


def own_view(
    slots: Any, bodies: Any, lengths: Any, headings: Any, last_heads: Any, food: Any, steps: Any
) -> tuple[Any, Any]:
    """A window turned to the goose's heading, then measurements. Actions: left, ahead, right."""
    seen = np.zeros((len(slots), FEATURES), np.int8)
    legal = np.zeros((len(slots), 3), np.bool_)
    grid, free = np.zeros((CELLS, PLANES), np.int64), np.zeros((HORIZON + 1, 2), np.int64)
    for row in range(len(slots)):
        game, seat, out = slots[row] // SEATS, slots[row] % SEATS, seen[row]
        head, heading, step = bodies[game, seat, 0], max(headings[game, seat], 0), steps[game]
        mark_bodies(grid, free, bodies[game], lengths[game], seat, step)
        food_low = food_high = 0
        at = FOOD_AT
        for cell in (food[game].max(), food[game].min()):
            if cell >= 0:
                grid[cell, 4] = ONE
                low, high = bit(cell)
                food_low, food_high = food_low | low, food_high | high
                ahead, aside = offset(head, heading, cell)
                out[at], out[at + 1] = share(ahead, 5), share(aside, 5)
                out[at + 2] = ONE // max(abs(ahead) + abs(aside), 1)
            at += PER_FOOD
        if out[FOOD_AT + PER_FOOD + 2] > out[FOOD_AT + 2]:  # the nearer food first
            for at in range(FOOD_AT, FOOD_AT + PER_FOOD):
                out[at], out[at + PER_FOOD] = out[at + PER_FOOD], out[at]
        rivals = mark_rivals(out, grid, bodies[game], lengths[game], headings[game], seat)
        for place in range(WINDOW):
            cell = SEEN[head, heading, place]
            for plane in range(PLANES):
                out[plane * WINDOW + place] = grid[cell, plane]
        for move in range(3):
            cell, at = NEXT[head, (heading + move + 3) % 4], MOVES_AT + move * PER_MOVE
            legal[row, move] = not grid[cell, 0]
            out[at], out[at + 5], out[at + 6] = grid[cell, 0], grid[cell, 4], grid[cell, 5]
            if legal[row, move]:
                explore(out[at + 7 : at + PER_MOVE], cell, free, rivals, (food_low, food_high))
        if not legal[row].any():
            legal[row] = True
        length, left, at = lengths[game, seat], LAST_STEP - step, CLOCKS_AT
        out[at], out[at + 1], out[at + 2] = share(length, 24), ONE // length, ONE * (heading % 2)
        out[at + 3], out[at + 4] = share(step, LAST_STEP), ONE - share(left, 40)
        out[at + 5], out[at + 6] = ONE - share(left, 8), share(step % HUNGER, HUNGER)
        out[at + 7] = ONE - share(HUNGER - step % HUNGER, 8)
        out[at + 8] = share(lengths[game].sum(), CELLS)
    return seen, legal


def handyrl_view(
    slots: Any, bodies: Any, lengths: Any, headings: Any, last_heads: Any, food: Any, steps: Any
) -> tuple[Any, Any]:
    """Heads, tails, bodies and last heads, one's own first, then food. Actions: N, S, W, E."""
    seen = np.zeros((len(slots), 17, CELLS), np.int8)
    legal = np.ones((len(slots), 4), np.bool_)
    for row in range(len(slots)):
        game, seat = slots[row] // SEATS, slots[row] % SEATS
        for plane in range(SEATS):
            goose = (seat + plane) % SEATS
            length = lengths[game, goose]
            if length:
                seen[row, plane, bodies[game, goose, 0]] = ONE
                seen[row, 4 + plane, bodies[game, goose, length - 1]] = ONE
            for part in range(length):
                seen[row, 8 + plane, bodies[game, goose, part]] = ONE
            if last_heads[game, goose] >= 0:
                seen[row, 12 + plane, last_heads[game, goose]] = ONE
        for cell in food[game]:
            if cell >= 0:
                seen[row, 16, cell] = ONE
        if headings[game, seat] >= 0:
            legal[row] = (headings[game, seat] + 2) % 4 != HANDYRL_DIRECTIONS
    return seen.reshape(len(slots), 17, ROWS, COLUMNS), legal


def own_moves(headings: Any, slots: Any, actions: Any) -> Any:
    """The directions that the actions of `own_view` stand for."""
    return (np.maximum(headings.take(slots), 0) + actions + 3) % 4


def handyrl_moves(headings: Any, slots: Any, actions: Any) -> Any:
    return HANDYRL_DIRECTIONS[actions]


def position(geese: Any, food: Any, step: int, last_geese: Any) -> tuple[Any, ...]:
    """The arrays of one game, from Kaggle's lists. Headings come from how the heads moved."""
    bodies = np.zeros((1, SEATS, CELLS + 1), np.int64)
    lengths, foods = np.zeros((1, SEATS), np.int64), np.full((1, 2), -1, np.int64)
    headings, last_heads = np.full((2, 1, SEATS), -1, np.int64)
    for seat, goose in enumerate(geese):
        bodies[0, seat, : len(goose)], lengths[0, seat] = goose, len(goose)
        if last_geese and last_geese[seat]:
            last_heads[0, seat] = last_geese[seat][0]
        elif len(goose) > 1:
            last_heads[0, seat] = goose[1]
        if goose and last_heads[0, seat] >= 0:
            headings[0, seat] = np.argmax(NEXT[last_heads[0, seat]] == goose[0])
    foods[0, : len(food)] = food
    return bodies, lengths, headings, last_heads, foods, np.array([step], np.int64)
