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
from ..transforms.slack import remove_slack
from ..transforms.structure import Structure, find_structure
from .moves.method import MoveSearch
from .permutation.assignment import AssignmentSearch
from .permutation.tour import TourSearch
from .whole_states import WholeStates

WayBack = Callable[[Values], Values]


def choose_method(
    problem: ConstrainedProblem, device: Device, start: Start, budget: Budget
) -> tuple[CyclicMethod, WayBack]:
    """The method, and the function that turns rows of its states into the problem's own."""
    if not isinstance(device, KernelDevice):
        return WholeStates(problem, start), np.asarray
    if isinstance(problem, Tour):
        return TourSearch(problem, device, start, budget), np.asarray
    if isinstance(problem, Assignment):
        return AssignmentSearch(problem, device, start, budget), np.asarray
    assert isinstance(problem, QuadraticProgram)
    simpler, fill_slack = remove_slack(problem)
    structure = find_structure(simpler)
    if simpler is problem and (found := _written_out(problem, structure, start)):
        permutation, to_bits, start = found
        method, _ = choose_method(permutation, device, start, budget)
        return method, lambda states: to_bits(states).astype(np.int64)
    if conflicts := conflicts_as_constraints(simpler, structure):
        simpler, structure, price = conflicts
        return MoveSearch(simpler, structure, device, start, budget, price), fill_slack
    return MoveSearch(simpler, structure, device, start, budget), fill_slack


def _written_out(problem: QuadraticProgram, structure: Structure, start: Start) -> Any:
    """The tour or assignment that the whole problem spells out in bits, if it does."""
    grid = structure.grids[0] if structure.grids else np.empty((0, 0), np.int64)
    if not structure.is_kept.all() or not len(grid) ** 2 == grid.size == problem.n:
        return None
    sign, linear = problem.sign, problem.linear + problem.squares
    if (found := as_permutation_problem(sign * linear, sign * problem.couplings, grid)) is None:
        return None
    permutation, to_bits, from_bits = found
    if start.given is not None:
        if any(problem.score(state)[0] for state in np.atleast_2d(start.given)):
            return None
        start = replace(start, given=from_bits(start.given))
    return replace(permutation, offset=permutation.offset + sign * problem.offset), to_bits, start
