"""OPB, of the pseudo-Boolean competitions: "min: +2 x1 -3 x1 ~x2 ;" and "+1 x1 +1 x2 >= 1 ;"."""

import re
from collections import defaultdict
from itertools import accumulate, compress, count

import numpy as np
from numpy.typing import NDArray

from ..._support.memory import check_memory
from ..model.constraints import LARGEST_EXACT, Reals
from ..model.limits import check_variables
from ..model.numbers import ALLOWED, first_bad
from ..model.problem import Bits, Problem, Values
from .file import Format, ProblemFile
from .parsing.entries import miscount
from .parsing.sheet import show
from .parsing.terms import NO_VARIABLE, OBJECTIVE, Terms, from_terms
from .parsing.words import in_pieces

_HEADER = re.compile(rb"(?im)^\*[ \t]*#variable= *(\d{1,18})\s+#constraint= *(\d{1,18})")
_COMMENT = re.compile(rb"([\n;])[ \t]*\*.*")
_SCIP_CONSTANT = re.compile(rb"(?m)^\*[ \t]*Obj\. (?:scale *: *(?!1\s)|offset *: *(?!-?0\s))\S")
# Each word is classed by a letter, so that the grammar can be checked on a string of them:
# number, variable, relation, end, objective, soft, and x for any other.
_CLASS = re.compile(
    r"(?P<n>[-+]?(?:\d++\.?\d*|\.\d+)(?:e[-+]?\d+)?)|(?P<s>soft:|\[.*)|(?P<o>min:|max:)"
    r"|(?P<v>~?[a-z_][^:~<>=+-]*)|(?P<r>[<>]?=)|(?P<e>;)|(?P<x>.*)",
    re.IGNORECASE | re.ASCII,
)
# Each pattern ends on the word that is at fault. The string starts with an "e".
_FAULTS = {
    rb"s": "starts a soft constraint of the WBO format, which is not supported",
    rb"x": "is not a number, a variable or a relation",
    rb"vvv": "is a third factor: products of more than two variables are not supported",
    rb"[eo]v": "needs a coefficient before it",
    rb"[^v]r": "should follow a variable",
    rb"r[^n]": "stands where a number should",
    rb"rn[^e]|o[nv]*+r": "is out of place: a semicolon is missing before it",
    rb"nn": "stands where a variable should",
    rb"..o": "may only start the file",
    rb"e[nv]++e": "ends a constraint that has no >=, <= or =",
    rb"[^e]\Z": "is not followed by a semicolon: the file is cut short",
}


def read(file: ProblemFile) -> Problem:
    header = _HEADER.search(file.text, 0, 2**16)
    variables, promised = map(int, header.groups()) if header else (0, 0)
    check_variables(variables)
    if _SCIP_CONSTANT.search(file.text, 0, 2**16):
        file.warnings.append(
            'its "Obj. scale" and "Obj. offset" are comments, so values leave them out. '
            "An LP or MPS file would keep them"
        )
    words, kinds, stream = _scan(file.text)
    check_memory(40 * len(stream) + 200 * variables, "reading it")
    is_number, is_literal = kinds == b"n", kinds == b"v"
    literals = list(compress(words, is_literal))
    labels = _labels({literal.lstrip("~") for literal in literals}, variables)
    place = {label: i for i, label in enumerate(labels)}

    # By distinct word: its number, its variable, and whether it is negated.
    number, is_negated = np.zeros(len(words)), np.zeros(len(words), np.bool_)
    variable = np.full(len(words), NO_VARIABLE, np.int32)
    number[is_number] = list(map(float, compress(words, is_number)))
    variable[is_literal] = [place[literal.lstrip("~")] for literal in literals]
    is_negated[is_literal] = [literal[0] == "~" for literal in literals]
    if (bad := first_bad(number)) is not None:
        raise ValueError(f"has the number {show(words[bad])}: {ALLOWED}")

    classes = kinds[stream]
    relations = np.flatnonzero(classes == b"r")
    if len(relations) < promised:
        raise ValueError(miscount(promised, len(relations), "constraints"))
    if len(stream) == classes.tobytes().count(b"e"):
        raise ValueError("is empty")
    starts = 1 + np.flatnonzero((classes[1:] == b"n") & (classes[:-1] != b"r"))  # of terms
    objective_end = classes.tobytes().find(b"e", 1) if classes[1] == b"o" else 0
    rows = np.where(starts < objective_end, OBJECTIVE, np.searchsorted(relations, starts))
    values, sides = number[stream[starts]], number[stream[relations + 1]]
    if max(abs(part).max(initial=0) for part in (values[rows >= 0], sides)) >= LARGEST_EXACT:
        raise ValueError("a constraint has a number of 2**53 or more, which would be rounded")

    first = stream[starts + 1]
    second = np.where(classes[starts + 1] == b"v", stream.take(starts + 2, mode="clip"), first)
    factors = [(variable[word], is_negated[word]) for word in (first, second)]
    terms, constants = _multiplied_out(rows, values, factors)
    constants = np.bincount(rows + 1, constants, len(relations) + 1)  # the objective's is first

    signs, sides = np.array([words[k] for k in stream[relations]], str), sides - constants[1:]
    return from_terms(
        terms,
        sense="max" if words[stream[1]].lower() == "max:" else "min",
        offset=constants[0],
        labels=labels,
        bounds=[np.zeros(len(labels)), np.ones(len(labels))],
        names=range(len(relations)),
        limits=[np.where(signs == "<=", -np.inf, sides), np.where(signs == ">=", np.inf, sides)],
    )


