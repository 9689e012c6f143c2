"""Text as a stream of words or numbers, for formats in which a line's end means nothing."""

import re
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from .sheet import show

_PIECE = re.compile(rb"(?s).{1,1048576}\S*")
_AS_SPACES = bytes.maketrans(b',;|"', b"    ")


def in_pieces(text: bytes) -> Iterator[bytes]:
    """A megabyte of whole words at a time. As objects, words take ten times the text's memory."""
    return (piece[0] for piece in _PIECE.finditer(text))


def numbers(text: bytes, decimal: str | None, above: int = 0) -> NDArray[np.float64]:
    """All the numbers of a text, which has `above` lines before it in its file."""
    text = (text.replace(b",", b".") if decimal == "," else text).translate(_AS_SPACES)
    try:
        return np.concatenate([[], *(np.array(p.split(), np.float64) for p in in_pieces(text))])
    except ValueError:
        word = next(word for p in in_pieces(text) for word in p.split() if not _is_number(word))
    place = next(re.finditer(rb"(?<!\S)%b(?!\S)" % re.escape(word), text)).start()
    line = above + text.count(b"\n", 0, place) + 1
    raise ValueError(f"line {line}: {show(word.decode())} is not a number")


def check_count(found: int, wanted: int, whose: str, text: bytes) -> None:
    """Refuses too few or too many numbers in the `text` that `numbers` was given."""
    if found != wanted:
        hint = '. If its commas are decimal signs, pass decimal=","' if b"," in text else ""
        cause = ": the file is cut short" if found < wanted else hint
        raise ValueError(f"{whose} need {wanted:,} numbers, and {found:,} were found{cause}")


def _is_number(word: bytes) -> bool:
    try:
        float(word)
    except ValueError:
        return False
    return True
