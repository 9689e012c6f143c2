"""The evaluation and the search as docs/shogi.md defines them: slow, on cshogi's move generator."""

import cshogi
import numpy as np

POINTS = {"P": 100, "L": 260, "N": 290, "S": 420, "G": 510, "B": 650, "R": 730}
POINTS |= {"+B": 950, "+R": 1080}
KINDS = ["", "P", "L", "N", "S", "B", "R", "G", "K", "G", "G", "G", "G", "+B", "+R"]
HAND = {"P": 18, "L": 4, "N": 4, "S": 4, "G": 4, "B": 2, "R": 2}


def numbering():
    names = [
        (kind, own, "hand", n) for kind in HAND for own in (1, 0) for n in range(HAND[kind] + 1)
    ]
    for kind in "P", "L", "N", "S", "G", "B", "+B", "R", "+R":
        barred = {"P": 1, "L": 1, "N": 2}.get(kind, 0)
        names += [(kind, 1, "board", square) for square in range(81) if square % 9 >= barred]
        names += [(kind, 0, "board", square) for square in range(81) if square % 9 < 9 - barred]
    assert len(names) == 1476
    return {name: number for number, name in enumerate(names)}


NUMBER = numbering()


def seen_by(board, side):
    def turned(square):
        return 80 - square if side else square

    names = [
        (KINDS[piece % 16], piece // 16 == side, "board", turned(square))
        for square, piece in enumerate(board.pieces)
        if piece % 16 not in (0, cshogi.KING)
    ]
    for colour, hand in enumerate(board.pieces_in_hand):
        for kind, count in zip(HAND, hand, strict=True):
            names += [(kind, colour == side, "hand", n + 1) for n in range(count)]
    return turned(board.king_square(side)), turned(board.king_square(1 - side)), names


def evaluate(tables, board):
    """In 1/32 of a point, for the side to move."""
    total = 0
    for side, sign in (board.turn, 1), (1 - board.turn, -1):
        own, other, names = seen_by(board, side)
        i = np.array([NUMBER[name] for name in names], int)
        pairs = ((i * (i + 1) // 2)[:, None] + i)[i[:, None] >= i]
        material = sum(POINTS[kind] for kind, mine, *_ in names if mine)
        total += sign * (
            32 * material + tables.kkp[own, other, i].sum() + tables.kpp[own, pairs].sum()
        )
    return int(total)


def captures(board, only_on):
    legal = {cshogi.move_to_usi(move): move for move in board.legal_moves if cshogi.move_cap(move)}
    chosen = [move for usi, move in legal.items() if usi + "+" not in legal]
    return [move for move in chosen if only_on in (None, cshogi.move_to(move))]


def value_of(tables, board, move, ply=1):
    """Minimax without pruning, for the side that plays the move."""
    board.push(move)
    replies = captures(board, cshogi.move_to(move) if ply > 2 else None) if ply < 8 else []
    best = max([evaluate(tables, board), *(value_of(tables, board, m, ply + 1) for m in replies)])
    board.pop()
    return -best


def leaf_value(tables, sfen, moves):
    """For the side to move in `sfen`. The moves must be legal."""
    board = cshogi.Board(sfen)
    for usi in moves:
        assert board.move_from_usi(usi) in board.legal_moves
        board.push_usi(usi)
    return evaluate(tables, board) * (-1) ** len(moves)


def positions(game):
    board = cshogi.Board(game.start)
    for move in game.moves:
        yield board.sfen()
        board.push_usi(move)
