"""KIF and KIFU, as Kifu for Windows and its imitators write them. Only the main line is read.

Full-width digits, colons and spaces have already been made plain.
"""

import re
from collections.abc import Iterator

from .game import IllegalMoveError, Replay
from .position import FULL_SET, START, Position, Square, owned
from .text import Line, at_line

SIGN = re.compile(
    r"手数-|手合割 ?:|.手の持駒 ?:|\d{1,9}\s*[▲△☗☖]?[1-9][一二三四五六七八九]|[▲△☗☖][1-9]"
)

_NUMERALS = "一二三四五六七八九"
_NAMES = "歩 香 桂 銀 金 角 飛 玉 王 と 杏 成香 圭 成桂 全 成銀 馬 龍 竜"
_LETTERS = "P L N S G B R K K +P +L +L +N +N +S +S +B +R +R"
_KINDS = dict(zip(_NAMES.split(), _LETTERS.split(), strict=True))
_PIECE = "|".join(_KINDS)
_SQUARE = rf"([1-9])([{_NUMERALS}1-9])"
_MOVE = re.compile(
    rf"[▲△☗☖]?(?:{_SQUARE} ?同?|同) *({_PIECE})[左右直上寄引]*(不成|成|生)?"
    r"(?:打| ?\(00\)| ?\(([1-9])([1-9])\))"
)
_LOOKS_LIKE_A_MOVE = re.compile(rf"[▲△☗☖]?(?:[1-9][{_NUMERALS}]|同) *(?:{_PIECE})|[▲△☗☖][1-9]")
_NUMBERED = re.compile(rf"(\d{{1,9}})(?:[\s.,;]+|(?=\d[{_NUMERALS}]|[同▲△☗☖]))(.*)")
_MOVE_INSIDE = re.compile(rf"[{_NUMERALS}同] ?(?:{_PIECE})成?打|(?:{_PIECE})成?\(\d\d\)")
_END = re.compile(
    r"中断|投了|持将棋|千日手|詰み?|不詰|切れ負け|時間切れ|反則|入玉勝ち|宣言|不戦|封じ手|最大手数"
)
_HEADER = re.compile(r"#KIF|手数-|(手合割|開始日時|.手の持駒) ?:|\+---")
_CELL = rf"(v?)({_PIECE}|・)"
_HELD = rf"({_PIECE})(十?)([{_NUMERALS}]|\d*)"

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


def split(lines: list[Line]) -> Iterator[list[Line]]:
    """Each game's lines, without comments and variations. A header after moves starts a game."""
    game: list[Line] = []
    playing = in_variation = False
    for line in lines:
        if playing and _HEADER.match(line.text):
            yield game
            game, playing, in_variation = [], False, False
        in_variation = in_variation or bool(re.match(r"変化 ?:", line.text))
        if line.text[0] not in "*#&" and not in_variation:
            game.append(line)
            playing = playing or _is_play(line.text)
    if game:
        yield game


def parse(lines: list[Line]) -> Replay:
    starts = (k for k, (_, text) in enumerate(lines) if _is_play(text) or _holds_a_move(text))
    first_move = next(starts, len(lines))
    position = _position(lines[:first_move])
    with at_line(lines[0].number):
        replay = Replay(position)
    body = lines[first_move:]
    last: int | None = None  # the number of the last move; a diagram may start at any
    target: Square | None = None
    ended = False
    fouled = any("反則" in line.text for line in body)  # programs differ on whether a foul counts
    for k, (number, text) in enumerate(body):
        with at_line(number):
            numbered = _NUMBERED.fullmatch(text)
            if summary := re.match(r"まで、?(\d{1,9})手", text):
                if last is not None and abs(int(summary[1]) - last) > fouled:
                    raise ValueError(f"the record should have {summary[1]} moves, but has {last}")
            elif numbered and _END.match(numbered[2]):
                if last is not None and not ended and int(numbered[1]) > last + 1:
                    raise ValueError(f"move {last + 1} is missing")
                ended = True
            elif numbered and (match := _MOVE.match(numbered[2])):
                if ended:
                    raise ValueError("a move follows the end of the game")
                expected = 1 if last is None and replay.start == START else last and last + 1
                if expected and int(numbered[1]) != expected:
                    raise ValueError(f"move {expected} should come here, not move {numbered[1]}")
                last = int(numbered[1])
                try:
                    target = _play(replay, match, target)
                except IllegalMoveError:  # a game lost by a foul may record the foul
                    if k + 1 == len(body) or "反則" not in body[k + 1].text:
                        raise
            elif _LOOKS_LIKE_A_MOVE.match(text):
                raise ValueError("moves without numbers are KI2, which is not read: save it as KIF")
            elif text[0].isdigit() or _holds_a_move(text):
                raise ValueError(f"{text[:30]!r} is not a KIF move")
    return replay


