"""`compare`, with solvers whose times and answers are known, and with real ones."""

import math
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import optimize, stats

from research_lib import anneal
from research_lib.anneal.comparing import solvers

from .helpers import random_graph, spin_glass

COUNT = anneal.qubo(-np.eye(4))  # a state's value is minus its ones


@pytest.fixture(autouse=True)
def with_pandas(need_module):
    need_module("pandas")


@pytest.fixture
def clock(monkeypatch):
    """Only solvers move it."""
    now = SimpleNamespace(seconds=0.0)
    monkeypatch.setattr(solvers, "perf_counter", lambda: now.seconds)
    return now


def scripted(clock, outcomes):
    """For each seed, how long it takes and how many ones it returns."""

    def solve(problem, seed):
        seconds, ones = outcomes(seed)
        clock.seconds += seconds
        return np.arange(4) < ones

    return solve


def test_the_table_has_the_textbooks_figures(clock):
    entrants = {
        "sometimes": scripted(clock, lambda seed: (0.5, 4 if seed < 3 else 3)),
        "always": scripted(clock, lambda seed: (0.01 * (seed + 1), 4)),
        "late": scripted(clock, lambda seed: (2, 4)),
    }
    table = anneal.compare(entrants, {"count": COUNT})
    sometimes, always, late = (row for _, row in table.loc["count"].iterrows())
    low, high = stats.beta.ppf([0.025, 0.975], [3, 4], [8, 7])
    assert (sometimes.success_rate, sometimes.target, sometimes.median_gap) == (0.3, -4, 0.25)
    assert [sometimes.success_low, sometimes.success_high] == pytest.approx([low, high])
    times = [0.5 * math.log(0.01) / math.log(1 - p) for p in (high, 0.3, low)]
    assert [sometimes.tts99_low, sometimes.tts99, sometimes.tts99_high] == pytest.approx(times)
    assert [always.tts99, always.median_seconds] == pytest.approx([0.1, 0.055])
    assert always.tts99_low < always.tts99 < always.tts99_high < 0.5
    assert (late.success_rate, late.tts99, math.isnan(late.best)) == (0, math.inf, True)
    assert 1 < late.tts99_low < math.inf


@pytest.mark.parametrize("mean", [0.05, 0.5, 4])
def test_the_interval_holds_the_true_time_of_a_solver_with_no_memory(clock, mean):
    random = np.random.default_rng(0)

    def outcome(seed):
        seconds = random.exponential(mean)
        return (seconds, 4) if seconds < 1 else (1, 0)

    table = anneal.compare({"s": scripted(clock, outcome)}, [COUNT] * 60, seeds=12, targets=-4)
    truth = mean * math.log(100)
    assert ((table.tts99_low <= truth) & (truth <= table.tts99_high)).mean() >= 0.88


def test_claims_are_checked_and_infeasible_states_are_no_answers():
    at_most_two = anneal.qubo(-np.eye(4), constraints=optimize.LinearConstraint(np.ones(4), ub=2))
    entrants = {
        "boaster": lambda problem: SimpleNamespace(state=[1, 0, 0, 0], history=[(0.001, -99)]),
        "cheat": lambda problem: [1, 1, 1, 1],
        "by label": lambda problem: {3: 1, 2: 1, 1: 0, 0: 0},
        "silent": lambda problem: None,
    }
    table = anneal.compare(entrants, at_most_two, seeds=[5, 9], time_limit=60)
    assert np.array_equal(table.best, [-1, np.nan, -2, np.nan], equal_nan=True)
    assert table.success_rate.tolist() == [0, 0, 1, 0]


