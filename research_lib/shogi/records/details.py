"""Who played a game and when, as CSA, KIF and KI2 headers give it."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from typing import Any

from .text import Line

_NAME = re.compile(r"(?:N([+-])|([先下後上])手 ?:)\s*(.*)", re.I)
_RATING = re.compile(
    r"(?:'(black|white)_rate:(?:.*:)?|([先下後上])手の?レー[^:]*:)\s*R?(-?\d{1,5}(?:\.\d+)?)$", re.I
)
_RATING_IN_NAME = re.compile(r"(.*\S) ?\(R?(\d{2,4})\)")  # as online clubs write it
_DATE = re.compile(r"(?:\$START_TIME|開始日時|対局日) ?:\s*(\d{4})\D(\d\d?)\D(\d\d?)", re.I)
_FIELD = re.compile(r"[^\d(:]+:")
_BLACK = "+", "先", "下", "black"
_LONGEST_FIELD = 300


class Details:
    """Hands each game of a file the lines that come after the game above, up to its own end."""

    def __init__(self, lines: Sequence[Line]) -> None:
        self._lines, self._at = lines, 0

    def of(self, record: Sequence[Line], is_only_game: bool) -> dict[str, Any]:
        """`Game`'s keywords. Call it for every record, in order."""
        # Fields below the moves may be the next game's.
        last = next((line for line in reversed(record) if not _FIELD.match(line.text)), record[-1])
        end = bisect_right(self._lines, last.number, key=lambda line: line.number)
        own, self._at = self._lines if is_only_game else self._lines[self._at : end], end
        return _parse([line.text for line in own if len(line.text) <= _LONGEST_FIELD])


def _parse(texts: list[str]) -> dict[str, Any]:
    players, day = ["", ""], None
    ratings: list[float | None] = [None, None]
    for text in texts:
        if found := _NAME.match(text):
            side = _side(found)
            players[side] = found[3]
            if found[2] and (rated := _RATING_IN_NAME.fullmatch(found[3])):
                players[side], ratings[side] = rated[1], float(rated[2])
        elif found := _RATING.match(text):
            ratings[_side(found)] = float(found[3])
        elif found := _DATE.match(text):
            with suppress(ValueError):  # old games have such dates as 1700/00/00
                day = date(*map(int, found.groups()))
    return {"players": tuple(players), "date": day, "ratings": tuple(ratings)}


def _side(found: re.Match[str]) -> int:
    return int((found[1] or found[2]).lower() not in _BLACK)
