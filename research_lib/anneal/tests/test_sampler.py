import inspect
import itertools
import math
import signal
import unittest

import numpy as np
import pytest

from research_lib import anneal
from research_lib.anneal.methods.metropolis import chains
from research_lib.anneal.search.best import BestSoFar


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
    "bad",
    [
        {"beta_range": (0.1, math.inf)},
        {"beta_range": (1, 3), "beta_schedule": [1, 2]},
        {"beta_schedule": []},
        {"beta_schedule": ["a", 1]},
        {"beta_schedule_type": "linear", "beta_schedule": [1, 2]},
        {"num_sweeps_per_beta": 0},
        {"num_sweeps_per_beta": 3, "num_sweeps": 10},
        {"num_sweeps_per_beta": 3, "time_limit": 1},
        {"num_sweeps_per_beta": 3, "num_sweeps": 9, "beta_schedule": [1, 2]},
        {"num_sweeps": -1},
        {"seed": 2**64},
        {"proposal_acceptance_criteria": "Glauber"},
        {"initial_states_generator": "other"},
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(dimod, bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        anneal.Sampler().sample_ising({0: 1}, {}, **bad)


@pytest.mark.parametrize("name", ["num_reads", "seed", "interrupt_function", "randomize_order"])
@pytest.mark.parametrize("error", [TypeError, ValueError])
def test_a_wrong_type_raises_what_ocean_and_this_package_do(dimod, name, error):
    with pytest.raises(error, match=name):
        anneal.Sampler().sample_ising({0: 1}, {}, **{name: 3.5})


def test_parameters_and_info_are_oceans(dimod, need_module):
    ocean, ours = need_module("dwave.samplers").SimulatedAnnealingSampler(), anneal.Sampler()
    theirs, own = (list(inspect.signature(s.sample).parameters) for s in (ocean, ours))
    assert own[: len(theirs) - 1] == theirs[:-1]
    assert ocean.parameters.items() <= ours.parameters.items()
    for model in dimod.BQM({"a": 1}, {"ab": -1}, 0, "SPIN"), dimod.BQM("SPIN"):
        arguments = model, (0.5, 2), 3, 10, 2, "linear", np.int32(5)
        expected, found = ocean.sample(*arguments), ours.sample(*arguments)
        assert len(found) == len(expected) == 3
        assert found.info["beta_range"] == list(expected.info["beta_range"])
        assert found.info["beta_schedule_type"] == "linear"
        assert found.info["timing"].keys() >= expected.info["timing"].keys()


def test_zero_sweeps_return_the_initial_states(dimod):
    starts = [{"a": 1, "b": 1}, {"a": -1, "b": 1}]
    options = {"num_sweeps": 0, "initial_states": starts, "seed": np.uint8(5)}
    samples = anneal.Sampler().sample_ising({"a": 1, "b": 1}, {}, **options)
    assert list(samples.samples(sorted_by=None)) == starts


@pytest.mark.parametrize(
    ("options", "betas"),
    [
        ({"beta_schedule": [1, 4], "num_sweeps_per_beta": 3}, [1, 1, 1, 4, 4, 4]),
        ({"beta_schedule": [1, 4, 2], "num_sweeps": 6}, [1, 1, 4, 4, 2, 2]),
        ({"beta_range": (1, 4), "num_sweeps": 6, "num_sweeps_per_beta": 2}, [1, 1, 2, 2, 4, 4]),
        ({"beta_range": (1, 4), "num_sweeps": 1}, [4]),
        (
            {"beta_range": (1, 200), "num_sweeps": 200, "beta_schedule_type": "linear"},
            range(1, 201),
        ),
        ({"num_sweeps": 6, "num_sweeps_per_beta": 2}, lambda a, b: np.geomspace(a, b, 3).repeat(2)),
        ({"num_sweeps": 4, "beta_schedule_type": "linear"}, lambda a, b: np.linspace(a, b, 4)),
    ],
)
def test_each_sweep_has_the_beta_that_ocean_would_use(dimod, monkeypatch, options, betas):
    used, run = [], chains.NumpyChains.run
    monkeypatch.setattr(
        chains.NumpyChains, "run", lambda c, t, _=None: (used.extend(t[t > 0]), run(c, t))[1]
    )
    info = anneal.Sampler().sample_qubo({(0, 0): 1}, device="numpy", **options).info
    expected = betas(*info["beta_range"]) if callable(betas) else betas
    assert 1 / np.array(used) == pytest.approx(np.array(expected))


@pytest.mark.parametrize(
    ("criteria", "randomize", "flipped"),
    [
        ("Metropolis", False, 1),
        ("Gibbs", False, 1 / 2),
        ("Metropolis", True, (1 - math.exp(-2)) / 2),  # if drawn an odd number of times
        ("Gibbs", True, (1 - math.exp(-1)) / 2),
    ],
)
def test_the_rule_and_the_order_take_effect(dimod, device, criteria, randomize, flipped):
    options = {"proposal_acceptance_criteria": criteria, "randomize_order": randomize}
    options |= {"beta_range": (1, 1), "seed": 1, "device": device.name}
    free, start = dict.fromkeys(range(300), 0), (np.ones((40, 300)), range(300))
    once = anneal.Sampler().sample_ising(free, {}, num_sweeps=1, initial_states=start, **options)
    assert (once.record.sample < 0).mean() == pytest.approx(flipped, abs=0.02)
    assert (once.record.sample < 0).mean(axis=0).std() < 0.1  # each read has an order of its own

    model = dimod.BQM({0: 0.3, 1: -0.2, 2: 0.1}, {(0, 1): 0.5, (1, 2): -0.7}, 0, "SPIN")
    energies = dimod.ExactSolver().sample(model).record.energy
    samples = anneal.Sampler().sample(model, num_reads=8000, num_sweeps=40, **options)
    thermal = np.average(energies, weights=np.exp(-energies))
    assert samples.record.energy.mean() == pytest.approx(thermal, abs=0.03)


@pytest.mark.parametrize(("stop_at", "reads"), [(1, 1), (5, 5), (99, 9)])
def test_an_interrupt_function_is_asked_after_each_read(dimod, stop_at, reads):
    calls, free = itertools.count(1), dict.fromkeys(range(40), 0)
    options = {"num_reads": 9, "num_sweeps": 2, "seed": 1}
    samples = anneal.Sampler().sample_ising(
        free, {}, interrupt_function=lambda: next(calls) == stop_at, **options
    )
    assert len(samples.aggregate()) == reads == next(calls) - 1
    with pytest.warns(UserWarning, match="ZeroDivisionError"):
        samples = anneal.Sampler().sample_ising(
            free, {}, interrupt_function=lambda: 1 / 0, **options
        )
    assert len(samples) == 1


def test_ctrl_c_in_an_interrupt_function_keeps_the_reads(dimod):
    with pytest.raises(KeyboardInterrupt) as caught:
        anneal.Sampler().sample_qubo(
            {(0, 0): -1}, num_reads=9, interrupt_function=lambda: signal.raise_signal(signal.SIGINT)
        )
    assert caught.value.samples.record.energy.tolist() == [-1]


def test_ctrl_c_reaches_the_caller_with_the_best_so_far(dimod, monkeypatch):
    update, calls = BestSoFar.update, itertools.count()

    def update_then_interrupt(*arguments):
        if next(calls) == 30:
            signal.raise_signal(signal.SIGINT)
        return update(*arguments)

    monkeypatch.setattr(BestSoFar, "update", update_then_interrupt)
    with pytest.raises(KeyboardInterrupt) as caught:
        anneal.Sampler().sample_qubo(
            {(0, 0): -1}, beta_range=(0.1, 1), num_reads=20, num_sweeps=10**9
        )
    assert caught.value.samples.record.energy.tolist() == [-1] * 20
