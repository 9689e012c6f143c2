"""Adds the neighbours of the best states to them. The runners-up of a search are mostly there."""

from collections.abc import Callable

import numpy as np

from ..model.constrained import ConstrainedProblem
from ..model.constraints import Reals
from ..model.problem import Problem, Values
from ..model.scores import numbers_per_state
from ..model.spans import as_slice, in_parts
from ..search.solutions import Solutions, sign_of
from .changes import random_changes

_WIDEST, _NUMBERS_IN_A_ROUND, _PARENTS = 512, 2**22, 64
_ROUNDS, _IDLE_ROUNDS, _MOST_CHANGES = 48, 8, 2048


def add_neighbours(kept: Solutions, seed: int, goes_on: Callable[[], bool]) -> None:
    """In a small problem it follows many more states than are kept, to cross into other valleys."""
    problem = kept.problem
    size = 1 + problem.n + problem.couplings.size
    if isinstance(problem, ConstrainedProblem):
        size = numbers_per_state(problem)
    affordable = max(1, _NUMBERS_IN_A_ROUND // size)
    followed = Solutions(problem, kept.size + min(_WIDEST, affordable // 8))
    followed.members = dict(kept.members)
    if isinstance(problem, ConstrainedProblem):
        _change_at_random(
            followed, kept.size, problem, min(affordable, _MOST_CHANGES), seed, goes_on
        )
    else:
        _flip_each(followed, goes_on)
    kept.members = dict(list(followed.members.items())[: kept.size])


def _flip_each(found: Solutions, goes_on: Callable[[], bool]) -> None:
    problem, done = found.problem, set[bytes]()
    parents = max(1, min(_PARENTS, _NUMBERS_IN_A_ROUND // problem.n))
    for _ in range(_ROUNDS + 2 * found.size // parents):
        if not (keys := [key for key in found.members if key not in done][:parents]):
            return
        done.update(keys)
        scores, rows = zip(*map(found.members.__getitem__, keys), strict=True)
        states = np.array(rows)
        energies = (np.array(scores)[:, 1:] + _flip_costs(problem, states)).ravel()
        better = np.flatnonzero(energies < found.worst[1])
        for part in in_parts(better[np.argsort(energies[better], kind="stable")], found.size):
            if energies[part[0]] >= found.worst[1]:
                break
            children, places = states[part // problem.n], (np.arange(len(part)), part % problem.n)
            children[places] = (problem.kind != "ising") - children[places]
            found.offer(children, [(0.0, energy) for energy in energies[part].tolist()])
        if not goes_on():
            return


def _flip_costs(problem: Problem, states: Values) -> Reals:
    x, couplings = states.astype(np.float64), problem.couplings
    x = 2 * x - 1 if problem.kind == "maxcut" else x
    if problem.is_sparse:
        fields = (couplings @ x.T).T + x @ couplings
    else:
        fields = np.zeros_like(x)
        for rows in map(as_slice, in_parts(range(problem.n), 256)):  # float32 is widened in parts
            block = couplings[rows].astype(np.float64)
            fields += x[:, rows] @ block
            fields[:, rows] += x @ block.T
    change = {"qubo": 1 - 2 * x, "ising": -2 * x, "maxcut": x}[problem.kind]
    return sign_of(problem) * change * (fields + problem.linear)


def _change_at_random(
    found: Solutions,
    wanted: int,
    problem: ConstrainedProblem,
    count: int,
    seed: int,
    goes_on: Callable[[], bool],
) -> None:
    random, idle = np.random.default_rng(seed), 0
    change = random_changes(problem, random)
    for _ in range(_ROUNDS + 8 * wanted // count):
        before, states = list(found.members)[:wanted], found.states()
        parents = (len(states) * random.random(count) ** 3).astype(np.intp)  # mostly the best
        found.offer(change(states[parents].astype(np.int64)))
        idle = idle + 1 if list(found.members)[:wanted] == before else 0
        if idle == _IDLE_ROUNDS or not goes_on():
            return
