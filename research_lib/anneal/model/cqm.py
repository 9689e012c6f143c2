"""Makes a problem from dimod's ConstrainedQuadraticModel."""

from array import array
from typing import Any

import numpy as np
from scipy import sparse

from .constrained import quadratic_program
from .constraints import Constraints
from .problem import Problem

_POWERS = {"linear": 1, "quadratic": 2}


def is_cqm(model: object) -> bool:
    return hasattr(model, "objective") and hasattr(model, "add_discrete")


def from_cqm(model: Any) -> Problem:
    labels = list(model.variables)
    n, place = len(labels), {label: i for i, label in enumerate(labels)}
    types = np.array([model.vartype(label).name for label in labels], str)
    for i in np.flatnonzero(types == "REAL")[:1].tolist():
        raise ValueError(f"variable {labels[i]!r} is continuous: make it an integer or a binary")
    low = np.array([model.lower_bound(label) for label in labels], np.float64)
    high = np.array([model.upper_bound(label) for label in labels], np.float64)

    linear = np.zeros(n)
    for label, bias in model.objective.iter_linear():
        linear[place[label]] = bias
    rows, columns, biases = array("i"), array("i"), array("d")
    for u, v, bias in model.objective.iter_quadratic():
        rows.append(place[u])
        columns.append(place[v])
        biases.append(bias)
    quadratic = sparse.coo_array((biases, (np.array(rows), np.array(columns))), shape=(n, n))
    offset, constraints = model.objective.offset, _constraints(model, place)
    return quadratic_program(
        labels, linear, quadratic, offset, "min", constraints, low, high, types == "SPIN"
    )


def _constraints(model: Any, place: dict[Any, int]) -> Constraints:
    names, n = list(model.constraint_labels), len(place)
    starts, columns, values = array("q", [0]), array("i"), array("d")
    low, high = np.full(len(names), -np.inf), np.full(len(names), np.inf)
    products: dict[tuple[int, int], int] = {}
    soft = {}
    for row, name in enumerate(names):
        constraint = model.constraints[name]
        left, sense = constraint.lhs, constraint.sense.value
        for label, bias in left.iter_linear():
            columns.append(place[label])
            values.append(bias)
        for u, v, bias in left.iter_quadratic() if left.num_interactions else ():
            columns.append(n + products.setdefault((place[u], place[v]), len(products)))
            values.append(bias)
        starts.append(len(values))
        if sense != "<=":
            low[row] = constraint.rhs - left.offset
        if sense != ">=":
            high[row] = constraint.rhs - left.offset
        if left.is_soft():
            soft[row] = float(left.weight()), _POWERS[left.penalty()]
    entries = np.array(values), np.array(columns), np.array(starts)
    matrix = sparse.csr_array(entries, shape=(len(names), n + len(products)))
    pairs = np.array(list(products), np.int64).reshape(-1, 2)
    return Constraints(matrix, low, high, names, pairs, soft)