def test_our_solver_and_dimods_samplers_reach_the_optimum_of_every_kind(need_module):
    dimod, samplers = need_module("dimod"), need_module("dwave.samplers")
    problems = {
        "cut": anneal.maxcut(random_graph(12, 30)),
        "least cut": anneal.maxcut({("a", "b"): -1, ("b", "c"): 2}, sense="min"),
        "qubo": anneal.qubo(spin_glass(10), sense="max", offset=3),
        "ising": anneal.ising(np.linspace(-1, 1, 9), spin_glass(9)),
    }
    entrants = {
        "ours": {"sweeps": 200, "device": "numpy"},
        "partial": partial(anneal.solve, device="numpy"),
        "exact": dimod.ExactSolver(),
        "ocean": (samplers.SimulatedAnnealingSampler(), {"num_sweeps": 50}),
    }
    targets = {name: anneal.solve_exact(problem).value for name, problem in problems.items()}
    table = anneal.compare(entrants, problems, seeds=2, time_limit=20, targets=targets)
    assert table.success_rate.tolist() == [1] * 16
    assert (table.tts99 < 20).all()


def test_a_sampler_is_restarted_with_new_seeds_until_the_time_is_up(clock, need_module):
    dimod, seen = need_module("dimod"), []

    class Slow:
        def sample(self, model, seed):
            clock.seconds += 0.3
            seen.append(seed)
            ones = {k: int(k < (len(seen) - 2) % 3 + 1) for k in (3, 1, 0, 2)}
            return dimod.SampleSet.from_samples_bqm(ones, model, sort_labels=False)

    table = anneal.compare({"slow": Slow()}, COUNT, seeds=2, targets=-4)
    assert len(set(seen[1:])) == len(seen[1:]) == 6  # after one call to warm up
    assert np.allclose(table.attrs["runs"][0]["curve"], [(0.3, 0.75), (0.6, 0.5), (0.9, 0.25)])


def test_an_error_or_ctrl_c_does_not_lose_the_runs_so_far():
    def fragile(problem, seed):
        if seed in (2, 4):
            raise OSError("gone") if seed == 2 else KeyboardInterrupt
        return [1] * 4

    with pytest.warns(UserWarning, match="gone|interrupted") as caught:
        table = anneal.compare({"fragile": fragile}, [COUNT, COUNT], time_limit=60)
    assert (len(caught), table.runs.tolist(), table.success_rate.tolist()) == (2, [4], [0.75])
    with pytest.raises(OSError, match="fragile"):
        anneal.compare({"fragile": fragile}, COUNT, seeds=[2])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"solvers": {}}, "solvers must"),
        ({"solvers": {"a": 3}}, "'a' must be"),
        ({"solvers": {"a": {"sweps": 3}}}, "no argument 'sweps'"),
        ({"solvers": {"a": {"seed": 3}}}, "sets seed"),
        ({"solvers": {"a": SimpleNamespace}}, "is a class"),
        (
            {"solvers": {"a": SimpleNamespace(sample=0)}, "problems": anneal.tsp(np.eye(3))},
            "sampler",
        ),
        ({"problems": np.eye(3)}, "problem must come"),
        ({"problems": []}, "empty"),
        ({"seeds": [1, 1]}, "all differ"),
        ({"time_limit": math.inf}, "time_limit must"),
        ({"targets": [1, 2]}, "one for each"),
        ({"targets": {"other": 1}}, "not one of the problems"),
        ({"targets": math.nan}, "finite"),
    ],
)
def test_bad_arguments_are_named(options, words):
    with pytest.raises(ValueError, match=words):
        anneal.compare(**{"solvers": {"a": {}}, "problems": COUNT} | options)


def test_a_function_pays_for_its_work_around_solve(clock):
    def late(problem):
        clock.seconds += 500
        return anneal.solve(problem, sweeps=5, device="numpy")

    def bare(problem, history):
        clock.seconds += 2
        return SimpleNamespace(state=[1, 1, 1, 1], history=history)

    entrants = {"late": late, "none": partial(bare, history=None), "[]": partial(bare, history=[])}
    table = anneal.compare(entrants, COUNT, seeds=2, time_limit=100)
    assert table["median_seconds"].tolist() == [math.inf, 2, 2]
