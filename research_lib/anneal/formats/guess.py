"""Tells formats apart by the shape of their rows, where no header or suffix names one.

Where two readings fit, the error names the option that decides.
"""

import re
from contextlib import suppress
from itertools import islice

import numpy as np

from ..model.build import maxcut
from ..model.problem import Kind
from . import csv, mtx, qaplib
from .file import ProblemFile
from .parsing.comments import declared_constants
from .parsing.entries import GRAPH_OR_QUBO, PASS_KIND, counts, read_counted, read_entries
from .parsing.listing import Listing, find_listing
from .parsing.lists import read_listed
from .parsing.sheet import Sheet, is_count, is_number, is_word

_QS_COMMENT = re.compile(rb'(?im)^[ \t"]*[#c][ \t,;"]*(ObjectiveOffset\b|Vars[ \t,;"]+Non-zeros)')
_TABLES = (".csv", ".tsv")
_EDGE_LISTS = (".edges", ".edgelist", ".el", ".ncol")
# These suffixes decide only among the formats that start with "variables entries".
_COUNTED = {".sparse": "biqmac", ".rud": "gset", ".rudy": "gset", ".mc": "gset", ".qh": "qubist"}
_NOT_GRAPHS = (".qubo", ".bq", ".bqp", ".ising")


def guess_format(file: ProblemFile, suffix: str) -> str:
    sheet, kind = file.sheet, file.kind
    if _QS_COMMENT.search(sheet.text, 0, 2**16):
        return "qs"
    if qaplib.fits(file, suffix):
        return "qaplib"
    listing = find_listing(sheet)
    if counted := _counted_format(sheet, listing, suffix, kind):
        return counted
    if listing and _is_list(sheet, listing, suffix, kind):
        _check_list(listing, suffix, kind)
        return "coo"
    return "csv"


def _counted_format(
    sheet: Sheet, listing: Listing | None, suffix: str, kind: Kind | None
) -> str | None:
    """The format, if the file starts with its sizes."""
    try:
        rows = [row.cells for row in islice(sheet.data(), 100)]
    except ValueError:
        return None
    widths = [sum(map(is_number, cells)) for cells in rows]
    is_like_orlib = widths[:3] == [1, 2, 3] and widths[3:4] != [4]  # 4 would make it a triangle
    if is_like_orlib and suffix not in _TABLES and is_count(rows[0][0]):
        return "orlib"
    if widths[0] != 2 or not all(map(is_count, rows[0][:2])):
        return None
    has_heading = listing is not None and (listing.heading or listing.columns[0])
    if listing and has_heading and listing.rows[0].line <= sheet.first_data.line:
        return None  # the two numbers are the first edge
    if widths[1:2] == [3]:
        return _format_with_sizes(sheet, suffix, kind)
    if suffix in _TABLES + _EDGE_LISTS or len(rows) == 2 or max(widths) != 2:
        return None
    if listing and not _may_give_sizes(sheet, listing):
        return None
    return _format_with_sizes(sheet, suffix, kind)


def _may_give_sizes(sheet: Sheet, listing: Listing) -> bool:
    """Whether a list of pairs starts with "nodes edges". The list may be cut short."""
    is_numbered = listing.width == 2 and all(is_number(c) for e in listing.ends[1:] for c in e)
    try:
        table = sheet.table(sheet.first_data.line, 2)
    except ValueError:
        return is_numbered  # the reader says what is wrong
    nodes, edges = counts(sheet.first_data, "nodes", "edges")
    are_in_range = bool(((table >= 1) & (table <= nodes)).all())
    return are_in_range and (edges == len(table) or (is_numbered and edges not in table))


def _format_with_sizes(sheet: Sheet, suffix: str, kind: Kind | None) -> str:
    """Chooses among G-set, Biq Mac and Qubist, which share one layout."""
    if kind is not None:
        return {"maxcut": "gset", "qubo": "biqmac", "ising": "qubist"}[kind]
    if suffix in _COUNTED:
        return _COUNTED[suffix]
    constants = declared_constants(sheet)
    if len(constants) == 2:  # QUBOTools always writes both
        return "biqmac"
    options = 'pass format="biqmac" or format="gset", or kind="ising"'
    if suffix in _NOT_GRAPHS or "offset" in constants:
        raise ValueError(f"is laid out as a graph, a QUBO and an Ising model all are: {options}")
    try:
        has_diagonal = read_counted(sheet, "edges").on_diagonal.any()
    except ValueError:
        return "gset"  # whose reader says what is wrong
    if has_diagonal:
        raise ValueError(
            f"has entries with i = j, so it may be a QUBO or a graph with loops: {options}"
        )
    return "gset"


