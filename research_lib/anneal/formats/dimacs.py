"""DIMACS graphs: "p edge nodes edges", then rows of "e i j", from 1, perhaps with a weight."""

import re

import numpy as np

from ..model.problem import Problem
from .file import Format, ProblemFile
from .parsing.entries import Entries, counts, header_row, miscount, read_entries

_HEADER = re.compile(rb'(?im)^[ \t"]*p[ \t,;"]+(?:edges?|col|clq|sp|tw)\b([ \t,;"]+\d.*)$')


def read(file: ProblemFile) -> Problem:
    if file.kind is None and file.format is None:
        raise ValueError('is a DIMACS graph, which states no problem: pass kind="maxcut"')
    header = header_row(file.sheet, _HEADER, "p edge nodes edges")
    n, promised = counts(header, "nodes", "edges")
    # Lines that start with "n" give nodes weights or colours, which no cut depends on.
    body = file.sheet.without(rb'c.*|[np][ \t,;"].*|[ea][ \t,;"]+?(?="?[\d+])')
    width = 3 if body.width_below(header.line) == 3 else 2
    edges = read_entries(body, header.line, n, 1, width=width)
    found = len(edges.values)
    # Some headers count both directions of edges that are listed once, and some the reverse.
    if promised not in (found, found / 2 if edges.is_mirrored else 2 * found):
        raise ValueError(miscount(promised, found, "edges"))
    if promised == 2 * found > 0:
        file.warnings.append(
            f"it promises {promised:,} edges and lists {found:,}: is it cut short?"
        )
    # Each edge counts once, though many public files list both directions.
    ends = np.sort([edges.rows, edges.columns], axis=0)
    _, first = np.unique([*ends, edges.values], axis=1, return_index=True)
    once = Entries(n, edges.rows[first], edges.columns[first], edges.values[first])
    return once.problem(file.kind or "maxcut")


FORMAT = Format(read, _HEADER)
