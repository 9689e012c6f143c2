"""What `solve` returns at a fixed temperature, against exact values."""

import math

import numpy as np
import pytest
from scipy import sparse, stats

from research_lib import anneal

from .helpers import all_states, quadratic, random_graph, spin_glass

RING = anneal.ising(None, {(i, (i + 1) % 64): -1.0 for i in range(64)})


@pytest.mark.parametrize("options", [{"schedule": 2.0}, {"schedule": [2.0] * 4, "tempering": True}])
def test_calls_that_go_on_from_each_other_sample_rightly(device, options):
    """A long ring at T = 2 has the energy -tanh(1/2) a spin."""
    states, energies = None, []
    for _ in range(80):
        states = anneal.solve(
            RING, sweeps=2, replicas=64, initial=states, device=device, **options
        ).final_states
        energies.append(RING.value(states).mean() / 64)
    assert np.mean(energies[20:]) == pytest.approx(-math.tanh(0.5), abs=0.02)


@pytest.mark.parametrize("pick", [slice(None), 0])
def test_a_tiny_system_does_not_go_in_circles(pick):
    problem, states, ones = anneal.qubo([[1]]), None, 0
    for _ in range(300):
        result = anneal.solve(
            problem, sweeps=3, schedule=1, replicas=1, initial=states, device="numpy"
        )
        states, ones = result.final_states[pick], ones + result.final_states.sum(dtype=int)
    assert ones / 300 == pytest.approx(1 / (1 + math.e), abs=0.08)


def test_a_call_with_a_start_still_repeats(device):
    options = {"sweeps": 5, "schedule": 2.0, "initial": np.ones(64), "device": device}
    first, again, other = (anneal.solve(RING, seed=seed, **options) for seed in (3, 3, 4))
    assert first.seed == 3
    assert np.array_equal(first.final_states, again.final_states)
    assert not np.array_equal(first.final_states, other.final_states)


@pytest.mark.parametrize("options", [{"schedule": 1}, {"schedule": [1] * 4, "tempering": True}])
def test_rare_excitations_are_sampled(kernel_device, options):
    field = anneal.ising(np.full(4000, -5.5), {})
    result = anneal.solve(field, sweeps=8, replicas=2048, device=kernel_device, **options)
    assert (result.final_states < 0).sum() == pytest.approx(
        4000 * 2048 / (1 + math.exp(11)), abs=42
    )


def test_dense_samples_are_right_to_a_thousandth(kernel_device):
    matrix = np.triu(np.random.default_rng(0).integers(-3, 4, (5, 5)))
    options = {"sweeps": 30, "schedule": 1.3, "replicas": 200_000, "device": kernel_device}
    states = anneal.solve(anneal.qubo(matrix), **options).final_states
    counts = np.bincount(states @ (16, 8, 4, 2, 1), minlength=32)
    weights = np.exp(-quadratic(matrix, all_states(5)) / 1.3)
    assert stats.chisquare(counts, len(states) * weights / weights.sum()).pvalue > 1e-3


def test_a_big_m_penalty_holds_at_a_high_temperature(device):
    problem = anneal.qubo([[-1, 1e20], [0, -1]])
    states = anneal.solve(
        problem, sweeps=20, schedule=100, replicas=600, device=device
    ).final_states
    assert np.bincount(states @ (1, 2), minlength=4) / 600 == pytest.approx(
        [1 / 3] * 3 + [0], abs=0.07
    )


@pytest.mark.parametrize(
    ("matrix", "options", "independent"),
    [
        (random_graph(400, 900), {}, False),
        (random_graph(400, 900), {"independent": True}, True),
        (random_graph(400, 900), {"schedule": (2, 0.1)}, True),
        (random_graph(400, 900), {"replicas": 1}, True),
        (sparse.csr_array(spin_glass(40)), {}, True),
        (sparse.csr_array(spin_glass(40)), {"tempering": True}, False),
    ],
)
def test_the_result_says_whether_its_runs_are_independent(
    kernel_device, matrix, options, independent
):
    result = anneal.solve(anneal.maxcut(matrix), sweeps=200, device=kernel_device, **options)
    assert result.independent is independent
    assert ("not independent" in repr(result)) is not independent
    if independent and result.problem.n == 400:  # too large for two runs to meet by chance
        assert len(np.unique(result.states, axis=0)) == len(result.states)
