"""Hungry Geese in whole-array NumPy, for the search of a submission, which holds this file.

It gives what rules.py and view.py give. Those are loops, which are fast only under Numba.
"""

from typing import Any

import numpy as np

from . import view

BITS = np.array([view.bit(cell) for cell in range(view.CELLS)] + [(0, 0)]).T
"""[half, cell]: each cell as a set. Cell -1 is the empty set."""
ROW_OF, COLUMN_OF = np.divmod(np.arange(view.CELLS), view.COLUMNS)


class Futures:
    """Copies of one position. `sees` gives observations, and `moves` the moves of actions."""

    eliminates = True

    def __init__(self, position: Any, count: int, sees: Any, moves: Any, random: Any) -> None:
        self.position = [part.repeat(count, axis=0) for part in position]
        lengths = self.position[1]
        self.position[0] = self.position[0][:, :, : min(lengths.max() + 24, view.CELLS + 1)]
        self.acting = lengths > 0
        self.rewards = np.where(self.acting, 1, 0)  # those that are out already rank last
        self._sees, self._moves, self._random = sees, moves, random

    def observe(self, slots: Any) -> tuple[Any, Any]:
        return self._sees(slots, *self.position)

    def outcomes(self) -> Any:
        gaps = self.rewards[:, :, None] - self.rewards[:, None]
        return np.sign(gaps).sum(axis=2) / (view.SEATS - 1)

    def step(self, actions: Any) -> None:
        every_slot = np.arange(actions.size).reshape(actions.shape)
        self.advance(self._moves(self.position[2], every_slot, actions))

    def advance(self, moves: Any) -> None:
        """Games that are over go on changing, but not their rewards."""
        bodies, lengths, headings, last_heads, food, steps = self.position
        steps += 1
        last_heads[:] = np.where(lengths > 0, bodies[:, :, 0], -1)
        heads = view.NEXT[bodies[:, :, 0], moves]
        alive = self.acting & ((headings < 0) | (moves != (headings + 2) % 4))
        for seat in range(view.SEATS):  # contested food goes to the lower seat
            eaten = (food == heads[:, [seat]]) & alive[:, [seat]]
            lengths[:, seat] += eaten.any(axis=1)
            food[eaten] = -1
        bodies[:] = np.concatenate([heads[:, :, None], bodies[:, :, :-1]], axis=2)
        parts = np.arange(bodies.shape[2])
        alive &= ((bodies == heads[:, :, None]) & (parts < lengths[:, :, None])).sum(axis=2) == 1
        lengths -= steps[:, None] % view.HUNGER == 0
        lengths *= alive
        occupants = self._occupants()
        lengths *= np.take_along_axis(occupants, heads, 1) == 1
        headings[:] = np.where(self.acting, moves, headings)
        self.rewards = np.where(lengths > 0, (steps[:, None] + 1) * 100 + lengths, self.rewards)
        goes_on = ((lengths > 0).sum(axis=1) > 1) & (steps < view.LAST_STEP)
        self.acting = (lengths > 0) & goes_on[:, None]
        if len(games := np.flatnonzero((food < 0).any(axis=1))):
            empty = self._occupants()[games] == 0
            empty &= (np.arange(view.CELLS) != food[games, :, None]).all(axis=1)
            drawn = np.argsort(-(self._random.random(empty.shape) + empty), axis=1)[:, :2]
            is_placed = (food[games] < 0) & np.take_along_axis(empty, drawn, 1)
            food[games] = np.where(is_placed, drawn, food[games])

    def _occupants(self) -> Any:
        bodies, lengths = self.position[:2]
        games, seats, parts = np.nonzero(np.arange(bodies.shape[2]) < lengths[:, :, None])
        places = games * view.CELLS + bodies[games, seats, parts]
        return np.bincount(places, minlength=len(bodies) * view.CELLS).reshape(-1, view.CELLS)


def shares(amounts: Any, full: int) -> Any:
    return np.clip(amounts, -full, full) * view.ONE // full


def offsets(heads: Any, headings: Any, cells: Any) -> tuple[Any, Any]:
    """As `view.offset`, for cells[row, k]."""
    down = (ROW_OF[cells] - ROW_OF[heads, None] + view.ROWS + 3) % view.ROWS - 3
    right = (COLUMN_OF[cells] - COLUMN_OF[heads, None] + view.COLUMNS + 5) % view.COLUMNS - 5
    rows, columns = view.STEPS[headings].T[:, :, None]
    return down * rows + right * columns, down * columns - right * rows


