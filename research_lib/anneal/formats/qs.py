"""Zimpl's QUBOs: as Biq Mac's, but perhaps from 0, with "c" comments and "p" before the sizes."""

from ..model.problem import Problem
from .file import Format, ProblemFile
from .parsing.entries import read_counted


def read(file: ProblemFile) -> Problem:
    sheet = file.sheet.without(rb'c.*|p[ \t,;"]+')
    return read_counted(sheet, base=None).with_pairs_doubled().problem("qubo")


FORMAT = Format(read, suffixes=(".qs",), has_scale=True)
