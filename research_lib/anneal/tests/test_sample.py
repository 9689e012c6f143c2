"""`sample` against enumeration, and against the exact energy of a finite Ising lattice."""

import os
import signal

import numpy as np
import pytest
from scipy import special, stats

from research_lib import anneal
from research_lib.anneal.sampling.chains import ThermalChains

from .helpers import all_states, random_graph, slow, spin_glass, whole_matrix


def fit(problem, states, temperature):
    """The p-value of the states' counts, with the rare ones pooled."""
    every = all_states(problem.n, -(problem.kind == "ising"))
    odds = special.softmax(
        problem.value(every) / temperature * (-1 if problem.sense == "min" else 1)
    )
    counts = np.bincount((states > 0) @ 2 ** np.arange(problem.n)[::-1], minlength=len(every))
    bins = np.where(odds * len(states) < 5, odds.argmax(), np.arange(len(every)))
    found, expected = (np.bincount(bins, a)[np.unique(bins)] for a in (counts, odds * len(states)))
    return stats.chisquare(found, expected).pvalue


SMALL = {
    "qubo": (anneal.qubo(spin_glass(7)), 0.7),
    "max": (anneal.qubo(whole_matrix(6), sense="max", offset=5), 90),
    "ising": (anneal.ising(np.linspace(-1, 1, 6), spin_glass(6)), 1.5),
    "cut": (anneal.maxcut(random_graph(8, 14)), 0.6),
    "hot": (anneal.maxcut(random_graph(6, 9)), 1e4),
}


@pytest.mark.parametrize("name", SMALL)
def test_samples_follow_the_enumerated_distribution(kernel_device, name):
    problem, temperature = SMALL[name]
    samples = anneal.sample(problem, temperature, 20_000, device=kernel_device)
    assert samples.states.shape == (20_000, problem.n)
    assert np.allclose(samples.values, problem.value(samples.states))
    assert fit(problem, samples.states, temperature) > 1e-3
    assert name == "hot" or fit(problem, samples.states, 1.1 * temperature) < 1e-6
    assert 14_000 < samples.effective_size <= 20_000


def test_each_rung_of_a_ladder_has_its_own_distribution(device):
    problem, levels = SMALL["ising"][0], [2.0, 0.8, 4.0, 1.2]
    samples = anneal.sample(problem, levels, 4000, device=device)
    assert samples.values.shape == (4, 4000)
    assert min(map(fit, [problem] * 4, samples.states, levels)) > 1e-3
    assert ((samples.swap_rates > 0.2) & (samples.swap_rates < 1)).all()


def lattice(side):
    places = np.arange(side * side).reshape(side, side)
    pairs = (zip(places.flat, np.roll(places, 1, axis).flat, strict=True) for axis in (0, 1))
    return anneal.ising(None, {pair: -1.0 for line in pairs for pair in line})


def exact_energy(side, temperature):
    """Of a spin of a torus, by Kaufman's partition function (Physical Review 76, 1232)."""

    def log_z(k):
        angles = np.pi * np.arange(2 * side) / side
        gammas = np.arccosh(np.cosh(2 * k) / np.tanh(2 * k) - np.cos(angles))
        gammas[0] = 2 * k + np.log(np.tanh(k))
        parts = (f(side * gammas[odd::2] / 2) for odd in (0, 1) for f in (np.cosh, np.sinh))
        return side**2 / 2 * np.log(2 * np.sinh(2 * k)) + np.log(sum(map(np.prod, parts)))

    return (log_z(1 / temperature - 1e-5) - log_z(1 / temperature + 1e-5)) / 2e-5 / side**2


@pytest.mark.parametrize("temperature", [1.8, 3.0])
def test_the_lattices_formula_agrees_with_enumeration(temperature):
    values = lattice(4).value(all_states(16, -1))
    mean = special.softmax(-values / temperature) @ values
    assert exact_energy(4, temperature) == pytest.approx(mean / 16, abs=1e-7)


