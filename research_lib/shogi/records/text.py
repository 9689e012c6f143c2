"""Bytes as numbered lines."""

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ..._support.memory import check_memory

_MOST_LINES = 4_000_000
_BYTES_PER_LINE = 200
_LONGEST_GAME = 2**20  # characters; a real game has a few thousand
# Not NFKC, which can make a text 18 times as long and take quadratic time.
_PLAIN = {0xFF01 + k: chr(0x21 + k) for k in range(94)}
_PLAIN |= {0x3000: " ", 0xA0: " ", 0xFF65: "・", 0xFEFF: "", ord("仝"): "同"}


class Line(NamedTuple):
    number: int
    text: str


def lines_of(content: bytes) -> list[Line]:
    """The lines that are not blank, stripped, with full-width letters and digits made plain."""
    text = _decode(content).translate(_PLAIN).rstrip("\x1a")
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


def _decode(content: bytes) -> str:
    """Extensions and `encoding=` lines are often wrong, but Shift_JIS is all but never UTF-8."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", errors="replace")
    try:
        return content.decode()
    except UnicodeDecodeError:
        readings = (content.decode(name, errors="replace") for name in ("cp932", "utf-8"))
        # A stray byte must not turn a whole UTF-8 file into Shift_JIS.
        return max(readings, key=lambda text: text.count("歩") + text.count("手"))


@contextmanager
def at_line(number: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"line {number}: {error}") from error
