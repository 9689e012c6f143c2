"""What a file's comments say about its problem: a constant and a scale."""

import re
from dataclasses import replace

import numpy as np

from ...model.numbers import ALLOWED, first_bad
from ...model.problem import Problem
from .sheet import Row, Sheet

# Zimpl writes "# ObjectiveOffset 40", and QUBOTools "c offset : 1.5" or "# scale : 2.0".
_NAMES = r"(scale|objective ?offset|offset|constant term of objective)"
_COMMENT = re.compile(
    rb'^[ \t"]*(?:[#%/]+|c\b)(?=.{0,200}?(?:scale|offset|constant))(.{0,200})$', re.I | re.M
)
_CONSTANT = re.compile(_NAMES + r'[\s,;":=]+([-+]?(?:nan|inf\w*|[.,]?\d(?:[.,]?[\w+-])*\.?))', re.I)
_REMARK = re.compile(r"\s#.*|\(.*\)|vartype\W+\w+", re.I)


def declared_constants(sheet: Sheet) -> dict[str, float]:
    """The "scale" and the "offset", where comments give them."""
    found: dict[str, float] = {}
    # The plain search is many times as fast as the pattern, and most files have none of these.
    # Each has an "s", so the numbers below the last one need no search.
    lowered = sheet.text[: max(map(sheet.text.rfind, b"sS")) + len("stant")].lower()
    if not any(word in lowered for word in (b"scale", b"offset", b"constant")):
        return found
    line, position = 1, 0
    for match in _COMMENT.finditer(sheet.text):
        line, position = line + sheet.text.count(b"\n", position, match.start()), match.start()
        comment = _REMARK.sub("", match[1].decode())
        if re.search(r"\w", _CONSTANT.sub("", comment)):  # prose, as in "# offset 3 from the last"
            if re.search(_NAMES + r"\s*[:=]\s*[-+.]?\d", comment, re.I):
                sheet.warnings.append(f"the comment in line {line} is taken for prose, and ignored")
            continue
        for word, cell in _CONSTANT.findall(comment):
            name = "scale" if word.lower() == "scale" else "offset"
            value = sheet.number(Row(line, [name, cell]), 1)
            if found.setdefault(name, value) != value:
                raise ValueError(f"line {line} gives another {name} than an earlier line")
    return found


def with_constants(problem: Problem, sheet: Sheet, has_scale: bool) -> Problem:
    """The problem whose value is scale * (value + offset), as QUBOTools defines it.

    A scale with no offset beside it counts only in a format that `has_scale`.
    """
    constants = declared_constants(sheet)
    scale, offset = constants.get("scale", 1.0), constants.get("offset", 0.0)
    if (scale, offset) == (1, 0):
        return problem
    if problem.kind == "maxcut":  # there the words often mean a graph's size, or its first id
        sheet.warnings.append("a comment gives a scale or an offset, which a cut does not take")
        return problem
    if "offset" not in constants and not has_scale:
        sheet.warnings.append('a comment gives a scale, which counts only beside an "offset" one')
        return problem
    with np.errstate(over="ignore"):
        linear, couplings = scale * problem.linear, scale * problem.couplings
    constant = scale * (problem.offset + offset)
    for values in linear, couplings.data if problem.is_sparse else couplings, np.array([constant]):
        if first_bad(values) is not None:
            raise ValueError(f"its scale or offset is too large: {ALLOWED}")
    return replace(problem, linear=linear, couplings=couplings, offset=constant)
