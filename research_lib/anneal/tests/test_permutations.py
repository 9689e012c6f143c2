"""Tours and quadratic assignments, against brute force and published values."""

import csv
import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, stats
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from research_lib import anneal, compute
from research_lib.anneal.methods.permutation.assignment import AssignmentSearch
from research_lib.anneal.methods.permutation.tour import TourSearch
from research_lib.anneal.model.permutations import Assignment, Tour
from research_lib.anneal.search.budget import Budget
from research_lib.anneal.search.start import Start
from research_lib.anneal.transforms.factors import as_permutation_problem

pytestmark = pytest.mark.usefixtures("opencl")

ENTRIES = {
    "whole": lambda random, n: random.integers(0, 100, (n, n)),
    "signed": lambda random, n: random.normal(size=(n, n)),
    "tiny": lambda random, n: random.random((n, n)) * 1e-60,
    "vast": lambda random, n: random.random((n, n)) * 1e60,
    "ties": lambda random, n: random.integers(0, 2, (n, n)),
    "zeros": lambda random, n: np.zeros((n, n)),
    "forbidden": lambda random, n: np.where(
        random.random((n, n)) < 0.1, 1e30, random.random((n, n))
    ),
}
small = {
    "n": st.integers(1, 7),
    "entries": st.sampled_from(sorted(ENTRIES)),
    "symmetric": st.booleans(),
    "sense": st.sampled_from(["min", "max"]),
    "seed": st.integers(0, 999),
}
each_kind = pytest.mark.parametrize("kind", ["tsp", "atsp", "qap"])


def matrix(random, n, entries="whole", symmetric=False):
    values = ENTRIES[entries](random, n)
    return values + values.T if symmetric else values


def make(kind, n, seed=0):
    random = np.random.default_rng(seed)
    if kind == "qap":
        return anneal.qap(matrix(random, n), matrix(random, n))
    return anneal.tsp(matrix(random, n, "signed", kind == "tsp"))


def all_orders(n):
    return np.array(list(itertools.permutations(range(n))))


def assignment_values(flow, distance, orders):
    return (flow * distance[orders[:, :, None], orders[:, None, :]]).sum(axis=(1, 2))


def assert_optimal(problem, values, seed):
    best = values.min() if problem.sense == "min" else values.max()
    result = anneal.solve(problem, sweeps=100, seed=seed, device="opencl")
    assert result.value == pytest.approx(best, rel=1e-9, abs=0)
    assert (np.sort(np.vstack([result.states, result.final_states])) == range(problem.n)).all()


@settings(max_examples=40)
@given(**small)
def test_small_tours_are_optimal(n, entries, symmetric, sense, seed):
    distance = matrix(np.random.default_rng(seed), n, entries, symmetric) * (1 - np.eye(n))
    orders = all_orders(n)
    lengths = distance[orders, np.roll(orders, -1, axis=1)].sum(axis=1)
    assert_optimal(anneal.tsp(distance, sense=sense), lengths, seed)


@settings(max_examples=40)
@given(**small)
def test_small_assignments_are_optimal(n, entries, symmetric, sense, seed):
    random = np.random.default_rng(seed)
    flow = matrix(random, n, "signed") * (random.random((n, n)) < 0.5)
    distance = matrix(random, n, entries, symmetric)
    if entries == "forbidden":  # negative flows would seek these entries out
        flow = abs(flow) * (1 if sense == "min" else -1)
    values = assignment_values(flow, distance, all_orders(n))
    assert_optimal(anneal.qap(flow, distance, sense=sense), values, seed)


@pytest.mark.parametrize("copies", [1, 15])
def test_a_grid_of_cities_is_toured_in_unit_steps(copies):
    side = 16 if copies == 1 else 4
    points = np.random.default_rng(0).permutation(list(np.ndindex(side, side)) * copies)
    problem = anneal.tsp(cdist(points, points))
    assert anneal.solve(problem, sweeps=2000, target=side**2, device="opencl").value == side**2


@pytest.mark.parametrize("symmetric", [False, True])
def test_a_planted_tour_is_found_among_forbidden_edges(symmetric):
    random, n = np.random.default_rng(1), 60
    distance = np.where(random.random((n, n)) < 0.05, 2.0, 1e30)
    order = random.permutation(n)
    distance[order, np.roll(order, -1)] = 1
    problem = anneal.tsp(np.minimum(distance, distance.T) if symmetric else distance)
    assert anneal.solve(problem, sweeps=2000, target=n, device="opencl").value == n


