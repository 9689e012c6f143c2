"""Works out what a file holds, and hands it to that format's reader."""

import os
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import cast

from ..build import check_sense, upper_triangle
from ..problem import Kind, Problem
from . import entries, matrices
from .content import NPY_MAGIC, clean_text, read_bytes
from .sheet import Sheet, is_count, is_number
from .stored import STORED_HEADER, read_stored

FORMATS = ("gset", "biqmac", "orlib", "qbsolv", "coo", "mtx", "csv", "npy")
KINDS = ("qubo", "ising", "maxcut")
_ALIASES = {"rudy": "gset", "biqmac-sparse": "biqmac", "orlib-multi": "orlib"}
_ENTRY_HEADINGS = {"i j", "u v", "row col", "row column", "source target", "from to"}
_VALUE_HEADINGS = {"weight", "bias", "value", "coefficient"}


def read(
    path: str | os.PathLike[str],
    format: str | None = None,
    sense: str | None = None,
    index: int | None = None,
    *,
    kind: str | None = None,
    decimal: str | None = None,
    upper: bool = False,
) -> Problem:
    """Read a problem, gzipped or not. Its `format`, `kind` and `sense` say what was assumed.

    format: "gset", "biqmac", "orlib", "qbsolv", "coo", "mtx", "csv" or "npy". By default it is
        worked out from the content and the name.
    sense: "min" or "max". Max-cut and OR-Library files are maximised by default, others minimised.
    index: which problem of an OR-Library file, counting from 0.
    kind: "qubo", "ising" or "maxcut", for the formats that do not say: coo, mtx, csv and npy.
    decimal: "." or ",", where the numbers themselves leave it open.
    upper: count each pair of a symmetric matrix once, as `qubo` can. For mtx, csv and npy.
    """
    if format is not None:
        format = _ALIASES.get(str(format).lower(), str(format).lower())
    for name, value, allowed in [
        ("format", format, FORMATS),
        ("kind", kind, KINDS),
        ("decimal", decimal, (".", ",")),
    ]:
        if value is not None and value not in allowed:
            raise ValueError(
                f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}"
            )
    chosen_sense = None if sense is None else check_sense(sense)
    if index is not None and not hasattr(index, "__index__"):
        raise ValueError(f"index must be a whole number, not {index!r}")

    if not isinstance(path, str | os.PathLike):
        raise ValueError(f"path must be a file's name, not a {type(path).__name__}")
    file, wanted = Path(path).expanduser(), cast(Kind | None, kind)
    try:
        content = _load(file, decimal)
        if not isinstance(content, Sheet):
            if format not in (None, "npy"):
                raise ValueError("is a .npy array")
            format = "npy"
        elif format is None:
            format = _detect(content, _suffix(file), wanted)
        if index and format != "orlib":
            raise ValueError(f"holds one problem, so index={index} does not apply")
        problem = _parse(content, format, wanted, index)
        if wanted not in (None, problem.kind):
            raise ValueError(f"holds a {problem.kind} problem, so kind={kind!r} does not apply")
        if upper and format not in ("mtx", "csv", "npy"):
            raise ValueError("is not a matrix, so upper=True does not apply")
        problem = upper_triangle(problem) if upper and problem.kind != "maxcut" else problem
    except (ValueError, OSError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise ValueError(f"{path}{f' (read as {format})' if format else ''}: {cause}") from None
    return replace(problem, format=format, sense=chosen_sense or problem.sense)


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _load(path: Path, decimal: str | None) -> Sheet | Path | bytes:
    """A sheet of text, or else the path or the unzipped bytes of a .npy file."""
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(NPY_MAGIC)) == NPY_MAGIC:
                return path
    content = read_bytes(path)
    return content if content.startswith(NPY_MAGIC) else Sheet(clean_text(content), decimal)


