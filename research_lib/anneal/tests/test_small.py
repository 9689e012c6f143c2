"""Searches that are one launch. test_sampling.py checks their distribution, through `Sampler`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from research_lib import anneal
from research_lib.anneal import tuning

from .helpers import random_graph, spin_glass, whole_matrix

MATRICES = {
    "floats": lambda seed: spin_glass(13, seed),
    "whole": lambda seed: np.triu(whole_matrix(13, seed, 1000)),
    "signs": lambda seed: random_graph(13, 30, seed),
    "float32": lambda seed: spin_glass(13, seed).astype(np.float32) * 1e-20,
}
problems = st.builds(
    lambda matrix, seed, kind, sense: {
        "qubo": lambda m: anneal.qubo(m, sense=sense, offset=seed * abs(m).max()),
        "ising": lambda m: anneal.ising(m.sum(axis=0), m, sense=sense),
        "maxcut": lambda m: anneal.maxcut(m, sense=sense),
    }[kind](MATRICES[matrix](seed)),
    st.sampled_from(list(MATRICES)),
    st.integers(0, 1000),
    st.sampled_from(["qubo", "ising", "maxcut"]),
    st.sampled_from(["min", "max"]),
)


@given(problem=problems)
def test_a_short_anneal_reaches_the_optimum(opencl, problem):
    result = anneal.solve(problem, sweeps=200, replicas=16, device=opencl)
    assert "float64" in result.method
    assert result.value == pytest.approx(anneal.solve_exact(problem).value, rel=1e-12, abs=0)


@given(problem=problems)
def test_a_first_try_meets_an_easy_target_and_claims_no_other(opencl, problem):
    optimum = anneal.solve_exact(problem).value
    margin = 1e-9 * float(abs(problem.couplings).max()) * (1 if problem.sense == "min" else -1)
    result = anneal.solve(problem, time_limit=0.2, target=optimum + margin, device=opencl)
    assert (result.stop_reason, result.method) == ("target", "sparse, in one launch")
    assert result.value == problem.value(result.state) == pytest.approx(optimum, rel=1e-12, abs=0)
    assert result.values.tolist() == [result.value]
    assert result.sweeps < tuning.FIRST_TRY_SWEEPS


def test_a_target_that_the_first_try_misses_goes_on_to_the_race(opencl):
    problem = anneal.maxcut(random_graph(13, 30))
    result = anneal.solve(problem, time_limit=0.1, target=1000, device=opencl)
    assert (result.stop_reason, result.value) == ("time_limit", anneal.solve_exact(problem).value)


@pytest.mark.parametrize("matrix", [spin_glass(12), spin_glass(200), random_graph(1500, 5000)])
def test_its_temperatures_are_about_those_of_the_other_kernels(opencl, matrix):
    small, general = (
        anneal.solve(anneal.qubo(matrix), sweeps=1, replicas=1, device=device)
        for device in (opencl, "numpy")
    )
    assert small.method != general.method
    assert small.schedule[0] == pytest.approx(general.schedule[0], rel=0.5)
    assert 0.1 < small.schedule[-2] / general.schedule[-2] < 10
    assert small.schedule[-1] == 0


@pytest.mark.slow
def test_no_overrun(under_oclgrind):
    complaints = under_oclgrind("""
        from research_lib import anneal
        from research_lib.anneal.tests.helpers import random_graph, spin_glass
        device = compute.get_device("opencl")
        device.is_gpu, device.compute_units = False, 1
        for problem in anneal.maxcut(random_graph(70, 90)), anneal.qubo(spin_glass(3)):
            assert "float64" in anneal.solve(problem, sweeps=3, replicas=2, device=device).method
            assert "launch" in anneal.solve(problem, 500, target=0, device=device).method
    """)
    assert complaints == ""
