"""LP and MPS files, through the parsers of HiGHS.

HiGHS has no quadratic constraints. So a product in a constraint is handed to it as a variable of
its own, whose name is those of the two factors with `TIMES` between them.
"""

import re
import tempfile
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from ...._support.extras import need
from ...._support.text import printable
from ...model.problem import Problem
from .terms import NO_VARIABLE, OBJECTIVE, Terms, check_whole, from_terms

# Characters for private use, which no name holds, stand in for those that HiGHS takes as syntax.
_SYNTAX = "*[]+-^/:<>= "
HIDE = {ord(sign): 0xF000 + ord(sign) for sign in _SYNTAX}
_REVEAL = {hidden: sign for sign, hidden in HIDE.items()}
TIMES = "\uf000"

_OPTIONS = {
    "log_to_console": False,
    # By default, HiGHS drops or refuses coefficients that are too extreme for its own solvers.
    "small_matrix_value": 1e-12,
    "large_matrix_value": np.inf,
    "infinite_cost": np.inf,
}
# An error, or a warning that a part of the file was left out, and perhaps the line in question.
# At a name with spaces HiGHS turns to an older parser, which leaves parts out with no warning.
_COMPLAINT = re.compile(
    r"^(?:ERROR:|WARNING:(?=.*(?:ignored|with spaces))(?!.*no nonzeros))\s*(.*)"
    r"(?:\n *--> .*:(\d+):(\d+)$)?",
    re.MULTILINE | re.IGNORECASE,
)


def read_with_highs(
    text: bytes,
    suffix: str,
    binaries: Container[str] = (),
    lower_limits: Mapping[int, float] | None = None,
) -> Problem:
    """`binaries` stay within 0 and 1. HiGHS would let stated bounds widen them.

    `lower_limits` are by row, for the LP format, in which HiGHS takes only one limit.
    """
    model = _parse(text, suffix)
    lp, hessian = model.lp_, model.hessian_
    columns, rows = lp.col_names_, lp.row_names_
    # HiGHS forgets all names if one is repeated.
    if len(columns) != lp.num_col_ or "" in columns:
        raise ValueError("a column has no name, or another's, or its entries stand apart")
    if len(rows) != lp.num_row_:
        raise ValueError("two of its rows have one name")
    is_variable = np.array([TIMES not in name for name in columns], np.bool_)
    variables = [name for name in columns if TIMES not in name]
    labels = [name.translate(_REVEAL) for name in variables]
    bounds = [np.array(bound)[is_variable] for bound in (lp.col_lower_, lp.col_upper_)]
    is_binary = np.array([name in binaries for name in variables], np.bool_)
    bounds[0][is_binary] = bounds[0][is_binary].clip(min=0)
    bounds[1][is_binary] = bounds[1][is_binary].clip(max=1)
    types = np.array([kind.name for kind in lp.integrality_] or [""] * len(columns), str)
    for i in np.flatnonzero(np.strings.startswith(types[is_variable], "kSemi"))[:1].tolist():
        raise ValueError(f"variable {labels[i]!r} is semi-continuous, which is not supported")
    # Pyomo states constants through a continuous variable of this name, which a row holds at 1.
    is_constant = np.array([label == "ONE_VAR_CONSTANT" for label in labels], np.bool_)
    check_whole(labels, (types[is_variable] == "kInteger") | is_constant, bounds)

    firsts, seconds = _factors(columns, variables)
    linear, quadratic = _entries(lp.a_matrix_, lp.num_row_), _entries(hessian, hessian.dim_)
    # The objective has half of x'Qx, and HiGHS keeps one triangle of the symmetric Q.
    halved = quadratic.data / (1 + (quadratic.row == quadratic.col))
    terms = [
        Terms(OBJECTIVE, firsts, seconds, np.array(lp.col_cost_)),
        Terms(OBJECTIVE, firsts[quadratic.row], firsts[quadratic.col], halved),
        Terms(linear.row, firsts[linear.col], seconds[linear.col], linear.data),
    ]
    names = [
        k if name in ("", f"HiGHS_R{k}") else name.translate(_REVEAL) for k, name in enumerate(rows)
    ]
    limits = [np.array(lp.row_lower_), np.array(lp.row_upper_)]
    for row, limit in (lower_limits or {}).items():
        limits[0][row] = limit
    return from_terms(
        terms,
        sense="max" if lp.sense_.name == "kMaximize" else "min",
        offset=lp.offset_,
        labels=labels,
        bounds=bounds,
        names=names,
        limits=limits,
    )


def _parse(text: bytes, suffix: str) -> Any:
    highs = need("highspy", "lp").Highs()
    with tempfile.TemporaryDirectory() as folder:  # it reads only files, and goes by their suffix
        path, log = Path(folder, "model" + suffix), Path(folder, "log")
        path.write_bytes(text)
        for option, value in (_OPTIONS | {"log_file": str(log)}).items():
            highs.setOptionValue(option, value)
        try:
            has_failed = highs.readModel(str(path)).name == "kError"
        finally:
            highs.setOptionValue("log_file", "")  # which closes it
        found = _COMPLAINT.search(log.read_text("utf-8", "replace").replace(str(path), "it"))
    if found:
        cause = printable(found[1][:300].translate(_REVEAL).replace(TIMES, " * "))
        cause = re.sub(r"(is )?ignored$", "would be lost", cause).removesuffix(" by HiGHS")
        raise ValueError(f"line {found[2]}: {cause}" if found[2] else cause)
    if has_failed:
        raise ValueError("HiGHS cannot parse it")
    return highs.getModel()


def _factors(columns: list[str], variables: list[str]) -> Any:
    """The first variable of each column, and the second."""
    place = {name: i for i, name in enumerate(variables)} | {"": NO_VARIABLE}
    try:
        pairs = [[place[name] for name in (column + TIMES).split(TIMES)[:2]] for column in columns]
    except KeyError as error:
        name = error.args[0].translate(_REVEAL)
        raise ValueError(f"variable {name!r} is neither binary nor an integer") from None
    return np.array(pairs, np.int32).reshape(-1, 2).T


def _entries(matrix: Any, height: int) -> Any:
    """Of a matrix that HiGHS holds by columns."""
    starts = matrix.start_ or [0]
    arrays = np.array(matrix.value_), np.array(matrix.index_, np.int32), starts
    return sparse.csc_array(arrays, (height, len(starts) - 1)).tocoo()
