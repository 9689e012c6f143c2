"""The project's own format: dimod's COO, with one comment line for all that COO cannot say."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from ..._support.files import COMPRESSIONS, atomic_write
from ..model.build import from_entries
from ..model.limits import MAX_FILE_BYTES
from ..model.problem import Problem, check_problem
from .parsing.entries import read_entries
from .parsing.sheet import Sheet

VERSION = 1
STORED_HEADER = re.compile(rb"^# research_lib (\{.*)$", re.MULTILINE)
_VARTYPES = {"qubo": "# vartype=BINARY\n", "ising": "# vartype=SPIN\n", "maxcut": ""}
_CHUNK = 2**16


def write(problem: Problem, path: str | os.PathLike[str]) -> None:
    """Save a problem as text that `read` restores exactly.

    The file is dimod's COO with one more comment line, so dimod can read a QUBO's or an Ising
    model's coefficients too. A file of that name is replaced only once the new one is whole.

    Parameters
    ----------
    problem : Problem
        Its labels may be strings, numbers, ``None``, or tuples of these.
    path : str or path-like
        The file. It is compressed if its name ends in ``.gz``, ``.bz2``, ``.xz`` or ``.zst``.

    Raises
    ------
    ValueError
        If a label is of another type, the text would pass 1 GiB, or the file cannot be written.

    See Also
    --------
    read : Read this format and others.

    Examples
    --------
    >>> from research_lib import anneal
    >>> problem = anneal.qubo({("a", "a"): 1, ("a", "b"): -3}, offset=10)
    >>> anneal.write(problem, "problem.coo.gz")
    >>> anneal.read("problem.coo.gz").value({"a": 1, "b": 1})
    8.0
    """
    check_problem(problem)
    with ExitStack() as stack:
        file: Any = stack.enter_context(atomic_write(path))
        if (suffix := Path(path).suffix.lower()) in COMPRESSIONS:
            from xopen import xopen

            file = stack.enter_context(xopen(file, "wb", format=suffix[1:], threads=0))
        size = 0
        for chunk in map(str.encode, _chunks(problem)):
            file.write(chunk)
            if (size := size + len(chunk)) > MAX_FILE_BYTES:
                raise ValueError(f"as text it is past the size limit, {MAX_FILE_BYTES:,} bytes")


def _chunks(problem: Problem) -> Iterator[str]:
    pairs = sparse.coo_array(problem.couplings)
    # Zeros too, so that dimod sees every variable.
    diagonal = np.arange(0 if problem.kind == "maxcut" else problem.n)
    header = {
        "version": VERSION,
        "kind": problem.kind,
        "sense": problem.sense,
        "offset": problem.offset,
        "variables": problem.n,
        "entries": len(diagonal) + pairs.nnz,
        "labels": None if problem.labels == range(problem.n) else list(problem.labels),
    }
    yield f"{_VARTYPES[problem.kind]}# research_lib {json.dumps(header, default=_plain_label)}\n"
    for part in (diagonal, diagonal, problem.linear[diagonal]), (*pairs.coords, pairs.data):
        for first in range(0, len(part[0]), _CHUNK):
            entries = zip(*(array[first : first + _CHUNK].tolist() for array in part), strict=True)
            yield "".join(f"{i} {j} {_digits(value)}\n" for i, j, value in entries)


def _digits(value: float) -> str:
    """Every digit, and no exponent: dimod's reader skips such a line in silence."""
    text = repr(value)
    return np.format_float_positional(value, trim="0") if "e" in text else text


def _plain_label(label: object) -> object:
    if isinstance(label, np.integer | np.floating | np.bool_):
        return label.item()
    raise ValueError(f"labels must be strings, numbers, None or tuples to be saved, not {label!r}")


def _as_label(stored: Any) -> Any:
    """JSON has turned tuples into lists."""
    return tuple(map(_as_label, stored)) if isinstance(stored, list) else stored


def read_stored(sheet: Sheet, header_text: bytes) -> Problem:
    try:
        header = json.loads(header_text)
        if header["version"] != VERSION:
            raise ValueError(
                f"is in format version {header['version']}, and this research_lib reads "
                f"version {VERSION}: upgrade it"
            )
        n, promised, kind, labels = (header[k] for k in ("variables", "entries", "kind", "labels"))
        sense, offset = header["sense"], header["offset"]
        labels = None if labels is None else [_as_label(label) for label in labels]
        is_valid = type(n) is type(promised) is int and n >= 0 and kind in _VARTYPES
        is_valid = is_valid and (labels is None or len(set(labels)) == len(labels) == n)
    except (json.JSONDecodeError, KeyError, TypeError, RecursionError):
        is_valid = False
    if not is_valid:
        raise ValueError('its "# research_lib" line is damaged')
    after = sheet.first_data.line - 1 if next(sheet.rows(), None) else 0
    entries = read_entries(sheet, after, n, 0, promised)
    problem = from_entries(kind, n, entries.rows, entries.columns, entries.values, sense, offset)
    return problem if labels is None else replace(problem, labels=labels)
