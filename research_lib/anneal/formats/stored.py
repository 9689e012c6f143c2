"""The project's own format: dimod's COO, with one comment line for all that COO cannot say.

That is version 1. A problem with constraints is version 2, and all of it is in that line.
"""

import json
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from ..._support.files import COMPRESSIONS, atomic_write
from ..model.build import from_entries
from ..model.fields import from_fields, listed, plain_label, to_fields, unlisted
from ..model.limits import MAX_FILE_BYTES
from ..model.problem import Problem, check_problem
from .parsing.entries import read_entries
from .parsing.sheet import Sheet

VERSION = 2
STORED_HEADER = re.compile(rb"^# research_lib (\{.*)$", re.MULTILINE)
_VARTYPES = {"qubo": "# vartype=BINARY\n", "ising": "# vartype=SPIN\n", "maxcut": ""}
_REFUSED_BY_DIMOD = "# vartype=CONSTRAINED\n"  # or it would see a model with no constraints
_CHUNK = 2**16


def write(problem: Problem, path: str | os.PathLike[str]) -> None:
    """Save a problem as text that `read` restores exactly.

    The file is dimod's COO with one more comment line, so dimod can read a QUBO's or an Ising
    model's coefficients too. A problem with constraints, integers or a permutation is JSON, which
    dimod refuses. A file of that name is replaced only once the new one is whole.

    Parameters
    ----------
    problem : Problem
        Its labels and its constraints' names may be strings, numbers, ``None``, or tuples of these.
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
    header = {
        "version": 2 if problem.is_constrained else 1,
        "kind": problem.kind,
        "sense": problem.sense,
        "offset": problem.offset,
        "variables": problem.n,
    }
    labels = {"labels": listed(problem.labels)}
    if problem.is_constrained:
        yield _REFUSED_BY_DIMOD + _header_line(header | labels | to_fields(problem))
        return
    pairs = sparse.coo_array(problem.couplings)
    # Zeros too, so that dimod sees every variable.
    diagonal = np.arange(0 if problem.kind == "maxcut" else problem.n)
    header["entries"] = len(diagonal) + pairs.nnz
    yield _VARTYPES[problem.kind] + _header_line(header | labels)
    for part in (diagonal, diagonal, problem.linear[diagonal]), (*pairs.coords, pairs.data):
        for first in range(0, len(part[0]), _CHUNK):
            entries = zip(*(array[first : first + _CHUNK].tolist() for array in part), strict=True)
            yield "".join(f"{i} {j} {_digits(value)}\n" for i, j, value in entries)


def _header_line(fields: dict[str, Any]) -> str:
    return f"# research_lib {json.dumps(fields, default=plain_label)}\n"


def _digits(value: float) -> str:
    """Every digit, and no exponent: dimod's reader skips such a line in silence."""
    text = repr(value)
    return np.format_float_positional(value, trim="0") if "e" in text else text


def read_stored(sheet: Sheet, header_text: bytes) -> Problem:
    with _as_damage():
        header = json.loads(header_text)
        version = header["version"]
    if version not in range(1, VERSION + 1):
        raise ValueError(
            f"is in format version {version}, and this research_lib reads up to "
            f"version {VERSION}: upgrade it"
        )
    with _as_damage():
        if version == 2:
            return from_fields(header)
        n, promised, kind = (header[key] for key in ("variables", "entries", "kind"))
        sense, offset, labels = header["sense"], header["offset"], unlisted(header["labels"], n)
        if not (type(n) is type(promised) is int and n >= 0 and kind in _VARTYPES):
            raise ValueError
    after = sheet.first_data.line - 1 if next(sheet.rows(), None) else 0
    entries = read_entries(sheet, after, n, 0, promised)
    problem = from_entries(kind, n, entries.rows, entries.columns, entries.values, sense, offset)
    return replace(problem, labels=labels)


@contextmanager
def _as_damage() -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError) as error:
        # Such as a lack of memory, or a coefficient that is not finite.
        cause = f" ({error})" if type(error) is ValueError and error.args else ""
        raise ValueError(f'its "# research_lib" line is damaged or cut short{cause}') from None
