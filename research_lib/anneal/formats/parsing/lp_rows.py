"""Rewrites the constraints of an LP file as "terms <= number", the one form that HiGHS takes.

People also write "x + 1 <= 2 y" and "2 <= x + y <= 5". CPLEX and Gurobi give a row named r two
limits through a continuous variable: "r: x + y + Rgr = 5", with the bounds "0 <= Rgr <= 3".
"""

import re
from collections.abc import Iterator
from decimal import Context, Decimal, localcontext

_NUMBER = r"(?>(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf(?:inity)?(?![^\s<>=+-]))"
_LIMIT = rf"[-+]?[ \t]*+{_NUMBER}"
_NAME = r"[^\W\d][^\s<>=:*^+-]*+"
_TERM = re.compile(rf"(?i)([\s+-]*+)(?=\S)({_NUMBER})?[ \t*]*+({_NAME})?")
_UNSIGNED = rf"(?>{_NUMBER}(?:[ \t]*+\*?[ \t]*+{_NAME})?|{_NAME})"
_SUM = rf"[\s+-]*+{_UNSIGNED}(?:\s*+[-+][\s+-]*+{_UNSIGNED})*+"
# A line's end also ends a row, unless a relation starts the next line.
_ROW_END = r"(?=[ \t]*+\n(?!\s*+[<>=]))"
# "name: first <= left <= right". With a first limit, the right side must be a number too.
_ROW = re.compile(
    rf"""(?ix) (?P<start> \s*+ (?: (?P<name>[^\s:<>=]++) \s*+ : | (?!bounds?\s) ) )
    (?: \s*+ (?P<first>{_LIMIT}) \s*+ (?P<first_relation>=?[<>]=?) (?!\s*+{_LIMIT}{_ROW_END}) )?
    (?P<left>{_SUM}) \s*+ (?P<relation>=?[<>]=?|==?)
    (?P<right> \s*+{_LIMIT} | (?(first) (?!) | (?![ \t]*\n){_SUM} ) ) {_ROW_END}"""
)
_RANGE_BOUNDS = re.compile(rf"(?m)^[ \t]*(?:({_LIMIT}) *<= *)?(Rg{_NAME}) *<= *({_LIMIT})[ \t]*$")


def with_plain_rows(text: str) -> tuple[str, dict[int, float]]:
    """The text that follows "Subject To", and the lower limit of each row that has two.

    Lines keep their numbers. It stops at what it cannot read, so that HiGHS names the fault.
    """
    rows: list[str] = []
    lower_limits, removed, end = {}, set(), 0
    ranges = {name: (low or "0", high) for low, name, high in _RANGE_BOUNDS.findall(text)}
    with localcontext(Context(traps=[])):  # in decimals, 1000.3 - 1000.1 is 0.2
        while row := _ROW.match(text, end):
            relation = row["relation"].strip("=") or "="
            if row["first"] and row["first_relation"].strip("=") != relation:
                break
            terms = [*_terms(row["left"], 1), *_terms(row["right"], -1)]
            limits = [-sum(value for value, name in terms if not name)]
            slack = f"Rg{row['name']}"
            if row["first"]:
                constant = sum(value for value, name in _terms(row["left"], 1) if not name)
                limits = [_number(row[side]) - constant for side in ("first", "right")]
                limits = limits if relation == "<" else limits[::-1]
            elif relation == "=" and slack in ranges:
                factor = sum(value for value, name in terms if name == slack)
                limits = [limits[0] - factor * _number(bound) for bound in ranges[slack]]
                limits = limits if factor < 0 else limits[::-1]
                terms = [(value, name) for value, name in terms if name != slack]
                removed.add(slack)
            if len(limits) == 2:
                relation, lower_limits[len(rows)] = "<", float(limits[0])
            left = " ".join(f"{value:+} {name}" for value, name in terms if name)
            line_ends = "\n" * text.count("\n", row.end("start"), row.end())
            rows.append(f"{row['start']} {left} {relation} {limits[-1]}{line_ends}")
            end = row.end()
    rest = _RANGE_BOUNDS.sub(lambda line: "" if line[2] in removed else line[0], text[end:])
    return "".join(rows) + rest, lower_limits


def _terms(text: str, sign: int) -> Iterator[tuple[Decimal, str]]:
    """Each coefficient times `sign`, with its variable. A constant has an empty name."""
    for signs, number, name in _TERM.findall(text):
        yield sign * (-1) ** signs.count("-") * Decimal(number or 1), name


def _number(text: str) -> Decimal:
    return Decimal("".join(text.split()))
