"""`qubo(..., constraints=...)`, and what every constrained search promises."""

import itertools
import math
import pickle
import signal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import LinearConstraint

from research_lib import anneal
from research_lib.anneal.search.feasible import BestFeasible
from research_lib.anneal.transforms.gaps import narrow_gaps
from research_lib.anneal.transforms.structure import find_structure

from .helpers import all_states, quadratic, whole_matrix

N = 9


def equalities(random):
    rows = random.integers(-3, 6, (2, N))
    sums = rows @ random.integers(2, size=N)
    return rows, sums, sums


def ranges(random):
    rows = random.integers(-9, 10, (3, N))
    sums = rows @ random.integers(2, size=N)
    return rows, sums - random.choice([1, 4, np.inf], 3), sums + random.choice([0, 3, np.inf], 3)


def one_hot_groups(random):
    groups = random.permutation(N) % 4  # the last group is left free
    return groups == np.arange(3)[:, None], random.integers(2, size=3), np.ones(3)


def cardinality(random):
    count = random.integers(N - 1)
    return [random.permutation(N) > 0], [count], [count]


def permutation(random):
    rows = np.vstack([np.kron(np.eye(3), np.ones(3)), np.kron(np.ones(3), np.eye(3))])
    return rows[:, random.permutation(N)], np.ones(6), np.ones(6)


def conflicts(random):
    return [random.permutation(N) < 2 for _ in range(8)], np.full(8, -np.inf), np.ones(8)


def slack_bits(random):
    capacity = [random.integers(5, 20)]
    return [[*random.integers(1, 9, N - 3), 1, 2, 4]], capacity, capacity


def impossible(random):
    return [2 * random.integers(1, 5, N)], [7], [7]


SHAPES = [equalities, ranges, one_hot_groups, cardinality, permutation, conflicts, slack_bits]
shapes = st.lists(st.sampled_from([*SHAPES, impossible]), min_size=1, max_size=3)
models = st.tuples(st.integers(0, 10**6), shapes, st.sampled_from(["min", "max"]), st.booleans())


def check_against_brute_force(solver, seed, shapes, sense, in_tenths):
    """The brute force works in whole numbers, even when the solver is given tenths of them."""
    random, matrix, unit = np.random.default_rng(seed), whole_matrix(N, seed), 1 + 9 * in_tenths
    if slack_bits in shapes:
        matrix[-3:] = matrix[:, -3:] = 0
    parts = [[np.array(part, float) for part in shape(random)] for shape in shapes]
    rules = [LinearConstraint(*(numbers / unit for numbers in part)) for part in parts]
    result = solver(anneal.qubo(matrix, sense=sense, offset=3, constraints=rules))

    rows, low, high = map(np.concatenate, zip(*parts, strict=True))
    states = np.vstack([all_states(N), result.state])
    excess = np.maximum(low - states @ rows.T, states @ rows.T - high).clip(0)
    violations, values = excess.sum(axis=1), quadratic(matrix, states) + 3
    assert result.value == values[-1]
    assert result.violations == pytest.approx({k: e / unit for k, e in enumerate(excess[-1]) if e})
    assert result.feasible == (violations.min() == 0)
    # Moves keep the structure that was found, so the least is sought among the states that do.
    is_kept = find_structure(result.problem).is_kept & (
        "opencl" in result.device or "cuda" in result.device
    )
    assert violations[-1] <= violations[:-1][~excess[:-1, is_kept].any(axis=1)].min()
    if result.feasible:
        assert result.value == getattr(np, sense)(values[violations == 0])


@given(model=models)
def test_solve_exact_agrees_with_brute_force(model):
    check_against_brute_force(anneal.solve_exact, *model)


@settings(max_examples=25)
@given(model=models)
def test_small_models_agree_with_brute_force(device, model):
    sweeps = 150 if str(device).startswith("numpy") else 1000
    check_against_brute_force(lambda p: anneal.solve(p, sweeps=sweeps, device=device), *model)


@pytest.mark.slow
@settings(max_examples=100)
@given(model=models)
def test_many_small_models_agree_with_brute_force(device, model):
    check_against_brute_force(lambda p: anneal.solve(p, sweeps=1000, device=device), *model)