def _is_play(text: str) -> bool:
    numbered = _NUMBERED.fullmatch(text)
    rest = numbered[2] if numbered else text
    return bool(_LOOKS_LIKE_A_MOVE.match(rest) or (numbered and _END.match(rest)))


def _holds_a_move(text: str) -> bool:
    """A damaged line must not pass for a remark, or the game would silently lose a move."""
    return bool(_MOVE_INSIDE.search(text.partition(":")[0]))


def _play(replay: Replay, match: re.Match[str], previous: Square | None) -> Square:
    file, rank, name, suffix, from_file, from_rank = match.groups()
    target = (int(file), _number(rank)) if file else previous
    if target is None:
        raise ValueError("the first move is written with 同, so its square is unknown")
    origin = (int(from_file), int(from_rank)) if from_file else None
    if origin is None and suffix == "成":
        raise replay.illegal(match[0])
    replay.move(_KINDS[name], origin, target, suffix == "成")
    return target


def _number(numeral: str) -> int:
    return int(numeral) if numeral.isdecimal() else _NUMERALS.index(numeral) + 1


def _position(head: list[Line]) -> Position:
    """A diagram overrules 手合割, which programs leave at 平手."""
    drawn, rows, handicap, black_to_move = Position(), 0, Line(0, "平手"), None
    for number, text in head:
        key, _, value = (part.strip() for part in text.partition(":"))
        with at_line(number):
            if key == "手合割" and value:
                handicap = Line(number, value)
            elif re.fullmatch("[先下後上]手の持駒", key):
                _fill_hand(drawn, value, by_black=key[0] in "先下")
            elif re.fullmatch("[先下後上]手番", text):
                black_to_move = text[0] in "先下"
            elif text[0] == "|":
                rows += 1
                _fill_row(drawn, rows, "".join(text.split("|")[1].lower().split()))
    if rows not in (0, 9):
        raise ValueError(f"line {head[0].number}: the diagram has {rows} rows, not 9")
    if not rows:
        name = handicap.text.removesuffix("ち").removesuffix("落") + "落ち"
        removed = _HANDICAPS.get(handicap.text, _HANDICAPS.get(name))
        if removed is None:
            raise ValueError(f"line {handicap.number}: 手合割 {handicap.text[:20]} needs a diagram")
        drawn.board = Position.from_sfen(START).board
        for file, rank in map(tuple, removed.split()):
            del drawn.board[int(file), int(rank)]
        drawn.black_to_move = not removed
    if black_to_move is not None:
        drawn.black_to_move = black_to_move
    return drawn


def _fill_row(position: Position, rank: int, row: str) -> None:
    if not re.fullmatch(f"(?:{_CELL}){{9}}", row := row.replace("^", "")):
        raise ValueError("this row of the diagram is not nine squares")
    for column, (white, name) in enumerate(re.findall(_CELL, row)):
        if name != "・":
            position.board[9 - column, rank] = owned(_KINDS[name], not white)


def _fill_hand(position: Position, text: str, by_black: bool) -> None:
    text = "".join(text.replace("なし", "").split())
    held = re.findall(_HELD, text)
    if "".join(map("".join, held)) != text or any(_KINDS[item[0]] not in FULL_SET for item in held):
        raise ValueError(f"{text[:30]!r} is not a list of pieces in hand")
    for name, ten, units in held:
        count = 10 * bool(ten) + (_number(units) if units else not ten)
        position.hands[owned(_KINDS[name], by_black)] += count
