"""Turns an objective that only counts conflicts, as a colouring's does, into constraints."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from ..model.constrained import QuadraticProgram
from ..model.constraints import Constraints
from .structure import Structure


def conflicts_as_constraints(
    problem: QuadraticProgram, structure: Structure
) -> tuple[QuadraticProgram, Structure, float] | None:
    """If moves keep all constraints, and every term is one price on two bits that are both 1.

    Returns a problem in which such pairs are forbidden, its structure, and that price. The search
    for a feasible state, which goes straight to the conflicts, then minimises the objective.
    """
    if problem.kind != "qubo" or problem.linear.any() or not structure.is_kept.all():
        return None
    pairs = sparse.triu(sparse.coo_array(problem.couplings + problem.couplings.T))
    prices, count = problem.sign * pairs.data, pairs.nnz
    if not count or prices[0] <= 0 or (prices != prices[0]).any():
        return None
    entries = np.ones(2 * count), np.ravel(pairs.coords, "F"), 2 * np.arange(count + 1)
    matrix = sparse.csr_array(entries, shape=(count, problem.n))
    rows = Constraints(matrix, np.full(count, -np.inf), np.ones(count), range(count))
    restated = replace(problem, couplings=sparse.csr_array(pairs.shape), constraints=rows)
    return restated, replace(structure, is_kept=np.zeros(count, bool)), float(prices[0])
