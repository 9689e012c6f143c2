"""Chooses the method for a constrained problem, once it is in its simplest form."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ...compute import Device, KernelDevice
from ..model.constrained import ConstrainedProblem, QuadraticProgram
from ..model.permutations import Assignment, Tour
from ..model.problem import Values
from ..search.budget import Budget
from ..search.cycles import CyclicMethod
from ..search.start import Start
from ..transforms.conflicts import conflicts_as_constraints
from ..transforms.factors import as_permutation_problem
from ..transforms.gaps import narrow_costs
from ..transforms.slack import remove_slack
from ..transforms.structure import find_structure
from .moves.method import MoveSearch
from .permutation.assignment import AssignmentSearch
from .permutation.tour import TourSearch
from .whole_states import WholeStates

Conversion = Callable[[Values], Values]


def choose_method(
    problem: ConstrainedProblem, device: Device, start: Start, budget: Budget
) -> tuple[CyclicMethod, Conversion, Conversion]:
    """The method, and what turns rows of its states into the problem's own, and those into its."""
    if not isinstance(device, KernelDevice):
        return WholeStates(problem, start), np.asarray, np.asarray
    if isinstance(problem, Tour):
        return TourSearch(problem, device, start, budget), np.asarray, np.asarray
    if isinstance(problem, Assignment):
        return AssignmentSearch(problem, device, start, budget), np.asarray, np.asarray
    assert isinstance(problem, QuadraticProgram)
    simpler, fill_slack = remove_slack(problem)
    structure = find_structure(simpler)
    is_one_grid = simpler is problem and structure.is_kept.all() and len(structure.grids) == 1
    is_one_grid = is_one_grid and structure.grids[0].size == problem.n
    if is_one_grid and not (problem.couplings != 0).sum():
        start = replace(start, given=_cheapest_matching(problem, structure.grids[0]))
    elif is_one_grid and (found := _written_out(problem, structure.grids[0], start)):
        permutation, to_bits, from_bits, start = found
        method, _, _ = choose_method(permutation, device, start, budget)
        return method, lambda states: to_bits(states).astype(np.int64), from_bits
    simpler = narrow_costs(simpler)
    if conflicts := conflicts_as_constraints(simpler, structure):
        simpler, structure, price = conflicts
        return MoveSearch(simpler, structure, device, start, budget, price), fill_slack, np.asarray
    return MoveSearch(simpler, structure, device, start, budget), fill_slack, np.asarray


def _cheapest_matching(problem: QuadraticProgram, grid: Values) -> Values:
    """The best state of a linear assignment, which needs no search."""
    from scipy.optimize import linear_sum_assignment  # slow to import

    state, costs = np.zeros(problem.n, np.int64), problem.sign * (problem.linear + problem.squares)
    state[grid[linear_sum_assignment(costs[grid])]] = 1
    return state


def _written_out(problem: QuadraticProgram, grid: Values, start: Start) -> Any:
    """The tour or assignment that the whole problem spells out in bits, if it does."""
    if len(grid) ** 2 != grid.size:
        return None
    sign, linear = problem.sign, problem.linear + problem.squares
    if (found := as_permutation_problem(sign * linear, sign * problem.couplings, grid)) is None:
        return None
    permutation, to_bits, from_bits = found
    if start.given is not None:
        if any(problem.score(state)[0] for state in np.atleast_2d(start.given)):
            return None
        start = replace(start, given=from_bits(start.given))
    offset = permutation.offset + sign * problem.offset
    return replace(permutation, offset=offset), to_bits, from_bits, start