@pytest.mark.parametrize("temperature", [1.5, 2.0, slow(2.269), 2.6, 4.0])
def test_the_ising_lattice_on_both_sides_of_its_transition(kernel_device, temperature):
    samples = anneal.sample(lattice(24), temperature, 4000, device=kernel_device)
    energies = samples.values / 24**2
    error = energies.std() / np.sqrt(samples.effective_size)
    assert error < 0.003
    assert energies.mean() == pytest.approx(exact_energy(24, temperature), abs=3.5 * error)
    assert abs(samples.states.mean()) < 0.06  # both magnetised sides are sampled


def test_the_effective_size_predicts_the_scatter_of_means(opencl):
    problem = lattice(8)
    runs = [
        anneal.sample(problem, 2.6, 4096, seed, chains=32, thin=1, burn_in=100)
        for seed in range(40)
    ]
    sizes = [run.effective_size for run in runs]
    assert max(sizes) < 4096 / 3
    predicted = np.mean([run.values.std() / np.sqrt(run.effective_size) for run in runs])
    assert 0.55 < np.std([run.values.mean() for run in runs]) / predicted < 1.3
    assert (runs[0].burn_in, runs[0].thin, runs[0].chains) == (100, 1, 32)
    chain = runs[0].values[5::32]
    assert np.corrcoef(chain[1:], chain[:-1])[0, 1] > 0.3


def test_chains_in_equally_deep_valleys_warn_and_a_ladder_frees_them(opencl):
    # All ones and all zeros have one energy, but only the first has cheap neighbours.
    couplings = -np.triu(np.ones((8, 8)), 1)
    couplings[0, 1:] = 0, 0, 0, 0, 0, 0, -0.5
    problem = anneal.ising([0.25, *np.full(7, -0.25 / 7)], couplings)
    with pytest.warns(UserWarning, match="mix too slowly"):
        stuck = anneal.sample(problem, 0.5, 2000, burn_in=200, thin=2)
    assert stuck.effective_size < 2 * stuck.chains
    freed = anneal.sample(problem, [0.5, 1.5, 3, 5, 8], 2000)
    assert fit(problem, freed.states[0], 0.5) > 1e-3


def test_small_terms_are_not_rounded_away_at_a_low_temperature(opencl):
    matrix = np.diag([-1e4 * np.pi, 1e-3 * np.e, -1e-3 * np.sqrt(2), 1e4 * np.e])
    samples = anneal.sample(anneal.qubo(matrix), 2e-3, 5000)
    assert fit(anneal.qubo(matrix), samples.states, 2e-3) > 1e-3


@pytest.mark.parametrize("count", [1, 37])
def test_a_seed_repeats_and_any_count_is_served(count):
    problem = SMALL["qubo"][0]
    first, again, other = (anneal.sample(problem, 5, count, s, "numpy") for s in (1, 1, 2))
    assert first.states.shape == (count, 7)
    assert np.array_equal(first.states, again.states)
    assert not np.array_equal(first.states, other.states)
    assert "effective size" in repr(first)


def test_ctrl_c_returns_the_samples_so_far(monkeypatch):
    options, draw = {"chains": 4, "burn_in": 10, "thin": 1, "device": "numpy"}, ThermalChains.draw
    whole = anneal.sample(SMALL["qubo"][0], 5, 400, **options)

    def interrupted(self):
        if self.sweeps == 60:
            os.kill(os.getpid(), signal.SIGINT)
        return draw(self)

    monkeypatch.setattr(ThermalChains, "draw", interrupted)
    part = anneal.sample(SMALL["qubo"][0], 5, 10**5, **options)
    assert part.stop_reason == "interrupted"
    assert np.array_equal(part.states, whole.states[:200])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        *(({"temperature": bad}, "temperature must") for bad in (0, -1, np.inf, [], "hot", [[1]])),
        ({"count": 0}, "count must"),
        ({"count": 10**13}, "samples of 7 variables"),
        ({"thin": 0}, "thin must"),
        ({"chains": 1.5}, "chains must"),
        ({"burn_in": -1}, "burn_in must"),
        ({"problem": anneal.tsp(np.ones((3, 3)))}, "sample takes no constraints"),
    ],
)
def test_bad_arguments_are_named(options, words):
    with pytest.raises((ValueError, MemoryError), match=words):
        anneal.sample(**{"problem": SMALL["qubo"][0], "temperature": 1} | options)
