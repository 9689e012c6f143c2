"""The moves of KIF and KIFU: one to a line, with its number and the square that it leaves."""

import re

from . import header, kanji
from .game import Replay, excused
from .kanji import DIGIT, END, KINDS, MARK, NUMERALS, PIECE, SQUARE_AND_PIECE, SUMMARY
from .position import START, Square, square_of
from .text import Line, at_line

_MOVE = re.compile(
    rf"{MARK}?(?:(?P<file>[1-9])(?P<rank>{DIGIT}) ?同?|同) *(?P<name>{PIECE})[左右直上寄引]*"
    r"(?P<action>不成|成|生)?(?:打| ?\(00\)| ?\((?P<origin>[1-9]{2})\))"
)
_LOOKS_LIKE_A_MOVE = re.compile(rf"{MARK}?{SQUARE_AND_PIECE}|{MARK}[1-9]")
_NUMBERED = re.compile(rf"(\d{{1,9}})(?:[\s.,;]+|(?=\d[{NUMERALS}]|同|{MARK}))(.*)")
_MOVE_INSIDE = re.compile(rf"[{NUMERALS}同] ?(?:{PIECE})成?打|(?:{PIECE})成?\(\d\d\)")


def is_play(text: str) -> bool:
    """Whether the line is a numbered move or ending."""
    return numbering(text) is not None


def numbering(text: str) -> tuple[int, bool] | None:
    """The number of a move or an ending, and whether it is an ending."""
    numbered = _NUMBERED.fullmatch(text)
    if numbered and _LOOKS_LIKE_A_MOVE.match(numbered[2]):
        return int(numbered[1]), False
    return (int(numbered[1]), True) if numbered and END.match(numbered[2]) else None


def parse(lines: list[Line]) -> Replay:
    starts = (k for k, (_, text) in enumerate(lines) if is_play(text) or holds_a_move(text))
    first_move = next(starts, len(lines))
    replay, so_far, target = header.parse(lines, first_move)
    body = lines[first_move:]
    last: int | None = None  # the number of the last move; a diagram may start at any
    ended = False
    fouled = any("反則" in line.text for line in body)  # programs differ on whether a foul counts
    for k, line in enumerate(body):
        with at_line(line.number):
            text = line.text
            numbered = _NUMBERED.fullmatch(text)
            is_opening = last is None and replay.start == START and not so_far
            expected = 1 if is_opening else last and last + 1
            if summary := SUMMARY.match(text):
                if last is not None:
                    counts = [last, last + so_far, last - so_far]
                    kanji.check_summary(summary, counts, slack=fouled)
            elif numbered and END.match(numbered[2]):
                if expected and not ended and int(numbered[1]) > expected:
                    raise ValueError(f"move {expected} is missing")
                ended = True
            elif numbered and (match := _MOVE.match(numbered[2])):
                if ended:
                    raise ValueError("a move follows the end of the game")
                if expected and int(numbered[1]) != expected:
                    raise ValueError(f"move {expected} should come here, not move {numbered[1]}")
                last = int(numbered[1])
                with excused(k + 1 < len(body) and "反則" in body[k + 1].text):
                    target = _play(replay, match, target)
            elif text[0].isdigit() or holds_a_move(text):
                raise ValueError(f"{text[:30]!r} is not a KIF move")
    return replay


def holds_a_move(text: str) -> bool:
    """Whether a move is in the line, however damaged. Skipped as a remark, it would be lost."""
    found = _LOOKS_LIKE_A_MOVE.match(text) or _MOVE_INSIDE.search(text.partition(":")[0])
    return bool(found) and not header.MOVES_SO_FAR.match(text)


def _play(replay: Replay, move: re.Match[str], previous: Square | None) -> Square:
    target, promote = kanji.target_of(move, previous), move["action"] == "成"
    if promote and not move["origin"]:
        raise replay.illegal(move[0])
    replay.move(KINDS[move["name"]], square_of(move["origin"]), target, promote)
    return target
