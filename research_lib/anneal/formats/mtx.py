"""Matrix Market. SciPy's reader takes "1,5" for 1, and allocates whatever a header asks for."""

import re

import numpy as np
from scipy import sparse

from ..model.limits import check_variables
from ..model.problem import Matrix, Problem
from .file import Format, ProblemFile
from .parsing.entries import GRAPH_OR_QUBO, Entries, counts, header_row, miscount, read_entries
from .parsing.sheet import Sheet

EXAMPLE = "%%MatrixMarket matrix coordinate real general"
_BANNER = re.compile(rb"(?im)^[ \t]*%%?MatrixMarket\b(.*)$")
# By symmetry: the factor that makes the other triangle from the one that is listed.
_MIRRORS = {"general": 0, "symmetric": 1, "skew-symmetric": -1}


def read(file: ProblemFile) -> Problem:
    sheet = file.sheet
    words = [word.lower() for word in header_row(sheet, _BANNER, EXAMPLE).cells]
    if len(words) != 4 or words[0] != "matrix" or words[1] not in ("coordinate", "array"):
        raise ValueError(f'should start like "{EXAMPLE}"')
    _, layout, field, symmetry = words
    if field not in ("real", "double", "integer", "pattern") or symmetry not in _MIRRORS:
        raise ValueError(f"holds a {field} {symmetry} matrix, and a problem needs a real one")
    if len(sheet.first_data.cells) == 1:  # a decimal comma was taken to split lone values
        sheet = sheet.split_at(None)
    header = sheet.first_data
    n, columns, *promised = counts(header, "rows", "columns", *["entries"] * (layout != "array"))
    if n != columns:
        raise ValueError(f"a matrix must be square, not {n} by {columns}")
    check_variables(n)
    if layout == "array":
        return file.matrix_problem(_dense(sheet, n, _MIRRORS[symmetry]))
    width = 2 if field == "pattern" else 3
    entries = read_entries(sheet, header.line, n, 1, promised[0], width=width)
    # This is how the SuiteSparse collection stores graphs, the G-set among them.
    is_like_graph = field == "pattern" or (symmetry != "general" and not entries.on_diagonal.any())
    if file.kind is None and is_like_graph:
        raise ValueError(GRAPH_OR_QUBO)
    return file.matrix_problem(_sparse(entries, symmetry))


def _dense(sheet: Sheet, n: int, mirror: int) -> Matrix:
    values = sheet.table(sheet.first_data.line, 1).ravel()  # column by column
    needed = n * (n + mirror) // 2 if mirror else n * n
    if len(values) != needed:
        raise ValueError(miscount(needed, len(values), "values"))
    if not mirror:
        return values.reshape(n, n).T
    upper = np.zeros((n, n))
    upper[np.triu_indices(n, mirror < 0)] = values
    return upper.T + mirror * np.triu(upper, 1)


def _sparse(entries: Entries, symmetry: str) -> Matrix:
    matrix = sparse.coo_array((entries.values, (entries.rows, entries.columns)), (entries.n,) * 2)
    if symmetry == "general":
        return matrix
    lower, upper = sparse.tril(matrix, -1), sparse.triu(matrix, 1)
    if ((lower != 0) * (upper.T != 0)).sum():
        raise ValueError(
            f"is called {symmetry} but lists some pairs in both triangles: call it general"
        )
    return matrix + _MIRRORS[symmetry] * (lower + upper).T


FORMAT = Format(read, _BANNER, (".mtx",), is_matrix=True)