def test_a_planted_assignment_is_found():
    """By Cauchy and Schwarz, a matrix agrees best with itself."""
    random = np.random.default_rng(2)
    flow, order = matrix(random, 20), random.permutation(20)
    problem = anneal.qap(flow[np.ix_(order, order)], flow, sense="max")
    result = anneal.solve(problem, sweeps=20_000, target=(flow**2).sum(), device="opencl")
    assert result.state.tolist() == order.tolist()


def search_in_launches(device, problem, launches, replicas=2, given=None, temperature=None):
    kind = TourSearch if isinstance(problem, Tour) else AssignmentSearch
    method = kind(problem, device, Start(5, replicas, given), Budget())
    method.begin_cycle()
    for sweeps in launches:
        method.advance(0.5, sweeps, temperature)
    return method


@each_kind
def test_launches_can_be_cut_anywhere(kernel_device, kind):
    problem = make(kind, 40)
    whole, cut = (search_in_launches(kernel_device, problem, c) for c in ([60], [1, 2, 40, 17]))
    assert (whole.states() == cut.states()).all()
    assert (whole.best_states() == cut.best_states()).all()
    assert whole.best_scores()[:, 1].tolist() == problem.value(whole.best_states()).tolist()


@each_kind
def test_a_search_goes_on_from_a_warm_start(opencl, kind):
    problem = make(kind, 80 if kind == "qap" else 300)
    good = search_in_launches(opencl, problem, [300], replicas=1).best_states()[0]
    spoilt = good.copy()
    spoilt[[3, 50]] = good[[50, 3]]
    warm, cold = (
        search_in_launches(opencl, problem, [6 if kind == "qap" else 2], given=start).best_scores()
        for start in (spoilt, None)
    )
    assert warm[:, 1].max() < min(cold[:, 1].min(), problem.value(spoilt))


def test_an_assignment_at_the_users_temperature_follows_boltzmann(opencl):
    problem, orders, temperature = make("qap", 4), all_orders(4), 3000
    states = search_in_launches(opencl, problem, [5], 3000, temperature=temperature).states()
    counts = (states[:, None] == orders).all(axis=2).sum(axis=0)
    values = assignment_values(problem.flow, problem.distance, orders)

    def fit(temperature):
        weights = np.exp((values.min() - values) / temperature)
        return stats.chisquare(counts, counts.sum() * weights / weights.sum()).pvalue

    assert fit(temperature) > 1e-3 > max(fit(0.7 * temperature), fit(1.4 * temperature))


def test_a_hot_tour_wanders_and_a_cold_one_stays_at_its_best():
    problem = make("atsp", 100)
    hot, cold = (anneal.solve(problem, sweeps=60, schedule=t, device="opencl") for t in (99, 1e-12))
    assert (problem.value(hot.final_states) > problem.value(hot.states)).any()
    assert problem.value(cold.final_states) == pytest.approx(problem.value(cold.states))


def exercise_kernels():
    for kind, n in itertools.product(["tsp", "atsp", "qap"], [1, 2, 3, 4, 13]):
        sweeps = 40 if (kind, n) == ("qap", 4) else 3
        search_in_launches(compute.get_device("opencl"), make(kind, n), [1, sweeps]).best_scores()


@pytest.mark.slow
def test_no_race_and_no_overrun(under_oclgrind):
    assert under_oclgrind(f"from {__name__} import exercise_kernels; exercise_kernels()") == ""


@pytest.mark.slow
def test_published_values_are_approached_and_never_passed(public_data):
    with (public_data / "constrained/index.csv").open() as table:
        rows = [row for row in csv.DictReader(table) if row["family"] in ("qap", "tsp", "atsp")]
    assert len(rows) > 15
    for row in rows:
        problem, best = (
            anneal.read(public_data / "constrained" / row["file"]),
            int(row["best_known"]),
        )
        sweeps = 150_000 if row["family"] == "qap" else 1500
        value = anneal.solve(problem, sweeps=sweeps, target=best, device="opencl").value
        assert 1 <= value / best <= 1.01, (row["file"], value)


