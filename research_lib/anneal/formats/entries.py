"""The formats that list entries, one "i j value" to a row."""

import re
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice, takewhile

import numpy as np
from numpy.typing import NDArray

from ..build import from_entries
from ..limits import MAX_VARIABLES, check_variables
from ..problem import Kind, Problem
from .sheet import Row, Sheet, is_count, is_number, show

QBSOLV_HEADER = re.compile(rb'^[ \t"]*p[ \t,;"]+qubo\b(.*)$', re.IGNORECASE | re.MULTILINE)
MTX_BANNER = re.compile(rb"^[ \t]*%%?MatrixMarket\b(.*)$", re.IGNORECASE | re.MULTILINE)
VARTYPE = re.compile(
    rb"""^[ \t"#%/]*vartype(?:[ \t]*[=:][ \t"']*(?:Vartype\.)?|[ \t"',;]+(?=SPIN|BINARY))(\w+)""",
    re.IGNORECASE | re.MULTILINE,
)
MTX_EXAMPLE = "%%MatrixMarket matrix coordinate real general"
GRAPH_OR_QUBO = 'it may be a graph or a QUBO: pass kind="maxcut", kind="qubo" or kind="ising"'


@dataclass(frozen=True)
class Entries:
    n: int
    rows: NDArray[np.int32]
    columns: NDArray[np.int32]
    values: NDArray[np.float64]

    @property
    def on_diagonal(self) -> NDArray[np.bool_]:
        return self.rows == self.columns

    def problem(self, kind: Kind, sense: str, pairs_count_twice: bool = False) -> Problem:
        values = self.values * (2 - self.on_diagonal) if pairs_count_twice else self.values
        return from_entries(kind, self.n, self.rows, self.columns, values, sense)


def read_entries(
    sheet: Sheet,
    after: int,
    n: int | None,
    base: int,
    promised: int | None,
    noun: str = "entries",
    more_follows: bool = False,
    width: int = 3,
) -> Entries:
    """The entries below line `after`, whose indices count from `base`."""
    if n is not None:
        check_variables(n)
    table = sheet.table(after, width, promised if more_follows else None)
    if promised is not None and len(table) != promised:
        hint = ": the file is cut short" if len(table) < promised else ""
        if noun == "edges" and width == 2:
            hint += f'. If line {after} is an edge too, put "nodes edges" above it and count from 1'
        raise ValueError(f"{promised:,} {noun} were promised and {len(table):,} found{hint}")
    indices = table[:, :2] - base
    wrong = (indices < 0) | (indices >= (MAX_VARIABLES if n is None else n)) | (indices % 1 != 0)
    if wrong.any():
        position, column = divmod(int(wrong.argmax()), 2)
        top = f"the size limit of {MAX_VARIABLES:,} variables" if n is None else n - 1 + base
        raise ValueError(
            f"line {sheet.line_of(after, position)}: {table[position, column]:.15g} is not a "
            f"variable: this format counts from {base}, up to {top}"
        )
    rows, columns = indices.T.astype(np.int32)
    size = int(indices.max(initial=-1)) + 1 if n is None else n
    return Entries(size, rows, columns, table[:, 2] if width == 3 else np.ones(len(table)))


def counts(row: Row | None, *names: str) -> list[int]:
    """The whole numbers that start a header row. Stray words after them are ignored."""
    wanted = " and ".join(names)
    if row is None:
        raise ValueError(f"the file ends where {wanted} should stand: it is cut short")
    own, rest = row.cells[: len(names)], row.cells[len(names) :]
    if len(own) < len(names) or not all(map(is_count, own)) or any(map(is_number, rest)):
        raise ValueError(f"line {row.line} should give {wanted}, not {show(' '.join(row.cells))}")
    return [int(Fraction(cell)) for cell in own]


def read_counted(sheet: Sheet, noun: str) -> Entries:
    """G-set and Biq Mac: "n count", then the entries."""
    header = sheet.top[1]
    n, promised = counts(header, "the number of variables", f"the number of {noun}")
    first = next(sheet.rows(header.line), None)
    unweighted = noun == "edges" and first is not None and len(first.cells) == 2
    return read_entries(sheet, header.line, n, 1, promised, noun, width=2 if unweighted else 3)


def read_orlib(sheet: Sheet, index: int | None) -> Entries:
    rows = sheet.data()
    (problems,) = counts(next(rows), "the number of problems")
    if problems == 0:
        raise ValueError("says that it holds 0 problems")
    if index is None and problems == 1:
        index = 0
    if index is None or not 0 <= index < problems:
        raise ValueError(f"holds {problems} problems: pass index=0 to index={problems - 1}")
    for position in range(index + 1):
        header = next(rows, None)
        n, promised = counts(header, "the number of variables", "the number of entries")
        promised = min(promised, 2**62)
        if position < index:
            next(islice(rows, promised, promised), None)
    assert header is not None
    more_follows = index < problems - 1
    entries = read_entries(sheet, header.line, n, 1, promised, more_follows=more_follows)
    if more_follows:
        # A count that is too low would otherwise drop entries in silence.
        counts(next(islice(rows, promised, None), None), "the next problem's size", "entries")
    return entries


def read_qbsolv(sheet: Sheet) -> Entries:
    header = QBSOLV_HEADER.search(sheet.text)
    if header is None:
        raise ValueError('has no line "p qubo 0 variables diagonals couplings"')
    line = sheet.text.count(b"\n", 0, header.start()) + 1
    cells = re.findall(r'[^\s,;"]+', header[1].decode())[1:]
    n, diagonals, couplings = counts(Row(line, cells), "variables", "diagonals", "couplings")
    # Blanked, not removed, so that line numbers hold.
    body = re.sub(rb'(?im)^[ \t"]*c.*$', b"", sheet.text[header.end() :])
    uncommented = Sheet(b"\n" * (line - 1) + body, sheet.given_decimal)
    return read_entries(uncommented, line, n, 0, diagonals + couplings)


def _declared_kind(sheet: Sheet) -> Kind | None:
    """What a dimod "# vartype=" line says."""
    match = VARTYPE.search(sheet.text)
    if match is None:
        return None
    vartype = match[1].decode().upper()
    if vartype not in ("BINARY", "SPIN"):
        raise ValueError(f"vartype must be BINARY or SPIN, not {show(vartype)}")
    return "qubo" if vartype == "BINARY" else "ising"


def read_coo(sheet: Sheet, kind: Kind | None) -> Problem:
    kind = _declared_kind(sheet) or kind or "qubo"
    heading, first = sheet.top
    # With no count to check against, damaged first entries could pass for a title.
    above = takewhile(lambda row: row.line < first.line, sheet.rows())
    doubtful = (
        row
        for row in above
        if len(row.cells) == 3 and is_number(row.cells[2])
        if row == heading or all(re.search(r"\d", cell) for cell in row.cells)
    )
    entries = read_entries(sheet, next(doubtful, first).line - 1, None, 0, None)
    return entries.problem(kind, "max" if kind == "maxcut" else "min")
