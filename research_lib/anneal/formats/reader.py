"""Reads a problem from a file, through the reader of its format."""

import os
import warnings
from dataclasses import replace
from pathlib import Path
from typing import cast

from ..._support.files import plain_suffix, read_unpacked
from ..model.build import check_sense, upper_triangle
from ..model.limits import MAX_FILE_BYTES
from ..model.problem import Kind, Problem
from . import entries, matrices
from .comments import with_constants
from .content import NPY_MAGIC, clean_text
from .detect import detect
from .lists import read_list
from .sheet import Sheet
from .stored import STORED_HEADER, read_stored

FORMATS = (
    "gset",
    "biqmac",
    "orlib",
    "qbsolv",
    "coo",
    "mtx",
    "csv",
    "npy",
    "qs",
    "qubist",
    "dimacs",
)
KINDS = ("qubo", "ising", "maxcut")
_ALIASES = {"rudy": "gset", "biqmac-sparse": "biqmac", "orlib-multi": "orlib"}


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
    """Read a problem, compressed or not. Its `format`, `kind` and `sense` say what was assumed.

    format: "gset", "biqmac", "orlib", "qbsolv", "coo", "mtx", "csv", "npy", "qs", "qubist" or
        "dimacs". By default it is worked out from the content and the name.
    sense: "min" or "max". Max-cut and OR-Library files are maximised by default, others minimised.
    index: which problem of an OR-Library file, counting from 0.
    kind: "qubo", "ising" or "maxcut", for the formats that do not say: lists of edges or
        entries (coo), dimacs, mtx, csv and npy.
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
            format = detect(content, plain_suffix(file), wanted)
        if index and format != "orlib":
            raise ValueError(f"holds one problem, so index={index} does not apply")
        problem = _parse(content, format, wanted, index)
        if wanted not in (None, problem.kind):
            raise ValueError(f"holds a {problem.kind} problem, so kind={kind!r} does not apply")
        if upper and format not in ("mtx", "csv", "npy"):
            raise ValueError("is not a matrix, so upper=True does not apply")
        problem = upper_triangle(problem) if upper and problem.kind != "maxcut" else problem
        if isinstance(content, Sheet):
            problem = with_constants(problem, content, format)
    except (ValueError, OSError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise ValueError(f"{path}{f' (read as {format})' if format else ''}: {cause}") from None
    for warning in dict.fromkeys(content.warnings if isinstance(content, Sheet) else ()):
        warnings.warn(f"{path}: {warning}", stacklevel=2)
    return replace(problem, format=format, sense=chosen_sense or problem.sense)


def _load(path: Path, decimal: str | None) -> Sheet | Path | bytes:
    """A sheet of text, or else the path or the unpacked bytes of a .npy file."""
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(NPY_MAGIC)) == NPY_MAGIC:
                return path
    content = read_unpacked(path, MAX_FILE_BYTES)
    return content if content.startswith(NPY_MAGIC) else Sheet(clean_text(content), decimal)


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
        case "qs":
            return entries.read_qs(content).problem("qubo", "min", pairs_count_twice=True)
        case "qubist":
            return entries.read_counted(content, "entries", base=None).problem("ising", "min")
        case "dimacs":
            return entries.read_dimacs(content).problem(kind or "maxcut", sense if kind else "max")
        case "orlib":
            return entries.read_orlib(content, index).problem("qubo", "max", pairs_count_twice=True)
        case "qbsolv":
            return entries.read_qbsolv(content).problem("qubo", "min")
        case "coo":
            if stored := STORED_HEADER.search(content.text):
                return read_stored(content, stored[1])
            return read_list(content, kind)
        case "mtx":
            return matrices.matrix_problem(matrices.read_mtx(content, kind), kind or "qubo", sense)
        case "csv":
            matrix, labels = matrices.read_csv(content)
            problem = matrices.matrix_problem(matrix, kind or "qubo", sense)
            return replace(problem, labels=labels or problem.labels)
    raise ValueError("does not start as a .npy file does")
