"""The engine's search: alpha-beta over cshogi's legal moves, on top of the compiled capture search.

The compiled loop values all the moves of a position in one call. That is the last ply, and further
up it orders the moves and decides which deserve the full depth.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from . import kernels
from .backends import need
from .features import SCALE
from .search import state_of
from .tables import Tables

MATE = 2**28
MOST_PLIES = 64
_NEARLY_MATE = MATE - 2 * MOST_PLIES
_ORDERING_MARGIN = 500 * SCALE  # moves further below the best are not told apart
_MOST_REMEMBERED = 2**20


class Thought(NamedTuple):
    depth: int
    value: int  # for the side to move, in 1/32 of a point, or MATE less the plies to a mate
    line: list[int]


class _OutOfTimeError(Exception):
    pass


class Search:
    """One search of one position. `must_stop` is given the number of moves valued so far."""

    def __init__(self, tables: Tables, board: Any, must_stop: Callable[[int], bool]) -> None:
        self.nodes, self._board, self._must_stop = 0, board.copy(), must_stop
        self._tables, self._work = (tables.kkp, tables.kpp), kernels.workspace()
        self._states = np.tile(state_of(board), (MOST_PLIES + 1, 1))
        self._known: dict[int, tuple[int, int, int, int]] = {}  # depth, bounds, and the best move
        self._killers = [0] * (MOST_PLIES + 1)
        self._depth, self._root = 0, Thought(0, 0, [])
        cshogi = need("cshogi")
        self._repetitions = {
            cshogi.REPETITION_DRAW: 0,
            cshogi.REPETITION_WIN: _NEARLY_MATE,
            cshogi.REPETITION_LOSE: -_NEARLY_MATE,
            cshogi.REPETITION_SUPERIOR: _NEARLY_MATE,
            cshogi.REPETITION_INFERIOR: -_NEARLY_MATE,
        }

    def deepen(self, most_depth: int) -> Iterator[Thought]:
        """The result of each depth, and at least one. There must be a legal move."""
        for plies in 1, 3, 5:
            if mate := self._mating_move(plies):
                yield Thought(1, MATE - plies, [mate])
                return
        for self._depth in range(1, min(most_depth, MOST_PLIES // 2) + 1):
            try:
                value, move = self._search(self._depth, -MATE, MATE, 0)
            except _OutOfTimeError:
                if self._root.depth == self._depth:  # the last depth's best move came first
                    yield self._root
                return
            yield Thought(self._depth, value, self._line(move))
            if abs(value) > _NEARLY_MATE:
                return

    def _mating_move(self, plies: int) -> int:
        """By cshogi's search of checks, or 0. Sacrifices come too late in our order to be found."""
        if plies > 1:
            return self._board.mate_move(plies)
        return 0 if self._board.is_check() else self._board.mate_move_in_1ply()

    def _line(self, move: int) -> list[int]:
        board, line = self._board.copy(), list[int]()
        while move and len(line) < self._depth and board.is_legal(move):
            line.append(move)
            board.push(move)
            move = self._known.get(board.zobrist_hash(), (0,) * 4)[3]
        return line

    def _value(self, depth: int, alpha: int, beta: int, ply: int) -> int:
        """Of a position below the root, for its side to move."""
        board = self._board
        if (repeated := self._repetitions.get(board.is_draw(16))) is not None:
            return repeated
        for plies in (1, 3) if depth > 1 else (1,):
            if self._mating_move(plies):
                return MATE - ply - plies
        known_depth, low, high, _ = self._known.get(board.zobrist_hash(), (0, 0, 0, 0))
        if known_depth >= depth and (low >= beta or high <= alpha):
            return low if low >= beta else high
        return self._search(depth, alpha, beta, ply)[0]

    def _search(self, depth: int, alpha: int, beta: int, ply: int) -> tuple[int, int]:
        if self._depth > 1 and self._must_stop(self.nodes):
            raise _OutOfTimeError
        key, moves = self._board.zobrist_hash(), np.fromiter(self._board.legal_moves, np.int64)
        if not len(moves):
            return ply - MATE, 0
        first = self._known.get(key, (0, 0, 0, self._killers[ply]))[3]
        if depth <= 1 or ply >= MOST_PLIES - 1:
            values = self._value_moves(moves, first, ply, alpha, beta, 0)
            value, move = int(values.max()), int(moves[values.argmax()])
        else:
            value, move = self._search_deeper(moves, first, depth, alpha, beta, ply)
        if value >= beta:
            self._killers[ply] = move
        if len(self._known) > _MOST_REMEMBERED:
            self._known.clear()
        # The plies to a mate depend on the way here, so only the move is kept of one.
        low = value if alpha < value < _NEARLY_MATE else -MATE
        high = value if -_NEARLY_MATE < value < beta else MATE
        self._known[key] = depth, low, high, move if value > alpha else first
        return value, move

    def _value_moves(
        self, moves: Any, first: int, ply: int, low: int, high: int, margin: int
    ) -> Any:
        values = np.full(len(moves), -MATE)
        self._work[0][0] = self._states[ply]
        self.nodes += kernels.value_moves(
            *self._tables, self._work, moves, first, low, high, margin, values
        )
        return values

    def _search_deeper(
        self, moves: Any, first: int, depth: int, alpha: int, beta: int, ply: int
    ) -> tuple[int, int]:
        board, best, best_move = self._board, -MATE, 0
        in_check = board.is_check()
        for rank, (move, shallow) in enumerate(self._ordered(moves, first, alpha, beta, ply)):
            board.push(move)
            # The capture search sees no mates, so a check is never left to it.
            gives_check = board.is_check()
            left = depth - (0 if gives_check and rank < 4 and ply < self._depth else 1)
            cut = 0 if in_check or best < -_NEARLY_MATE else (rank > 2) + (rank > 11) + (rank > 40)
            if left - cut < 1 and not gives_check and shallow <= alpha:
                value = shallow
            else:
                self._states[ply + 1] = self._states[ply]
                kernels.play(self._states[ply + 1], move & 0xFFFF)
                value = alpha + 1
                if rank:
                    value = -self._value(max(left - cut, 1), -alpha - 1, -alpha, ply + 1)
                if value > alpha and (not rank or value < beta or (cut and left > 1)):
                    value = -self._value(left, -beta, -alpha, ply + 1)
            board.pop()
            if value > best:
                best, best_move, alpha = value, move, max(alpha, value)
                if not ply:
                    self._root = Thought(self._depth, value, [move])
                if value >= beta:
                    break
        return best, best_move

    def _ordered(
        self, moves: Any, first: int, alpha: int, beta: int, ply: int
    ) -> Iterator[tuple[int, int]]:
        """Moves with their values after captures. The first comes alone, as it often suffices."""
        if first in moves:
            yield first, MATE
        values = self._value_moves(
            moves, first, ply, alpha - _ORDERING_MARGIN, MATE, _ORDERING_MARGIN
        )
        order = np.argsort(-values, kind="stable")
        for move, value in zip(moves[order].tolist(), values[order].tolist(), strict=True):
            if move != first:
                yield move, value
