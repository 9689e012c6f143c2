"""MPS, free or fixed, with the sections that CPLEX and Gurobi add for quadratic terms."""

import re
from dataclasses import replace

from ..model.problem import Problem, Sense
from .file import Format, ProblemFile
from .parsing.highs import HIDE, TIMES, read_with_highs
from .parsing.sheet import show

_HEADER = re.compile(rb"(?m)^ROWS\s*\n[ \t]+[NLGE][ \t]+\S+[ \t]*$")
_END = re.compile(rb"(?i)\n[ \t]*ENDATA\b(?:\s|\*.*)*+(.*)")
_SENSE = re.compile(rb"(?i)\n[ \t]*OBJSENSE\s(?:\s|\*.*)*+(\S+)")
# Lazy constraints are rows like any other, and the first free row is the objective in any case.
_NEEDLESS = re.compile(rb"(?i)\n(?:LAZYCONS\b.*|OBJNAME\s+(\S+)(?=\s+ROWS\s+N\s+\1\s))")
# What HiGHS would misread with no warning: an unknown section, and a column that is called "name".
_MISREAD = re.compile(
    rb"(?i)\n(OBJNAME\b|[ \t]+NAME(?=[ \t]+\S+[ \t]+[-+.\d])"
    rb"|(?!(?:NAME|ROWS|COLUMNS|RHS|RANGES|BOUNDS|QUADOBJ|QMATRIX|ENDATA)\b)[A-Z]+(?=[ \t]*\n))"
)
_COLUMNS = re.compile(rb"(?i)\nCOLUMNS[ \t]*(?=\n)")
_QCMATRIX = re.compile(rb"(?i)\nQCMATRIX[ \t]+(\S+)[ \t]*((?:\n(?:[ \t*].*|(?=\n)))*+)")
# In the fixed layout, names start at columns 5, 15 and 40, and may hold spaces.
_FIXED_LINE = re.compile(rb"(?m)^( .. )(.{1,8}+)(?:(  )(.{1,8}+)(?:(  .{12}   )(.{1,8}+))?)?")
_FIXED_ENTRY = re.compile(rb"\n {4}\S.{7}  \S.{7}  +[-+.\d]")
_OUTSIDE_FIXED_FIELDS = re.compile(rb"\n (?:.{2}|.{11,12}|.{21,22}|.{35,37}|.{46,47})\S")
# In COLUMNS, HiGHS passes over a second row's name that has no value.
_NO_LAST_VALUE = re.compile(
    rb"\n[ \t]++\S++[ \t]++\S++[ \t]++[-+.\d]++[ \t]++[A-Za-z_]\S*+[ \t]*+\n"
)


def read(file: ProblemFile) -> Problem:
    text = b"\n" + file.text
    if (end := _END.search(text)) is None:
        raise ValueError('has no line "ENDATA": it is cut short')
    if end[1]:
        raise ValueError(f"{show(end[1].decode())} stands after ENDATA")
    sense, text = _sense(text), _NEEDLESS.sub(b"", _SENSE.sub(b"", text))
    if found := _MISREAD.search(text):
        raise ValueError(
            f"a line that starts with {show(found[1].decode().strip())} is not supported"
        )
    if (columns := _COLUMNS.search(text)) and (found := _NO_LAST_VALUE.search(text, columns.end())):
        raise ValueError(f"the line {show(found[0].decode().strip())} lacks its last value")
    if products := _products_as_columns(text):
        text = _COLUMNS.sub(lambda found: found[0] + products, _QCMATRIX.sub(b"", text), count=1)
    try:
        problem = read_with_highs(text, ".mps")
    except ValueError:
        if not _FIXED_ENTRY.search(text) or _OUTSIDE_FIXED_FIELDS.search(text):
            raise
        problem = read_with_highs(_FIXED_LINE.sub(_with_spaces_hidden, text), ".mps")
    return replace(problem, sense=sense)


def _sense(text: bytes) -> Sense:
    """HiGHS takes "OBJSENSE MAXIMIZE" for a minimum, and PuLP states the sense in a comment."""
    found = _SENSE.search(text) or re.search(rb"\n\*SENSE:(\w+)", text)
    word = found[1].decode() if found else "MIN"
    if not word.upper().startswith(("MIN", "MAX")):
        raise ValueError(f"OBJSENSE must be MIN or MAX, not {show(word)}")
    return "max" if word.upper().startswith("MAX") else "min"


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
