"""What a file's comments say about its problem: the variables' type, a constant and a scale."""

import re
from dataclasses import replace

import numpy as np

from ..build import ALLOWED, first_bad
from ..problem import Kind, Problem
from .sheet import Row, Sheet, is_number, show

VARTYPE = re.compile(
    rb"""^[ \t"#%/]*vartype(?:[ \t]*[=:][ \t"']*(?:Vartype\.)?|[ \t"',;]+(?=SPIN|BINARY))(\w+)""",
    re.IGNORECASE | re.MULTILINE,
)
# Zimpl writes "# ObjectiveOffset 40", and QUBOTools "c offset : 1.5" or "# scale : 2.0".
_CONSTANT = re.compile(
    rb'^[ \t"]*(?:[#%/]+|c\b)[ \t,;"]*'
    rb"(scale|offset|objective ?offset|constant term of objective)"
    rb'[ \t,;":=]+([^\s;"]*[^\s,;"])[ \t,;"]*$',
    re.IGNORECASE | re.MULTILINE,
)


def declared_kind(sheet: Sheet) -> Kind | None:
    """What a dimod "# vartype=" line says."""
    match = VARTYPE.search(sheet.text)
    if match is None:
        return None
    vartype = match[1].decode().upper()
    if vartype not in ("BINARY", "SPIN"):
        raise ValueError(f"vartype must be BINARY or SPIN, not {show(vartype)}")
    return "qubo" if vartype == "BINARY" else "ising"


def declared_constants(sheet: Sheet) -> dict[str, float]:
    """The "scale" and the "offset", where comments give them."""
    found: dict[str, float] = {}
    # The plain search is many times as fast as the pattern, and most files have none of these.
    lowered = sheet.text.lower()
    if not any(word in lowered for word in (b"scale", b"offset", b"constant")):
        return found
    line, position = 1, 0
    for match in _CONSTANT.finditer(sheet.text):
        name, cell = "scale" if match[1].lower() == b"scale" else "offset", match[2].decode()
        line, position = line + sheet.text.count(b"\n", position, match.start()), match.start()
        if is_number(cell) or re.match(r"[-+.]?\d", cell):  # else prose, as in "# scale: large"
            value = sheet.number(Row(line, [name, cell]), 1)
            if found.setdefault(name, value) != value:
                raise ValueError(f"line {line} gives another {name} than an earlier line")
    return found


def with_constants(problem: Problem, sheet: Sheet) -> Problem:
    """The problem whose value is scale * (value + offset), as QUBOTools defines it."""
    constants = declared_constants(sheet)
    scale, offset = constants.get("scale", 1.0), constants.get("offset", 0.0)
    if (scale, offset) == (1, 0):
        return problem
    if problem.kind == "maxcut":  # there the words often mean a graph's size, or its first id
        sheet.warnings.append("a comment gives a scale or an offset, which a cut does not take")
        return problem
    with np.errstate(over="ignore"):
        linear, couplings = scale * problem.linear, scale * problem.couplings
    constant = scale * (problem.offset + offset)
    for values in linear, couplings.data if problem.is_sparse else couplings, np.array([constant]):
        if first_bad(values) is not None:
            raise ValueError(f"its scale or offset is too large: {ALLOWED}")
    return replace(problem, linear=linear, couplings=couplings, offset=constant)
