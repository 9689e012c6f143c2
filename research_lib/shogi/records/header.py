"""What comes before the moves in KIF and KI2: a handicap's name, or a board diagram."""

import re

from .game import Replay
from .kanji import BLACK_MARKS, DIGIT, KINDS, MARK, NUMERALS, PIECE, number
from .position import FULL_SET, START, Position, Square, owned
from .text import Line, at_line

# A diagram from the middle of a game says how it was reached: 手数=4 △8八角成 まで
MOVES_SO_FAR = re.compile(rf"手数 ?= ?(\d{{1,9}})\s*({MARK})?(?:([1-9])({DIGIT}))?")

_CELL = rf"(v?)({PIECE}|・)"
_HELD = rf"({PIECE})(十?)([{NUMERALS}]|\d*)"

# The squares that the stronger player, who then moves first, leaves empty.
_HANDICAPS = {
    "平手": "",
    "香落ち": "11",
    "右香落ち": "91",
    "両香落ち": "11 91",
    "角落ち": "22",
    "飛車落ち": "82",
    "飛香落ち": "82 11",
    "二枚落ち": "82 22",
    "三枚落ち": "82 22 11",
    "四枚落ち": "82 22 11 91",
    "五枚落ち": "82 22 11 91 81",
    "左五枚落ち": "82 22 11 91 21",
    "六枚落ち": "82 22 11 91 81 21",
    "左七枚落ち": "82 22 11 91 81 21 31",
    "右七枚落ち": "82 22 11 91 81 21 71",
    "八枚落ち": "82 22 11 91 81 21 31 71",
    "十枚落ち": "82 22 11 91 81 21 31 71 41 61",
}


def parse(
    record: list[Line], first_move: int, black_moves_first: bool | None = None
) -> tuple[Replay, int, Square | None]:
    """The start, the number of moves that led to it, and the square that the last one went to.

    A diagram overrules the handicap (手合割), which programs leave at "even" (平手).
    `black_moves_first` serves for a diagram that does not say whose turn it is.
    """
    drawn, rows, handicap, black_to_move, so_far = Position(), 0, Line(0, "平手"), None, None
    for line in record[:first_move]:
        text = line.text
        key, _, value = (part.strip() for part in text.partition(":"))
        with at_line(line.number):
            if key == "手合割" and value:
                handicap = Line(line.number, value)
            elif re.fullmatch("[先下後上]手の持駒", key):
                _fill_hand(drawn, value, by_black=key[0] in "先下")
            elif re.fullmatch("[先下後上]手番", text):
                black_to_move = text[0] in "先下"
            elif text[0] == "|":
                rows += 1
                _fill_row(drawn, rows, "".join(text.split("|")[1].lower().split()))
            else:
                so_far = MOVES_SO_FAR.match(text) or so_far
    if rows not in (0, 9):
        raise ValueError(f"line {record[0].number}: the diagram has {rows} rows, not 9")
    count, mark, file, rank = so_far.groups() if so_far and rows else ("0", None, None, None)
    target = (int(file), number(rank)) if file and rank else None
    if not rows:
        _set_up(drawn, handicap)
    elif black_moves_first is not None:
        drawn.black_to_move = black_moves_first
    elif mark:
        drawn.black_to_move = mark not in BLACK_MARKS
    elif target in drawn.board:
        drawn.black_to_move = drawn.board[target].islower()
    if black_to_move is not None:
        drawn.black_to_move = black_to_move
    with at_line(record[0].number):
        return Replay(drawn), int(count), target


def _set_up(position: Position, handicap: Line) -> None:
    name = handicap.text.removesuffix("ち").removesuffix("落") + "落ち"
    removed = _HANDICAPS.get(handicap.text, _HANDICAPS.get(name))
    if removed is None:
        raise ValueError(f"line {handicap.number}: 手合割 {handicap.text[:20]} needs a diagram")
    position.board = Position.from_sfen(START).board
    for file, rank in map(tuple, removed.split()):
        del position.board[int(file), int(rank)]
    position.black_to_move = not removed


def _fill_row(position: Position, rank: int, row: str) -> None:
    if not re.fullmatch(f"(?:{_CELL}){{9}}", row := row.replace("^", "")):
        raise ValueError("this row of the diagram is not nine squares")
    for column, (white, name) in enumerate(re.findall(_CELL, row)):
        if name != "・":
            position.board[9 - column, rank] = owned(KINDS[name], not white)


def _fill_hand(position: Position, text: str, by_black: bool) -> None:
    text = "".join(text.replace("なし", "").split())
    held = re.findall(_HELD, text)
    if "".join(map("".join, held)) != text or any(KINDS[item[0]] not in FULL_SET for item in held):
        raise ValueError(f"{text[:30]!r} is not a list of pieces in hand")
    for name, ten, units in held:
        count = 10 * bool(ten) + (number(units) if units else not ten)
        position.hands[owned(KINDS[name], by_black)] += count
