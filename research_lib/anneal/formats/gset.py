"""The G-set's and rudy's graphs: "nodes edges", then rows of "i j weight" or "i j", from 1."""

from ..model.problem import Problem
from .file import Format, ProblemFile
from .parsing.entries import read_counted


def read(file: ProblemFile) -> Problem:
    return read_counted(file.sheet, "edges").problem("maxcut")


FORMAT = Format(read, aliases=("rudy",))
