"""Lists with no line of sizes: dimod's COO, edge lists, and the files that `write` saves."""

import re
from dataclasses import replace

import numpy as np

from ..model.problem import Kind, Problem
from .file import Format, ProblemFile
from .parsing.entries import read_entries
from .parsing.listing import find_listing
from .parsing.lists import read_listed
from .parsing.sheet import Sheet, show
from .stored import STORED_HEADER, read_stored

_VARTYPE = re.compile(
    rb"""^[ \t"#%/]*vartype(?:[ \t]*[=:][ \t"']*(?:Vartype\.)?|[ \t"',;]+(?=SPIN|BINARY))(\w+)""",
    re.IGNORECASE | re.MULTILINE,
)
_HEADER = re.compile(rb"(?m)%b|(?i:%b)" % (STORED_HEADER.pattern, _VARTYPE.pattern))
_UNUSED_TO_WARN_OF = 8


def read(file: ProblemFile) -> Problem:
    sheet = file.sheet
    if stored := STORED_HEADER.search(sheet.text):
        return read_stored(sheet, stored[1])
    kind = _declared_kind(sheet) or file.kind
    if listing := find_listing(sheet):
        entries, labels = read_listed(listing, allow_names=kind is not None)
    else:  # this will name the first row that is no entry
        entries, labels = read_entries(sheet, sheet.first_data.line - 1, None, 0), None
    used = np.zeros(entries.n, np.bool_)
    used[entries.rows] = used[entries.columns] = True
    if entries.n - (count := int(used.sum())) >= max(count, _UNUSED_TO_WARN_OF):
        file.warnings.append(
            f"it uses only {count:,} numbers, and variables count from 0, so the problem has "
            f"{entries.n:,} variables, most of them unused. To avoid that, number them from 0, "
            "or put a letter before each number"
        )
    if kind == "maxcut" and entries.is_mirrored:
        file.warnings.append("it lists every edge in both directions, so each counts twice")
    problem = entries.problem(kind or "qubo")
    return problem if labels is None else replace(problem, labels=labels)


def _declared_kind(sheet: Sheet) -> Kind | None:
    """What dimod's "# vartype=" line says."""
    if (match := _VARTYPE.search(sheet.text)) is None:
        return None
    vartype = match[1].decode().upper()
    if vartype not in ("BINARY", "SPIN"):
        raise ValueError(f"vartype must be BINARY or SPIN, not {show(vartype)}")
    return "qubo" if vartype == "BINARY" else "ising"


FORMAT = Format(read, _HEADER, (".coo",))
