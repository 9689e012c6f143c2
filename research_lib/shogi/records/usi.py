"""Move lists, a game to a line: `[position] startpos|sfen ... [moves] 7g7f ...`, or bare moves."""

import re
from collections.abc import Iterator

from .game import USI_MOVE, Replay
from .position import START
from .text import Line, at_line

_MOVE = f"(?:{USI_MOVE.pattern})"
SIGNATURE = re.compile(
    rf"\"?(?:position\s+)?(?:startpos|sfen\s|(?:[\w+]+/){{8}}|moves\s|{_MOVE})", re.I
)

_BARE = re.compile(rf"\"?{_MOVE}", re.I)
_RESULTS = {"win", "lose", "draw", "rep_draw", "1-0", "0-1", "1/2-1/2"}
_ENDINGS = _RESULTS | {"resign", "timeout", "break"}


def split(lines: list[Line]) -> Iterator[list[Line]]:
    lines = [line for line in lines if not line.text.startswith(("#", "//"))]
    first = next(
        k for k, line in enumerate(lines) if SIGNATURE.match(line.text) or _has_moves(line)
    )
    game = [lines[first]]  # what comes before is a title
    # Bare moves continue a game, unless the file has a game of bare moves on each line.
    wrapped = not _BARE.match(game[0].text) or all(len(line.text) < 9 for line in lines[first:])
    for line in lines[first + 1 :]:
        if not (line.text.lower() in _ENDINGS or (wrapped and _BARE.match(line.text))):
            yield game
            game = []
        game.append(line)
    yield game


def parse(lines: list[Line]) -> Replay:
    words = [
        Line(number, word)
        for number, text in lines
        for word in re.findall(r"[^\s,;\"]+", text.split("#")[0])
    ]
    if not any(SIGNATURE.match(word.text) for word in words):
        raise ValueError(f"line {lines[0].number}: {lines[0].text[:30]!r} is not a USI game")
    if words[-1].text.lower() in _ENDINGS:
        words.pop()
    while words and words[0].text.lower() in ("position", "sfen", "startpos"):
        del words[0]
    start = START
    if words and "/" in words[0].text:
        fields = 4 if len(words) > 3 and words[3].text.isdigit() else 3
        start, words = " ".join(word.text for word in words[:fields]), words[fields:]
    if words and words[0].text.lower() == "moves":
        del words[0]
    with at_line(lines[0].number):
        replay = Replay(start)
    for number, word in words:
        with at_line(number):
            replay.play(word.capitalize() if "*" in word else word.lower())
    return replay


def _has_moves(line: Line) -> bool:
    return bool(re.search(rf"\b{_MOVE}", line.text, re.I))
