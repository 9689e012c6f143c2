"""The compiled loops: evaluation, the capture search and gradients.

They share a file because Numba's cache notices changes to a function's own file only.

A state is one int16 row, cheap to copy. It lists each piece's feature as Black sees it and as White
does. A piece keeps its slot in these lists when it moves, so comparing two states shows what
changed. Slots 0 and 1 are the kings. Moves are cshogi's 16-bit ones.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from .backends import need
from .features import (
    BISHOP,
    FEATURES,
    FLIPPED,
    GOLD,
    IN_HAND,
    KING,
    KNIGHT,
    LANCE,
    MATERIAL,
    MOST_IN_HAND,
    ON_BOARD,
    PAWN,
    PROMOTED,
    ROOK,
    SCALE,
    SILVER,
    WHITE,
    WORTH,
)

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

# The row: 81 squares, the hands by piece, the side to move (0 or WHITE), the pieces in play, lists.
HANDS, TURN, COUNT, LISTS, SLOTS, ROW = 81, 105, 106, 112, 40, 192
LINE = 8  # the longest variation: a move and seven captures
FREE_PLIES = 2  # after this many captures, only recaptures on the same square are tried
LEAST_PAIR_SLOPE, _LEAST_ENTRY_SLOPE = 1e-3, 1e-2  # flatter variations are not worth the time

_DROP, _PROMOTE = 80, 1 << 14  # a drop's origin is _DROP plus the piece's kind
_MOST_CAPTURES = 256  # a bound: n pieces attack at most 6n + 10, and the rest suffer 10 each
_INFINITY = 1 << 30
_KINDS_IN_HAND = np.array([*MOST_IN_HAND])


def _compiled(function: Function) -> Function:
    """`_nrt=False` forbids allocating, and in return passing an array costs no reference count."""
    return need("numba").njit(cache=True, _nrt=False, error_model="numpy")(function)


def _geometry() -> tuple[Array, Array]:
    """NEXT[square, direction], and REACH[piece, direction]: how many steps the piece may go.

    Directions d and d ^ 1 are opposite. The last four are knights' jumps.
    """
    forward = [(0, -1), (1, -1), (-1, -1), (1, 0), (1, -2), (-1, -2)]
    steps = [(sign * file, sign * rank) for file, rank in forward for sign in (1, -1)]
    following = np.full((81, 12), -1, np.int8)
    for square, direction in np.ndindex(81, 12):
        file, rank = np.add(divmod(square, 9), steps[direction])
        if 0 <= file < 9 and 0 <= rank < 9:
            following[square, direction] = 9 * file + rank
    straight, diagonal = [0, 1, 6, 7], [2, 3, 4, 5]
    reach = np.zeros((32, 12), np.int8)
    reach[[KING, BISHOP + PROMOTED, ROOK + PROMOTED], :8] = 1
    reach[PAWN, 0] = reach[KNIGHT, [8, 10]] = reach[SILVER, [0, *diagonal]] = 1
    reach[LANCE, 0] = 8
    reach[np.ix_([GOLD, *range(PAWN + PROMOTED, BISHOP + PROMOTED)], [2, 4, *straight])] = 1
    reach[np.ix_([BISHOP, BISHOP + PROMOTED], diagonal)] = 8
    reach[np.ix_([ROOK, ROOK + PROMOTED], straight)] = 8
    reach[WHITE:] = reach[:WHITE, np.arange(12) ^ 1]
    return following, reach


NEXT, REACH = _geometry()


@_compiled
def _copy(source: Array, target: Array) -> None:
    for k in range(ROW):
        target[k] = source[k]


@_compiled
def _add_feature(state: Array, slot: int, feature: int) -> None:
    state[LISTS + slot], state[LISTS + SLOTS + slot] = feature, FLIPPED[feature]
    state[COUNT] += 1


@_compiled
def set_up(state: Array, position: Array, turn: int) -> None:
    """Fills an empty state. `position` has the 81 squares and then both hands, as cshogi's."""
    state[TURN], slot = turn, 2
    for square in range(81):
        piece = state[square] = position[square]
        if piece % WHITE == KING:
            _add_feature(state, piece // WHITE, ON_BOARD[piece, square])
        elif piece:
            _add_feature(state, slot, ON_BOARD[piece, square])
            slot += 1
    for k in range(14):
        piece = _KINDS_IN_HAND[k % 7] + k // 7 * WHITE
        state[HANDS + piece] = position[81 + k]
        for nth in range(1, position[81 + k] + 1):
            _add_feature(state, slot, IN_HAND[piece, nth])
            slot += 1


@_compiled
def _replace_feature(state: Array, old: int, new: int) -> None:
    slot = LISTS
    while state[slot] != old:
        slot += 1
    state[slot], state[slot + SLOTS] = new, FLIPPED[new]


@_compiled
def play(state: Array, move: Any) -> None:
    target, origin, side = move & 127, move >> 7 & 127, state[TURN]
    if origin > _DROP:
        piece = origin - _DROP + side
        _replace_feature(state, IN_HAND[piece, state[HANDS + piece]], ON_BOARD[piece, target])
        state[HANDS + piece] -= 1
    else:
        victim = state[target]
        if victim:
            held = (victim & 7) + side
            state[HANDS + held] += 1
            _replace_feature(state, ON_BOARD[victim, target], IN_HAND[held, state[HANDS + held]])
        piece = state[origin] + (PROMOTED if move & _PROMOTE else 0)
        _replace_feature(state, ON_BOARD[state[origin], origin], ON_BOARD[piece, target])
        state[origin] = 0
    state[target], state[TURN] = piece, side ^ WHITE


@_compiled
def _pair(i: int, j: int) -> Any:
    high = np.uint64(max(i, j))  # unsigned, so that indexing need not test for a negative
    return (high * (high + np.uint64(1)) >> np.uint64(1)) + np.uint64(min(i, j))


@_compiled
def _kings(state: Array, view: int) -> tuple[int, int]:
    """The squares of the viewer's king and of the other, as the viewer sees them."""
    at = LISTS + view * SLOTS
    return state[at + view] - FEATURES, state[at + 1 - view] - FEATURES - 81


@_compiled
def _changed(before: Array, after: Array) -> int:
    """A bit for each slot that differs."""
    slots: Any = 0
    for slot in range(SLOTS):
        slots |= np.int64(before[LISTS + slot] != after[LISTS + slot]) << slot
    return slots


@_compiled
def evaluate(kkp: Array, kpp: Array, state: Array) -> int:
    """For Black: material, plus the entries from Black's view, less those from White's."""
    total = 0
    for view in range(2):
        own, other = _kings(state, view)
        at, seen, pairs = LISTS + view * SLOTS, 0, kpp[own]
        for i in range(at + 2, at + state[COUNT]):
            seen += kkp[own, other, state[i]] + (0 if view else MATERIAL[state[i]])
            for j in range(at + 2, i + 1):
                seen += pairs[_pair(state[i], state[j])]
        total += -seen if view else seen
    return total


@_compiled
def _reevaluate(kkp: Array, kpp: Array, before: Array, value: int, after: Array) -> int:
    """Unless a king moved, only the pairs with a changed piece need looking up."""
    changed = _changed(before, after)
    if changed & 3:
        return evaluate(kkp, kpp, after)
    for slot in range(2, after[COUNT]):
        if changed >> slot & 1:
            value += MATERIAL[after[LISTS + slot]] - MATERIAL[before[LISTS + slot]]
            counted = changed & ((1 << slot) - 1)
            for view in range(2):
                own, other = _kings(after, view)
                at, pairs = LISTS + view * SLOTS, kpp[own]
                old, new = before[at + slot], after[at + slot]
                gain = np.int64(kkp[own, other, new]) - kkp[own, other, old]
                for j in range(2, after[COUNT]):
                    if not counted >> j & 1:
                        gain += pairs[_pair(new, after[at + j])]
                        gain -= pairs[_pair(old, before[at + j])]
                value += -gain if view else gain
    return value


@_compiled
def _attacker(state: Array, square: int, direction: int, side: int) -> int:
    """The square from which `side` attacks along a direction, or -1."""
    origin, steps = NEXT[square, direction], 1
    while direction < 8 and origin >= 0 and not state[origin]:
        origin, steps = NEXT[origin, direction], steps + 1
    if (
        origin >= 0
        and state[origin] & WHITE == side
        and REACH[state[origin], direction ^ 1] >= steps
    ):
        return origin
    return -1


@_compiled
def is_attacked(squares: Array, square: int, side: int) -> bool:
    for direction in range(12):  # noqa: SIM110 (Numba has no generator expressions)
        if _attacker(squares, square, direction, side) >= 0:
            return True
    return False


@_compiled
def _left_king_in_check(state: Array) -> bool:
    king = state[LISTS + 1] - FEATURES - 81 if state[TURN] == 0 else state[LISTS] - FEATURES
    return is_attacked(state, king, state[TURN])


@_compiled
def _add_capture(state: Array, origin: int, target: int, moves: Array, count: int) -> int:
    """Keeps the list sorted, with the richest victim and then the cheapest attacker last."""
    piece, move = state[origin], origin << 7 | target
    in_zone = max(origin % 9, target % 9) > 5 if piece & WHITE else min(origin % 9, target % 9) < 3
    if in_zone and piece % WHITE < GOLD:
        move |= _PROMOTE
    key, at = (16 * WORTH[state[target]] - WORTH[piece]) << 16 | move, count
    while at and moves[at - 1] > key:
        moves[at] = moves[at - 1]
        at -= 1
    moves[at] = key
    return count + 1


@_compiled
def _captures(state: Array, only_on: int, moves: Array) -> int:
    """Pins are not looked at. No king can be taken, as the last move was legal."""
    count, side = 0, state[TURN]
    if only_on >= 0:
        for direction in range(12):
            origin = _attacker(state, only_on, direction, side)
            if origin >= 0:
                count = _add_capture(state, origin, only_on, moves, count)
        return count
    for origin in range(81):
        piece = state[origin]
        if piece and piece & WHITE == side:
            for direction in range(12):
                steps = REACH[piece, direction]
                if steps:
                    target = NEXT[origin, direction]
                    while steps > 1 and target >= 0 and not state[target]:
                        target = NEXT[target, direction]
                    if target >= 0 and state[target] and state[target] & WHITE != side:
                        count = _add_capture(state, origin, target, moves, count)
    return count


# What the search keeps for each ply.
_VALUE, _ALPHA, _BETA, _LEFT, _MOVE = range(5)


def workspace() -> tuple[Array, ...]:
    states, plies = np.zeros((LINE + 1, ROW), np.int16), np.zeros((LINE + 1, 5), np.int64)
    captures = np.zeros((LINE + 1, _MOST_CAPTURES), np.int64)
    return states, plies, captures, np.zeros((LINE + 2, LINE), np.uint16)


@_compiled
def _resolve(
    kkp: Array, kpp: Array, work: tuple[Array, ...], move: Any, low: int, high: int
) -> int:
    """The value of a move for its player, clamped to low..high, once captures have run out.

    Alpha-beta with its own stack, as Numba cannot cache recursion. The variation is in best[0].
    """
    states, plies, captures, best = work
    plies[0, _ALPHA], plies[0, _BETA], plies[0, _LEFT], captures[0, 0] = low, high, 1, move
    ply = 0
    while True:
        if plies[ply, _LEFT] and plies[ply, _ALPHA] < plies[ply, _BETA]:
            plies[ply, _LEFT] -= 1
            move = captures[ply, plies[ply, _LEFT]] & 0xFFFF
            plies[ply, _MOVE] = move
            state = states[ply + 1]
            _copy(states[ply], state)
            play(state, move)
            if ply and _left_king_in_check(state):
                continue
            value = _reevaluate(kkp, kpp, states[ply], plies[ply, _VALUE], state)
            alpha = max(-plies[ply, _BETA], -value if state[TURN] else value)  # or stand pat
            beta = -plies[ply, _ALPHA]
            ply += 1
            plies[ply, _VALUE], plies[ply, _ALPHA], plies[ply, _BETA] = value, alpha, beta
            plies[ply, _LEFT] = 0
            for k in range(LINE):
                best[ply, k] = 0
            if alpha < beta and ply < LINE:
                only_on = move & 127 if ply > FREE_PLIES else -1
                plies[ply, _LEFT] = _captures(state, only_on, captures[ply])
        elif ply:
            ply -= 1
            if -plies[ply + 1, _ALPHA] > plies[ply, _ALPHA]:
                plies[ply, _ALPHA] = -plies[ply + 1, _ALPHA]
                best[ply, ply] = plies[ply, _MOVE]
                for k in range(ply + 1, LINE):
                    best[ply, k] = best[ply + 1, k]
        else:
            return min(plies[0, _ALPHA], high)


@_compiled
def value_moves(
    kkp: Array,
    kpp: Array,
    work: tuple[Array, ...],
    moves: Array,
    first: int,
    low: int,
    high: int,
    margin: int,
    values: Array,
) -> int:
    """Values the moves of the workspace's first state, `first` first, until one reaches `high`.

    A value below `low`, or more than `margin` below the best so far, is only a bound. Returns how
    many were valued.
    """
    work[1][0, _VALUE] = evaluate(kkp, kpp, work[0][0])
    for k in range(len(moves)):
        if moves[k] == first:
            moves[k], moves[0] = moves[0], first
    for k in range(len(moves)):
        values[k] = _resolve(kkp, kpp, work, moves[k] & 0xFFFF, low, high)
        if values[k] >= high:
            return k + 1
        low = max(low, values[k] - margin)
    return len(moves)


@_compiled
def search_positions(
    kkp: Array,
    kpp: Array,
    work: tuple[Array, ...],
    roots: Array,
    moves: Array,
    ends: Array,
    window: int,
    lines: Array,
    values: Array,
    credit: Array,
) -> None:
    """Searches each position's legal `moves`, which stop at `ends`, the played one first.

    Keeps the variations whose values are within `window` of the played move's, and rewrites `ends`
    to match. `credit` is the chance that the best move, with ties drawn by lot, is the played one.
    A position whose only move is 0 is valued as it stands.
    """
    states, plies, _, best = work
    first = kept = 0
    for position in range(len(ends)):
        _copy(roots[position], states[0])
        plies[0, _VALUE] = evaluate(kkp, kpp, states[0])
        low, high = -_INFINITY, _INFINITY
        played = better = ties = 0
        for k in range(first, ends[position]):
            if moves[k]:
                value = _resolve(kkp, kpp, work, np.int64(moves[k]), low, high)
            else:
                value = -plies[0, _VALUE] if states[0, TURN] else plies[0, _VALUE]
            if low < value < high:
                values[kept] = value
                for ply in range(LINE):
                    lines[kept, ply] = best[0, ply] if moves[k] else 0
                kept += 1
            if k == first:
                played, low, high = value, value - window, value + window
            better += value > played
            ties += value == played
            if better and window == 1:  # only the credit is wanted
                break
        credit[position] = (0 if better else 1 / ties) if moves[first] else np.nan
        first, ends[position] = ends[position], kept


@_compiled
def _follow(root: Array, line: Array, leaf: Array) -> None:
    """Sets `leaf` to the state at the end of a variation."""
    _copy(root, leaf)
    for move in line:
        if move:
            play(leaf, np.int64(move))


@_compiled
def _pair_change(table: Array, root: Array, leaf: Array, step: float) -> float:
    """Returns the sum of `table` over the leaf's pairs of pieces, less that over the root's.

    With a `step`, it adds that to the former entries and takes it from the latter instead.
    """
    changed, gain = _changed(root, leaf), 0.0
    for slot in range(root[COUNT]):
        if changed >> slot & 1:
            old, new = root[LISTS + slot], leaf[LISTS + slot]
            counted = changed & ((1 << slot) - 1)
            for j in range(root[COUNT]):
                if not counted >> j & 1:
                    came, went = _pair(new, leaf[LISTS + j]), _pair(old, root[LISTS + j])
                    if step:
                        table[came] += step
                        table[went] -= step
                    else:
                        gain += table[came] - table[went]
    return gain


@_compiled
def pair_gradient(
    roots: Array,
    leaves: Array,
    ends: Array,
    lines: Array,
    values: Array,
    moved: Array,
    temperature: float,
    slopes: Array,
    gradient: Array,
) -> None:
    """Adds the gradient of −log softmax(values / temperature)[played] for each pair of pieces.

    `moved` is how far each pair's weight has moved since the search, in points. `slopes` gets the
    derivative for each variation, by its value for Black.
    """
    first = 0
    for position, end in enumerate(ends):
        root = roots[position]
        sign, top, total = -1 if root[TURN] else 1, -np.inf, 0.0
        for k in range(first, end):
            _follow(root, lines[k], leaves[k - first])
            gain = _pair_change(moved, root, leaves[k - first], 0.0)
            slopes[k] = (values[k] / SCALE + sign * gain) / temperature
            top = max(top, slopes[k])
        for k in range(first, end):
            slopes[k] = np.exp(slopes[k] - top)
            total += slopes[k]
        for k in range(first, end):
            slopes[k] = sign * (slopes[k] / total - (k == first))
            if abs(slopes[k]) > LEAST_PAIR_SLOPE:
                _pair_change(gradient, root, leaves[k - first], slopes[k])
        first = end


@_compiled
def score_gradient(
    roots: Array,
    leaf: Array,
    ends: Array,
    lines: Array,
    values: Array,
    targets: Array,
    moved: Array,
    points_per_logit: float,
    weight: float,
    gradient: Array,
) -> None:
    """Like `pair_gradient`, for the cross-entropy between each target and the chance of winning
    at the end of the played move's variation."""
    for position in range(len(ends)):
        first = ends[position - 1] if position else 0
        _follow(roots[position], lines[first], leaf)
        sign, gain = -1 if roots[position, TURN] else 1, 0.0
        for i in range(LISTS, LISTS + leaf[COUNT]):
            for j in range(LISTS, i + 1):
                gain += moved[_pair(leaf[i], leaf[j])]
        chance = 1 / (1 + np.exp(-(values[first] / SCALE + sign * gain) / points_per_logit))
        slope = sign * weight * (chance - targets[position])
        for i in range(LISTS, LISTS + leaf[COUNT]):
            for j in range(LISTS, i + 1):
                gradient[_pair(leaf[i], leaf[j])] += slope


@_compiled
def _add_entries(kkp: Array, kpp: Array, state: Array, slots: int, step: float) -> None:
    """Adds `step` to the entries that `evaluate` reads and that involve any of the slots."""
    for view in range(2):
        own, other = _kings(state, view)
        at, signed = LISTS + view * SLOTS, -step if view else step
        for slot in range(2, state[COUNT]):
            if slots >> slot & 1:
                counted = slots & ((1 << slot) - 1)
                kkp[own, other, state[at + slot]] += signed
                for j in range(2, state[COUNT]):
                    if not counted >> j & 1:
                        kpp[own, _pair(state[at + slot], state[at + j])] += signed


@_compiled
def entry_gradient(
    roots: Array, leaf: Array, ends: Array, lines: Array, slopes: Array, kkp: Array, kpp: Array
) -> None:
    """Adds the gradient for each single entry of the tables, given `pair_gradient`'s slopes."""
    first = 0
    for position, end in enumerate(ends):
        root = roots[position]
        for k in range(first, end):
            if abs(slopes[k]) > _LEAST_ENTRY_SLOPE:
                _follow(root, lines[k], leaf)
                changed = _changed(root, leaf)
                slots = -1 if changed & 3 else changed
                _add_entries(kkp, kpp, leaf, slots, slopes[k])
                _add_entries(kkp, kpp, root, slots, -slopes[k])
        first = end
