"""Labels, and problems with constraints, as JSON: for stored problems and saved results."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from ..._support.memory import check_memory
from .constrained import QuadraticProgram, quadratic_program
from .constraints import Constraints
from .numbers import check_offset
from .permutations import PermutationProblem, qap, tsp
from .problem import Problem

_MATRICES = {"qap": ("flow", "distance"), "tsp": ("distance",)}
_BYTES_A_NUMBER = 80  # as a Python object in a list, and as text


def to_fields(problem: Problem) -> dict[str, Any]:
    """What JSON needs beside the kind, the sense, the offset and the labels."""
    if isinstance(problem, PermutationProblem):
        names = _MATRICES[problem.kind]
        check_memory(_BYTES_A_NUMBER * len(names) * problem.n**2, "writing it")
        return {name: getattr(problem, name).tolist() for name in names}
    assert isinstance(problem, QuadraticProgram)
    rows = problem.constraints
    fields = {
        name: getattr(problem, name).tolist() for name in ("linear", "low", "high", "is_spin")
    }
    quadratic = sparse.csr_array(problem.couplings) + sparse.diags_array(problem.squares)
    return fields | {
        "quadratic": _entries(quadratic),
        "matrix": _entries(rows.matrix),
        "limits": [rows.low.tolist(), rows.high.tolist()],
        "constants": np.broadcast_to(rows.constants, len(rows)).tolist(),
        "names": listed(rows.names),
        "products": rows.products.tolist(),
        "soft": [[row, weight, power] for row, (weight, power) in rows.soft.items()],
    }


def from_fields(fields: dict[str, Any]) -> Problem:
    """Damage raises KeyError, TypeError, OverflowError or ValueError."""
    kind, sense, offset = fields["kind"], fields["sense"], check_offset(fields["offset"])
    if kind in _MATRICES:
        n = fields["variables"]
        matrices = [np.array(fields[name], np.float64).reshape(n, n) for name in _MATRICES[kind]]
        problem = qap(*matrices, sense=sense) if kind == "qap" else tsp(*matrices, sense=sense)
        return replace(problem, offset=offset, labels=unlisted(fields["labels"], n))
    linear, low, high, is_spin = np.array(
        [fields[name] for name in ("linear", "low", "high", "is_spin")], np.float64
    )
    least, most, constants = np.array([*fields["limits"], fields["constants"]], np.float64)
    n, m = len(linear), len(least)
    products = np.array(fields["products"], np.int64).reshape(-1, 2)
    soft = {row: (float(weight), power) for row, weight, power in fields["soft"]}
    is_valid = all(type(row) is int and 0 <= row < m and soft[row][1] in (1, 2) for row in soft)
    is_valid = is_valid and bool(((is_spin == 0) | ((low == -1) & (high == 1))).all())
    if not (is_valid and ((products >= 0) & (products < n)).all() and np.isfinite(constants).all()):
        raise ValueError("a product, a constant, a spin or a soft constraint is out of range")
    matrix = _matrix(fields["matrix"], m, n + len(products))
    rows = Constraints(matrix, least, most, unlisted(fields["names"], m), products, soft, constants)
    labels, quadratic = unlisted(fields["labels"], n), _matrix(fields["quadratic"], n, n)
    return quadratic_program(labels, linear, quadratic, offset, sense, rows, low, high, is_spin > 0)


def plain_label(label: object) -> object:
    if isinstance(label, np.integer | np.floating | np.bool_):
        return label.item()
    raise ValueError(f"labels must be strings, numbers, None or tuples to be saved, not {label!r}")


def listed(labels: Sequence[Hashable]) -> list[Hashable] | None:
    return None if labels == range(len(labels)) else list(labels)


def unlisted(stored: Any, count: int) -> Sequence[Hashable]:
    if stored is None:
        return range(count)
    labels = list(_as_label(stored))
    if not len(set(labels)) == len(labels) == count:
        raise ValueError(f"it needs {count} labels that differ")
    return labels


def _as_label(stored: Any) -> Any:
    """JSON has turned tuples into lists."""
    return tuple(map(_as_label, stored)) if isinstance(stored, list) else stored


def _entries(matrix: Any) -> list[Any]:
    check_memory(3 * _BYTES_A_NUMBER * matrix.nnz, "writing it")
    entries = sparse.coo_array(matrix)
    return [part.tolist() for part in (*entries.coords, entries.data)]


def _matrix(entries: Any, *shape: int) -> Any:
    rows, columns, values = entries
    return sparse.csr_array((values, (rows, columns)), shape, dtype=np.float64)
