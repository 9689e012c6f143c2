"""QAPLIB's assignment problems: the size n, and then two n by n matrices, wrapped anywhere."""

import re
from contextlib import suppress
from itertools import islice

from ..model.constraints import Reals
from ..model.limits import check_places
from ..model.permutations import qap
from ..model.problem import Problem
from .file import Format, ProblemFile
from .parsing.sheet import is_count, is_number
from .parsing.words import check_count, numbers

_COMMENT = re.compile(rb"(?:#|%|//|```).*")
# Below any title. Some copies of the library give the best-known value and a bound beside the size.
_SIZE = re.compile(rb'(?m)^[ \t"]*\+?(\d{1,18})(?:\.0*)?(?:[ \t,;|"]+[\d.]+){0,2}[ \t,;|"]*$')


def read(file: ProblemFile) -> Problem:
    return qap(*_matrices(file))


def _matrices(file: ProblemFile) -> Reals:
    text = _COMMENT.sub(b"", file.text)
    if (size := _SIZE.search(text, 0, 2**16)) is None:
        raise ValueError("does not start with a line that gives its size")
    check_places(n := int(size[1]))
    body = text[size.end() :]
    values = numbers(body, file.decimal, text.count(b"\n", 0, size.end()))
    check_count(len(values), 2 * n * n, f"two {n} by {n} matrices", body)
    return values.reshape(2, n, n)


def fits(file: ProblemFile, suffix: str) -> bool:
    """Whether it starts as no other format does, and is named .dat or has two whole matrices."""
    if file.kind is not None or not _SIZE.search(file.text, 0, 2**16):
        return False
    with suppress(ValueError):
        rows = [row.cells for row in islice(file.sheet.data(), 3)]
        widths = [sum(map(is_number, cells)) for cells in rows]
        has_size = widths[0] == 1 or (widths[0] in (2, 3) and min(widths[1:]) > 3)
        # A 1 by 1 matrix, perhaps with labels; or the OR-Library's layout.
        is_other = widths in ([1], [1, 1], [1, 2], [1, 2, 3])
        if has_size and is_count(rows[0][0].rstrip(",")) and not is_other:
            return suffix == ".dat" or _matrices(file).size > 0
    return False


FORMAT = Format(read, aliases=("qap",), has_constants=False)
