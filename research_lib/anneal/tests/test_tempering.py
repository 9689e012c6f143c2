"""Swaps must leave each temperature with its Boltzmann distribution."""

from itertools import pairwise

import numpy as np
import pytest
from scipy import stats

from research_lib import anneal
from research_lib.anneal import tuning
from research_lib.anneal.methods.metropolis.chains import NumpyChains
from research_lib.anneal.methods.metropolis.kernel_chains import KernelChains
from research_lib.anneal.methods.metropolis.temperatures import Ladder

from .helpers import all_states, encodings, quadratic, random_graph, spin_glass
from .test_kernels import WIDTHS, layouts, make_encoding, replay, shapes

MATRIX = np.triu(np.random.default_rng(3).integers(-3, 4, (4, 4)))
ENERGIES = quadratic(MATRIX, all_states(4))
LEVELS = [8.0, 3.5, 1.8]


def boltzmann(temperature):
    weights = np.exp(-ENERGIES / temperature)
    return weights / weights.sum()


def worst_fit(samples):
    """The least p-value of any rung, for rows of states that go round the rungs."""
    codes = (np.asarray(samples) @ (8, 4, 2, 1)).reshape(-1, len(LEVELS))
    return min(
        stats.chisquare(np.bincount(rung, minlength=16), len(rung) * boltzmann(level)).pvalue
        for rung, level in zip(codes.T, LEVELS, strict=True)
    )


def exact_swap_rates():
    gaps = ENERGIES[:, None] - ENERGIES
    return [
        boltzmann(hot) @ np.minimum(1, np.exp((1 / hot - 1 / cold) * gaps)) @ boltzmann(cold)
        for hot, cold in pairwise(LEVELS)
    ]


def sample_with_swaps(chains, unit, seen=lambda energies: energies):
    ladder, samples = Ladder(np.float32(LEVELS) / np.float32(unit), 768, seed=0), []
    chains.start(np.zeros((768, 4), bool), seed=1)
    for turn in range(330):
        ladder.swap(seen(chains.hold(ladder.temperatures, 1)[0]))
        if turn >= 30 and turn % 10 == 0:
            samples.append(chains.states(best=False)[ladder.order])
    return np.concatenate(samples), ladder


@layouts
def test_swaps_keep_the_boltzmann_distribution(kernel_device, dense):
    encoding = next(encodings(anneal.qubo(MATRIX), dense))
    chains = KernelChains(encoding, kernel_device)
    samples, ladder = sample_with_swaps(chains, encoding.unit)
    assert worst_fit(samples) > 3e-4
    assert ladder.swap_rates == pytest.approx(exact_swap_rates(), abs=0.01)


@pytest.mark.parametrize("factor", [0, -1, 1.5])
def test_that_check_catches_a_wrong_rule(factor):
    encoding = next(encodings(anneal.qubo(MATRIX), True))
    samples, _ = sample_with_swaps(NumpyChains(encoding), encoding.unit, lambda e: factor * e)
    assert worst_fit(samples) < 1e-5


@layouts
@shapes
def test_each_replica_runs_the_chain_of_its_own_temperature(kernel_device, dense, gpu_shape):
    encoding, matrix = make_encoding(77, dense, WIDTHS[0])
    chains = KernelChains(encoding, kernel_device, gpu_shape)
    starts = np.random.default_rng(1).random((35, 77)) < 0.5
    temperatures = np.linspace(0, 9, 35, dtype=np.float32)
    chains.start(starts, 5)
    energies, _ = chains.hold(temperatures, 3)
    order, bias = range(77) if dense else chains.order, encoding.bias.astype(np.int64)
    for k in 0, 9, 34:
        last, _, _ = replay(matrix, bias, starts[k], order, [temperatures[k]] * 3, 5, k, dense)
        assert np.array_equal(chains.states(best=False)[k], last)
        assert energies[k] == bias @ last + last @ matrix @ last // 2


def test_solve_returns_samples_in_the_order_of_the_temperatures(device, monkeypatch):
    monkeypatch.setattr(tuning, "MOST_SWEEPS_BETWEEN_SWAPS", 1)
    options = {"schedule": LEVELS, "replicas": 9000, "tempering": True}
    result = anneal.solve(anneal.qubo(MATRIX), sweeps=60, device=device, **options)
    assert worst_fit(result.final_states) > 3e-4
    assert result.swap_rates == pytest.approx(exact_swap_rates(), abs=0.02)
    assert "accepted, between 3 temperatures" in repr(result)


def test_swaps_on_the_mesh_keep_it_too():
    options = {"schedule": LEVELS, "replicas": 2100, "tempering": True}
    run = anneal.simulate(anneal.qubo(MATRIX), (1, 2), steps=49, **options)
    assert worst_fit(run.final_states) > 3e-4
    assert run.swap_rates == pytest.approx(exact_swap_rates(), abs=0.04)


@pytest.mark.parametrize("matrix", [spin_glass(20), random_graph(24, 30)], ids=["dense", "sparse"])
def test_tempering_finds_the_optimum_and_repeats(device, matrix):
    problem = anneal.ising(None, matrix)
    first, again = (anneal.solve(problem, sweeps=300, tempering=True, device=device) for _ in "ab")
    assert first.value == pytest.approx(anneal.solve_exact(problem).value, abs=1e-12)
    assert np.array_equal(first.final_states, again.final_states)
    assert 0.1 < first.swap_rates.min() < 1
    timed = anneal.solve(problem, 60, first.value, tempering=4, device=device)
    assert (timed.stop_reason, len(timed.schedule)) == ("target", 4)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"tempering": 1}, "tempering must be"),
        ({"tempering": "yes"}, "tempering must be"),
        ({"tempering": 4, "replicas": 6}, "multiple of the 4"),
        ({"tempering": True, "replicas": 1}, "multiple of the 2"),
        ({"tempering": True, "schedule": (2, 0)}, "above 0"),
        ({"tempering": True, "schedule": 2}, "two or more"),
        ({"tempering": 4, "schedule": LEVELS}, "lists 3"),
    ],
)
def test_bad_ladders_are_refused(options, words):
    with pytest.raises(ValueError, match=words):
        anneal.solve(anneal.qubo(MATRIX), sweeps=1, device="numpy", **options)
