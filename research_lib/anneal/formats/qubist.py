"""Qubist's Ising models: "variables entries", then rows of "i j value", from 0 or 1."""

from ..model.problem import Problem
from .file import Format, ProblemFile
from .parsing.entries import read_counted


def read(file: ProblemFile) -> Problem:
    return read_counted(file.sheet, base=None).problem("ising")


FORMAT = Format(read)
