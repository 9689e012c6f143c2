"""QPLIB's own format: counted lists in a fixed order, with indices from 1 (qplib.zib.de/doc.html).

Every quadratic entry counts half, on the diagonal and below it: the matrices are triangular.
"""

import re
from array import array
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from ..._support.memory import check_memory
from ..model.constraints import Reals
from ..model.limits import check_variables
from ..model.problem import Problem
from .file import Format, ProblemFile
from .parsing.lines import numbered_lines
from .parsing.sheet import is_number, show
from .parsing.terms import NO_VARIABLE, OBJECTIVE, Terms, check_whole, from_terms

# A letter each for the objective, the variables and the constraints; and then the sense.
_HEADER = re.compile(
    rb"(?im)^[ \t]*([LDCQ])([CBMIG])([NBLDCQ])\b.*\n(?:[ \t]*(?:[#%!].*)?\n)*+"
    rb"[ \t]*(min|max)imi[sz]e\b.*"
)


def read(file: ProblemFile) -> Problem:
    if (header := _HEADER.search(file.text, 0, 2**16)) is None:
        raise ValueError('has no type such as "QBL" with "minimize" or "maximize" below it')
    objective, variables, constraints, sense = (part.decode().lower() for part in header.groups())
    lines = _Lines(file.text, header.end())
    n = lines.count("variables")
    m = 0 if constraints in "nb" else lines.count("constraints")
    check_variables(n)
    check_memory(200 * (n + m), "reading it")

    terms = []
    if objective != "l":
        (i, j), values = lines.entries("quadratic terms of the objective", n, n)
        terms.append(Terms(OBJECTIVE, i, j, values / 2))
    terms.append(Terms(OBJECTIVE, np.arange(n), NO_VARIABLE, lines.vector("linear terms", n)))
    offset = lines.number("the objective's constant")
    if constraints in "dcq":
        (rows, i, j), values = lines.entries("quadratic terms of constraints", m, n, n)
        terms.append(Terms(rows, i, j, values / 2))
    if constraints not in "nb":
        (rows, i), values = lines.entries("linear terms of constraints", m, n)
        terms.append(Terms(rows, i, NO_VARIABLE, values))

    infinity = lines.number("the value for infinity")
    limits = [np.empty(0)] * 2 if constraints in "nb" else lines.ranges("limits", m, infinity)
    bounds = [np.zeros(n), np.ones(n)] if variables == "b" else lines.ranges("bounds", n, infinity)
    types = lines.vector("types", n) if variables in "mg" else np.full(n, variables != "c")
    bounds = [np.where(types == 2, bounds[k].clip(0, 1), bounds[k]) for k in (0, 1)]  # 2 is binary
    for size in [n, n] if constraints in "nb" else [n, m, n]:
        lines.vector("starting values", size)
    labels, names = lines.names("variables' names", n), lines.names("constraints' names", m)
    lines.check_end()
    if len(set(labels)) < n:
        raise ValueError("two of its variables have one name")
    check_whole(labels, types != 0, bounds)
    return from_terms(
        terms, sense=sense, offset=offset, labels=labels, bounds=bounds, names=names, limits=limits
    )


class _Lines:
    """Hands out the items in turn. Whatever follows the values on a line is a comment."""

    def __init__(self, text: bytes, start: int) -> None:
        self._lines = numbered_lines(text[start:].replace(b"!", b"#"), text.count(b"\n", 0, start))
        self._line, self._text = 0, ""  # the last one that was taken

    def number(self, what: str) -> float:
        return float(self._table(1, 1, what)[0, 0])

    def count(self, what: str) -> int:
        count = self.number(f"the number of {what}")
        if not (count >= 0 and count.is_integer()):
            raise ValueError(f"line {self._line}: {count:g} cannot be the number of {what}")
        return int(count)

    def entries(self, what: str, *sizes: int) -> tuple[Any, Reals]:
        """A count, and that many rows of indices and a value."""
        table = self._table(self.count(what), len(sizes) + 1, what)
        indices = table[:, :-1]
        is_right = (indices >= 1) & (indices <= sizes) & (indices == np.floor(indices))
        for row, column in np.argwhere(~is_right)[:1]:
            index, size = indices[row, column], sizes[column]
            raise ValueError(f"the {what} have the index {index:g}, which is not 1 to {size}")
        return indices.T.astype(np.int64) - 1, table[:, -1]

    def vector(self, what: str, size: int) -> Reals:
        """A default value, and the entries that differ from it."""
        vector = np.full(size, self.number(f"the default of the {what}"))
        (places,), values = self.entries(what, size)
        vector[places] = values
        return vector

    def ranges(self, what: str, size: int, infinity: float) -> list[Reals]:
        ends = self.vector(f"lower {what}", size), self.vector(f"upper {what}", size)
        return [np.where(abs(end) >= infinity, np.copysign(np.inf, end), end) for end in ends]

    def names(self, what: str, size: int) -> Sequence[Hashable]:
        """What has no name is numbered from 0."""
        given = {}
        for index, name in self._rows(self.count(what), 2, what):
            if not (index.isdecimal() and 1 <= int(index) <= size):
                raise self._misfit(what)
            given[int(index) - 1] = name
        return [given.get(i, i) for i in range(size)] if given else range(size)

    def check_end(self) -> None:
        for line, text in self._lines:
            raise ValueError(f"line {line}: {show(text)} stands after the last item")

    def _table(self, count: int, width: int, what: str) -> Reals:
        values = array("d")
        for words in self._rows(count, width, what):
            try:
                values.extend(map(float, words))
            except ValueError:
                raise self._misfit(what) from None
        return np.array(values).reshape(count, width)

    def _rows(self, count: int, width: int, what: str) -> Iterator[list[str]]:
        for _ in range(count):
            self._line, self._text = next(self._lines, (0, ""))
            if not self._line:
                raise ValueError(f"ends where {what} should stand: it is cut short")
            words = self._text.partition("#")[0].split()
            # One more number would mean that a count above is too low.
            if len(words) != width and (len(words) < width or is_number(words[width])):
                raise self._misfit(what)
            yield words[:width]

    def _misfit(self, what: str) -> ValueError:
        return ValueError(f"line {self._line} should give {what}, not {show(self._text.strip())}")


FORMAT = Format(read, _HEADER, (".qplib",), has_constants=False)