@pytest.mark.parametrize("sense", ["min", "max"])
@pytest.mark.parametrize("n", [1, 2, 3, 7])
def test_permutations_in_numpy_agree_with_brute_force(n, sense):
    flow, distance = whole_matrix(n, 1), whole_matrix(n, 2) * (1 - np.eye(n))
    orders = np.array(list(itertools.permutations(range(n))))
    pairs = itertools.product(range(n), repeat=2)
    costs = sum(flow[i, j] * distance[orders[:, i], orders[:, j]] for i, j in pairs)
    lengths = sum(distance[orders[:, i - 1], orders[:, i]] for i in range(n))
    for problem, values in [
        (anneal.qap(flow, distance, sense=sense), costs),
        (anneal.tsp(distance, sense=sense), lengths),
    ]:
        for result in (
            anneal.solve_exact(problem),
            anneal.solve(problem, sweeps=100, device="numpy"),
        ):
            assert result.value == getattr(np, sense)(values)
            assert result.value == values[orders.tolist().index(result.state.tolist())]


def test_solve_exact_goes_through_every_block():
    wanted = np.arange(17) % 3 > 0
    only = LinearConstraint(2 ** np.arange(17), *[wanted @ 2 ** np.arange(17)] * 2)
    result = anneal.solve_exact(anneal.qubo(np.eye(17), constraints=only))
    assert (result.state.tolist(), result.method) == (wanted.tolist(), "all 131,072 states")


def test_solve_exact_refuses_too_many_states():
    bits = anneal.qubo(np.eye(23), constraints=LinearConstraint(np.ones(23), ub=3))
    for problem in bits, anneal.qap(np.eye(11), np.eye(11)), anneal.tsp(np.eye(12)):
        with pytest.raises(ValueError, match="at most 4,194,304 states"):
            anneal.solve_exact(problem)


@pytest.mark.parametrize(("low", "violations"), [(0, {}), (1, {0: 1})])
def test_no_variables(low, violations):
    rule = LinearConstraint(np.zeros((1, 0)), low)
    problem = anneal.qubo(np.zeros((0, 0)), offset=2, constraints=rule)
    for result in anneal.solve(problem), anneal.solve_exact(problem):
        assert (result.value, result.violations, result.feasible) == (2, violations, not low)


@pytest.mark.parametrize(
    ("row", "limit", "state", "excess"),
    [
        ([0.1, 0.2, 0], 0.3, [1, 1, 0], 0),
        ([0.1, 0.2, -0.3], 0, [1, 1, 1], 0),
        ([29, 0, 0], 0.29 * 100, [1, 0, 0], 0),
        ([0.1, 0.2, 1e-12], 0.3, [1, 1, 1], 1e-12),
        ([1e-20, 2e-20, 0], 2e-20, [1, 1, 0], 1e-20),
        ([0.5, -1e15, 0], 0, [1, 0, 0], 0.5),
        ([10**15, 1, 0], 10**15, [1, 1, 0], 1),
        ([2**60, 1, -(2**60)], 0, [1, 1, 1], 1),
    ],
)
def test_only_rounding_is_forgiven(row, limit, state, excess):
    problem = anneal.qubo(np.eye(3), constraints=LinearConstraint(row, ub=limit))
    assert problem.violations(state) == pytest.approx({0: excess} if excess else {}, 1e-3, 0)
    pinned = [LinearConstraint(row, ub=limit), LinearConstraint(np.eye(3), state, state)]
    assert anneal.solve_exact(anneal.qubo(np.eye(3), constraints=pinned)).feasible == (not excess)


def test_rows_are_numbered_through_a_list_and_copied():
    dense, compressed = np.ones((2, 3)), sparse.csr_array([[0.0, 2, 2]])
    rules = [LinearConstraint(dense, [0, 0], [3, 1]), LinearConstraint(compressed, 5)]
    problem = anneal.qubo(np.eye(3), constraints=rules)
    dense[:], compressed.data[:] = 0, 9
    assert problem.violations([1, 1, 1]) == {1: 2, 2: 1}
    assert not anneal.qubo(np.eye(3), constraints=[]).is_constrained


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        (np.ones((1, 2)), "must be a scipy.optimize.LinearConstraint"),
        ((np.ones((1, 2)), 0, 1), "must be a scipy.optimize.LinearConstraint"),
        (LinearConstraint([1, 1, 1], ub=1), "3 columns, and Q has 2 variables"),
        (LinearConstraint([[1, 1], [1, np.nan]], ub=1), "constraint 1 holds nan"),
        (LinearConstraint([1, 1], 2, 1), "no number is between 2 and 1, as constraint 0 asks"),
        (LinearConstraint([1, 1], ub=np.nan), "no number is between -inf and nan"),
    ],
)
def test_bad_constraints_are_named(constraints, message):
    with pytest.raises(ValueError, match=message):
        anneal.qubo(np.eye(2), constraints=constraints)


