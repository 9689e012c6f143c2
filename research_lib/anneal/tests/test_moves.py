"""The general search with constraints: the structure that it finds, its kernel, and its reach."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from research_lib import anneal
from research_lib.anneal import tuning
from research_lib.anneal.methods.moves import replicas, styles
from research_lib.anneal.methods.moves.first_states import first_states
from research_lib.anneal.methods.moves.tables import Tables
from research_lib.anneal.model.constrained import quadratic_program
from research_lib.anneal.model.constraints import Constraints
from research_lib.anneal.transforms.slack import remove_slack
from research_lib.anneal.transforms.structure import find_structure
from research_lib.compute.source import assemble

from .helpers import all_states, whole_matrix

STYLES = [value for value in vars(styles).values() if isinstance(value, styles.Style)]


def sums(sets, n):
    """A row for each set of variables, which adds them up."""
    sets = [np.ravel(members) for members in sets]
    starts = np.cumsum([0, *map(len, sets)])
    return sparse.csr_array((np.ones(starts[-1]), np.concatenate(sets), starts), (len(sets), n))


def mixture(seed, density=0.3):
    """A grid, groups of each kind, clashes, integers and spins, under rows of each kind."""
    random, n = np.random.default_rng(seed), 34
    grid = np.arange(12).reshape(3, 4)
    kept = [*grid, *grid.T, range(12, 16), range(16, 21), range(21, 24)]
    low, high = [1] * 3 + [0] * 4 + [1, 2, 0], [1] * 8 + [2, 1]
    pairs = sums([random.choice(28, 2, replace=False) for _ in range(15)], n + 3).toarray()
    pairs[:5] *= random.choice([-1, 1], n + 3)
    general = random.integers(-4, 5, (6, n + 3)) * (random.random((6, n + 3)) < 0.2)
    general[:, 12:16] = general[:, 24:26] = 0  # these stay simple bits
    rows = Constraints(
        sparse.vstack([sums(kept, n + 3), pairs, general], "csr"),
        np.r_[low, [-np.inf] * 15, 0, -2, -np.inf, 1, 3, 3],
        np.r_[high, pairs.clip(0).sum(axis=1) - 1, 0, 2, 1, np.inf, 3, 3],
        range(31),
        products=np.array([[0, 30], [31, 31], [28, 32]]),
        soft={29: (2.0, 1), 30: (0.5, 2)},
    )
    quadratic = sparse.coo_array(whole_matrix(n, seed) * (random.random((n, n)) < density))
    ends = np.r_[[0] * 28, -1, -1, -3, -4, 0, 2], np.r_[[1] * 30, 5, 4, 90, 2]
    linear, is_spin = random.integers(-9, 10, n) * 1.0, np.isin(range(n), [28, 29])
    sense = ["min", "max"][seed % 2]
    return quadratic_program(range(n), linear, quadratic, 0, sense, rows, *ends, is_spin)


def check_bookkeeping(device, problem, sweeps):
    """Fewer sweeps than come between two recounts, so that only the running sums can be right."""
    structure = find_structure(problem)
    tables, random = Tables(problem, structure), np.random.default_rng(0)
    assert structure.is_kept[:10].all()
    for style in STYLES:
        chains = replicas.Replicas(tables, device, 2, seed=1)
        chains.compile()
        values = vars(style) | {"temperature": 9, "first_scale": 3, "rise": 3.0, "fall": 0.3}
        values["most_broken"] = 4
        chosen = np.array([tuple(values[k] for k in replicas.SETTINGS.names)], replicas.SETTINGS)
        chains.start(first := first_states(tables, structure.grids, 2, random, None), chosen)
        chains.advance(sweeps, chosen)
        assert (chains.states() != first).any()
        for states, prefix in (chains.states(), ""), (chains.best_states(), "best_"):
            for state, counters in zip(states[:, : problem.n], chains.counters(), strict=True):
                kept = counters[prefix + "violation"], counters[prefix + "energy"]
                assert kept == pytest.approx(problem.score(state))
                assert not structure.is_kept[list(problem.violations(state))].any()


@settings(max_examples=20)
@given(seed=st.integers(0, 10**6), density=st.sampled_from([0.03, 0.5]), is_small=st.booleans())
def test_every_style_keeps_the_structure_and_knows_its_score(
    seed, density, is_small, kernel_device
):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tuning, "LARGEST_TABLE", 100 * is_small)
        check_bookkeeping(kernel_device, mixture(seed, density), sweeps=60)


@pytest.mark.slow
def test_the_kernel_has_no_races_or_overruns(under_oclgrind):
    code = """
        from research_lib.anneal.tests.test_moves import check_bookkeeping, mixture
        for density in 0.03, 0.5:
            check_bookkeeping(compute.get_device("opencl"), mixture(1, density), sweeps=9)
    """
    assert under_oclgrind(code) == ""


@pytest.mark.slow
def test_the_kernel_compiles_for_cuda(compile_for_cuda):
    assert compile_for_cuda(assemble(replicas.KERNEL, 1, {"LONGEST_SWEEP": 8}))


def test_the_answer_does_not_depend_on_how_sweeps_are_split_into_launches(opencl, monkeypatch):
    whole = anneal.solve(mixture(3), sweeps=1500, device=opencl)
    monkeypatch.setattr(tuning, "LONGEST_LAUNCH", 1e-9)
    one_by_one = anneal.solve(mixture(3), sweeps=1500, device=opencl)
    assert (whole.final_states == one_by_one.final_states).all()


@pytest.mark.parametrize("seed", range(4))
def test_a_permutation_is_found_in_any_order_and_scale(seed):
    random = np.random.default_rng(seed)
    grid = random.permutation(27)[:25].reshape(5, 5)
    scales, order = random.choice([1, -1, 3, 0.1], 10), random.permutation(10)
    rows = sums([*grid, *grid.T], 27).toarray()[order] * scales[:, None]
    problem = anneal.qubo(np.eye(27), constraints=LinearConstraint(rows, scales, scales))
    (found,) = find_structure(problem).grids
    assert {*map(frozenset, [*found, *found.T])} == {*map(frozenset, [*grid, *grid.T])}


@settings(max_examples=40)
@given(
    sizes=st.lists(st.sampled_from([1, 1, 2, -1, -2, 4, 3]), min_size=1, max_size=3),
    cost=st.integers(-2, 2),
    total=st.integers(0, 9),
)
def test_removing_slack_keeps_every_feasible_state_and_its_value(sizes, cost, total):
    n = 4 + len(sizes)
    matrix = np.diag([0] * 4 + [cost * size for size in sizes])
    matrix[:4, :4] = abs(whole_matrix(4, 0)) + 1
    rule = LinearConstraint([3, -1, 2, 5, *sizes], total, total)
    problem = anneal.qubo(matrix, constraints=rule)
    simpler, fill = remove_slack(problem)
    reached = {abs(np.array(sizes)) @ bits for bits in all_states(len(sizes))}
    assert (simpler is not problem) == (len(reached) == sum(map(abs, sizes)) + 1)

    def feasible(model, states):
        return {(*x[:4], model.value(x)) for x in states if not model.violations(x)}

    allowed = np.unique(all_states(n) * simpler.high, axis=0).astype(int)
    expected = feasible(problem, all_states(n))
    assert feasible(simpler, allowed) == feasible(problem, fill(allowed)) == expected


def solved_by_highs(problem):
    rows = problem.constraints
    rule = LinearConstraint(rows.matrix, rows.low, rows.high)
    options = {"integrality": 1, "bounds": Bounds(0, 1), "options": {"mip_rel_gap": 0}}
    return problem.sign * round(
        milp(problem.sign * problem.linear, constraints=rule, **options).fun
    )


def knapsacks(random):
    weights = random.integers(1, 1000, (3, 40))
    profits = weights.sum(axis=0) // 3 + random.integers(500, size=40)
    rule = LinearConstraint(weights, ub=weights.sum(axis=1) // 4)
    return anneal.qubo(np.diag(profits), sense="max", constraints=rule)


def roster(random):
    x = np.arange(6 * 7 * 2).reshape(6, 7, 2)  # nurse, day, shift
    rest = [[x[i, d, 1], x[i, d + 1, 0]] for i in range(6) for d in range(6)]
    rules = [
        LinearConstraint(sums(x.reshape(6, -1).T, x.size), 2, 2),
        LinearConstraint(sums([*x.reshape(-1, 2), *rest], x.size), ub=1),
        LinearConstraint(sums(x, x.size), 4, 5),
    ]
    return anneal.qubo(np.diag(random.integers(10, size=x.size)), constraints=rules)


def linear_assignment(random):
    x = np.arange(30 * 40).reshape(30, 40)
    rules = [LinearConstraint(sums(x, x.size), 1, 1), LinearConstraint(sums(x.T, x.size), ub=1)]
    return anneal.qubo(sparse.diags_array(random.random(x.size) // 0.001), constraints=rules)


@pytest.mark.parametrize("make", [knapsacks, roster, linear_assignment])
def test_it_reaches_the_optimum_that_highs_proves(make, opencl):
    problem = make(np.random.default_rng(5))
    optimum = solved_by_highs(problem)
    result = anneal.solve(problem, sweeps=200_000, target=optimum, device=opencl)
    assert (result.feasible, result.value, result.stop_reason) == (True, optimum, "target")


@pytest.mark.parametrize("as_objective", [False, True])
def test_it_finds_a_planted_colouring(as_objective, opencl):
    random, x = np.random.default_rng(0), np.arange(90 * 6).reshape(90, 6)
    edges = [e for e in itertools.combinations(range(90), 2) if (e[0] - e[1]) % 6]
    ends = random.permutation(edges)[:1000].T
    pairs = sums(np.column_stack([x[ends[0]].ravel(), x[ends[1]].ravel()]), x.size)
    rules = [LinearConstraint(sums(x, x.size), 1, 1), LinearConstraint(pairs, ub=1)]
    matrix = 2.5 * as_objective * sparse.triu(pairs.T @ pairs, 1)
    problem = anneal.qubo(matrix, offset=1, constraints=rules[: 2 - as_objective])
    result = anneal.solve(problem, sweeps=100_000, target=1, device=opencl)
    colours = result.state.reshape(x.shape).argmax(axis=1)
    assert (colours[ends[0]] != colours[ends[1]]).all()
    assert result.stop_reason == "target"
    assert result.method.startswith("conflicts first")


def test_conflicts_that_cannot_all_be_avoided_are_the_value(opencl):
    """Two colours for five nodes that are all joined: three and two leave four conflicts."""
    matrix = 3 * np.kron(np.triu(np.ones((5, 5)), 1), np.eye(2))
    rule = LinearConstraint(sums(np.arange(10).reshape(5, 2), 10), 1, 1)
    result = anneal.solve(anneal.qubo(matrix, constraints=rule), None, 12, 500, device=opencl)
    assert (result.feasible, result.value, result.stop_reason) == (True, 12, "target")


@pytest.mark.parametrize("sense", ["min", "max"])
def test_a_tour_written_out_in_bits_is_searched_as_one(sense, opencl):
    distance, x = abs(whole_matrix(8, 1)) * (1 - np.eye(8)), np.arange(64).reshape(8, 8)
    matrix = np.kron(distance, np.roll(np.eye(8), 1, axis=1))
    rule = LinearConstraint(sums([*x, *x.T], 64), 1, 1)
    problem = anneal.qubo(matrix, sense=sense, offset=7, constraints=rule)
    optimum = anneal.solve_exact(anneal.tsp(distance, sense=sense)).value + 7
    result = anneal.solve(problem, None, optimum, 500, device=opencl, initial=np.eye(8).ravel())
    assert (result.feasible, result.value, result.stop_reason) == (True, optimum, "target")
    assert "opt moves" in result.method
