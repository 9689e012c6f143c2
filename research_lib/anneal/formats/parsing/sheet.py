"""Text as numbered rows of cells, whatever its separator, decimal sign, title and comments."""

import csv
import io
import math
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from functools import cached_property
from itertools import chain, dropwhile, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .lines import check_lengths, numbered_lines, pieces

_NUMBER_LIKE = re.compile(r"[-+]?([.,]?\d[\d.,]*([ed][-+]?\d+)?|nan|inf(inity)?)", re.IGNORECASE)
_UNSIGNED = re.compile(r"\+?[0-9]{1,30}(\.[0-9]{0,60})?([eE]\+?[0-9]{1,2})?")
# In order of preference, where several split the rows equally well. None is white space.
_SEPARATORS = (",", ";", "\t", "|", None)
_SAMPLE_LINES = 60
_MOST_TITLE_ROWS = 1000
_QUOTED_OR_WORD = re.compile(r'"(?:[^"]|"")*"(?!\S)|\S+')
_QUOTED_OR_COMMENT = re.compile(r'("[^"]*")|\s#\s.*', re.DOTALL)


class Row(NamedTuple):
    line: int
    cells: list[str]


def is_number(cell: str) -> bool:
    return _NUMBER_LIKE.fullmatch(cell) is not None


def is_word(cell: str) -> bool:
    """Not a number, nor one with its thousands marked: a name, or an IP address."""
    return not is_number(cell) or (cell.count(".") > 1 and not _is_grouped(cell, "."))


def is_count(cell: str) -> bool:
    """A whole number, also in the form 2.000e+00 that np.savetxt writes."""
    return _UNSIGNED.fullmatch(cell) is not None and Fraction(cell).denominator == 1


def are_numbers(cells: list[str]) -> bool:
    """Under any separator, and not only the one that made these cells."""
    return all(map(is_number, re.split(r"[\s,;|]+", " ".join(cells))))


def show(cell: str) -> str:
    return repr(cell if len(cell) <= 30 else cell[:30] + "...")


class RowLengthError(ValueError):
    def __init__(self, row: Row, found: int, width: int) -> None:
        super().__init__(f"line {row.line} has {found} values, where a row needs {width}")