def sizes(sets: Any) -> Any:
    if hasattr(np, "bitwise_count"):  # NumPy 2
        return np.bitwise_count(sets).sum(axis=0, dtype=np.int64)
    return view.size(*sets.copy())


def floods(cells: Any, free: Any, rivals: Any, food: Any) -> Any:
    """As `view.explore`, for cells[row, move]. Sets of cells have their two halves first."""
    wide, own = BITS[:, cells], BITS[:, cells]
    theirs, food = rivals[:, :, None] & ~own, food[:, :, None]
    alone, raced = np.ones((2, *cells.shape), np.int64)
    meal = (own & food).any(axis=0).astype(np.int64)
    sure_meal, out = meal.copy(), np.zeros((*cells.shape, 9), np.int64)
    for move in range(2, view.HORIZON + 1):
        near = np.stack(view.spread(*np.stack([wide, theirs, own], axis=1)), axis=1)
        near &= free[move, :, :, None]
        wide |= near[0] * (alone == move - 1)
        theirs |= near[1] & ~own
        own |= near[2] & ~theirs * (raced == move - 1)
        for flood, lasts, eats in (wide, alone, meal), (own, raced, sure_meal):
            size = sizes(flood)
            lasts += size >= move
            eats += move * ((eats == 0) & (flood & food).any(axis=0))
            if move == 2:
                out[..., int(flood is own)] = shares(size - 1, 3)
    out[..., 2], out[..., 3] = (shares(view.HORIZON - k, view.HORIZON) for k in (alone, raced))
    out[..., 4], out[..., 6] = (shares(sizes(flood), view.CELLS) for flood in (wide, theirs))
    out[..., 5] = shares(sizes(own), 40)
    out[..., 7], out[..., 8] = (2 * view.ONE // (k + 1) * (k > 0) for k in (meal, sure_meal))
    return out


def own_views(
    slots: Any, bodies: Any, lengths: Any, headings: Any, last_heads: Any, food: Any, steps: Any
) -> tuple[Any, Any]:
    """As `view.own_view`."""
    one, count, (games, seats) = view.ONE, len(slots), np.divmod(slots, view.SEATS)
    bodies, lengths, headings = bodies[games, :, : lengths.max()], lengths[games], headings[games]
    food, steps, rows = food[games], steps[games], np.arange(count)
    row_of, heads, own_length = rows[:, None], bodies[:, :, 0], lengths[rows, seats]
    head, heading = heads[rows, seats], headings[rows, seats].clip(min=0)
    ahead_cells = view.NEXT[head[:, None], (heading[:, None] + np.arange(3) + 3) % 4]
    is_rival = (lengths > 0) & (np.arange(view.SEATS) != seats[:, None])

    grid = np.zeros((view.PLANES, count, view.CELLS + 1), np.int8)  # the last cell is for "none"
    row, goose, part = np.nonzero(np.arange(bodies.shape[2]) < lengths[:, :, None])
    cell, wait, is_own = bodies[row, goose, part], lengths[row, goose] - part, goose == seats[row]
    wait -= wait > view.HUNGER - steps[row] % view.HUNGER + is_own
    grid[:3, row, cell] = one * (wait > 1), shares(wait, 16), one * is_own
    grid[3, row_of, np.where(is_rival, heads, -1)] = grid[4, row_of, food] = one
    # Cells are distinct, so their bits may be added, which floats do exactly.
    when = np.minimum(wait - 1, view.HORIZON) * count + row
    freed = [np.bincount(when, half[cell], (view.HORIZON + 1) * count) for half in BITS]
    taken = np.reshape(freed, (2, -1, count)).astype(np.int64)[:, ::-1].cumsum(axis=1)[:, ::-1]
    free = np.array([view.LOW, view.HIGH])[:, None] ^ taken.swapaxes(0, 1)

    exits = view.NEXT[heads]  # [row, goose, direction]
    backs = np.where(headings >= 0, (headings + 2) % 4, -1)[:, :, None]
    is_exit = (
        is_rival[:, :, None] & (np.arange(4) != backs) & (grid[0, row_of[..., None], exits] == 0)
    )
    exits, exit_count = np.where(is_exit, exits, -1), is_exit.sum(axis=2)
    may_eat = (is_exit & (grid[4, row_of[..., None], exits] > 0)).any(axis=2)
    for k in range(view.SEATS):
        danger = grid[5, row_of, exits[:, k]] + one // exit_count[:, [k]].clip(min=1)
        grid[5, row_of, exits[:, k]] = danger.clip(max=one)
    reach = np.bitwise_or.reduce(BITS[:, exits.reshape(count, -1)], axis=2)

    lead = own_length[:, None] - lengths
    meets = (exits[:, None] == ahead_cells[:, :, None, None]).any(axis=3)  # [row, move, goose]
    tails = np.where(may_eat, np.take_along_axis(bodies, lengths[:, :, None] - 1, 2)[:, :, 0], -1)
    is_free = grid[0, row_of, ahead_cells] == 0
    by_move = np.zeros((count, 3, view.PER_MOVE), np.int8)
    by_move[..., [0, 5, 6]] = np.moveaxis(grid[:, row_of, ahead_cells][[0, 4, 5]], 0, 2)
    for at, which in (1, True), (2, lead[:, None] > 0), (3, lead[:, None] <= 0):
        by_move[..., at] = one * (meets & which).any(axis=2)
    by_move[..., 4] = one * (tails[:, None] == ahead_cells[:, :, None]).any(axis=2)
    meals = BITS[:, food[:, 0]] | BITS[:, food[:, 1]]
    by_move[..., 7:] = floods(ahead_cells, free, reach, meals) * is_free[:, :, None]

    ahead, aside = offsets(head, heading, heads)
    distance = abs(ahead) + abs(aside)
    order = np.where(is_rival, (distance * 16 + ahead) * 16 + aside, 1 << 20).argsort(axis=1)
    about = [np.full_like(lead, one), shares(ahead, 5), shares(aside, 5)]
    about += [*(shares(lead, full) for full in (1, 4, 16)), shares(3 - exit_count, 3)]
    about += [one * may_eat, one // (distance - 1).clip(min=1)]
    by_rival = (np.stack(about, axis=2) * is_rival[:, :, None])[row_of, order[:, :3]]

    food = np.sort(food, axis=1)[:, ::-1]
    ahead, aside = offsets(head, heading, food)
    about = [shares(ahead, 5), shares(aside, 5), one // (abs(ahead) + abs(aside)).clip(min=1)]
    by_food = np.stack(about, axis=2) * (food >= 0)[:, :, None]
    is_swapped = by_food[:, 1, 2] > by_food[:, 0, 2]
    by_food[is_swapped] = by_food[is_swapped, ::-1]

    left, fed = view.LAST_STEP - steps, steps % view.HUNGER
    clocks = [shares(own_length, 24), one // own_length, one * (heading % 2)]
    clocks += [shares(steps, view.LAST_STEP), one - shares(left, 40), one - shares(left, 8)]
    clocks += [shares(fed, view.HUNGER), one - shares(view.HUNGER - fed, 8)]
    clocks += [shares(lengths.sum(axis=1), view.CELLS)]
    window = grid.reshape(view.PLANES, -1).take(
        row_of * grid.shape[2] + view.SEEN[head, heading], 1
    )
    pieces = window.swapaxes(0, 1), by_move, by_rival, by_food, np.stack(clocks, axis=1)
    seen = np.concatenate([part.reshape(count, -1).astype(np.int8) for part in pieces], axis=1)
    return seen, is_free | ~is_free.any(axis=1, keepdims=True)


def make_agent(choose: Any, sees: Any, moves: Any) -> Any:
    """The function that Kaggle calls. `choose(fork, seat, seconds)` gives an action."""
    last_seen: dict[int, Any] = {}  # by seat, as one copy of the file may play several
    random = np.random.default_rng(0)

    def agent(observation: Any, configuration: Any = None) -> str:
        seat, step, geese, food = (observation[key] for key in ("index", "step", "geese", "food"))
        board = configuration or {"rows": view.ROWS, "columns": view.COLUMNS, "actTimeout": 0}
        is_usual_board = (board["rows"], board["columns"]) == (view.ROWS, view.COLUMNS)
        if len(geese) > view.SEATS or len(food) > 2 or not is_usual_board:
            raise ValueError("this agent plays up to 4 geese and 2 foods on 7 by 11 cells")
        # Kaggle does not tell an agent its last move, so it is read off the last position.
        last_step, last_geese = last_seen.get(seat, (None, None))
        last_seen[seat] = step, [list(goose) for goose in geese]
        position = view.position(geese, food, step, last_step == step - 1 and last_geese)

        def fork(roots: Any) -> Futures:
            return Futures(position, len(roots), sees, moves, random)

        action = choose(fork, seat, board.get("actTimeout", 1))
        return view.DIRECTIONS[moves(position[2], seat, action)]

    return agent
