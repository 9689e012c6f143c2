"""Text as numbered rows of cells, whatever its separator, decimal sign, title and comments."""

import csv
import io
import math
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from functools import cached_property
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# But #N/A, #DIV/0! and their kin are a spreadsheet's failed cells, which must not vanish.
_COMMENT = re.compile(r"\s*(#(?!N/A|[A-Z/0]+[!?])|%|//|```|sep=.\s*$)")
_NUMBER_LIKE = re.compile(r"[-+]?([.,]?\d[\d.,]*([ed][-+]?\d+)?|nan|inf(inity)?)", re.IGNORECASE)
_UNSIGNED = re.compile(r"\+?[0-9]{1,30}(\.[0-9]{0,60})?([eE]\+?[0-9]{1,2})?")
# In order of preference, where several split the rows equally well. None is white space.
_SEPARATORS = (",", ";", "\t", "|", None)
_SAMPLE_LINES = 60


class Row(NamedTuple):
    line: int
    cells: list[str]


def is_number(cell: str) -> bool:
    return _NUMBER_LIKE.fullmatch(cell) is not None


def is_count(cell: str) -> bool:
    """A whole number, also in the form 2.000e+00 that np.savetxt writes."""
    return _UNSIGNED.fullmatch(cell) is not None and Fraction(cell).denominator == 1


def show(cell: str) -> str:
    return repr(cell if len(cell) <= 30 else cell[:30] + "...")


class Sheet:
    def __init__(self, text: bytes, decimal: str | None = None) -> None:
        self.text, self.given_decimal = text, decimal
        self._plain_tables: dict[int, NDArray[np.float64]] = {}
        sample = [line for _, line in islice(self._lines(0), _SAMPLE_LINES)]
        self.separator = max(_SEPARATORS, key=lambda separator: _score(sample, separator))

    def split_at_spaces(self) -> "Sheet":
        sheet = Sheet(self.text, self.given_decimal)
        sheet.separator = None
        return sheet

    def _lines(self, after: int) -> Iterator[tuple[int, str]]:
        for number, raw in enumerate(islice(io.BytesIO(self.text), after, None), after + 1):
            line = raw.decode()
            if not line.isspace() and not _COMMENT.match(line):
                yield number, line

    def rows(self, after: int = 0) -> Iterator[Row]:
        """The rows below line `after` that are neither empty nor comments."""
        for number, line in self._lines(after):
            if cells := _split(line, self.separator):
                yield Row(number, cells)

    @cached_property
    def top(self) -> tuple[Row | None, Row]:
        """The last row of words above the numbers, if any, and the first row of numbers."""
        heading = None
        for row in self.rows():
            numbers = [is_number(cell) for cell in row.cells]
            # Split at spaces, a title such as "2024 results" starts with a number too.
            is_data = sum(numbers) >= 2 or all(numbers) or (numbers[0] and self.separator)
            # A row that is all numbers under another separator is no title either.
            if is_data or all(map(is_number, re.split(r"[\s,;|]+", " ".join(row.cells).strip()))):
                return heading, row
            heading = row
        raise ValueError(
            "holds no rows of numbers (variables must be numbered)" if heading else "is empty"
        )

    def data(self) -> Iterator[Row]:
        return self.rows(self.top[1].line - 1)

    def number(self, row: Row, column: int) -> float:
        cell = row.cells[column]
        value = math.nan
        if is_number(cell):
            plain = cell.lower().replace("d", "e")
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
        for row in self.data():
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
        if count is None and (quick := self._plain_table(after, width)) is not None:
            return quick
        rows = islice(self.rows(after), count)
        numbers = chain.from_iterable(self.numbers(row, width) for row in rows)
        return np.fromiter(numbers, np.float64).reshape(-1, width)

    def numbers(self, row: Row, width: int, skip: int = 0) -> list[float]:
        values = [self.number(row, column) for column in range(skip, len(row.cells))]
        if len(values) != width:
            raise ValueError(f"line {row.line} has {len(values)} values, where a row needs {width}")
        return values

    def _plain_table(self, after: int, width: int) -> NDArray[np.float64] | None:
        """NumPy's parser is twenty times as fast, but reads only clean text."""
        if after not in self._plain_tables:
            self._plain_tables[after] = np.empty((0, 0))
            with suppress(ValueError), warnings.catch_warnings(action="ignore"):
                source, separator = io.BytesIO(self.text), self.separator
                self._plain_tables[after] = np.loadtxt(
                    source, delimiter=separator, skiprows=after, ndmin=2, comments=None
                )
        table = self._plain_tables[after]
        is_right = self.given_decimal != "," and table.shape[1] == width
        return table if is_right and np.isfinite(table).all() else None

    def line_of(self, after: int, position: int) -> int:
        """The line of a row that `table` returned."""
        return next(islice(self.rows(after), position, None)).line


def _is_grouped(digits: str, sign: str) -> bool:
    return re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}([{sign}]\d{{3}})+", digits) is not None


def _split(line: str, separator: str | None) -> list[str]:
    line = re.split(r"\s#\s", line, maxsplit=1)[0] if "#" in line else line
    if separator is None:
        return [cell.strip('"') for cell in line.split()]
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [line.strip()]
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _score(lines: list[str], separator: str | None) -> int:
    """How many lines this separator splits into numbers, but for a label or a stray word."""
    score = 0
    for line in lines:
        cells = [cell for cell in _split(line[:2000], separator) if cell]
        numbers = sum(map(is_number, cells))
        score += 2 * (numbers >= 2) + (0 < numbers == len(cells))
    return score
