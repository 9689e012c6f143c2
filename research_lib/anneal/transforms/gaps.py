"""Shrinks coefficients such as 1e30, which forbid something and would wipe out a running sum."""

from dataclasses import replace

import numpy as np

from ..model.constrained import QuadraticProgram
from ..model.constraints import Reals

_WIDEST_GAP = 26  # in bits: half of those in a float64


def narrow_gaps(values: Reals) -> Reals:
    """A copy in which entries that dwarf all smaller ones dwarf them by less.

    Entries near 1 stay as they are. So do large ones whose differences are small.
    """
    if not _may_have_gaps(values):
        return values.copy()
    sizes = np.unique(abs(values[values != 0]))
    finest_above = np.minimum.accumulate(np.diff(sizes)[::-1])[::-1]
    exponents = np.frexp(sizes)[1]
    gaps = np.frexp(finest_above)[1] - exponents[:-1]
    excess = np.append(0, np.maximum(gaps - _WIDEST_GAP, 0).cumsum())
    shifts = excess[abs(exponents).argmin()] - excess
    return np.ldexp(values, shifts[sizes.searchsorted(abs(values))])


def narrow_costs(problem: QuadraticProgram) -> QuadraticProgram:
    """The same best states, and the same value for each state that pays no huge cost."""
    if problem.kind != "qubo" or problem.constraints.soft:
        return problem  # what a coefficient is multiplied by could bridge a gap
    n, couplings = problem.n, problem.couplings
    terms = problem.linear, couplings.data if problem.is_sparse else couplings.ravel()
    if not _may_have_gaps(*terms):
        return problem
    stated = np.concatenate(terms)
    narrowed = narrow_gaps(stated)
    is_huge = abs(narrowed) < abs(stated)
    if not is_huge.any() or (problem.sign * stated[is_huge] < 0).any():
        return problem  # good states would take a huge reward, and their values would be wrong
    stated[is_huge], couplings = narrowed[is_huge], couplings.copy()
    (couplings.data if problem.is_sparse else couplings).flat = stated[n:]
    return replace(problem, linear=stated[:n], couplings=couplings)


def _may_have_gaps(*arrays: Reals) -> bool:
    """A quick look for both huge entries and far smaller ones, which copies no numbers."""
    limit = max(max(a.max(initial=0), -a.min(initial=0)) for a in arrays) / 2**_WIDEST_GAP
    return limit > 1 and any(((-limit < a) & (a < limit) & (a != 0)).any() for a in arrays)
