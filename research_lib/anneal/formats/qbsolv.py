"""qbsolv's QUBOs: "c" comments, a "p qubo" line of sizes, then rows of "i j value", from 0."""

import re

from ..model.problem import Problem
from .file import Format, ProblemFile
from .parsing.entries import counts, header_row, read_entries

_HEADER = re.compile(rb'(?im)^[ \t"]*p[ \t,;"]+qubo\b[ \t,;"]*[^\s,;"]*(.*)$')


def read(file: ProblemFile) -> Problem:
    header = header_row(file.sheet, _HEADER, "p qubo 0 variables diagonals couplings")
    n, diagonals, couplings = counts(header, "variables", "diagonals", "couplings")
    body = file.sheet.without(rb"c.*|p\b.*")
    return read_entries(body, header.line, n, 0, diagonals + couplings).problem("qubo")


FORMAT = Format(read, _HEADER, has_scale=True)
