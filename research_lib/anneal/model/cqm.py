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
    types = list(map(model.vartype, labels))
    low, high, is_spin = np.zeros(n), np.ones(n), np.zeros(n, bool)
    binary = next((vartype for vartype in types if vartype.name == "BINARY"), None)
    for i in (i for i, vartype in enumerate(types) if vartype is not binary):
        label, is_spin[i] = labels[i], types[i].name == "SPIN"
        if types[i].name == "REAL":
            raise ValueError(f"variable {label!r} is continuous: make it an integer or a binary")
        low[i], high[i] = model.lower_bound(label), model.upper_bound(label)

    linear = np.fromiter(map(model.objective.get_linear, labels), np.float64, n)
    rows, columns, biases = array("i"), array("i"), array("d")
    for u, v, bias in model.objective.iter_quadratic():
        rows.append(place[u])
        columns.append(place[v])
        biases.append(bias)
    quadratic = sparse.coo_array((biases, (np.array(rows), np.array(columns))), shape=(n, n))
    offset, constraints = model.objective.offset, _constraints(model, place)
    return quadratic_program(
        labels, linear, quadratic, offset, "min", constraints, low, high, is_spin
    )


def _constraints(model: Any, place: dict[Any, int]) -> Constraints:
    names, n = list(model.constraint_labels), len(place)
    starts, columns, values = array("q", [0]), array("i"), array("d")
    rights, constants, senses = array("d"), array("d"), []
    products: dict[tuple[int, int], int] = {}
    soft = {}
    for row, constraint in enumerate(map(model.constraints.__getitem__, names)):
        left = constraint.lhs
        # dimod takes longer to list a variable than to say that its coefficient is 0.
        labels = place if 2 * left.num_variables > n else left.variables
        for label in labels:
            columns.append(place[label])
            values.append(left.get_linear(label))
        for u, v, bias in left.iter_quadratic() if left.num_interactions else ():
            columns.append(n + products.setdefault((place[u], place[v]), len(products)))
            values.append(bias)
        starts.append(len(values))
        rights.append(constraint.rhs)
        constants.append(left.offset)
        senses.append(constraint.sense.value)
        if left.is_soft():
            soft[row] = float(left.weight()), _POWERS[left.penalty()]
    entries = np.array(values), np.array(columns), np.array(starts)
    matrix = sparse.csr_array(entries, shape=(len(names), n + len(products)))
    limits = np.subtract(rights, constants)
    low, high = np.where(np.array(senses, str) == [["<="], [">="]], [[-np.inf], [np.inf]], limits)
    pairs = np.array(list(products), np.int64).reshape(-1, 2)
    return Constraints(matrix, low, high, names, pairs, soft, np.array(constants))