WEIGHTS = np.random.default_rng(0).integers(1, 30, (2, 40))
PROFITS = abs(whole_matrix(40))
KNAPSACK = anneal.qubo(PROFITS, sense="max", constraints=LinearConstraint(WEIGHTS, 20, 150))
IMPOSSIBLE = anneal.qubo(np.eye(3), constraints=LinearConstraint(np.ones((2, 3)), [0, 5], 9))


def test_targets_are_met_by_feasible_states_alone(device):
    everything = np.ones(40, int)
    reached = anneal.solve(KNAPSACK, sweeps=10**6, target=3000, initial=everything, device=device)
    assert (reached.stop_reason, reached.feasible) == ("target", True)
    assert reached.value >= 3000
    missed = anneal.solve(IMPOSSIBLE, sweeps=20, target=100, device=device)
    assert (missed.stop_reason, missed.feasible, missed.sweeps) == ("sweeps", False, 20)


def test_a_target_forgives_rounding_alone(device):
    tenths, all_three = np.diag([0.1, 0.2, -0.3]), LinearConstraint(np.ones(3), 3)
    for problem in anneal.qubo(tenths, constraints=all_three), anneal.qap(tenths, np.ones((3, 3))):
        assert anneal.solve(problem, sweeps=50, target=0, device=device).stop_reason == "target"
        assert anneal.solve(problem, sweeps=5, target=-1e-9, device=device).stop_reason == "sweeps"
    whole = anneal.qubo(np.diag([1, 2, 3]), offset=1e13, constraints=LinearConstraint([1] * 3, 1))
    result = anneal.solve(whole, sweeps=50, target=1e13 + 1, initial=[1, 1, 1], device=device)
    assert (result.value, result.stop_reason) == (1e13 + 1, "target")


@pytest.mark.parametrize("as_matrix", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("sense", "sign"), [("min", 1), ("max", -1)])
def test_a_huge_cost_hides_no_small_one(kernel_device, as_matrix, sense, sign):
    random, states = np.random.default_rng(0), all_states(12)
    matrix = np.where(random.random((12, 12)) < 0.1, 1e30, random.integers(1, 99, (12, 12)))
    four = LinearConstraint(np.ones(12), 4, 4)
    problem = anneal.qubo(as_matrix(sign * matrix), sense=sense, constraints=four)
    result = anneal.solve(problem, sweeps=300, replicas=8, device=kernel_device)
    assert set(sign * result.values) == {quadratic(matrix, states[states.sum(axis=1) == 4]).min()}


def test_large_numbers_keep_their_small_differences():
    close = np.array([0, 1, 1e12, 1e12 + 1, -1e12 - 3])
    assert np.array_equal(narrow_gaps(close), close)
    small, huge, twice = narrow_gaps(np.array([3, 1e30, -2e30]))
    assert (small, twice) == (3, -2 * huge)
    assert 1e7 < huge < 1e10


def test_a_search_that_is_cut_short_falls_back_on_choosing_nothing(device):
    n = 1000
    problem = anneal.qubo(-sparse.eye_array(n), constraints=LinearConstraint(np.arange(n), ub=9))
    assert anneal.solve(problem, time_limit=1e-9, initial=np.ones(n), device=device).feasible


def test_many_huge_rows_are_each_checked_exactly():
    rows = [[2**60, 1, -(2**60)], [1, 1, 1], [2**70, -3, -(2**70)], [2**70, 0, 0]]
    rules = LinearConstraint(np.array(rows, float), [-np.inf, 0, -1, 0], [0, 2, np.inf, 2.0**70])
    assert anneal.qubo(np.eye(3), constraints=rules).violations([1, 1, 1]) == {0: 1, 1: 1, 2: 2}


def test_a_seed_repeats(device):
    first, again, other = (
        anneal.solve(KNAPSACK, sweeps=20, seed=seed, schedule=1e4, replicas=6, device=device)
        for seed in (1, 1, 2)
    )
    assert np.array_equal(first.states, again.states)
    assert np.array_equal(first.final_states, again.final_states)
    assert not np.array_equal(first.final_states, other.final_states)
    assert first.states.shape == (6, 40)


