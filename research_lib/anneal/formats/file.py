"""What a format's module is given, a `ProblemFile`, and what it declares, a `Format`."""

import mmap
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from ..._support.files import read_unpacked
from ..._support.text import decode
from ..model.build import maxcut, qubo
from ..model.limits import MAX_FILE_BYTES
from ..model.problem import Kind, Matrix, Problem
from .parsing.sheet import Sheet

NPY_MAGIC = b"\x93NUMPY"
_NOT_READ = {
    b"PK\x03\x04": "a zip archive, .npz or workbook: save the matrix as CSV or .npy",
    b"\xd0\xcf\x11\xe0": "an Excel workbook: save the sheet as CSV",
}
# What word processors and spreadsheets put in place of a minus or a space, and invisible marks.
_LOOKALIKES = {"\u2212": "-", "\xa0": " ", "\u202f": " ", "\ufeff": "", "\u200b": ""}


@dataclass
class ProblemFile:
    """A file's content, the options that `read` was given, and the warnings that it will give."""

    content: bytes | mmap.mmap  # UTF-8 text with "\n" as its line end, or a .npy array
    format: str | None
    kind: Kind | None
    index: int | None
    decimal: str | None
    warnings: list[str] = field(default_factory=list)

    @property
    def is_text(self) -> bool:
        return self.content[: len(NPY_MAGIC)] != NPY_MAGIC

    @property
    def text(self) -> bytes:
        if not self.is_text:
            raise ValueError("is a .npy array")
        if not re.search(rb"\S", self.content):
            raise ValueError("is empty")
        return bytes(self.content)

    @cached_property
    def sheet(self) -> Sheet:
        """The text as rows of cells."""
        return Sheet(self.text, self.decimal, self.warnings)

    def matrix_problem(self, matrix: Matrix) -> Problem:
        """Of the kind that was asked for. In a file, an Ising model's diagonal holds its fields."""
        if self.kind == "maxcut":
            return maxcut(matrix)
        return replace(qubo(matrix), kind=self.kind or "qubo")


@dataclass(frozen=True)
class Format:
    """How to read a format and how to recognise it. Its name is that of its module."""

    read: Callable[[ProblemFile], Problem]
    header: re.Pattern[bytes] | None = None  # found in the first 64 KiB, it overrules any suffix
    suffixes: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()  # other names that `format=` takes
    is_matrix: bool = False  # whether `upper=True` applies
    holds_several: bool = False  # whether `index=` applies
    has_scale: bool = False  # whether a "scale" comment counts with no "offset" comment beside it
    has_constants: bool = True  # whether comments can give an offset or a scale at all


def load_content(path: Path) -> bytes | mmap.mmap:
    """A plain .npy file is mapped, so it has no size limit. Any other is read and unpacked."""
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(NPY_MAGIC)) == NPY_MAGIC:
                return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    content = read_unpacked(path, MAX_FILE_BYTES)
    for magic, description in _NOT_READ.items():
        if content.startswith(magic):
            raise ValueError(f"is {description}")
    return content if content.startswith(NPY_MAGIC) else _plain_text(content)


def _plain_text(content: bytes) -> bytes:
    """As UTF-8 with plain line ends, spaces and minus signs, and without DOS's end mark."""
    if not content.isascii() or b"\0" in content:  # most large files need none of these copies
        text = decode(content, otherwise="cp1252")
        for lookalike, plain in _LOOKALIKES.items():
            text = text.replace(lookalike, plain)
        text = re.sub(r"\u2013(?=[\d.,])", "-", text)  # in a label, a dash is meant
        if "\0" in text:
            raise ValueError("is neither text nor a .npy array")
        content = text.encode()
    return content.replace(b"\r\n", b"\n").replace(b"\r", b"\n").rstrip(b"\x1a")