def write_out(flow, distance, costs, random):
    """An assignment as bits in a shuffled grid, with terms inside its rows that never count."""
    m = len(flow)
    inside = np.kron(np.eye(m), 1 - np.eye(m))
    couplings = np.kron(flow * (1 - np.eye(m)), distance * (1 - np.eye(m))) + 7 * inside
    cells = random.permutation(m * m)
    return costs.ravel()[cells], couplings[np.ix_(cells, cells)], np.argsort(cells).reshape(m, m)


def assert_same_values(linear, couplings, grid):
    problem, to_bits, from_bits = as_permutation_problem(linear, sparse.csr_array(couplings), grid)
    orders = all_orders(problem.n)
    bits = to_bits(orders)
    assert (bits[:, grid].sum(axis=1) == 1).all()
    assert (bits[:, grid].sum(axis=2) == 1).all()
    assert (to_bits(from_bits(bits)) == bits).all()
    assert len(np.unique(bits, axis=0)) == len(all_orders(len(grid)))
    expected = bits @ linear + ((bits @ couplings) * bits).sum(axis=1)
    assert problem.value(orders) == pytest.approx(expected, rel=1e-10, abs=1e-10)
    return problem


@settings(max_examples=40)
@given(
    st.integers(1, 5), st.booleans(), st.sampled_from(["whole", "signed", "ties"]), small["seed"]
)
def test_an_assignment_is_recognised_in_bits(m, symmetric, entries, seed):
    random = np.random.default_rng(seed)
    flow, distance = matrix(random, m, entries), matrix(random, m, entries, symmetric)
    linear, couplings, grid = write_out(flow, distance, matrix(random, m), random)
    assert_same_values(linear, np.triu(couplings + couplings.T) if seed % 2 else couplings, grid)


@settings(max_examples=40)
@given(st.integers(4, 6), st.booleans(), st.booleans(), small["seed"])
def test_a_tour_is_recognised_in_bits(m, symmetric, by_columns, seed):
    random = np.random.default_rng(seed)
    order, links = random.permutation(m), np.zeros((m, m))
    links[order, np.roll(order, -1)] = 1
    costs = np.add.outer(*random.integers(-9, 9, (2, m))).astype(float)
    linear, couplings, grid = write_out(
        links, matrix(random, m, "signed", symmetric), costs, random
    )
    assert isinstance(assert_same_values(linear, couplings, grid.T if by_columns else grid), Tour)
    linear[0] += 1
    assert isinstance(assert_same_values(linear, couplings, grid), Assignment)


@settings(max_examples=20)
@given(st.integers(4, 5), st.booleans(), st.booleans(), small["seed"])
def test_a_tour_whose_first_city_is_left_out_is_recognised(m, symmetric, by_columns, seed):
    random = np.random.default_rng(seed)
    order, links = random.permutation(m), np.zeros((m, m))
    links[order[:-1], order[1:]] = 1
    costs = np.add.outer(*random.integers(-9, 9, (2, m))).astype(float)
    costs[order[[0, -1]]] += random.integers(99, size=(2, m))
    linear, couplings, grid = write_out(
        links, matrix(random, m, "signed", symmetric), costs, random
    )
    problem = assert_same_values(linear, couplings, grid.T if by_columns else grid)
    assert (problem.kind, problem.n) == ("tsp", m + 1)
    linear[grid[order[1], 0]] += 1
    assert isinstance(assert_same_values(linear, couplings, grid), Assignment)


@pytest.mark.parametrize("change", ["one more", "one missing", "two missing"])
def test_an_objective_that_is_nearly_a_product_is_refused(change):
    random = np.random.default_rng(0)
    flow, distance = (1000 + matrix(random, 5, symmetric=True) for _ in range(2))
    linear, couplings, grid = write_out(flow, distance, np.zeros((5, 5)), random)
    couplings = couplings + couplings.T
    changed = [(grid[0, 0], grid[1, 1]), (grid[0, 1], grid[1, 0])]
    for a, b in changed[: 1 + (change == "two missing")]:
        couplings[a, b] = couplings[b, a] = couplings[a, b] + 1 if change == "one more" else 0
    assert as_permutation_problem(linear, couplings, grid) is None


def test_linear_costs_alone_are_a_linear_assignment(device):
    costs, grid = matrix(np.random.default_rng(0), 9, "signed"), np.arange(81).reshape(9, 9)
    problem, _, _ = as_permutation_problem(costs.ravel(), np.zeros((81, 81)), grid)
    result = anneal.solve(problem, sweeps=200, device=device)
    assert result.state.tolist() == linear_sum_assignment(costs)[1].tolist()
