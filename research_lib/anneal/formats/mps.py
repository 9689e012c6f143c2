"""MPS, free or fixed, with the sections that CPLEX and Gurobi add for quadratic terms."""

import re
from dataclasses import replace

from ..model.problem import Problem
from .file import Format, ProblemFile
from .parsing.highs import HIDE, TIMES, read_with_highs
from .parsing.sheet import show

_HEADER = re.compile(rb"(?m)^ROWS\s*\n[ \t]+[NLGE][ \t]+\S+[ \t]*$")
_END = re.compile(rb"(?i)\n[ \t]*ENDATA\b")
_COLUMNS = re.compile(rb"(?i)\nCOLUMNS[ \t]*(?=\n)")
_QCMATRIX = re.compile(rb"(?i)\nQCMATRIX[ \t]+(\S+)[ \t]*((?:\n(?:[ \t*].*|(?=\n)))*)")
# In the fixed layout, names start at columns 5, 15 and 40, and may hold spaces.
_FIXED_LINE = re.compile(rb"(?m)^( .. )(.{1,8}+)(?:(  )(.{1,8}+)(?:(  .{12}   )(.{1,8}+))?)?")
_FIXED_ENTRY = re.compile(rb"\n {4}\S.{7}  \S.{7}  +[-+.\d]")
_PULP_MAXIMISES = b"*SENSE:Maximize"  # PuLP states the sense in this comment alone


def read(file: ProblemFile) -> Problem:
    text = file.text
    if not _END.search(text):
        raise ValueError('has no line "ENDATA": it is cut short')
    if products := _products_as_columns(text):
        text = _COLUMNS.sub(lambda found: found[0] + products, _QCMATRIX.sub(b"", text), count=1)
    try:
        problem = read_with_highs(text, ".mps")
    except ValueError:
        if not _FIXED_ENTRY.search(text):
            raise
        problem = read_with_highs(_FIXED_LINE.sub(_with_spaces_hidden, text), ".mps")
    return replace(problem, sense="max") if text.startswith(_PULP_MAXIMISES) else problem


def _products_as_columns(text: bytes) -> bytes:
    """A line for COLUMNS from each entry "x y value" of each QCMATRIX, which counts in full."""
    lines: list[bytes] = []
    for row, section in _QCMATRIX.findall(text):
        for entry in re.findall(rb"\n[ \t]+(\S.*)", section):
            if len(words := entry.split()) != 3:
                raise ValueError(f"QCMATRIX has {show(entry.decode())}, not two names and a value")
            # The serial number keeps apart two constraints' entries for one pair.
            name = TIMES.encode().join([*words[:2], b"%d" % len(lines)])
            lines.append(b"\n %b %b %b" % (name, row, words[2]))
    return b"".join(lines)


def _with_spaces_hidden(line: re.Match[bytes]) -> bytes:
    space, parts = chr(HIDE[ord(" ")]).encode(), list(line.groups(b""))
    parts[1::2] = [re.sub(rb"(?<=\S) +(?=\S)", lambda s: space * len(s[0]), p) for p in parts[1::2]]
    return b"".join(parts)


FORMAT = Format(read, _HEADER, (".mps", ".qps"), has_constants=False)
