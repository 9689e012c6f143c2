"""The OR-Library's QUBOs, to be maximised: the number of problems, then each as Biq Mac's."""

from dataclasses import replace
from itertools import islice

from ..model.problem import Problem
from .file import Format, ProblemFile
from .parsing.entries import counts, read_entries


def read(file: ProblemFile) -> Problem:
    rows = file.sheet.data()
    (problems,) = counts(next(rows), "the number of problems")
    if problems == 0:
        raise ValueError("says that it holds 0 problems")
    index = 0 if file.index is None and problems == 1 else file.index
    if index is None or not 0 <= index < problems:
        raise ValueError(f"holds {problems} problems: pass index=0 to index={problems - 1}")
    promised = 0
    for _ in range(index + 1):
        header = next(islice(rows, promised, None), None)  # below the last problem's entries
        n, promised = counts(header, "the number of variables", "the number of entries")
        promised = min(promised, 2**62)  # as much as islice takes
    assert header is not None
    more_follows = index < problems - 1
    entries = read_entries(file.sheet, header.line, n, 1, promised, more_follows=more_follows)
    if more_follows:
        # A count that is too low would otherwise drop entries in silence.
        counts(next(islice(rows, promised, None), None), "the next problem's size", "entries")
    return replace(entries.with_pairs_doubled().problem("qubo"), sense="max")


FORMAT = Format(read, aliases=("orlib-multi",), holds_several=True)
