"""The moves of KI2, as books print them: the piece that moves is told by words, if at all."""

import re
from collections.abc import Iterator

from . import header, kanji
from .game import Replay, excused
from .kanji import BLACK_MARKS, DIGIT, END, KINDS, MARK, PIECE, SQUARE_AND_PIECE, SUMMARY
from .position import Square, square_of
from .text import Line, at_line

_MOVE = re.compile(
    rf"(?P<mark>{MARK})? ?(?:(?P<file>{DIGIT})(?P<rank>{DIGIT}) ?同?|同)\s*(?P<name>{PIECE})"
    r"(?P<words>[左右直上行入寄引]{0,2})(?P<action>不成|成|生|打)?"
    r"(?: ?\((?P<origin>[1-9]{2})\))?(?:\s*\([\d ]*:[\d :/]*\))?"
)
_NEXT_WORD = re.compile(r'[^\s,;、"]')
_MARKED_MOVE = re.compile(rf"{MARK} ?(?:{DIGIT}{{2}}|同)")
_PLAY = re.compile(rf'"?(?:{MARK} ?(?:[1-9同]|{DIGIT}{{2}}(?:{PIECE}))|{SQUARE_AND_PIECE})')
_LONGEST_TITLE, _MOST_MOVES_IN_A_TITLE = 100, 4
# The words that tell a piece from its rivals: the way it moves, and the side it stands on.
_FORWARD = {"上": 1, "行": 1, "入": 1, "直": 1, "寄": 0, "引": -1}
_RIGHTWARD = {"右": 1, "左": -1}


def is_play(text: str) -> bool:
    """Whether the line starts with a move."""
    return bool(_PLAY.match(text))


def holds_a_move(text: str) -> bool:
    """Whether a move is in the line, however damaged. Skipped as a remark, it would be lost."""
    found = is_play(text) or _MARKED_MOVE.search(text.partition(":")[0])
    return bool(found) and not header.MOVES_SO_FAR.match(text)


def could_be_a_title(text: str) -> bool:
    """A few moves that run on into words, as in 4五角戦法."""
    moves = list(_MOVE.finditer(text)) if len(text) <= _LONGEST_TITLE else []
    if not 0 < len(moves) <= _MOST_MOVES_IN_A_TITLE:
        return False
    word = _NEXT_WORD.search(text, moves[-1].end())
    rest = text[word.start() :] if word else "*"
    return not (rest[0] == "*" or re.search(MARK, rest) or END.match(rest) or SUMMARY.search(rest))


def parse(lines: list[Line]) -> Replay:
    first_move = next(k for k, line in enumerate(lines) if holds_a_move(line.text))
    items = list(_items(lines[first_move:]))
    mark = next((item["mark"] for _, item in items[:1] if item.re is _MOVE), None)
    black_first = mark in BLACK_MARKS if mark else None
    replay, so_far, target = header.parse(lines, first_move, black_first)
    ended = False
    fouls = [item.re is not _MOVE and "反則" in item.string[item.start() :] for _, item in items]
    for k, (line_number, item) in enumerate(items):
        with at_line(line_number):
            if item.re is not _MOVE:
                if item.re is SUMMARY:
                    # Programs differ on whether a foul counts.
                    counts = [len(replay.moves), len(replay.moves) + so_far]
                    kanji.check_summary(item, counts, slack=fouls[k] or (k > 0 and fouls[k - 1]))
                ended = True
            elif ended:
                raise ValueError("a move follows the end of the game")
            else:
                with excused(k + 1 < len(items) and fouls[k + 1]):
                    target = _play(replay, item, target)
    return replay


def _items(body: list[Line]) -> Iterator[tuple[int, re.Match[str]]]:
    """Each move, ending and summary, with the number of its line."""
    for line_number, text in body:
        is_mark = re.match(MARK, text) and ":" not in text
        if not (is_mark or holds_a_move(text) or SUMMARY.match(text) or END.match(text)):
            continue
        at = 0
        while (word := _NEXT_WORD.search(text, at)) and word[0] != "*":
            at = word.start()
            item = _MOVE.match(text, at) or SUMMARY.match(text, at) or END.match(text, at)
            if not item:
                raise ValueError(f"line {line_number}: {text[at : at + 30]!r} is not a KI2 move")
            yield line_number, item
            at = item.end()
            if item.re is not _MOVE:  # the rest of the line says who won
                if later := _MOVE.search(text, at) or SUMMARY.search(text, at):
                    yield line_number, later
                break


def _play(replay: Replay, move: re.Match[str], previous: Square | None) -> Square:
    if move["mark"] and (move["mark"] in BLACK_MARKS) != replay.black_to_move:
        raise replay.illegal(move[0][:20], ": it is the other side's turn")
    target = kanji.target_of(move, previous)
    kind, words, action = KINDS[move["name"]], move["words"], move["action"]
    if origin := square_of(move["origin"]):
        origins = [origin]
    else:
        origins = [] if action == "打" else replay.origins(kind, target)
        origins = _described(origins, target, words, replay.black_to_move)
    if len(origins) > 1:
        squares = " or ".join(f"{file}{rank}" for file, rank in origins)
        raise ValueError(f"move {len(replay.moves) + 1}, {move[0][:20]}, could be from {squares}")
    # 打 is written only where a piece on the board could make the move too.
    if not origins and (words or action not in (None, "打")):
        raise replay.illegal(move[0][:20], ": no such piece can move there")
    replay.move(kind, origins[0] if origins else None, target, action == "成")
    return target


def _described(origins: list[Square], target: Square, words: str, by_black: bool) -> list[Square]:
    """Those that fit the words, which are meant as the player sees the board."""
    facing = 1 if by_black else -1
    for word in filter(_FORWARD.__contains__, words):
        origins = [at for at in origins if facing * _sign(at[1] - target[1]) == _FORWARD[word]]
    if "直" in words:
        origins = [at for at in origins if at[0] == target[0]]
    for word in filter(_RIGHTWARD.__contains__, words):
        # Pieces are compared with each other: the right-hand dragon may move straight ahead.
        offsets = {at: facing * _RIGHTWARD[word] * (target[0] - at[0]) for at in origins}
        distinct = set(offsets.values())
        furthest = max(distinct if len(distinct) > 1 else {0, *distinct})
        origins = [at for at in origins if offsets[at] == furthest]
    return origins


def _sign(value: int) -> int:
    return (value > 0) - (value < 0)