def _scan(text: bytes) -> tuple[list[str], NDArray[np.bytes_], NDArray[np.int32]]:
    """The distinct words, the class of each, and the text as places in that list."""
    text = b";" + _COMMENT.sub(rb"\1", b"\n" + text)
    # Writers differ in where they put spaces, and the oldest write 3*x1.
    for sign, spaced in {b";": b" ; ", b"=": b"= ", b"<": b" <", b">": b" >", b":": b": "}.items():
        text = text.replace(sign, spaced)
    text = re.sub(rb"=(?<![<>]=)", b" =", text).replace(b"*", b" ").replace(b" :", b":")
    text = re.sub(rb"-[ \t]+", b"-", re.sub(rb"\+[ \t]+", b"+", text))
    places: dict[bytes, int] = defaultdict(count().__next__)
    batches = [np.fromiter(map(places.__getitem__, p.split()), np.int32) for p in in_pieces(text)]
    words, stream = [word.decode() for word in places], np.concatenate(batches)
    kinds = np.array([found.lastgroup for found in map(_CLASS.fullmatch, words) if found], "S1")
    classes = kinds[stream].tobytes()
    faults = [(f.end(), cause) for p, cause in _FAULTS.items() if (f := re.search(p, classes))]
    if faults:
        end, cause = min(faults, key=lambda fault: fault[0])
        totals = accumulate(len(line.split()) for line in text.split(b"\n"))
        line = next(line for line, total in enumerate(totals) if total >= end)
        raise ValueError(f"line {line}: {show(words[stream[end - 1]])} {cause}")
    return words, kinds, stream


def _multiplied_out(
    rows: Values, values: Reals, factors: list[tuple[NDArray[np.int32], Bits]]
) -> tuple[list[Terms], Reals]:
    """The terms and the constant of each value * (a + b x)(c + d y).

    A factor is x, or 1 - x if it is negated, or 1 if the term has no such variable.
    """
    (x, a, b), (y, c, d) = (
        (v, (v == NO_VARIABLE) | is_negated, (v != NO_VARIABLE) * (1 - 2 * is_negated.view("i1")))
        for v, is_negated in factors
    )
    terms = []
    for firsts, seconds, sign in (x, y, b * d), (x, None, b * c), (y, None, a * d):
        kept = np.flatnonzero(sign)
        others = NO_VARIABLE if seconds is None else seconds[kept]
        terms.append(Terms(rows[kept], firsts[kept], others, values[kept] * sign[kept]))
    return terms, values * (a & c)


def _labels(used: set[str], declared: int) -> list[str]:
    """In the order x1, x2, ..., x10. The header also counts variables that no term has."""
    numbered = [f"x{i + 1}" for i in range(declared)]
    return numbered if used <= set(numbered) else sorted(used, key=lambda name: (len(name), name))


FORMAT = Format(read, _HEADER, (".opb", ".wbo"), has_constants=False)
