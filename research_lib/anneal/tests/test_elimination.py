"""Exact reductions and recombination, against brute force and a transfer matrix."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from research_lib import anneal
from research_lib.anneal.methods.elimination.reduction import Reduction
from research_lib.anneal.methods.portfolio.recombination import Children
from research_lib.anneal.search.budget import Budget

from .helpers import all_states, encodings, quadratic


def random_encoding(seed, n, edges, top, kind):
    random = np.random.default_rng(seed)
    ends, weights = random.integers(n, size=(2, edges)), random.integers(-top, top + 1, edges)
    graph = sparse.coo_array((weights, tuple(ends)), (n, n))
    fields = random.integers(-2 * top, 2 * top + 1, n) * (random.random(n) < 0.4)
    problem = (
        anneal.ising(fields, graph)
        if kind == "ising"
        else getattr(anneal, kind)(sparse.triu(graph))
    )
    return next(encodings(problem, dense=False))


def energies(encoding, states):
    couplings = encoding.couplings.toarray()
    return states @ encoding.bias.astype(float) + quadratic(couplings, states.astype(float)) / 2


kinds = st.sampled_from(["qubo", "ising", "maxcut"])
tops = st.sampled_from([1, 3, 100, 10**9])


def check_reduction(device, whole):
    reduction, states = Reduction(whole, device, Budget()), all_states(whole.n) > 0
    every = energies(whole, states)
    left = all_states(reduction.smaller.n) > 0
    claimed = energies(reduction.smaller, left) + reduction.offset
    assert np.array_equal(energies(whole, reduction.expand(left)), claimed)
    assert claimed.min() == every.min()
    return reduction


@given(
    seed=st.integers(0, 10**6), n=st.integers(1, 10), edges=st.integers(0, 40), top=tops, kind=kinds
)
def test_a_reduction_keeps_the_optimum_and_the_way_back(opencl, seed, n, edges, top, kind):
    check_reduction(opencl, random_encoding(seed, n, edges, top, kind))


def test_a_cubic_graph_loses_variables_and_a_clique_loses_none(opencl):
    ring = np.roll(np.eye(12), 1, 1) + np.eye(12, k=6)
    assert check_reduction(opencl, next(encodings(anneal.maxcut(ring), False))).smaller.n <= 8
    clique = next(encodings(anneal.maxcut(np.triu(np.ones((6, 6)), 1)), False))
    assert check_reduction(opencl, clique).smaller.n == 6


def test_fields_that_outweigh_the_couplings_decide_a_clique(opencl):
    problem = anneal.ising([9, -8, 7, -6, 5, 4, -3, 2], np.triu(np.ones((8, 8)), 1))
    assert check_reduction(opencl, next(encodings(problem, False))).is_complete


@pytest.mark.parametrize("scale", [1, np.pi])
def test_a_forest_is_solved_outright(opencl, scale):
    random = np.random.default_rng(0)
    weights = scale * random.integers(-50, 50, 999) * (1 + (scale - 1) * random.random(999))
    tree = sparse.coo_array(
        (weights, (random.integers(np.arange(1, 1000)), range(1, 1000))), (1000, 1000)
    )
    result = anneal.solve(anneal.maxcut(tree), time_limit=30, device=opencl)
    assert (result.stop_reason, result.algorithm) == ("exhausted", "reduction")
    assert result.value == pytest.approx(weights.clip(0).sum(), rel=1e-13)


def test_two_hubs_that_share_many_neighbours(opencl):
    """Each has more edges than are searched for one that exists."""
    first, second = np.random.default_rng(1).integers(-9, 10, (2, 300))
    edges = {(hub, 2 + k): w for hub in (0, 1) for k, w in enumerate((first, second)[hub])}
    apart, together = np.maximum(first, second).sum(), np.maximum(first + second, 0).sum()
    result = anneal.solve(anneal.maxcut(edges), time_limit=30, device=opencl)
    assert result.value == max(apart, together)


def children_of(device, encoding, states, parents, seed=0):
    shared = SimpleNamespace(encoding=encoding, device=device, budget=Budget())
    seeds = np.random.default_rng(seed).integers(1, 2**63, (len(parents), 4))
    return Children(shared).make(states, np.array(parents), seeds)


def check_children(device, encoding, seed, parents):
    random = np.random.default_rng(seed)
    states, rows = random.random((8, encoding.n)) < 0.5, random.integers(8, size=(5, parents))
    children, changes = children_of(device, encoding, states, rows, seed)
    assert np.array_equal(
        energies(encoding, children), energies(encoding, states[rows[:, 0]]) + changes
    )
    assert (changes <= 0).all()


@given(
    seed=st.integers(0, 10**6),
    n=st.integers(1, 60),
    edges=st.integers(0, 900),
    top=tops,
    kind=kinds,
)
def test_a_child_is_no_worse_than_its_first_parent(opencl, seed, n, edges, top, kind):
    check_children(opencl, random_encoding(seed, n, edges, top, kind), seed, 2 + seed % 7)


def test_a_child_takes_each_part_from_the_parent_that_has_it_best(opencl):
    parts = [sparse.csr_array(np.random.default_rng(k).integers(-9, 10, (8, 8))) for k in range(30)]
    optima = np.concatenate([anneal.solve_exact(anneal.qubo(part)).state for part in parts]) > 0
    encoding = next(encodings(anneal.qubo(sparse.block_diag(parts)), False))
    # Each parent has one variable wrong in every other part.
    states = optima ^ (np.arange(240) % 16 == np.array([[3], [12]]))
    (child,), _ = children_of(opencl, encoding, states, [[0, 1]])
    assert energies(encoding, child[None]) == energies(encoding, optima[None])
    assert (energies(encoding, states) > energies(encoding, optima[None])).all()


def strip(width=7, length=150):
    """A spin glass on a cylinder, with fields, and its lowest energy by a transfer matrix."""
    along, around, fields = np.random.default_rng(0).integers(-20, 21, (3, length, width))
    along[0], spins = 0, all_states(width, -1)
    lowest = np.zeros(len(spins))
    for k in range(length):
        own = spins @ fields[k] + (spins * np.roll(spins, 1, 1)) @ around[k]
        lowest = own + (lowest + (spins * along[k]) @ spins.T).min(axis=1)
    nodes = np.arange(length * width).reshape(length, width)
    ends = np.tile(nodes.ravel(), 2), np.ravel([np.roll(nodes, 1, 0), np.roll(nodes, 1, 1)])
    couplings = sparse.coo_array((np.ravel([along, around]), ends))
    return anneal.ising(fields.ravel(), couplings), lowest.min()


def test_recombination_finds_a_ground_state_that_annealing_misses(opencl):
    problem, lowest = strip()
    options = {"sweeps": 100, "replicas": 64, "device": opencl}
    assert anneal.solve(problem, algorithm="recombination", **options).value == lowest
    assert anneal.solve(problem, **options).value > lowest


@pytest.mark.slow
def test_no_overrun(under_oclgrind):
    complaints = under_oclgrind(f"""
        from {__name__} import check_children, check_reduction, random_encoding
        device = compute.get_device("opencl")
        for seed, kind in enumerate(["qubo", "ising", "maxcut"]):
            check_reduction(device, random_encoding(seed, 7, 16, 3, kind))
            check_children(device, random_encoding(seed, 30, 200, 3, kind), seed, 6)
    """)
    assert complaints == ""


def test_no_optimum_is_claimed_where_rounding_has_dropped_terms(opencl):
    weights = np.append(-1e18, np.random.default_rng(0).random(198))
    problem = anneal.maxcut(sparse.diags_array(weights, offsets=1))
    assert anneal.solve(problem, time_limit=0.01, device=opencl).stop_reason == "time_limit"
