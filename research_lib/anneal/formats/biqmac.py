"""Biq Mac's QUBOs: "variables entries", then one triangle of a symmetric matrix, from 1."""

from ..model.problem import Problem
from .file import Format, ProblemFile
from .parsing.entries import read_counted


def read(file: ProblemFile) -> Problem:
    return read_counted(file.sheet).with_pairs_doubled().problem("qubo")


FORMAT = Format(read, aliases=("biqmac-sparse",), has_scale=True)
