"""Each method against brute force, and the race that shares the time between them."""

import itertools
import math
import signal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from research_lib import anneal
from research_lib.anneal import tuning
from research_lib.anneal.encoding.arrays import Encoding
from research_lib.anneal.methods.metropolis.kernel_chains import KernelChains
from research_lib.anneal.methods.metropolis.thresholds import SEARCHING
from research_lib.anneal.methods.portfolio.evolution import Niches
from research_lib.anneal.search import budget as budgets
from research_lib.anneal.search.best import BestSoFar
from research_lib.anneal.search.pool import BestStates
from research_lib.anneal.search.race import Entrant, Found, race

from .helpers import all_states, encodings, quadratic, random_graph, slow, spin_glass

OTHERS = ["evolution", "phases", "recombination", "tabu"]
SPARSE = anneal.maxcut(random_graph(400, 1200))
others = pytest.mark.parametrize("algorithm", OTHERS)


@others
@given(seed=st.integers(0, 10**6), n=st.integers(1, 9), sense=st.sampled_from(["min", "max"]))
def test_each_reaches_the_optimum_of_small_problems(opencl, algorithm, seed, n, sense):
    matrix, low = spin_glass(n, seed), -(seed % 2)
    problem = anneal.ising(None, matrix, sense=sense) if low else anneal.qubo(matrix, sense=sense)
    result = anneal.solve(problem, sweeps=100, seed=seed, device=opencl, algorithm=algorithm)
    assert result.value == pytest.approx(getattr(np, sense)(quadratic(matrix, all_states(n, low))))
    assert (result.algorithm, result.stop_reason, result.sweeps) == (algorithm, "sweeps", 100)


@others
def test_each_finds_a_planted_state_with_fields(opencl, algorithm):
    graph, random = abs(random_graph(400, 1200)), np.random.default_rng(0)
    planted = random.choice([-1, 1], 400)
    problem = anneal.ising(
        -planted * (random.random(400) < 0.5), -graph * planted * planted[:, None]
    )
    result = anneal.solve(problem, sweeps=200, device=opencl, algorithm=algorithm)
    assert result.value == problem.value(planted)


def test_the_phases_do_the_work_and_not_the_descent_after_them(opencl):
    short, long = (
        anneal.solve(SPARSE, sweeps=k, device=opencl, algorithm="phases") for k in (1, 500)
    )
    assert long.values.min() > short.value


@others
def test_a_run_of_sweeps_repeats_however_it_is_cut_into_launches(opencl, monkeypatch, algorithm):
    def solve(seed):
        return anneal.solve(SPARSE, sweeps=30, seed=seed, device=opencl, algorithm=algorithm)

    result = solve(1)
    monkeypatch.setattr(tuning, "TURN_SECONDS", 1e-5)
    monkeypatch.setattr(opencl, "compute_units", 3)
    assert np.array_equal(solve(1).states, result.states)
    assert not np.array_equal(solve(2).states, result.states)
    assert result.value == result.values.max() == result.history[-2, 1]


@pytest.mark.parametrize("algorithm", ["auto", "annealing", *OTHERS])
def test_the_start_and_the_replicas_are_kept(opencl, algorithm):
    good = anneal.solve(SPARSE, sweeps=2000, device=opencl)
    options = {"initial": good.state, "replicas": 3, "device": opencl, "algorithm": algorithm}
    result = anneal.solve(SPARSE, time_limit=0.01, **options)
    assert result.value >= good.value
    assert result.states.shape == result.final_states.shape == (3, 400)


@pytest.mark.parametrize("launch", [2, 7, 25])
@pytest.mark.parametrize("algorithm", ["auto", *OTHERS])
def test_ctrl_c_returns_the_best_so_far(opencl, monkeypatch, algorithm, launch):
    update, calls = BestSoFar.update, itertools.count(1)

    def update_then_interrupt(*arguments):
        if next(calls) == launch:
            signal.raise_signal(signal.SIGINT)
        return update(*arguments)

    monkeypatch.setattr(BestSoFar, "update", update_then_interrupt)
    monkeypatch.setattr(tuning, "TURN_SECONDS", 0.002)
    result = anneal.solve(SPARSE, time_limit=math.inf, device=opencl, algorithm=algorithm)
    assert result.stop_reason == "interrupted"
    assert result.value == SPARSE.value(result.state) == result.history[-2, 1]


def test_the_race_solves_a_penalty_model_that_annealing_cannot(opencl):
    from scipy.optimize import linear_sum_assignment

    costs, n = np.random.default_rng(0).integers(100, size=(12, 12)), 12
    rows = np.vstack([np.kron(np.eye(n), np.ones(n)), np.kron(np.ones(n), np.eye(n))])
    penalty = 10**5 * (rows.T @ rows - 4 * np.eye(n * n))
    problem = anneal.qubo(np.diag(costs.ravel()) + penalty, offset=2 * n * 10**5)
    optimum = costs[linear_sum_assignment(costs)].sum()
    result = anneal.solve(problem, time_limit=30, target=optimum, device=opencl)
    assert (result.value, result.algorithm) == (optimum, "tabu")
    assert "found by   tabu" in repr(result)


@pytest.mark.parametrize(
    "option", [{"schedule": 1}, {"tempering": True}, {"independent": True}], ids=str
)
def test_annealings_options_ask_for_annealing(opencl, option):
    with pytest.raises(ValueError, match=f"{next(iter(option))} is for annealing"):
        anneal.solve(SPARSE, algorithm="tabu", device=opencl, **option)
    result = anneal.solve(SPARSE, time_limit=0.01, device=opencl, **option)
    assert result.algorithm == ("tempering" if "tempering" in option else "annealing")


