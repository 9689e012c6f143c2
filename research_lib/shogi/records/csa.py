"""The Computer Shogi Association's format, versions 1 to 3."""

import re
from collections.abc import Iterator

from .game import Replay, excused
from .position import FULL_SET, START, Position, owned, square_of
from .text import Line, at_line, check_length

SIGNATURE = re.compile(r"[+-]\d{4}[A-Z]{2}|P1 ?[ *+-]|PI(\d\d[A-Z]{2})*$|P[+-]\d\d[A-Z]{2}", re.I)

_NAMES = "FU KY KE GI KI KA HI OU TO NY NK NG UM RY"
_LETTERS = "P L N S G B R K +P +L +N +S +B +R"
_KINDS = dict(zip(_NAMES.split(), _LETTERS.split(), strict=True))
_PIECE = "|".join(_KINDS)
_MOVE = re.compile(rf"([+-])(00|[1-9]{{2}})([1-9]{{2}})({_PIECE})")
_ROW = re.compile(rf"P([1-9])((?:\*|[+-](?:{_PIECE})){{9}})")
_LIST = re.compile(rf"P([I+-])((?:(?:00|[1-9]{{2}})(?:{_PIECE})|00AL)*)")
_HEADER = re.compile(r"V\d|N[+-]|P[I1-9+-]", re.I)
_PLAY = re.compile(r"[+-]\d{4}|%", re.I)
_FOULS = ("%ILLEGAL_MOVE", "%+ILLEGAL_ACTION", "%-ILLEGAL_ACTION")


def split(lines: list[Line]) -> Iterator[list[Line]]:
    """Each game's statements. A slash ends a game, as does the header of the next."""
    game: list[Line] = []
    playing = False
    for number, text in lines:
        free_text = text[0] in "'$" or text[:2].upper() in ("N+", "N-")
        if not free_text:
            check_length(number, len(text) + len(game))
        for statement in [text] if free_text else text.split("'")[0].split(","):
            statement = statement.strip()
            if statement == "/" or (playing and _HEADER.match(statement)):
                if game:
                    yield game
                game, playing = [], False
            if statement not in ("", "/") and not free_text:
                game.append(Line(number, "".join(statement.upper().split())))
                playing = playing or bool(_PLAY.match(statement))
    if game:
        yield game


def parse(statements: list[Line]) -> Replay:
    first_move = next((k for k, s in enumerate(statements) if _PLAY.match(s.text)), len(statements))
    head = statements[:first_move]
    body = [line for line in statements[first_move:] if not re.fullmatch(r"T[\d.]*", line.text)]
    if not any(SIGNATURE.match(line.text) for line in statements):
        raise ValueError(f"line {statements[0].number}: this record has no position and no move")
    position = _position(head, black_moves_first=not body or body[0].text[0] != "-")
    with at_line(statements[0].number):
        replay = Replay(position)
    ended = ""
    for k, (number, text) in enumerate(body):
        with at_line(number):
            if text[0] == "%":
                ended = text
            elif not (match := _MOVE.fullmatch(text)):
                raise ValueError(f"{text[:30]!r} is not a CSA move")
            elif ended:
                raise ValueError(f"a move follows {ended[:30]}")
            else:
                with excused(k + 1 < len(body) and body[k + 1].text in _FOULS):
                    _play(replay, match)
    return replay


def _play(replay: Replay, match: re.Match[str]) -> None:
    side, origin, target, kind = match[1], match[2], match[3], _KINDS[match[4]]
    if (side == "+") != replay.black_to_move:
        raise replay.illegal(match[0], ": it is the other side's turn")
    source = square_of(origin)
    promote = source is not None and kind == "+" + replay.kind_at(source)
    replay.move(kind[1:] if promote else kind, source, (int(target[0]), int(target[1])), promote)


def _position(head: list[Line], black_moves_first: bool) -> Position:
    position, ranks, described = Position(), [], False
    for number, text in head:
        with at_line(number):
            if text in ("+", "-"):
                black_moves_first = text == "+"
            elif row := _ROW.fullmatch(text):
                ranks.append(int(row[1]))
                for column, cell in enumerate(re.findall(r"\*|...", row[2])):
                    if cell != "*":
                        piece = owned(_KINDS[cell[1:]], cell[0] == "+")
                        position.board[9 - column, ranks[-1]] = piece
            elif listing := _LIST.fullmatch(text):
                _place(position, listing[1], re.findall(r"(\d)(\d)(..)", listing[2]))
            elif re.match(r"P[1-9+-]|PI\d|[+-]\d", text) or (described and text[0] != "T"):
                raise ValueError(f"{text[:40]!r} is neither part of a CSA position nor a move")
            described = bool(position.board or position.hands or ranks)
    if ranks and sorted(ranks) != list(range(1, 10)):
        raise ValueError(f"line {head[0].number}: the board must have the rows P1 to P9, once each")
    position = position if described else Position.from_sfen(START)
    position.black_to_move = black_moves_first
    return position


def _place(position: Position, owner: str, items: list[tuple[str, str, str]]) -> None:
    """PI lists what to take off the usual board; P+ and P- list what to add."""
    if owner == "I":
        position.board = Position.from_sfen(START).board
    for file, rank, name in items:
        square, kind = (int(file), int(rank)), _KINDS.get(name, "")
        if owner == "I":
            if position.board.pop(square, "?").upper() != kind:
                raise ValueError(f"there is no {name} at {file}{rank} to take off")
        elif name == "AL":
            for kind, left in position.unused().items():
                position.hands[owned(kind, owner == "+")] += max(left, 0)
        elif file == "0" and kind in FULL_SET:
            position.hands[owned(kind, owner == "+")] += 1
        elif file == "0" or square in position.board:
            raise ValueError(f"{name} cannot be put at {file}{rank}")
        else:
            position.board[square] = owned(kind, owner == "+")
