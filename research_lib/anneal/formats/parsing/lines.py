"""Text as numbered lines, less the empty ones and comments. A quoted cell may span several."""

import io
import re
from collections import deque
from collections.abc import Iterator
from itertools import islice

_MAX_LINE_BYTES = 2**21
# A spreadsheet's #N/A, #DIV/0! and their kin, which must pass for neither comments nor names.
FAILED_CELL = r"#(?:N/A|[A-Z/0]+[!?])"
_COMMENT = rf"[ \t\f\v]*(?:(?!{FAILED_CELL})#|%|//|```|sep=.[ \t]*$)".encode()
_IS_COMMENT = re.compile(_COMMENT, re.MULTILINE)
# A whole run of empty lines and comments, so that millions of them take no Python loop.
_SKIPPED = rb"(?:\n++|(?:[ \t\f\v,;]*+|%b.*+)(?:\n|\Z))*+" % _COMMENT
# Quotes that open a cell and close it within 100 lines. Any other quote is a plain character.
_IN_QUOTES = rb'(?:[^"\n]++|"")*+'
_QUOTED = rb'(?<![^\s,;|])"%b(?:\n%b){0,100}+"(?![^\s,;|])' % (_IN_QUOTES, _IN_QUOTES)
_NEXT_LINE = re.compile(rb'%b((?:[^"\n]++|%b|")*+)' % (_SKIPPED, _QUOTED), re.MULTILINE)


def numbered_lines(text: bytes, above: int = 0) -> Iterator[tuple[int, str]]:
    """Each with the number of the line where it starts, if `above` lines come before `text`."""
    number, counted = above + 1, 0
    for match in _NEXT_LINE.finditer(text):
        if line := match[1]:
            number += text.count(b"\n", counted, counted := match.start(1))
            yield number, line.decode()


def check_lengths(text: bytes) -> None:
    """A comment may be of any length: a stored problem keeps its labels in one."""
    start = 0
    while len(text) - start > _MAX_LINE_BYTES:
        end = text.rfind(b"\n", start, start + _MAX_LINE_BYTES + 1)
        if end < 0 and not _IS_COMMENT.match(text, start):
            line = text.count(b"\n", 0, start) + 1
            raise ValueError(f"line {line} is past the size limit of {_MAX_LINE_BYTES:,} bytes")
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
