"""Entries, one "i j value" to a row, and the lines that say how many there are."""

import re
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ...model.build import from_entries
from ...model.limits import MAX_VARIABLES, check_variables
from ...model.problem import Kind, Problem
from .sheet import Row, Sheet, is_count, is_number, show

PASS_KIND = 'pass kind="maxcut", kind="qubo" or kind="ising"'
GRAPH_OR_QUBO = f"it may be a graph or a QUBO: {PASS_KIND}"


@dataclass(frozen=True)
class Entries:
    n: int
    rows: NDArray[np.int32]
    columns: NDArray[np.int32]
    values: NDArray[np.float64]

    @property
    def on_diagonal(self) -> NDArray[np.bool_]:
        return self.rows == self.columns

    @property
    def is_mirrored(self) -> bool:
        """Whether it has pairs, and lists each in both orders with one value."""
        if not 0 < np.sum(self.rows < self.columns) == np.sum(self.rows > self.columns):
            return False
        matrix = sparse.csr_array((self.values, (self.rows, self.columns)), (self.n, self.n))
        return not (matrix != matrix.T).nnz

    def with_pairs_doubled(self) -> "Entries":
        """For formats that list one triangle of a symmetric matrix, and mean both."""
        return replace(self, values=self.values * (2 - self.on_diagonal))

    def problem(self, kind: Kind) -> Problem:
        sense = "max" if kind == "maxcut" else "min"
        return from_entries(kind, self.n, self.rows, self.columns, self.values, sense)


def read_entries(
    sheet: Sheet,
    after: int,
    n: int | None,
    base: int | None,
    promised: int | None = None,
    noun: str = "entries",
    more_follows: bool = False,
    width: int = 3,
) -> Entries:
    """The entries below line `after`, whose indices count from `base`.

    With no `base` they count from 1, unless one of them is 0. With no `n`, the largest index
    gives the size. If `more_follows`, the rows past the `promised` number are left unread.
    """
    if n is not None:
        check_variables(n)
    table = sheet.table(after, width, promised if more_follows else None)
    if promised is not None and len(table) != promised:
        cause = miscount(promised, len(table), noun)
        if noun == "edges" and (width == 2 or len(table) > promised):
            advice = 'pass format="coo" and kind="maxcut"' if width == 2 else "it needs a weight"
            cause += f". If line {after} is an edge too, {advice}"
        raise ValueError(cause)
    return from_table(sheet, after, table, n, int(table[:, :2].all()) if base is None else base)


def miscount(promised: int, found: int, noun: str) -> str:
    hint = ": the file is cut short" if found < promised else ""
    return f"{promised:,} {noun} were promised and {found:,} found{hint}"


def from_table(
    sheet: Sheet, after: int, table: NDArray[np.float64], n: int | None, base: int
) -> Entries:
    """From the rows below line `after`, as two indices and perhaps a value."""
    indices = table[:, :2] - base
    is_outside = (indices < 0) | (indices >= (MAX_VARIABLES if n is None else n))
    wrong = is_outside | (indices != np.floor(indices))
    if wrong.any():
        position, column = divmod(int(wrong.argmax()), 2)
        top = f"the size limit of {MAX_VARIABLES:,} variables" if n is None else n - 1 + base
        raise ValueError(
            f"line {sheet.line_of(after, position)}: {table[position, column]:.15g} is not a "
            f"variable: this format counts from {base}, up to {top}"
        )
    rows, columns = indices.T.astype(np.int32)
    size = int(indices.max(initial=-1)) + 1 if n is None else n
    return Entries(size, rows, columns, table[:, 2] if table.shape[1] == 3 else np.ones(len(table)))


def counts(row: Row | None, *names: str) -> list[int]:
    """The whole numbers that start a header row. Stray words after them are ignored."""
    wanted = " and ".join(names)
    if row is None:
        raise ValueError(f"the file ends where {wanted} should stand: it is cut short")
    own, rest = row.cells[: len(names)], row.cells[len(names) :]
    if len(own) < len(names) or not all(map(is_count, own)) or any(map(is_number, rest)):
        raise ValueError(f"line {row.line} should give {wanted}, not {show(' '.join(row.cells))}")
    return [int(Fraction(cell)) for cell in own]


def header_row(sheet: Sheet, pattern: re.Pattern[bytes], example: str) -> Row:
    """The line that `pattern` finds, with the words of its group as cells."""
    if (header := pattern.search(sheet.text)) is None:
        raise ValueError(f'has no line like "{example}"')
    line = sheet.text.count(b"\n", 0, header.start()) + 1
    return Row(line, re.findall(r'[^\s,;"]+', header[1].decode()))


def read_counted(sheet: Sheet, noun: str = "entries", base: int | None = 1) -> Entries:
    """A row of "variables entries", and then the entries. Edges may have no weights."""
    header = sheet.first_data
    n, promised = counts(header, "the number of variables", f"the number of {noun}")
    width = 2 if noun == "edges" and sheet.width_below(header.line) == 2 else 3
    return read_entries(sheet, header.line, n, base, promised, noun, width=width)
