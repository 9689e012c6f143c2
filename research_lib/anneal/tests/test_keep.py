"""`keep` against brute force, and results in files."""

import itertools
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, sparse

import research_lib
from research_lib import anneal

from .helpers import all_states, random_graph, spin_glass, whole_matrix

SAMPLES = Path(__file__).parent / "samples"


def check_solutions(result, expected):
    problem, (states, values) = result.problem, zip(*result.solutions, strict=True)
    assert values == pytest.approx(expected)
    assert list(values) == [problem.value(state) for state in states]
    assert (states[0].tolist(), values[0]) == (result.state.tolist(), result.value)
    assert len({state.tobytes() for state in states}) == len(states)
    assert result.history[-1, 1] == result.value in result.values


@given(
    st.sampled_from(["qubo", "ising", "maxcut"]),
    st.integers(1, 12),
    st.integers(0, 99),
    st.booleans(),
)
def test_the_best_of_a_small_problem_are_all_found(kind, n, seed, is_max):
    matrix = np.triu(whole_matrix(n, seed, top=9) if seed % 2 else spin_glass(n, seed), 1)
    fields, sense = whole_matrix(n, seed, top=3)[0], "max" if is_max else "min"
    problem = {
        "qubo": lambda: anneal.qubo(matrix + np.diag(fields), sense=sense, offset=2),
        "ising": lambda: anneal.ising(fields, sparse.csr_array(matrix), sense=sense),
        "maxcut": lambda: anneal.maxcut(matrix, sense=sense),
    }[kind]()
    states = all_states(n, -(kind == "ising"))
    values = np.sort(problem.value(states[: len(states) // (1 + (kind == "maxcut"))]))
    result = anneal.solve(problem, sweeps=10, seed=seed, device="numpy", keep=12)
    check_solutions(result, values[:: -1 if is_max else 1][:12])
    if kind == "maxcut":
        assert len({(state ^ state[0]).tobytes() for state, _ in result.solutions}) == len(
            values[:12]
        )


@pytest.mark.parametrize(
    "how", [{"time_limit": 0.3}, {"sweeps": 256, "tempering": 4, "schedule": (40, 3)}]
)
def test_distant_optima_that_the_search_met_are_kept(opencl, how):
    """Three cliques, each all up or all down, beside so much else that no neighbours cross."""
    clique, field = -np.triu(np.ones((30, 30)), 1), np.r_[np.zeros(90), np.full(300, 70.0)]
    couplings = sparse.block_diag([clique] * 3 + [sparse.coo_array((300, 300))])
    result = anneal.solve(anneal.ising(field, couplings), keep=8, **how)
    check_solutions(result, [-3 * 435 - 300 * 70] * 8)


def test_the_best_feasible_states_are_kept(device):
    matrix, weights = whole_matrix(12), whole_matrix(12, seed=1, top=4)[0] + 5
    rows = optimize.LinearConstraint([weights, np.arange(12) < 4], [0, 1], [25, 1])
    problem, states = anneal.qubo(matrix, sense="max", constraints=rows), all_states(12)
    allowed = states[(states @ weights <= 25) & (states[:, :4].sum(axis=1) == 1)]
    result = anneal.solve(problem, sweeps=200, device=device, keep=10)
    check_solutions(result, np.sort(problem.value(allowed))[::-1][:10])
    assert all(not problem.violations(state) for state, _ in result.solutions)


def test_there_are_only_as_many_as_are_feasible():
    def solutions(ones):
        problem = anneal.qubo(
            np.eye(3), constraints=optimize.LinearConstraint([2, 2, 2], ones, ones)
        )
        return anneal.solve(problem, sweeps=50, device="numpy", keep=9).solutions

    assert (len(solutions(4)), solutions(3)) == (3, [])
    assert len(anneal.solve(anneal.qubo(np.zeros((0, 0))), keep=3).solutions) == 1


@pytest.mark.parametrize("is_symmetric", [True, False])
def test_a_tour_counts_once_wherever_it_starts(is_symmetric):
    distances = np.abs(spin_glass(6) + spin_glass(6, seed=0 if is_symmetric else 1).T)
    problem = anneal.tsp(distances)
    tours = [(0, *rest) for rest in itertools.permutations(range(1, 6))]
    values = np.sort(problem.value([t for t in tours if not is_symmetric or t[1] < t[-1]]))
    check_solutions(anneal.solve(problem, sweeps=50, device="numpy", keep=7), values[:7])


def test_keeping_repeats_and_by_default_there_is_one(opencl):
    problem = anneal.maxcut(random_graph(300, 900))
    first, again = (anneal.solve(problem, sweeps=40, keep=20) for _ in range(2))
    assert np.array_equal(first.kept, again.kept)
    assert "solutions  20, from" in repr(first)
    plain = anneal.solve(problem, sweeps=40)
    check_solutions(plain, [plain.value])
    with pytest.raises(ValueError, match="keep must be"):
        anneal.solve(problem, keep=0)


PROBLEMS = [
    anneal.qubo(spin_glass(9).astype(np.float32), sense="max", offset=0.1),
    anneal.maxcut({("é", (1, 2)): 1, (None, 7): 2.5}),
    anneal.ising({"a": 1}, {("a", "b"): -1}),
    anneal.qubo(
        sparse.coo_array(whole_matrix(5)), constraints=optimize.LinearConstraint(np.ones(5), 2, 3)
    ),
    anneal.qap(whole_matrix(4), whole_matrix(4, seed=1)),
    anneal.tsp(np.abs(whole_matrix(5))),
]


def fields(result):
    found = {name: getattr(result, name) for name in result.__dataclass_fields__}
    problem, state = found.pop("problem"), result.final_states[0]
    return found | {"problem": (str(problem), list(problem.labels), problem.value(state))}


@pytest.mark.parametrize("problem", PROBLEMS, ids=str)
def test_a_result_comes_back_whole_and_its_settings_repeat_it(problem, tmp_path):
    start = anneal.solve(problem, sweeps=1, device="numpy")
    options = {"schedule": (3, np.float32(0.5)), "initial": start.assignment, "keep": np.int64(3)}
    results = (
        anneal.solve(problem, None, None, 30, None, "numpy", **options),
        anneal.solve_exact(problem),
    )
    for result in results[::-1]:
        result.save(tmp_path / "result")
        loaded = anneal.Result.load(tmp_path / "result")
        np.testing.assert_equal(fields(loaded), fields(result))
        assert repr(loaded) == repr(result)
    assert loaded.version == research_lib.__version__
    again = anneal.solve(loaded.problem, **loaded.settings)
    assert np.array_equal(again.final_states, result.final_states)


def test_a_stored_result_of_version_1_opens():
    result = anneal.Result.load(SAMPLES / "result-1.npz")
    assert (result.value, result.assignment["a"] != result.assignment["c"]) == (6, True)
    assert [value for _, value in result.solutions] == [6, 5, 3]
    assert (result.settings["sweeps"], result.version, result.history[-1, 1]) == (20, "0.1.0", 6)


def test_files_that_are_no_results_are_refused_and_a_failed_save_keeps_the_old(tmp_path):
    whole, path = (SAMPLES / "result-1.npz").read_bytes(), tmp_path / "result.npz"
    with np.load(SAMPLES / "result-1.npz") as stored:
        arrays = dict(stored)
    newer = arrays["header"].item().replace(b'result": 1', b'result": 2')
    for change, words in [
        ({"problem.indices": arrays["problem.indices"] + 99}, "not a whole result"),
        ({"state": np.ones(9, int)}, "not a whole result"),
        ({"state": np.array([print], object)}, "not a whole result"),
        ({"header": np.array(newer)}, "version 2: upgrade"),
    ]:
        np.savez(path, **arrays | change)
        with pytest.raises(ValueError, match=words):
            anneal.Result.load(path)
    for content in b"", whole[:-40], (SAMPLES / "checkpoint-1.npz").read_bytes(), whole:
        path.write_bytes(content)
        if content != whole:
            with pytest.raises(ValueError, match="not a whole result"):
                anneal.Result.load(path)
    with pytest.raises(ValueError, match="labels must be"):
        anneal.solve_exact(anneal.maxcut({(print, len): 1})).save(path)
    assert zipfile.is_zipfile(path)
    assert path.read_bytes() == whole


def test_kept_states_are_not_valued_one_by_one_until_they_are_asked_for(monkeypatch):
    problem, calls, value = anneal.qubo(spin_glass(60, 0)), [], anneal.Problem.value
    monkeypatch.setattr(anneal.Problem, "value", lambda *a: calls.append(1) or value(*a))
    result = anneal.solve(problem, sweeps=20, device="numpy", keep=2000)
    assert "2,000, from" in repr(result)
    assert len(calls) < 100
    values = [value for _, value in result.solutions]
    assert values == sorted(values)
    assert len(values) == 2000


@pytest.mark.parametrize("cities", [1, 2])
def test_a_tour_with_no_move_to_make_is_solved(opencl, cities):
    result = anneal.solve(anneal.tsp(1 - np.eye(cities)), time_limit=0.2, keep=3)
    assert [value for _, value in result.solutions] == [2 * (cities - 1)]