def _is_list(sheet: Sheet, listing: Listing, suffix: str, kind: Kind | None) -> bool:
    """Whether it is a list and not a matrix. One of up to three columns can be read as both."""
    cells = [cell for ends in listing.ends for cell in ends]
    are_counts, is_table, rows = all(map(is_count, cells)), suffix in _TABLES, len(listing.rows)
    matrix = None
    with suppress(ValueError):
        matrix, _ = csv.read_matrix(sheet)
    sheet.warnings.clear()  # whichever reader is chosen gives its own
    if matrix is None:
        if listing.heading:
            return True
        if rows > listing.width + 1:  # too many for a damaged matrix
            return 2 * sum(map(_is_node, cells)) > len(cells)
        # If it is no sound list either, the matrix's reader says what is wrong.
        if not all(_is_node(cell) for cell in cells if cell):
            return False
        has_names = rows > 1 and not any(map(is_number, cells))
        is_even = all(len(row.cells) == listing.width for row in listing.rows)
        return has_names or (is_even and (bool(kind) or (are_counts and not is_table)))
    if kind == "maxcut" and listing.is_headed_as_graph and not _is_adjacency(matrix, listing):
        return True
    if not are_counts or len(matrix) > 3 or listing.error:
        return False
    is_i_j_value = listing.columns == (0, 1, 2)
    if listing.heading or (is_i_j_value and not is_table and rows != 3):
        return True
    if kind == "maxcut" and rows > 1:
        return not _is_adjacency(matrix, listing)
    # In a table, only four rows are in doubt: they may be column numbers above a 3 by 3 matrix.
    if is_i_j_value and rows == 3 + is_table:
        raise ValueError(
            'may be a matrix or a list of entries: pass format="csv" or format="coo", or '
            'kind="maxcut" if it lists edges'
        )
    return False


def _is_node(cell: str) -> bool:
    return is_count(cell) or (bool(cell) and is_word(cell))


def _is_adjacency(matrix: np.typing.NDArray[np.float64], listing: Listing) -> bool:
    """Whether a graph's matrix fits better than a list of its edges. Graphs seldom have loops."""
    try:
        maxcut(matrix)
    except ValueError:
        return False
    edges = [frozenset(ends) for ends in listing.ends]
    has_loops_or_repeats = len({edge for edge in edges if len(edge) == 2}) < len(edges)
    return has_loops_or_repeats or not matrix.diagonal().any()


def _check_list(listing: Listing, suffix: str, kind: Kind | None) -> None:
    """Raises unless the list's first row is surely an entry, and its kind is given or evident."""
    if not listing.heading and _starts_with_sizes(listing):
        raise ValueError(
            f'line {listing.rows[0].line} may give sizes or be an entry: pass format="coo" for '
            f'an entry, or put "{mtx.EXAMPLE}" above it'
        )
    if kind is not None:
        return
    if not all(is_number(cell) for ends in listing.ends for cell in ends):
        raise ValueError(f"lists pairs of names, so {GRAPH_OR_QUBO}")
    if listing.is_headed_as_graph or suffix in _EDGE_LISTS or len(listing.columns) == 2:
        raise ValueError(f"lists edges, and states no problem: {PASS_KIND}")
    listed, _ = read_listed(listing, allow_names=False)
    if not listed.on_diagonal.any():
        raise ValueError(f"has no entry with i = j, so {GRAPH_OR_QUBO}")
    if suffix in _TABLES and not listing.heading:
        raise ValueError(f"has no heading that tells what it lists, so {GRAPH_OR_QUBO}")
    used = np.unique([listed.rows, listed.columns])
    if 2 * listed.on_diagonal.sum() < len(used) and not listing.is_headed_as_matrix:
        cause = f"has few entries with i = j, so {GRAPH_OR_QUBO}"
        if listing.heading:
            raise ValueError(cause)
        listing.sheet.warnings.append(f"is read as a QUBO, but {cause}")


def _starts_with_sizes(listing: Listing) -> bool:
    """Whether it reads as a Matrix Market file that has lost its first line."""
    try:
        n, columns, count = counts(listing.rows[0], "rows", "columns", "entries")
        sheet, line = listing.sheet, listing.rows[0].line
        return n == columns and bool(read_entries(sheet, line, n, 1, count).n)
    except ValueError:
        return False
