"""The moves of KIF and KIFU: one to a line, with its number and the square that it leaves."""

import re

from . import header
from .game import IllegalMoveError, Replay
from .kanji import END, KINDS, MARK, NUMERALS, PIECE, SUMMARY, check_summary, number
from .position import START, Square
from .text import Line, at_line

_MOVE = re.compile(
    rf"{MARK}?(?:([1-9])([{NUMERALS}1-9]) ?同?|同) *({PIECE})[左右直上寄引]*(不成|成|生)?"
    r"(?:打| ?\(00\)| ?\(([1-9])([1-9])\))"
)
_LOOKS_LIKE_A_MOVE = re.compile(rf"{MARK}?(?:[1-9][{NUMERALS}]|同) *(?:{PIECE})|{MARK}[1-9]")
_NUMBERED = re.compile(rf"(\d{{1,9}})(?:[\s.,;]+|(?=\d[{NUMERALS}]|同|{MARK}))(.*)")
_MOVE_INSIDE = re.compile(rf"[{NUMERALS}同] ?(?:{PIECE})成?打|(?:{PIECE})成?\(\d\d\)")


def is_play(text: str) -> bool:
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
    position, so_far, target = header.parse(lines[:first_move])
    with at_line(lines[0].number):
        replay = Replay(position)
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
                    check_summary(summary, counts, slack=fouled)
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
                try:
                    target = _play(replay, match, target)
                except IllegalMoveError:  # a game lost by a foul may record the foul
                    if k + 1 == len(body) or "反則" not in body[k + 1].text:
                        raise
            elif text[0].isdigit() or holds_a_move(text):
                raise ValueError(f"{text[:30]!r} is not a KIF move")
    return replay


def holds_a_move(text: str) -> bool:
    """A damaged line must not pass for a remark, or the game would silently lose a move."""
    found = _LOOKS_LIKE_A_MOVE.match(text) or _MOVE_INSIDE.search(text.partition(":")[0])
    return bool(found) and not header.MOVES_SO_FAR.match(text)


def _play(replay: Replay, match: re.Match[str], previous: Square | None) -> Square:
    file, rank, name, suffix, from_file, from_rank = match.groups()
    target = (int(file), number(rank)) if file else previous
    if target is None:
        raise ValueError("the first move is written with 同, so its square is unknown")
    origin = (int(from_file), int(from_rank)) if from_file else None
    if origin is None and suffix == "成":
        raise replay.illegal(match[0])
    replay.move(KINDS[name], origin, target, suffix == "成")
    return target
