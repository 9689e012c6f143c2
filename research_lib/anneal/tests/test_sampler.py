import math
import unittest

import numpy as np
import pytest

from research_lib import anneal


@pytest.fixture
def dimod(need_module, kernel_device):
    need_module("dimod.testing")
    return need_module("dimod")


def test_dimods_own_checks(dimod):
    dimod.testing.assert_sampler_api(anneal.Sampler())

    @dimod.testing.load_sampler_bqm_tests(anneal.Sampler)
    class Checks(unittest.TestCase):
        pass

    outcome = unittest.TestResult()
    unittest.defaultTestLoader.loadTestsFromTestCase(Checks).run(outcome)
    assert outcome.testsRun > 10
    assert outcome.errors + outcome.failures == []


@pytest.mark.parametrize("vartype", ["SPIN", "BINARY"])
def test_it_finds_what_dimods_exact_solver_finds(dimod, vartype):
    model = dimod.generators.gnp_random_bqm(list("lkjihgfedcba"), 0.6, vartype, random_state=1)
    samples = anneal.Sampler().sample(model, num_reads=7, seed=1)
    dimod.testing.assert_sampleset_energies(samples, model)
    assert len(samples) == 7
    assert samples.first.energy == pytest.approx(dimod.ExactSolver().sample(model).first.energy)


def test_a_fixed_beta_gives_thermal_samples(dimod):
    samples = anneal.Sampler().sample_qubo(
        {("a", "a"): 2}, num_reads=4000, num_sweeps=20, beta_range=(0.5, 0.5), seed=0
    )
    assert samples.record.sample.mean() == pytest.approx(1 / (1 + math.e), abs=0.025)


def test_initial_states_are_matched_by_label(dimod):
    model = dimod.BQM.from_ising({"c": 0}, {"ab": 1})
    start = {"b": 1, "c": 1, "a": -1}
    samples = anneal.Sampler().sample(model, initial_states=start, beta_schedule=[np.inf])
    assert list(samples.samples()) == [start]


def test_an_unknown_parameter_warns(dimod):
    with pytest.warns(dimod.exceptions.SamplerUnknownArgWarning, match="chain_strength"):
        anneal.Sampler().sample_ising({0: 1}, {}, chain_strength=2)


@pytest.mark.parametrize(
    "bad", [{"beta_range": (0.1, math.inf)}, {"beta_schedule": []}, {"num_sweeps_per_beta": 0}]
)
def test_a_bad_parameter_is_named(dimod, bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        anneal.Sampler().sample_ising({0: 1}, {}, **bad)
