"""KIF and KI2 files, which differ only in their moves. Only each game's main line is read."""

import re
from collections.abc import Iterator

from . import ki2, kif
from .game import Replay
from .kanji import MARK, NUMERALS, PIECE, SUMMARY
from .text import Line

SIGN = re.compile(
    rf"手数-|手合割 ?:|.手の持駒 ?:|\d{{1,9}}\s*{MARK}?[1-9][{NUMERALS}]"
    rf'|"?{MARK} ?(?:[1-9同]|[{NUMERALS}]{{2}}(?:{PIECE}))|[1-9][{NUMERALS}](?:{PIECE})'
)

_HEADER = re.compile(r"#KI[F2]|手数-|(手合割|開始日時|.手の持駒) ?:|\+---")
_VARIATION = re.compile(r"変化 ?:")


def split(lines: list[Line]) -> Iterator[list[Line]]:
    """Each game's lines. Header lines that no move or diagram follows belong to the game above."""
    for k, game in enumerate(_parts(lines)):
        if not k or any(kif.is_play(text) or _is_content(text) for _, text in game):
            yield game


def parse(lines: list[Line]) -> Replay:
    first = next((text for _, text in lines if kif.is_play(text) or ki2.is_play(text)), "")
    return ki2.parse(lines) if ki2.is_play(first) else kif.parse(lines)


def _is_content(text: str) -> bool:
    return text[0] == "|" or kif.holds_a_move(text) or ki2.is_play(text) or _is_empty_game(text)


def _is_empty_game(text: str) -> bool:
    return text.startswith("まで0手")


def _parts(lines: list[Line]) -> Iterator[list[Line]]:
    """Cuts the lines where a game may start, and leaves out comments and variations."""
    part: list[Line] = []
    playing = is_ki2 = ended = in_variation = False
    for line in lines:
        text = line.text
        is_comment, starts_variation = text[0] in "*#&", bool(_VARIATION.match(text))
        starts_game = bool(_HEADER.match(text))
        if is_ki2 and not (starts_game or is_comment or starts_variation):
            # KI2 has no line that every game starts with.
            starts_game = ended if ki2.holds_a_move(text) else bool(re.match(r"\D[^:]*:", text))
        if starts_game and (playing or in_variation):
            if part:
                yield part
            part, playing, is_ki2, ended, in_variation = [], False, False, False, False
        if starts_variation:
            in_variation, ended = True, False
        elif not is_comment:
            ended = ended or (is_ki2 and bool(SUMMARY.match(text)))
            if not in_variation:
                part.append(line)
                if not playing:
                    is_ki2 = ki2.is_play(text) or _is_empty_game(text)
                    playing = is_ki2 or kif.is_play(text)
    if part:
        yield part