class Sheet:
    """`decimal` is the user's option. Doubts go into `warnings`, for `read` to give at its end."""

    def __init__(self, text: bytes, decimal: str | None, warnings: list[str]) -> None:
        check_lengths(text)
        self.text, self.given_decimal, self.warnings = text, decimal, warnings
        self.first_entry_line = 0  # set for a list, as `first_data` takes rows of names for titles
        self._tables: dict[tuple[int, int], NDArray[np.float64]] = {}
        # Only a matrix has long rows, and it has as many rows as a row has cells.
        self._most_cells = max(4096, math.isqrt(len(text)) + 3)
        self._sample = [line[:2000] for _, line in islice(numbered_lines(text), _SAMPLE_LINES)]
        self.separator = self.best_separator(_number_score)

    def best_separator(self, score: Callable[[list[str]], int]) -> str | None:
        """The one that gives the first rows the highest total score.

        Not csv.Sniffer's or CleverCSV's choice: they split "1 2 3,5" at its decimal comma, and
        are misled by titles and lines of sizes.
        """
        return max(_SEPARATORS, key=lambda s: sum(score(_split(line, s)) for line in self._sample))

    def split_at(self, separator: str | None) -> "Sheet":
        if separator == self.separator:
            return self
        sheet = self.rewritten(self.text)
        sheet.separator = separator
        return sheet

    def rewritten(self, text: bytes) -> "Sheet":
        return Sheet(text, self.given_decimal, self.warnings)

    def without(self, line_start: bytes) -> "Sheet":
        """With this pattern cut from the start of each line. Lines keep their numbers."""
        return self.rewritten(re.sub(rb'(?im)^[ \t"]*(?:%b)' % line_start, b"", self.text))

    def rows(self, after: int = 0) -> Iterator[Row]:
        """The rows that start below line `after` and are neither empty nor comments."""
        return self._rows(numbered_lines(self.text), after)

    def _rows(self, lines: Iterable[tuple[int, str]], after: int) -> Iterator[Row]:
        for number, line in dropwhile(lambda numbered: numbered[0] <= after, lines):
            if len(cells := _split(line, self.separator)) > self._most_cells:
                raise ValueError(
                    f"line {number} has {len(cells):,} cells: too many for a list, and for a "
                    "square matrix in a file of this size"
                )
            if any(cells):
                yield Row(number, cells)

    def width_below(self, line: int) -> int:
        """The number of cells in the next row, or 0 if there is none."""
        return next((len(row.cells) for row in self.rows(line)), 0)

    @cached_property
    def first_data(self) -> Row:
        """The first row of numbers, below any titles and headings."""
        for row in islice(self.rows(), _MOST_TITLE_ROWS):
            numbers = [is_number(cell) for cell in row.cells]
            # Split at spaces, a title such as "2024 results" starts with a number too.
            is_data = sum(numbers) >= 2 or all(numbers) or (numbers[0] and self.separator)
            if is_data or are_numbers([cell for cell in row.cells if cell]):
                return row
        raise ValueError("holds no rows of numbers" if self.width_below(0) else "is empty")

    def data(self) -> Iterator[Row]:
        """The rows from `first_data` on."""
        return self.rows(self.first_data.line - 1)

    def number(self, row: Row, column: int) -> float:
        cell = row.cells[column]
        plain = cell.lower().replace("d", "e") if is_number(cell) else ""  # Fortran writes 1d3
        if "," in plain or "." in plain:
            plain = self._with_decimal_point(plain)
        try:
            value = float(plain)
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            what = f"{show(cell)} is not a finite number" if cell else "the cell is empty"
            raise ValueError(f"line {row.line}, column {column + 1}: {what}")
        return value

    def _with_decimal_point(self, cell: str) -> str:
        """As Python writes numbers, or "" if its thousands are marked in the wrong places."""
        grouping = "," if self._decimal == "." else "."
        if grouping in cell:
            if not _is_grouped(cell.partition(self._decimal)[0], grouping):
                return ""
            cell = cell.replace(grouping, "")
        return cell.replace(",", ".")

    @cached_property
    def _decimal(self) -> str:
        """The decimal sign: given, or shown by a number that can be read in one way only."""
        if self.given_decimal or b"," not in self.text:
            return self.given_decimal or "."
        if self.separator == "," and b'"' not in self.text:
            return "."
        doubtful = None
        for row in self.rows((self.first_entry_line or self.first_data.line) - 1):
            for cell in filter(is_number, row.cells):
                sign = max(",.", key=cell.rfind)
                if sign in cell and not _is_grouped(cell, sign):
                    return sign
                if cell.count(sign) > 1:
                    return "." if sign == "," else ","
                if "," in cell:
                    doubtful = doubtful or (row.line, cell)
        if doubtful:
            raise ValueError(
                f"line {doubtful[0]}: the comma in {show(doubtful[1])} may mark decimals or "
                'thousands: pass decimal="," or decimal="."'
            )
        return "."

    def table(self, after: int, width: int, count: int | None = None) -> NDArray[np.float64]:
        """The numbers below line `after`, `width` to a row: all rows, or the first `count`."""
        if count is not None:
            return self._parsed(islice(self.rows(after), count), width)
        if (known := self._tables.get((after, width))) is not None:
            return known
        # By pieces, so that one odd line does not send a whole large file to the slow parser.
        parts = [np.empty((0, width))]
        for above, piece in pieces(self.text, after):
            if (part := self._parsed_by_numpy(piece, width) if above >= after else None) is None:
                part = self._parsed(self._rows(numbered_lines(piece, above), after), width)
            parts.append(part)
        return self._tables.setdefault((after, width), np.concatenate(parts))

    def _parsed(self, rows: Iterable[Row], width: int) -> NDArray[np.float64]:
        numbers = chain.from_iterable(self.numbers(row, width) for row in rows)
        return np.fromiter(numbers, np.float64).reshape(-1, width)

    def numbers(self, row: Row, width: int, skip: int = 0) -> list[float]:
        values = [self.number(row, column) for column in range(skip, len(row.cells))]
        if len(values) != width:
            raise RowLengthError(row, len(values), width)
        return values

    def _parsed_by_numpy(self, text: bytes, width: int) -> NDArray[np.float64] | None:
        """NumPy's parser is twenty times as fast, but reads only clean text."""
        with suppress(ValueError), warnings.catch_warnings(action="ignore"):
            table = np.loadtxt(io.BytesIO(text), delimiter=self.separator, ndmin=2, comments=None)
            if self.given_decimal != "," and table.shape[1] == width and np.isfinite(table).all():
                return table
        return None

    def line_of(self, after: int, position: int) -> int:
        """The line of a row that `table` returned."""
        return next(islice(self.rows(after), position, None)).line


def _is_grouped(digits: str, sign: str) -> bool:
    """Whether `sign` stands where marks for thousands would, as in 1,250,000."""
    return re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}([{sign}]\d{{3}})+", digits) is not None


def _split(line: str, separator: str | None) -> list[str]:
    line = _QUOTED_OR_COMMENT.sub(r"\1", line) if "#" in line else line
    if separator is None:
        # A spreadsheet that took a whole row for one cell saves it in quotes.
        if '"' in line and len(cells := _QUOTED_OR_WORD.findall(line)) > 1:
            return [cell.strip('"').replace('""', '"') for cell in cells]
        return [cell.strip('"') for cell in line.split()]
    try:
        quoted = csv.reader([line], delimiter=separator, skipinitialspace=True)
        cells = next(quoted) if '"' in line else line.split(separator)  # which is far faster
    except csv.Error:
        return [line.strip()]
    cells = list(map(str.strip, cells))
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _number_score(cells: list[str]) -> int:
    """Whether a row is numbers, but for a label or a stray word."""
    numbers = sum(map(is_number, cells))
    return 2 * (numbers >= 2) + (0 < numbers == sum(map(bool, cells)))
