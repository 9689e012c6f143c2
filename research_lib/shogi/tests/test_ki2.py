"""KI2, whose words must be turned into the square that a piece leaves."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from research_lib import shogi
from research_lib.shogi.records.position import Position

from . import samples
from .samples import KI2, MOVES, START

GAME = shogi.Game(START, MOVES)
NAMES = [
    "",
    "歩",
    "香",
    "桂",
    "銀",
    "角",
    "飛",
    "金",
    "玉",
    "と",
    "成香",
    "成桂",
    "成銀",
    "馬",
    "龍",
]


def diagram(sfen):
    from cshogi import KIF, Board

    return KIF.board_to_bod(Board(sfen)) + "\n"


def position(pieces, hands=(), by_black=True):
    """The pieces, such as "G49 r55", and two safe kings. For White the board is turned round."""
    board = {
        (int(item[-2]), int(item[-1])): item[:-2]
        for item in f"K99 k11 n21 l12 p22 {pieces}".split()
    }
    if not by_black:
        board = {(10 - file, 10 - rank): piece.swapcase() for (file, rank), piece in board.items()}
    drawn = Position(board, black_to_move=by_black)
    drawn.hands.update(piece if by_black else piece.lower() for piece in hands)
    return drawn.sfen()


def write_as_books_do(board, move):
    """The fewest words that tell the piece from its rivals: how it moves, and then its side."""
    from cshogi import move_from, move_is_drop, move_is_promotion, move_to, move_to_usi

    def seen(square):
        return divmod(80 - square if board.turn else square, 9)

    def motion(square):
        return "上" if square[1] > target[1] else "引" if square[1] < target[1] else "寄"

    def side(square):
        if kind in (5, 6, 13, 14):
            return "右" if square[0] == min(rivals)[0] else "左"
        return "右" if square[0] < target[0] else "左" if square[0] > target[0] else "直"

    dropped, target = move_is_drop(move), seen(move_to(move))
    kind = " PLNSBRG".index(move_to_usi(move)[0]) if dropped else board.piece_type(move_from(move))
    alike = [m for m in board.legal_moves if move_to(m) == move_to(move) and not move_is_drop(m)]
    alike = [m for m in alike if board.piece_type(move_from(m)) == kind]
    rivals, words = {seen(move_from(m)) for m in alike}, ""
    if dropped:
        words = "打" * bool(rivals)
    else:
        own = seen(move_from(move))
        others = rivals - {own}
        if motion(own) not in map(motion, others):
            words = motion(own) * bool(others)
        else:
            is_enough = side(own) == "直" or side(own) not in map(side, others)
            words = side(own) + motion(own) * (not is_enough)
        could_promote = any(move_is_promotion(m) and move_from(m) == move_from(move) for m in alike)
        words += "成" if move_is_promotion(move) else "不成" * could_promote
    file, rank = divmod(move_to(move), 9)
    is_same = board.history and move_to(board.peek()) == move_to(move)
    square = "同" if is_same else f"{file + 1}{'一二三四五六七八九'[rank]}"
    return "☗☖"[board.turn] + square + NAMES[kind] + words


@given(st.integers(0, 10**6))
def test_random_games_are_read_back(read, seed):
    import cshogi

    _, moves = samples.random_game(seed, length=200)
    board, text = cshogi.Board(), ""
    for move in moves:
        text += write_as_books_do(board, move) + " \n"[board.move_number % 6 == 0]
        board.push(move)
    assert read(text) == [shogi.Game(START, [cshogi.move_to_usi(move) for move in moves])]


@given(st.integers(0, 10**6), st.booleans())
def test_every_move_onto_a_crowded_square(read, seed, by_black):
    import cshogi

    rng = random.Random(seed)
    kind, count = rng.choice(
        [("G", 3), ("S", 4), ("+P", 6), ("+S", 4), ("N", 3), ("B", 2), ("+B", 2), ("+R", 2)]
    )
    near = [
        f"{file}{rank}" for file in (4, 5, 6) for rank in (3, 4, 5, 6) if (file, rank) != (5, 4)
    ]
    pieces = " ".join(kind + square for square in rng.sample(near, count))
    start = position(pieces, "G", by_black)
    board = cshogi.Board(start)
    moves = [move for move in board.legal_moves if cshogi.move_to(move) in (39, 40, 41)]
    wanted = [shogi.Game(start, [cshogi.move_to_usi(move)]) for move in moves]
    records = [f"{diagram(start)}{write_as_books_do(board, move)}\n" for move in moves]
    assert read("".join(records)) == wanted


@pytest.mark.parametrize(
    ("pieces", "written", "usi"),
    [
        ("G49 G59 G69", "5八金右", "4i5h"),
        ("G49 G59 G69", "5八金左", "6i5h"),
        ("G57 G59 G69", "5八金直", "5i5h"),
        ("G57 G59 G68", "5八金引", "5g5h"),
        ("G57 G59 G68", "5八金寄", "6h5h"),
        ("G57 G59 G68", "5八金上", "5i5h"),
        ("S47 S49 S67 S69", "5八銀左引", "6g5h"),
        ("S44 S64", "5三銀右不成", "4d5c"),
        ("S44 S64", "5三銀左生", "6d5c"),
        ("S44 S64", "5三銀左成", "6d5c+"),
        ("+S44 S64", "5三成銀", "4d5c"),
        ("+R59 +R46", "5五龍左", "5i5e"),
        ("+R59 +R66", "5五竜右", "5i5e"),
        ("+R59 +R25", "5五龍寄", "2e5e"),
        ("+R59 +R51", "5五龍行", "5i5e"),
        ("G49", "5八金", "4i5h"),
        ("G49", "5八金打", "G*5h"),
        ("G49", "5五金", "G*5e"),
        ("G98 r94", "8八金", "G*8h"),  # the gold on the board is pinned
        ("G98 G78 r94", "8八金", "7h8h"),
    ],
    ids=lambda value: "",
)
def test_each_word(read, pieces, written, usi):
    start = position(pieces, "G" * (pieces.count("G") < 4))
    assert read(f"{diagram(start)}▲{written}") == [shogi.Game(start, [usi])]


@pytest.mark.parametrize(
    ("pieces", "written", "reason"),
    [
        ("G49 G69", "5八金", "could be from 49 or 69"),
        ("S47 S49 S69", "5八銀右", "could be from 47 or 49"),
        ("G69", "5八金右", "no such piece"),
        ("G98 G78 r94", "8八金左", "no such piece"),
        ("G69", "5五金上", "no such piece"),
        ("G69", "5三金成", "no such piece"),
        ("G69", "5八金成", "illegal"),
        ("P52", "5一歩", "illegal"),
    ],
    ids=lambda value: "",
)
def test_words_that_fit_no_single_move_are_refused(read, pieces, written, reason):
    with pytest.raises(ValueError, match=f"move 1, .*{reason}"):
        read(f"{diagram(position(pieces, 'G'))}▲{written}")


@pytest.mark.parametrize(
    "record",
    [
        "▲7六歩△3四歩▲2二角成△同銀▲4五角",
        "☗76歩、☖34歩、☗22角成、☖同銀、☗45角打 まで5手で先手の勝ち",
        "▼七六歩\t▽三四歩\t▼二二角成\t▽二二同銀\t▼四五角",
        "▲7六歩△3四歩▲2二角成△仝銀▲4五角",
        "7六歩 3四歩 2二角成 同 銀 4五角",
        "▲羽生 △谷川\n▲7六歩(77) ( 0:01/00:00:01)\n△3四歩 *good\n▲2二角成△2二銀▲4五角△投了",
        KI2.replace("4五角", "4五角 △5五歩").replace("先手の勝ち", "先手の反則勝ち"),
        KI2.replace("4五角", "4五角 △5五歩 ▲反則勝ち").replace("まで5", "まで6"),
        KI2.replace("5手で先手の勝ち", "7手で持将棋"),
    ],
    ids=lambda record: "",
)
def test_other_spellings(read, record):
    assert read(record) == [GAME]


def test_handicaps_and_diagrams(read):
    (game,) = read("手合割:角落ち\n上手:a\n△2二銀 ▲7六歩\nまで2手で中断")
    assert (game.start, game.moves) == (
        START.replace("1r5b1", "1r7").replace("b", "w"),
        ["3a2b", "7g7f"],
    )
    wanted = [shogi.Game(samples.DIAGRAM_SFEN, samples.DIAGRAM_MOVES)]
    assert read(samples.DIAGRAM_KI2 + "まで41手で詰み") == wanted
    assert read(samples.DIAGRAM_KI2.replace("後手番", "").replace("手数=", "*")) == wanted


def test_several_games(read):
    moves = "▲7六歩 △3四歩 ▲2二角成 △同銀 ▲4五角\n"
    parts = [moves + "まで5手\n", moves, "先手:a\n" + moves, KI2, moves, samples.KIF, KI2]
    assert read("".join(parts)) == [GAME] * len(parts)


@pytest.mark.parametrize("note", ["備考:ここで休憩", "消費時間:10▲1△2", "封じ手:2六歩"])
def test_a_note_among_the_moves_starts_no_game(read, note):
    record = f"▲7六歩 △3四歩\n{note}\n▲2六歩 △8四歩\n"
    wanted = shogi.Game(START, ["7g7f", "3c3d", "2g2f", "8c8d"])
    assert read(record) == [wanted]
    assert read(f"{record}{note}\n{record}") == [wanted] * 2
    assert read(f"{record}変化:1手\n▲5六歩 △5四歩\n{note}\n▲1六歩\n") == [wanted]
    assert read(KI2.replace("▲2二角成", "手合割:平手\n▲2二角成")) == [GAME]


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        (KI2.replace("△3四歩", ""), "line 8: move 2, .* the other side's turn"),
        (KI2.replace("△3四歩", "△3四"), "line 5: '△3四' is not a KI2 move"),
        (KI2.replace("▲7六歩", "> ▲7六歩"), "line 5: .* is not a KI2 move"),
        (KI2.replace("▲4五角", "\n▲4角"), "line 9: .* is not a KI2 move"),
        (KI2.replace("▲4五角", ""), "should have 5 moves, but has 4"),
        (KI2.replace("▲4五角", "▲4五金"), "move 5, .* is illegal"),
        (KI2.replace("△同 銀", "△投了"), "a move follows the end"),
        ("▲7六歩 △3四歩\n先手:a\n▲2六歩 △8四歩", "line 2: .* start a game or continue"),
        ("▲7六歩 △3四歩です\n▲2六歩 △8四歩", "line 1: .* is not a KI2 move"),
        ("▲同歩", "square is unknown"),
    ],
    ids=lambda value: "",
)
def test_damage_is_refused(read, record, reason):
    with pytest.raises(ValueError, match=reason):
        read(record)
