"""The formats that hold a square matrix: CSV, Matrix Market and .npy."""

import io
import tokenize
from collections.abc import Hashable
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..model.build import maxcut, qubo
from ..model.limits import check_variables
from ..model.problem import Kind, Matrix, Problem
from .entries import GRAPH_OR_QUBO, MTX_BANNER, MTX_EXAMPLE, PASS_KIND, counts, read_entries
from .sheet import Row, Sheet, is_number, show


def matrix_problem(matrix: Matrix, kind: Kind, sense: str) -> Problem:
    if kind == "maxcut":
        return maxcut(matrix, sense=sense)
    problem = qubo(matrix, sense=sense)
    # In a file, the diagonal of an Ising model holds its fields.
    return replace(problem, kind=kind)


def read_npy(source: Path | bytes) -> NDArray[Any]:
    """Mapped or viewed, never allocated, so that a false header costs nothing."""
    try:
        if isinstance(source, Path):
            return np.load(source, mmap_mode="r", allow_pickle=False)
        file, npy = io.BytesIO(source), np.lib.format
        is_first_version = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        shape, is_fortran, dtype = read_header(file)
        flat = np.frombuffer(source, dtype, offset=file.tell())
        return flat.reshape(shape, order="F" if is_fortran else "C")
    except (ValueError, EOFError, OverflowError, SyntaxError, tokenize.TokenError) as error:
        raise ValueError(f"is not a whole .npy array of numbers ({error})") from None


def read_csv(sheet: Sheet) -> tuple[NDArray[np.float64], list[Hashable] | None]:
    """The matrix, and its labels if it has a header row or a first column of them."""
    heading, first = sheet.top
    most = max(len(first.cells) + 2, 100)
    if next(islice(sheet.data(), most, None), None):
        raise ValueError(_not_square(f"over {most:,}", len(first.cells)))
    margin = min(_leading_blanks(row) for row in sheet.data())
    names = [row.cells[margin] for row in sheet.data()]  # the first column, whatever it holds
    corner, *rest = first.cells[margin:]
    # A header of numbers passes for data, unless it counts or repeats the first column.
    under_corner = not is_number(corner) and (
        _is_counting(rest) or sorted(rest) == sorted(names[1:])
    )
    numbered = len(names) == len(rest) + 2 and _is_counting([corner, *rest])
    is_named_table = heading is not None and len(heading.cells) == len(first.cells) and corner
    if len(names) > 1 and (numbered or (under_corner and not is_named_table)):
        heading, first, names = first, next(sheet.rows(first.line)), names[1:]
    columns = [cell for cell in heading.cells if cell] if heading else []
    has_names = not any(map(is_number, names)) or (
        len(first.cells) - margin == len(names) + 1
        and (_is_counting(names) or sorted(names) == sorted(columns[-len(names) :]))
    )
    n, skip = len(names), margin + has_names

    if skip == 0 and len(first.cells) == n:
        matrix = sheet.table(first.line - 1, n)
    else:
        lengths = [len(row.cells) - skip for row in sheet.rows(first.line - 1)]
        if len(set(lengths)) == 1 and lengths[0] != n:
            raise ValueError(_not_square(n, lengths[0]))
        usual = n if n in lengths else max(set(lengths), key=lengths.count)
        rows = (sheet.numbers(row, usual, skip) for row in sheet.rows(first.line - 1))
        matrix = np.fromiter(chain.from_iterable(rows), np.float64).reshape(n, -1)

    if has_names and len(columns) >= n:
        if _is_counting(names) and _is_counting(columns[-n:]) and names != columns[-n:]:
            sheet.warnings.append(
                f"its rows count from {names[0]} and its columns from {columns[-n]}, "
                "so they are matched by position, not by number"
            )
        matrix = _in_order_of_rows(matrix, columns[-n:], names)
    labels = names if has_names else columns
    usable = len(set(labels)) == len(labels) == n and not _is_counting(labels)
    # Split at spaces, a title's words would pass for labels.
    return matrix, list(labels) if usable and (has_names or (sheet.separator and n > 1)) else None


def _not_square(rows: object, width: int) -> str:
    hint = f". If it lists edges or entries, {PASS_KIND}" if width in (2, 3) else ""
    return f"a matrix must be square, not {rows} rows of {width} values{hint}"


def _in_order_of_rows(matrix: Matrix, columns: list[str], names: list[str]) -> Matrix:
    if columns == names or (_is_counting(columns) and _is_counting(names)):
        return matrix
    place = {label: k for k, label in enumerate(columns)}
    if len(place) == len(names) and place.keys() == set(names):
        return matrix[:, [place[name] for name in names]]
    if any(columns[k] != name and name in place for k, name in enumerate(names)):
        odd = min(place.keys() ^ set(names), default=None)
        cause = "a label is repeated" if odd is None else f"{show(odd)} labels only one of them"
        raise ValueError(f"its rows and columns are in different orders, and {cause}")
    return matrix


def _leading_blanks(row: Row) -> int:
    return next(column for column, cell in enumerate(row.cells) if cell)


def _is_counting(cells: list[str]) -> bool:
    return any(cells == [str(base + k) for k in range(len(cells))] for base in (0, 1))


def read_mtx(sheet: Sheet, kind: Kind | None) -> Matrix:
    """Not through SciPy's reader, which takes "1,5" for 1 and allocates what a header asks for."""
    banner = MTX_BANNER.search(sheet.text)
    words = banner[1].decode().lower().replace(",", " ").replace(";", " ").split() if banner else []
    if len(words) != 4 or words[0] != "matrix" or words[1] not in ("coordinate", "array"):
        raise ValueError(f'should start like "{MTX_EXAMPLE}"')
    _, layout, field, symmetry = words
    mirror = {"general": 0, "symmetric": 1, "skew-symmetric": -1}.get(symmetry)
    if field not in ("real", "double", "integer", "pattern") or mirror is None:
        raise ValueError(f"holds a {field} {symmetry} matrix, and a problem needs a real one")
    if len(sheet.top[1].cells) == 1:  # one value a row, with its decimal comma taken to split it
        sheet = sheet.split_at(None)
    header = sheet.top[1]
    n, columns, *promised = counts(header, "rows", "columns", *["entries"] * (layout != "array"))
    if n != columns:
        raise ValueError(f"a matrix must be square, not {n} by {columns}")
    check_variables(n)

    if layout == "array":
        values = sheet.table(header.line, 1).ravel()
        needed = n * (n + mirror) // 2 if mirror else n * n
        if len(values) != needed:
            raise ValueError(f"{needed:,} values were promised and {len(values):,} found")
        if not mirror:
            return values.reshape(n, n).T
        upper = np.zeros((n, n))
        upper[np.triu_indices(n, mirror < 0)] = values
        return upper.T + mirror * np.triu(upper, 1)

    width = 2 if field == "pattern" else 3
    entries = read_entries(sheet, header.line, n, 1, promised[0], width=width)
    # This is how the SuiteSparse collection stores graphs, the G-set among them.
    if kind is None and (field == "pattern" or (mirror and not entries.on_diagonal.any())):
        raise ValueError(GRAPH_OR_QUBO)
    matrix = sparse.coo_array((entries.values, (entries.rows, entries.columns)), shape=(n, n))
    if not mirror:
        return matrix
    lower, upper = sparse.tril(matrix, -1), sparse.triu(matrix, 1)
    if ((lower != 0) * (upper.T != 0)).sum():
        raise ValueError(
            f"is called {symmetry} but lists some pairs in both triangles: call it general"
        )
    return matrix + mirror * (lower + upper).T
