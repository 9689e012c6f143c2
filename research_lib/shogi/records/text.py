"""A record's text as numbered lines."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ..._support.memory import check_memory

_MOST_LINES = 4_000_000
_BYTES_PER_LINE = 200
_LONGEST_GAME = 2**20  # characters; a real game has a few thousand
# Full-width forms, and what to put for them. Not NFKC,
# which can make a text 18 times as long and take quadratic time.
_PLAIN = {0xFF01 + k: chr(0x21 + k) for k in range(94)}
_PLAIN |= {0x3000: " ", 0xA0: " ", 0xFF65: "・", 0xFEFF: "", ord("仝"): "同"}


class Line(NamedTuple):
    number: int
    text: str


def lines_of(text: str) -> list[Line]:
    """The lines that are not blank, stripped, with full-width letters and digits made plain."""
    text = text.translate(_PLAIN).rstrip("\x1a")
    if "\0" in text:
        raise ValueError("is not text")
    if (count := max(text.count("\n"), text.count("\r"))) > _MOST_LINES:
        raise ValueError(f"is past the size limit, {_MOST_LINES:,} lines: split it")
    check_memory(_BYTES_PER_LINE * count, "reading it")
    numbered = enumerate(map(str.strip, re.split(r"\r{0,2}\n|\r", text)), 1)
    return [Line(number, line) for number, line in numbered if line.strip(" \t,;")]


def check_length(number: int, length: int) -> None:
    if length > _LONGEST_GAME:
        raise ValueError(
            f"line {number}: the game is past the size limit, {_LONGEST_GAME:,} characters"
        )


@contextmanager
def at_line(number: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"line {number}: {error}") from error
