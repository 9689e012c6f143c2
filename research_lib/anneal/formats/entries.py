"""The formats that list entries, one "i j value" to a row."""

import re
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..model.build import from_entries
from ..model.limits import MAX_VARIABLES, check_variables
from ..model.problem import Kind, Problem
from .sheet import Row, Sheet, is_count, is_number, show

QBSOLV_HEADER = re.compile(rb'^[ \t"]*p[ \t,;"]+qubo\b(.*)$', re.IGNORECASE | re.MULTILINE)
MTX_BANNER = re.compile(rb"^[ \t]*%%?MatrixMarket\b(.*)$", re.IGNORECASE | re.MULTILINE)
DIMACS_HEADER = re.compile(
    rb'^[ \t"]*p[ \t,;"]+(?:edges?|col|clq|sp|tw)\b([ \t,;"]+\d.*)$', re.IGNORECASE | re.MULTILINE
)
MTX_EXAMPLE = "%%MatrixMarket matrix coordinate real general"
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

    def only(self, chosen: NDArray[np.intp]) -> "Entries":
        return Entries(self.n, self.rows[chosen], self.columns[chosen], self.values[chosen])

    def problem(self, kind: Kind, sense: str, pairs_count_twice: bool = False) -> Problem:
        values = self.values * (2 - self.on_diagonal) if pairs_count_twice else self.values
        return from_entries(kind, self.n, self.rows, self.columns, values, sense)


def read_entries(
    sheet: Sheet,
    after: int,
    n: int | None,
    base: int | None,
    promised: int | None,
    noun: str = "entries",
    more_follows: bool = False,
    width: int = 3,
) -> Entries:
    """The entries below line `after`, whose indices count from `base`.

    With no `base` they count from 1, unless one of them is 0.
    """
    if n is not None:
        check_variables(n)
    table = sheet.table(after, width, promised if more_follows else None)
    if promised is not None and len(table) != promised:
        hint = ": the file is cut short" if len(table) < promised else ""
        if noun == "edges" and (width == 2 or len(table) > promised):
            advice = 'pass format="coo" and kind="maxcut"' if width == 2 else "it needs a weight"
            hint += f". If line {after} is an edge too, {advice}"
        raise ValueError(f"{promised:,} {noun} were promised and {len(table):,} found{hint}")
    return from_table(sheet, after, table, n, int(table[:, :2].all()) if base is None else base)


def from_table(
    sheet: Sheet, after: int, table: NDArray[np.float64], n: int | None, base: int
) -> Entries:
    """From the rows below line `after`, as two indices and perhaps a value."""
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


def read_counted(sheet: Sheet, noun: str, base: int | None = 1) -> Entries:
    """G-set, Biq Mac and their kin: "n count", then the entries."""
    header = sheet.top[1]
    n, promised = counts(header, "the number of variables", f"the number of {noun}")
    first = next(sheet.rows(header.line), None)
    unweighted = noun == "edges" and first is not None and len(first.cells) == 2
    return read_entries(sheet, header.line, n, base, promised, noun, width=2 if unweighted else 3)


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


def read_qs(sheet: Sheet) -> Entries:
    """Zimpl can start comments with "c", put "p" before the sizes, and count from 0."""
    return read_counted(_without(sheet, rb'c.*|p[ \t,;"]+'), "entries", base=None)


def read_qbsolv(sheet: Sheet) -> Entries:
    header = _p_line(sheet, QBSOLV_HEADER, "p qubo 0 variables diagonals couplings")
    sizes = Row(header.line, header.cells[1:])
    n, diagonals, couplings = counts(sizes, "variables", "diagonals", "couplings")
    return read_entries(_without(sheet, rb"c.*|p\b.*"), header.line, n, 0, diagonals + couplings)


def read_dimacs(sheet: Sheet) -> Entries:
    """A graph's edges, each once: many public files list both directions."""
    header = _p_line(sheet, DIMACS_HEADER, "p edge nodes edges")
    n, promised = counts(header, "nodes", "edges")
    # Lines that start with "n" give nodes weights or colours, which no cut depends on.
    body = _without(sheet, rb'c.*|[np][ \t,;"].*|[ea][ \t,;"]+?(?="?[\d+])')
    first = next(body.rows(header.line), None)
    width = 3 if first is not None and len(first.cells) == 3 else 2
    edges = read_entries(body, header.line, n, 1, None, width=width)
    found, is_mirrored = len(edges.values), edges.is_mirrored
    # Some headers count both directions of edges that are listed once, and some the reverse.
    if promised not in (found, found / 2 if is_mirrored else 2 * found):
        hint = ": the file is cut short" if found < promised else ""
        raise ValueError(f"{promised:,} edges were promised and {found:,} found{hint}")
    if promised == 2 * found > 0:
        sheet.warnings.append(
            f"it promises {promised:,} edges and lists {found:,}: is it cut short?"
        )
    ends = np.sort([edges.rows, edges.columns], axis=0)
    return edges.only(np.unique([*ends, edges.values], axis=1, return_index=True)[1])


def _p_line(sheet: Sheet, pattern: re.Pattern[bytes], example: str) -> Row:
    header = pattern.search(sheet.text)
    if header is None:
        raise ValueError(f'has no line "{example}"')
    line = sheet.text.count(b"\n", 0, header.start()) + 1
    return Row(line, re.findall(r'[^\s,;"]+', header[1].decode()))


def _without(sheet: Sheet, line_starts: bytes) -> Sheet:
    """Lines are blanked, not removed, so that their numbers hold."""
    return sheet.rewritten(re.sub(rb'(?im)^[ \t"]*(?:%b)' % line_starts, b"", sheet.text))
