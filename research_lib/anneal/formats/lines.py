"""Text as numbered lines, less the empty ones and comments. A quoted cell may span several."""

import io
import re
from collections import deque
from collections.abc import Iterator
from itertools import islice

MAX_LINE_BYTES = 2**21
_MOST_LINES_IN_A_CELL = 100
# A spreadsheet's #N/A, #DIV/0! and their kin, which must pass for neither comments nor names.
FAILED_CELL = r"#(?:N/A|[A-Z/0]+[!?])"
_COMMENT = rf"[ \t\f\v]*(?:(?!{FAILED_CELL})#|%|//|```|sep=.[ \t]*$)".encode()
_IS_COMMENT = re.compile(_COMMENT, re.MULTILINE)
# As many lines as follow one another, so that millions of them cost no turn of a Python loop each.
_SKIPPED = re.compile(rb"(?:\n++|(?:[ \t\f\v,;]*+|%b.*+)(?:\n|\Z))*+" % _COMMENT, re.MULTILINE)
_MAY_BE_SKIPPED = frozenset(b"\n \t\f\v,;#%/`s")
_OPENS_A_CELL = re.compile(rb'(?:^|[ \t,;|])"(?:[^"]|"")*+\Z')
_CLOSES_A_CELL = re.compile(rb'(?:[^"]|"")*+"(?:[\s,;|]|\Z)')


def check_lengths(text: bytes) -> None:
    """A comment may be of any length: a stored problem keeps its labels in one."""
    start = 0
    while len(text) - start > MAX_LINE_BYTES:
        end = text.rfind(b"\n", start, start + MAX_LINE_BYTES + 1)
        if end < 0 and not _IS_COMMENT.match(text, start):
            line = text.count(b"\n", 0, start) + 1
            raise ValueError(f"line {line} is past the size limit of {MAX_LINE_BYTES:,} bytes")
        start = (end if end >= 0 else text.find(b"\n", start)) + 1 or len(text)


def pieces(text: bytes, after: int) -> Iterator[tuple[int, bytes]]:
    """The text below line `after`, in whole lines, each piece with the number of lines above it."""
    file = io.BytesIO(text)
    deque(islice(file, after), maxlen=0)
    if text.find(b'"', file.tell()) >= 0 or text.count(b'"', 0, file.tell()) % 2:
        yield 0, text  # a quoted cell could span two pieces
        return
    while piece := file.read(2**20) + file.readline():
        yield after, piece
        after += piece.count(b"\n")


def records(text: bytes, after: int = 0) -> Iterator[tuple[int, str]]:
    """Those that start below line `after`, each with the number of its first line."""
    file, number = io.BytesIO(text), 1
    while line := file.readline():
        if line[0] in _MAY_BE_SKIPPED:
            start = file.tell() - len(line)
            if (skipped := _SKIPPED.match(text, start)) and skipped.end() > start:
                number += text.count(b"\n", start, file.seek(skipped.end()))
                continue
        if b'"' in line:
            line = _with_rest_of_cell(line, file)
        if number > after:
            yield number, line.decode()
        number += line.count(b"\n")


def _with_rest_of_cell(line: bytes, file: io.BytesIO) -> bytes:
    """The line alone, unless it opens a quoted cell that a later line closes."""
    position, lines = file.tell(), [line]
    is_open = line.count(b'"') % 2 and _OPENS_A_CELL.search(line)
    inside = 0
    while is_open and inside < _MOST_LINES_IN_A_CELL and (following := file.readline()):
        lines.append(following)
        inside += 1
        if b'"' in following.replace(b'""', b""):
            if not _CLOSES_A_CELL.match(following):
                break
            if following.count(b'"') % 2:
                return b"".join(lines)
            inside = 0  # it closes one cell and opens another
    file.seek(position)
    return line
