"""KIF and KI2 files, which differ only in their moves. Only each game's main line is read."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from . import ki2, kif
from .game import Replay
from .kanji import MARK, NUMERALS, PIECE, SUMMARY
from .text import Line, check_length

SIGNATURE = re.compile(
    rf"手数-|手合割 ?:|.手の持駒 ?:|\d{{1,9}}\s*{MARK}?[1-9][{NUMERALS}]"
    rf'|"?{MARK} ?(?:[1-9同]|[{NUMERALS}]{{2}}(?:{PIECE}))|[1-9][{NUMERALS}](?:{PIECE})'
)

# Lines that start a KIF game, and any "name: value" line.
_HEADER = re.compile(r"#KI[F2]|手数-|(手合割|開始日時|.手の持駒) ?:|\+---")
_FIELD = re.compile(r"\D[^:]*:")
# KI2 has no line that every game starts with. These fields are seldom found among the moves.
_OPENING = re.compile(rf"{_HEADER.pattern}|(?:[先後上下]手|棋戦|表題|対局日|作品名) ?:")
_VARIATION = re.compile(r"変化 ?:")
_LINES_BELOW_A_TITLE = 20
_MOST_REPLAYS = 16  # of one KI2 game, to see whether further moves continue it


@dataclass
class _Part:
    """The lines from one place where a game may start to the next, and what was seen in them."""

    lines: list[Line] = field(default_factory=list)
    has_moves: bool = False
    is_ki2: bool = False
    has_ended: bool = False
    in_variation: bool = False
    first_number: int = 0  # of KIF's moves
    last_number: int = 0
    replays: int = 0

    def add(self, line: Line) -> None:
        if numbering := kif.numbering(line.text):
            self.first_number = self.first_number or numbering[0]
            self.last_number, self.has_ended = numbering
        elif SUMMARY.match(line.text) and (self.has_moves or _is_empty_game(line.text)):
            self.has_ended = True
        if not self.in_variation:
            self.lines.append(line)
            if not self.has_moves:
                self.is_ki2 = ki2.is_play(line.text) or _is_empty_game(line.text)
                self.has_moves = self.is_ki2 or bool(numbering)

    def join(self, below: "_Part", lines: list[Line]) -> None:
        """Goes on with these `lines` of the part below, and ends as that part does."""
        self.lines += [] if self.in_variation else lines
        self.has_ended, self.last_number = below.has_ended, below.last_number
        self.in_variation |= below.in_variation


def split(lines: list[Line]) -> Iterator[list[Line]]:
    """Each game's lines. Header lines that no move or diagram follows belong to the game above."""
    parts = _parts(lines)
    if (game := next(parts, None)) is None:
        return
    for part in parts:
        if not any(kif.is_play(text) or _is_content(text) for _, text in part.lines):
            continue
        if continuation := _continuation(game, part):
            game.join(part, continuation)
        else:
            yield game.lines
            game = part
    yield game.lines


def parse(lines: list[Line]) -> Replay:
    plays = (k for k, (_, text) in enumerate(lines) if kif.is_play(text) or ki2.is_play(text))
    first = next(plays, None)
    if first is None or not ki2.is_play(lines[first].text):
        return kif.parse(lines)
    for number, text in lines[first:]:
        if _OPENING.match(text):
            raise ValueError(
                f"line {number}: the moves below could start a game or continue the one above: "
                "remove this line, or end that game with a まで…手 line"
            )
    return ki2.parse(lines)


def _continuation(game: _Part, part: _Part) -> list[Line]:
    """The part's lines, if they go on with the game above."""
    if any(text[0] == "|" for _, text in part.lines):
        return []
    if not game.is_ki2:
        is_next = game.last_number and part.first_number == game.last_number + 1
        is_ending = part.first_number == part.last_number and part.has_ended
        return part.lines if is_next and (is_ending or not game.has_ended) else []
    if game.has_ended or game.in_variation or not part.is_ki2:
        return []
    # KI2's moves have no numbers, so only playing them tells.
    moves = [line for line in part.lines if not _is_field(line.text)]
    has_opening = any(_OPENING.match(text) for _, text in part.lines)
    stands_alone = _is_legal(part.lines)
    if not (has_opening or stands_alone) or game.replays == _MOST_REPLAYS:
        return moves
    game.replays += 1
    if not _is_legal(game.lines + moves):
        return []
    # If both readings are legal, the opening field stays in, so that `parse` refuses the game.
    return part.lines if has_opening and stands_alone else moves


def _is_legal(lines: list[Line]) -> bool:
    if not any(ki2.is_play(text) for _, text in lines):
        return True
    try:
        check_length(lines[0].number, sum(len(line.text) for line in lines))
        ki2.parse(lines)
    except ValueError:
        return False
    return True


def _is_field(text: str) -> bool:
    return bool(_HEADER.match(text) or (_FIELD.match(text) and not ki2.holds_a_move(text)))


def _is_content(text: str) -> bool:
    return text[0] == "|" or kif.holds_a_move(text) or ki2.is_play(text) or _is_empty_game(text)


def _is_empty_game(text: str) -> bool:
    return text.startswith("まで0手")


def _is_title(lines: list[Line], at: int) -> bool:
    """Whether the line only names moves, above the start of a game."""
    if not _could_be_a_title(lines[at].text):
        return False
    for _, text in lines[at + 1 : at + 1 + _LINES_BELOW_A_TITLE]:
        if _OPENING.match(text) or kif.numbering(text) == (1, False):
            return True
        is_play = kif.is_play(text) or ki2.holds_a_move(text) or SUMMARY.match(text)
        if is_play and text[0] not in "*#&" and not _could_be_a_title(text):
            break
    return False


def _could_be_a_title(text: str) -> bool:
    return ki2.holds_a_move(text) and not kif.is_play(text) and ki2.could_be_a_title(text)


def _parts(lines: list[Line]) -> Iterator[_Part]:
    """Cuts the lines where a game may start, and leaves out titles, comments and variations."""
    part = _Part()
    for at, line in enumerate(lines):
        text = line.text
        is_comment, starts_variation = text[0] in "*#&", bool(_VARIATION.match(text))
        if (not part.has_moves or part.has_ended or part.in_variation) and _is_title(lines, at):
            continue
        starts_game = bool(_HEADER.match(text))
        if part.is_ki2 and not (starts_game or is_comment or starts_variation):
            fields = _OPENING if part.in_variation and not part.has_ended else _FIELD
            starts_game = part.has_ended if ki2.holds_a_move(text) else bool(fields.match(text))
        if starts_game and (part.has_moves or part.in_variation):
            if part.lines:
                yield part
            part = _Part()
        if starts_variation:
            part.in_variation, part.has_ended = True, False
        elif not is_comment:
            part.add(line)
    if part.lines:
        yield part
