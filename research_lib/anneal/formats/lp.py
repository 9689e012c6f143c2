"""The LP format of CPLEX, as Gurobi, SCIP, dimod, PuLP and Pyomo write it too."""

import re
from functools import cache

from ..model.problem import Problem
from .file import Format, ProblemFile
from .parsing.highs import HIDE, TIMES, read_with_highs
from .parsing.sheet import show
from .parsing.words import in_pieces

# The sense alone is not enough: it could be a table's title.
_HEADER = re.compile(
    rb"(?is)\A\s*+(\\[^\n]*+\s*+)*+(minimi[sz]e|maximi[sz]e)\s(?(1)|.*\n\s*subject to\s)"
)
_COMMENT = re.compile(rb"\\.*")
_END = re.compile(rb"(?i)\send\s*\Z")
_CONSTRAINTS = re.compile(rb"(?i)\n[ \t]*(?:subject\s+to|such\s+that|s\.t\.|st\.?)\s")
_LAZY = re.compile(rb"(?i)\n[ \t]*lazy constraints[ \t]*(?=\n)")
_GENERAL_CONSTRAINTS = re.compile(rb"(?i)\n[ \t]*general constraints\b")
_BINARIES = re.compile(
    rb"(?is)\n[ \t]*bin(?:ary|aries)?\s(.*?)(?=\n[ \t]*(?:gen(?:erals?)?|integers?|bounds?)\s|\Z)"
)
_SUBSCRIPT = re.compile(rb"\[(?<=[^\s+\-:]\[)[^\s\]]*\]")  # of a name such as x[1,2]
_QUADRATIC = re.compile(rb"(-\s*|[\d.][ \t]*)?\[([^\[\]]*)\]")
_NAME = rb"[^\s\d.+\-*^][^\s+\-*^]*+"
_PRODUCT = re.compile(
    rb"([\s+-]*+(?:[\d.]++(?:[eE][-+]?\d++)?\s*+)?)"  # the sign and the coefficient
    rb"(?:(%b)\s*+(?:\*\s*+(%b)|\^\s*+2\b)|\Z|(?s:(.+)))" % (_NAME, _NAME)
)


def read(file: ProblemFile) -> Problem:
    text = _COMMENT.sub(b"", file.text)
    if not _END.search(text.rstrip()[-4:]):
        raise ValueError('does not finish with "End": it is cut short, or not in CPLEX\'s format')
    if _GENERAL_CONSTRAINTS.search(text):
        raise ValueError('has "General Constraints", which are not supported')
    hide = cache(lambda subscript: subscript.decode().translate(HIDE).encode())
    text = b"".join(_SUBSCRIPT.sub(lambda found: hide(found[0]), part) for part in in_pieces(text))
    text = _LAZY.sub(b"\n", text)
    if (section := _CONSTRAINTS.search(text)) and text.find(b"[", section.end()) >= 0:
        text = text[: section.end()] + _QUADRATIC.sub(_as_linear, text[section.end() :])
    return read_with_highs(text, ".lp", set(b" ".join(_BINARIES.findall(text)).decode().split()))


def _as_linear(brackets: re.Match[bytes]) -> bytes:
    """A constraint's "[ 3 x * y ]", with each product as one name. Lines keep their numbers."""
    if brackets[1]:
        raise ValueError('a constraint has a minus or a number before "[": move it inside')

    def joined(found: re.Match[bytes]) -> bytes:
        start, first, second, other = found.groups()
        if other:
            raise ValueError(f"{show(other.decode())} is not a product of two variables")
        name = first + TIMES.encode() + (second or first) if first else b""
        return start + name + b"\n" * found[0].count(b"\n", len(start))

    return b" %b " % _PRODUCT.sub(joined, brackets[2])


FORMAT = Format(read, _HEADER, (".lp",), has_constants=False)