def _detect(sheet: Sheet, suffix: str, kind: Kind | None) -> str:
    start = sheet.text[: 2**16]
    if STORED_HEADER.search(start) or entries.VARTYPE.search(start):
        return "coo"
    if entries.MTX_BANNER.search(start) or suffix == ".mtx":
        return "mtx"
    if entries.QBSOLV_HEADER.search(start):
        return "qbsolv"
    if suffix == ".coo":
        return "coo"

    heading = sheet.top[0]
    words = [cell.lower() for cell in heading.cells if cell] if heading else []
    first = sheet.top[1].cells
    value_columns = [k for k, word in enumerate(words) if word in _VALUE_HEADINGS]
    lists_entries = " ".join(words[:2]) in _ENTRY_HEADINGS or value_columns == [2]
    others = [word for word in words if word not in _VALUE_HEADINGS]
    if value_columns in ([0], [1]) and _ENTRY_HEADINGS & {" ".join(others), " ".join(others[::-1])}:
        raise ValueError(f"its {words[value_columns[0]]} column must follow the two variables")
    if lists_entries and len(words) == len(first) == 2 and all(map(is_count, first)):
        raise ValueError(
            'may list edges without weights: add a column of them, or pass format="csv" if it '
            "is a matrix"
        )
    if lists_entries and len(words) == 3:
        is_labelled_row = first[0].lower() in words
        if len(first) == 3 and not is_labelled_row and not all(map(is_number, first[:2])):
            raise ValueError(f"line {sheet.top[1].line}: in a list, variables must be numbered")
        if len(first) == 4 and is_count(first[0]):
            raise ValueError("has a column of row numbers before its entries: save it without")
        if len(first) in (2, 3) and is_count(first[0]) and is_count(first[1]):
            return _bare_entries(sheet, kind)

    rows = [row.cells for row in islice(sheet.data(), 100)]
    widths = [sum(map(is_number, cells)) for cells in rows]
    is_table = suffix in (".csv", ".tsv")
    if not is_table and widths[:3] == [1, 2, 3] and widths[3:4] != [4] and is_count(rows[0][0]):
        return "orlib"
    has_header = widths[0] == 2 and all(map(is_count, rows[0][:2]))
    is_edge_list = not is_table and len(rows) != 2 and max(widths) == 2
    if has_header and (widths[1:2] == [3] or is_edge_list):
        return _graph_or_biqmac(sheet, suffix, kind)
    if not all(len(cells) == 3 and is_count(cells[0]) and is_count(cells[1]) for cells in rows):
        # One bad row does not turn a long list of entries into a matrix.
        is_list = not is_table and len(rows) > 4 and widths[0] == 3
        return _bare_entries(sheet, kind) if is_list else "csv"
    # Four rows in a table may be a header of column numbers above a 3 by 3 matrix.
    if len(rows) == 3 + is_table:
        raise ValueError('may be a matrix or a list of entries: pass format="csv" or format="coo"')
    if is_table:
        return "csv"
    return _bare_entries(sheet, kind)


def _bare_entries(sheet: Sheet, kind: Kind | None) -> str:
    if _starts_with_sizes(sheet):
        raise ValueError(
            f'line {sheet.top[1].line} may give sizes or be an entry: pass format="coo" for an '
            f'entry, or put "{entries.MTX_EXAMPLE}" above it'
        )
    if kind is None and not any(row.cells[:1] == row.cells[1:2] for row in sheet.data()):
        raise ValueError(f"has no entry with i = j, so {entries.GRAPH_OR_QUBO}")
    return "coo"


def _starts_with_sizes(sheet: Sheet) -> bool:
    """As Matrix Market does without its banner: "n n count", then so many entries within n."""
    header = sheet.top[1]
    try:
        n, columns, count = entries.counts(header, "rows", "columns", "entries")
        return n == columns and bool(entries.read_entries(sheet, header.line, n, 1, count).n)
    except ValueError:
        return False


def _graph_or_biqmac(sheet: Sheet, suffix: str, kind: Kind | None) -> str:
    """The two share one layout."""
    if kind is not None:
        return "gset" if kind == "maxcut" else "biqmac"
    if suffix in (".sparse", ".rud", ".rudy", ".mc"):
        return "biqmac" if suffix == ".sparse" else "gset"
    try:
        has_diagonal = entries.read_counted(sheet, "edges").on_diagonal.any()
    except ValueError:
        return "gset"  # whose reader says what is wrong
    if has_diagonal:
        raise ValueError(
            "has entries with i = j, so it may be a QUBO or a graph with loops: "
            'pass format="biqmac" or format="gset"'
        )
    return "gset"


def _parse(
    content: Sheet | Path | bytes, format: str | None, kind: Kind | None, index: int | None
) -> Problem:
    sense = "max" if kind == "maxcut" else "min"
    if not isinstance(content, Sheet):
        return matrices.matrix_problem(matrices.read_npy(content), kind or "qubo", sense)
    match format:
        case "gset":
            return entries.read_counted(content, "edges").problem("maxcut", "max")
        case "biqmac":
            listed = entries.read_counted(content, "entries")
            return listed.problem("qubo", "min", pairs_count_twice=True)
        case "orlib":
            return entries.read_orlib(content, index).problem("qubo", "max", pairs_count_twice=True)
        case "qbsolv":
            return entries.read_qbsolv(content).problem("qubo", "min")
        case "coo":
            if stored := STORED_HEADER.search(content.text):
                return read_stored(content, stored[1])
            return entries.read_coo(content, kind)
        case "mtx":
            return matrices.matrix_problem(matrices.read_mtx(content, kind), kind or "qubo", sense)
        case "csv":
            matrix, labels = matrices.read_csv(content)
            problem = matrices.matrix_problem(matrix, kind or "qubo", sense)
            return replace(problem, labels=labels or problem.labels)
    raise ValueError("does not start as a .npy file does")
