"""TSPLIB's tours, after Reinelt's "TSPLIB 95": lines of "KEY: value", then sections of numbers."""

import re
from collections.abc import Callable
from functools import partial

import numpy as np

from ..._support.memory import check_memory
from ..model.constraints import Reals
from ..model.limits import check_places
from ..model.permutations import tsp
from ..model.problem import Problem
from .file import Format, ProblemFile
from .parsing.sheet import show
from .parsing.words import check_count, numbers

_HEADER = re.compile(rb"(?im)^[ \t]*(NODE_COORD|EDGE_WEIGHT|EDGE_DATA|TOUR)_SECTION\b")
_SECTION = re.compile(rb"(?i)\n[ \t]*+([A-Z_]+_SECTION|EOF)\b[ \t]*:?")
_FIELD = re.compile(rb"(?m)^[ \t]*([A-Z_]+)(?:[ \t]*[:=]|[ \t])[ \t]*(\w+)")
_SECTIONS = "NODE_COORD_SECTION", "EDGE_WEIGHT_SECTION", "DISPLAY_DATA_SECTION", "EOF"
_BLOCK_VALUES = 2**18

# Which part of each row is listed: whether it is the lower one, and whether it has the diagonal.
# The matrix is symmetric, so the columns of one triangle are the rows of the other.
_TRIANGLES = {
    f"{side}_{diagonal}{order}": ((side == "LOWER") == (order == "ROW"), bool(diagonal))
    for side in ("UPPER", "LOWER")
    for diagonal in ("", "DIAG_")
    for order in ("ROW", "COL")
}


def read(file: ProblemFile) -> Problem:
    head, *parts = _SECTION.split(b"\n" + file.text)
    fields = {key.decode(): value.decode() for key, value in _FIELD.findall(head.upper())}
    if (kind := fields.get("TYPE", "TSP")) not in ("TSP", "ATSP"):
        raise ValueError(f"its TYPE is {show(kind)}, and only TSP and ATSP are supported")
    for key in "DIMENSION", "EDGE_WEIGHT_TYPE":
        if key not in fields:
            raise ValueError(f"has no {key}, which a TSPLIB file needs")
    if not fields["DIMENSION"].isdecimal():
        raise ValueError(f"its DIMENSION must be a whole number, not {show(fields['DIMENSION'])}")
    check_places(n := int(fields["DIMENSION"]))
    check_memory(16 * n * n, f"the distances of {n:,} cities")

    sections, above = {}, head.count(b"\n")
    for name, text in zip((name.decode().upper() for name in parts[::2]), parts[1::2], strict=True):
        if name not in _SECTIONS or name in sections:
            raise ValueError(
                f"has a {'second ' * (name in sections)}{name}, which is not supported"
            )
        sections[name] = text, above
        above += text.count(b"\n") + 1

    def section(name: str, count: int) -> Reals:
        if name not in sections:
            raise ValueError(f"has no {name}: is it cut short?")
        text, above = sections[name]
        values = numbers(text, file.decimal, above)
        check_count(len(values), count, f"the {n:,} cities of its {name}", text)
        return values

    metric = fields["EDGE_WEIGHT_TYPE"]
    if metric == "EXPLICIT":
        layout = fields.get("EDGE_WEIGHT_FORMAT", "")
        return tsp(_listed(n, layout, partial(section, "EDGE_WEIGHT_SECTION")))
    if metric not in _METRICS:
        known = ", ".join(["EXPLICIT", *_METRICS])
        raise ValueError(f"its EDGE_WEIGHT_TYPE must be one of {known}, not {show(metric)}")
    width = 4 if metric.endswith("3D") else 3
    cities = section("NODE_COORD_SECTION", n * width).reshape(n, width)
    return tsp(_measured(cities, _METRICS[metric]))


def _listed(n: int, layout: str, take: Callable[[int], Reals]) -> Reals:
    if layout == "FULL_MATRIX":
        return take(n * n).reshape(n, n)
    if layout not in _TRIANGLES:
        known = ", ".join(["FULL_MATRIX", *_TRIANGLES])
        raise ValueError(f"its EDGE_WEIGHT_FORMAT must be one of {known}, not {show(layout)}")
    is_lower, has_diagonal = _TRIANGLES[layout]
    values = take(n * (n - 1) // 2 + n * has_diagonal)
    lower, matrix = np.tri(n, k=has_diagonal - 1, dtype=np.bool_), np.zeros((n, n))
    is_listed = lower if is_lower else lower.T
    matrix[is_listed] = matrix.T[is_listed] = values
    return matrix


def _measured(cities: Reals, metric: Callable[[Reals, Reals], Reals]) -> Reals:
    """From rows of a city's number and its coordinates."""
    cities, n = cities[np.argsort(cities[:, 0])], len(cities)
    if not any(np.array_equal(cities[:, 0], np.arange(n) + base) for base in (0, 1)):
        raise ValueError(f"its cities must have each number from 1 to {n} once")
    points, matrix = cities[:, 1:].T.copy(), np.empty((n, n))
    step = max(1, _BLOCK_VALUES // max(n, 1))
    with np.errstate(all="ignore"):  # `tsp` names a distance that is not finite
        for first in range(0, n, step):
            rows = slice(first, first + step)
            matrix[rows] = metric(points[:, rows, None], points[:, None, :])
    return matrix


def _nearest(distance: Reals) -> Reals:
    return np.floor(distance + 0.5)  # np.round would take a half to the even side


def _squared(a: Reals, b: Reals) -> Reals:
    return ((a - b) ** 2).sum(axis=0)


def _on_the_globe(a: Reals, b: Reals) -> Reals:
    """Kilometres, from degrees.minutes. The published optima need this short value of pi."""
    a, b = (3.141592 * (np.trunc(p) + 5 * (p - np.trunc(p)) / 3) / 180 for p in (a, b))
    east, north, both = np.cos(a[1] - b[1]), np.cos(a[0] - b[0]), np.cos(a[0] + b[0])
    cosine = 0.5 * ((1 + east) * north - (1 - east) * both)
    return np.floor(6378.388 * np.arccos(cosine.clip(-1, 1)) + 1)


# Each takes two arrays whose first axis is that of the coordinates.
_METRICS: dict[str, Callable[[Reals, Reals], Reals]] = {
    **dict.fromkeys(["EUC_2D", "EUC_3D"], lambda a, b: _nearest(np.sqrt(_squared(a, b)))),
    **dict.fromkeys(["MAN_2D", "MAN_3D"], lambda a, b: _nearest(abs(a - b).sum(axis=0))),
    **dict.fromkeys(["MAX_2D", "MAX_3D"], lambda a, b: _nearest(abs(a - b).max(axis=0))),
    "CEIL_2D": lambda a, b: np.ceil(np.sqrt(_squared(a, b))),
    "ATT": lambda a, b: np.ceil(np.sqrt(_squared(a, b) / 10)),
    "GEO": _on_the_globe,
}

FORMAT = Format(read, _HEADER, (".tsp", ".atsp"), ("tsp", "atsp"), has_constants=False)