def test_constraints_choose_their_own_method():
    with pytest.raises(ValueError, match='algorithm must be "auto"'):
        anneal.solve(anneal.tsp(1 - np.eye(4)), algorithm="tabu")


@pytest.mark.parametrize(("dtype", "cost"), [(np.int8, 1), (np.int16, 9), slow(np.int32, 10**6)])
def test_each_variable_has_its_own_temperature(opencl, dtype, cost):
    scales = np.repeat(np.float32([0.25, 1, 6]), 400)[np.random.default_rng(0).permutation(1200)]
    bias, couplings = np.full(1200, cost, dtype), sparse.csr_array((1200, 1200), dtype=dtype)
    encoding = Encoding(couplings=couplings, bias=bias, stiffness=bias, largest=1, unit=1, noise=0)
    chains = KernelChains(encoding, opencl, rule=SEARCHING, scales=scales)
    chains.start(np.zeros((64, 1200), bool), seed=1)
    chains.run(np.full(60, 1.5 * cost, np.float32))
    for scale in 0.25, 1, 6:
        expected = 1 / (1 + math.exp(1 / (1.5 * scale)))
        assert chains.states(best=False)[:, scales == scale].mean() == pytest.approx(
            expected, abs=0.01
        )


def race_on_a_clock(monkeypatch, curves, limit=10.0):
    """Each curve gives the energy after a second of its own, and a launch takes 10 ms."""
    now = [0.0]
    monkeypatch.setattr(budgets, "perf_counter", lambda: now[0])

    def search(curve):
        def launches(pace):
            while True:
                now[0] += 0.01
                yield Found(np.array([round(curve(pace.spent + 0.01))]), None, ends_run=True)

        return launches

    budget = budgets.Budget(limit)
    budget.report, budget.timings["compile"] = lambda *_: False, 0
    entrants = [Entrant(str(k), search(curve), budget) for k, curve in enumerate(curves)]
    assert race(entrants, lambda *_: None, lambda: None, budget) == "time_limit"
    assert now[0] == pytest.approx(limit, abs=0.011)
    return [entrant.pace.spent / limit for entrant in entrants]


def test_the_time_goes_to_whichever_is_ahead(monkeypatch):
    slow, fast, close = race_on_a_clock(
        monkeypatch, [lambda t, k=k: 1e6 / (k * t) for k in (1, 30, 25)]
    )
    assert 0.005 < slow < 0.03 < close < 0.3 < 0.65 < fast


def test_one_that_overtakes_gets_the_time(monkeypatch):
    stuck, gaining = race_on_a_clock(monkeypatch, [lambda t: 1000, lambda t: 100 / t])
    assert gaining > 0.7 > stuck


def test_an_entrant_with_no_room_leaves_the_others_to_go_on(opencl, monkeypatch):
    from research_lib.anneal.methods.portfolio import method

    def no_room(shared, pace):
        tried.append(True)
        raise MemoryError("no room")
        yield

    tried = []
    monkeypatch.setitem(method.SEARCHES, "recombination", no_room)
    monkeypatch.setattr(tuning, "RACE_OPENS", -1)
    assert anneal.solve(SPARSE, time_limit=0.05, device=opencl).stop_reason == "time_limit"
    assert tried
    with pytest.raises(MemoryError, match="no room"):
        anneal.solve(SPARSE, device=opencl, algorithm="recombination")


def test_each_component_comes_from_the_state_that_has_it_best():
    problem = anneal.maxcut({(0, 1): 1, (2, 3): 2, (4, 5): 4})
    encoding = next(encodings(problem, dense=False))

    def found(*states):
        states = np.array(states, bool)
        return Found(-problem.value(states).astype(int), lambda: states, ends_run=True)

    pool = BestStates(encoding, "first", found([0, 0, 0, 0, 0, 1]))
    pool.states()
    pool.offer("second", 2, found([1, 0, 0, 0, 0, 0], [0, 0, 0, 1, 1, 1]))
    assert (pool.energies.tolist(), problem.value(pool.states()[0]), pool.finder) == (
        [-7],
        7,
        "second",
    )


def test_a_valley_holds_one_member_of_a_population():
    states = np.random.default_rng(0).random((tuning.NICHES, 400)) < 0.5
    niches = Niches(400, is_mirrored=True)
    niches.take(np.arange(tuning.NICHES), states)
    near = np.array([~states[0] ^ (np.arange(400) == k) for k in range(10)])
    niches.take(-1 - np.arange(10), near)
    assert niches._energies.tolist() == [-10, *range(1, tuning.NICHES)]


@pytest.mark.slow
def test_no_overrun(under_oclgrind):
    complaints = under_oclgrind("""
        from research_lib import anneal
        from research_lib.anneal.tests.helpers import random_graph, spin_glass
        device = compute.get_device("opencl")
        device.is_gpu, device.compute_units = False, 2
        cut, dense = anneal.maxcut(random_graph(40, 50)), anneal.qubo(spin_glass(9))
        for problem, algorithm in (cut, "phases"), (cut, "tabu"), (dense, "tabu"):
            anneal.solve(problem, sweeps=20, replicas=2, device=device, algorithm=algorithm)
    """)
    assert complaints == ""


@others
def test_a_run_that_is_out_of_time_still_ends_with_good_states(opencl, algorithm):
    result = anneal.solve(SPARSE, 1e-4, sweeps=10**9, device=opencl, algorithm=algorithm)
    random = SPARSE.value(np.random.default_rng(0).integers(2, size=(1000, SPARSE.n)))
    assert (result.stop_reason, result.value > random.max() + 50) == ("time_limit", True)
