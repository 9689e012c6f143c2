"""A square table, perhaps with labels above it or at its left, under any separator."""

from collections.abc import Hashable
from dataclasses import replace
from itertools import chain, islice, takewhile

import numpy as np
from numpy.typing import NDArray

from ..model.problem import Matrix, Problem
from .file import Format, ProblemFile
from .parsing.entries import PASS_KIND
from .parsing.sheet import Row, Sheet, is_number, show


def read(file: ProblemFile) -> Problem:
    matrix, labels = read_matrix(file.sheet)
    problem = file.matrix_problem(matrix)
    return replace(problem, labels=labels or problem.labels)


def read_matrix(sheet: Sheet) -> tuple[NDArray[np.float64], list[Hashable] | None]:
    """The matrix, and its labels if it has a header row or a first column of them."""
    first = sheet.first_data
    *_, heading = None, *takewhile(lambda row: row.line < first.line, sheet.rows())
    most = max(len(first.cells) + 2, 100)
    starts = [_up_to_first_value(row) for row in islice(sheet.data(), most + 1)]
    if len(starts) > most:
        raise ValueError(_not_square(f"over {most:,}", len(first.cells)))
    margin = min(map(len, starts)) - 1  # empty columns at the left
    names = [start[margin] for start in starts]  # the first column, whatever it holds
    corner, *rest = first.cells[margin:]
    # A row of numbers is the heading if it counts 0, 1, 2..., or repeats the first column.
    labels_beside_corner = not is_number(corner) and (
        _is_counting(rest) or sorted(rest) == sorted(names[1:])
    )
    numbers_columns = len(names) == len(rest) + 2 and _is_counting([corner, *rest])
    is_named_table = heading is not None and len(heading.cells) == len(first.cells) and corner
    if len(names) > 1 and (numbers_columns or (labels_beside_corner and not is_named_table)):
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
    """With its columns sorted so that their labels follow the rows' `names`."""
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


def _up_to_first_value(row: Row) -> list[str]:
    return row.cells[: 1 + next(column for column, cell in enumerate(row.cells) if cell)]


def _is_counting(cells: list[str]) -> bool:
    """Whether they are 0, 1, 2... or 1, 2, 3..."""
    return any(cells == [str(base + k) for k in range(len(cells))] for base in (0, 1))


FORMAT = Format(read, is_matrix=True)