def test_the_result_is_never_worse_than_the_start(device):
    good = anneal.solve(KNAPSACK, sweeps=100, device=device)
    for initial in good.state, good.assignment, good.states:
        result = anneal.solve(KNAPSACK, sweeps=2, schedule=1e9, initial=initial, device=device)
        assert result.feasible
        assert result.value >= good.value
    result = anneal.solve(KNAPSACK, initial=good.state, target=good.value, device=device)
    assert (result.stop_reason, result.sweeps) == ("target", 0)


def test_a_feasible_start_beats_a_more_valuable_infeasible_one(device):
    starts = [np.ones(40, int), np.arange(40) < 3]
    result = anneal.solve(KNAPSACK, sweeps=1, initial=starts, device=device)
    assert result.feasible
    assert KNAPSACK.value(starts[1]) <= result.value < PROFITS.sum()
    with pytest.raises(ValueError, match="initial: variable 0 is 0 or 1, not 2"):
        anneal.solve(KNAPSACK, initial=np.full(40, 2), device=device)


def test_history_and_progress_follow_feasible_values(device, capsys):
    result = anneal.solve(KNAPSACK, sweeps=60, initial=[1] * 40, progress=True, device=device)
    seconds, values = result.history.T
    assert (np.diff(seconds) >= 0).all()
    assert (np.diff(values) >= 0).all()
    assert values[0] < values[-1] == result.value
    assert f"best {result.value:.10g}" in capsys.readouterr().err
    anneal.solve(IMPOSSIBLE, sweeps=20, progress=True, device=device)
    assert "none feasible, off by 2" in capsys.readouterr().err


def test_a_time_limit_ends_the_search(device):
    result = anneal.solve(KNAPSACK, time_limit=0.02, device=device)
    assert result.stop_reason == "time_limit"
    assert result.value == quadratic(PROFITS, result.state[None])[0]


def test_ctrl_c_returns_the_best_so_far(device, monkeypatch):
    update, calls = BestFeasible.update, itertools.count(1)

    def update_then_interrupt(*arguments):
        if next(calls) == 40:
            signal.raise_signal(signal.SIGINT)
        return update(*arguments)

    monkeypatch.setattr(BestFeasible, "update", update_then_interrupt)
    result = anneal.solve(KNAPSACK, sweeps=10**9, time_limit=math.inf, device=device)
    assert (result.stop_reason, result.feasible) == ("interrupted", True)
    assert result.value == quadratic(PROFITS, result.state[None])[0] > 2000


def test_a_result_says_whether_it_is_feasible():
    assert "feasible   yes" in repr(anneal.solve(KNAPSACK, sweeps=20, device="numpy"))
    searched = anneal.solve(IMPOSSIBLE, sweeps=20, device="numpy")
    assert "no feasible state was found" in repr(searched)
    assert "1 constraint: 1 by 2" in repr(searched)
    assert "no feasible state was found" in searched._repr_html_()
    assert "none is feasible" in repr(anneal.solve_exact(IMPOSSIBLE))
    assert "optimal" not in repr(anneal.solve_exact(IMPOSSIBLE))
    plain = anneal.solve_exact(anneal.qubo(np.eye(2)))
    assert (plain.feasible, plain.violations, "feasible" in repr(plain)) == (True, {}, False)


def test_problems_and_results_can_be_pickled(device):
    result = anneal.solve(pickle.loads(pickle.dumps(IMPOSSIBLE)), sweeps=20, device=device)
    copy = pickle.loads(pickle.dumps(result))
    assert (copy.value, copy.feasible, copy.violations) == (3, False, {1: 2})


def test_methods_without_constraints_refuse_them():
    with pytest.raises(ValueError, match="tempering takes no constraints"):
        anneal.solve(KNAPSACK, tempering=True)
    with pytest.raises(ValueError, match="simulate takes no constraints"):
        anneal.simulate(KNAPSACK, (1, 1))


@pytest.mark.slow
def test_solve_tiled_refuses_constraints(run_ranks):
    code = """
        from research_lib import anneal
        anneal.solve_tiled(anneal.tsp([[0, 1], [1, 0]]), comm=comm)
        """
    assert "solve_tiled takes no constraints" in run_ranks(code, ranks=1, check=False).stderr
