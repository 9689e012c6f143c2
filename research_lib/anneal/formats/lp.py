"""The LP format of CPLEX, as Gurobi, SCIP, dimod, PuLP and Pyomo write it too."""

import re
from functools import cache

from ..model.problem import Problem
from .file import Format, ProblemFile
from .parsing.highs import HIDE, TIMES, read_with_highs
from .parsing.lp_rows import with_plain_rows
from .parsing.sheet import show
from .parsing.words import in_pieces

# The sense alone is not enough: it could be a table's title.
_HEADER = re.compile(
    rb"(?is)\A\s*+(\\[^\n]*+\s*+)*+(minimi[sz]e|maximi[sz]e):?\s(?(1)|.*\n[ \t]*subject to:?\s)"
)
_COMMENT = re.compile(rb"\\.*")
_END = re.compile(rb"(?i)\send\s*\Z")
_CONSTRAINTS = re.compile(rb"(?i)\n[ \t]*(?:subject\s+to|such\s+that|s\.t\.|st\.?)\s")
_COLON_AFTER_HEADING = re.compile(
    rb"(?i)\n[ \t]*+((?:min|max)imi[sz]e|subject to|such that|s\.t\.|bounds|binar(?:y|ies)"
    rb"|generals?|integers?)[ \t]*:(?=[ \t]*\n)"
)
_LAZY = re.compile(rb"(?i)\n[ \t]*lazy constraints[ \t\d]*(?=\n)")  # Gurobi adds a level
_GENERAL_CONSTRAINTS = re.compile(rb"(?i)\n[ \t]*general constraints\b")
_BINARIES = re.compile(
    rb"(?is)\n[ \t]*bin(?:ary|aries)?\s(.*?)(?=\n[ \t]*(?:gen(?:erals?)?|integers?|bounds?)\s|\Z)"
)
_SUBSCRIPT = re.compile(rb"\[(?<=[^\s+\-:<>=]\[)[^\s\]]*\]")  # of a name such as x[1,2]
_QUADRATIC = re.compile(rb"(?<![\s+-])([\s+-]*+)\[([^\[\]]*)\]")
_LONE_EXPONENT = re.compile(rb"[\s:<>=+-][\d.]++([eE]\d++)(?=[ \t]*[\n<>=+-])")
_NAME = rb"[^\s\d.+\-*^][^\s+\-*^]*+"
_PRODUCT = re.compile(
    rb"([\s+-]*+(?:[\d.]++(?:[eE][-+]?\d++)?\s*+\*?\s*+)?)"  # the sign and the coefficient
    rb"(?:(%b)\s*+(?:\*\s*+(%b)|\^\s*+2(?![\w.]))|\Z|(?s:(.+)))" % (_NAME, _NAME)
)


def read(file: ProblemFile) -> Problem:
    text = _COLON_AFTER_HEADING.sub(rb"\n\1", b"\n" + _COMMENT.sub(b"", file.text))[1:]
    if not _END.search(text.rstrip()[-4:]):
        raise ValueError(
            'does not finish with "End": it is cut short, or not in CPLEX\'s LP format. '
            "That of lp_solve is not supported"
        )
    if _GENERAL_CONSTRAINTS.search(text):
        raise ValueError('has "General Constraints", which are not supported')
    hide = cache(lambda subscript: subscript.decode().translate(HIDE).encode())
    text = b"".join(_SUBSCRIPT.sub(lambda found: hide(found[0]), part) for part in in_pieces(text))
    text = _LAZY.sub(b"\n", text)
    start = section.end() if (section := _CONSTRAINTS.search(text)) else len(text)
    if text.find(b"[", start) >= 0:
        text = text[:start] + _QUADRATIC.sub(_as_linear, text[start:])
    binaries = set(b" ".join(_BINARIES.findall(text)).decode().split())
    try:
        problem = read_with_highs(text, ".lp", binaries)
    except ValueError:  # rewriting is slow, and few large files need it
        rows, lower_limits = with_plain_rows(text[start:].decode())
        problem = read_with_highs(text[:start] + rows.encode(), ".lp", binaries, lower_limits)
    if names := {
        name for name in map(str, problem.labels) if name[1:].isdecimal() and name[0] in "eE"
    }:
        file.warnings += [
            f"a term such as 2{name} is read as a number. For the variable, write 2 {name}"
            for name in sorted(names & set(map(bytes.decode, _LONE_EXPONENT.findall(text))))[:1]
        ]
    return problem


def _as_linear(brackets: re.Match[bytes]) -> bytes:
    """A constraint's "[ 3 x * y ]", with each product as one name. Lines keep their numbers."""
    signs, inside = brackets.groups()
    before = brackets.string[brackets.start() - 1 : brackets.start()]
    if re.fullmatch(rb"[\d.][ \t]*", before + signs):
        raise ValueError('a constraint has a number before "[": move it inside')
    minus = b"-" * (signs.count(b"-") % 2)

    def joined(found: re.Match[bytes]) -> bytes:
        start, first, second, other = found.groups()
        if other:
            raise ValueError(f"{show(other.decode())} is not a product of two variables")
        name = first + TIMES.encode() + (second or first) if first else b""
        # The first product follows the signs before the bracket, and the others need them again.
        is_later = found.start() > 0 and start.lstrip().startswith((b"+", b"-"))
        return minus * is_later + start + name + b"\n" * found[0].count(b"\n", len(start))

    return b"%b %b " % (signs, _PRODUCT.sub(joined, inside))


FORMAT = Format(read, _HEADER, (".lp",), has_constants=False)
