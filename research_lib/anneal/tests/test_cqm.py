"""dimod's ConstrainedQuadraticModel, with dimod's own energies and violations as the oracle."""

import itertools
import signal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from research_lib import anneal
from research_lib.anneal.search.feasible import BestFeasible

dimod = pytest.importorskip("dimod")

LABELS = ["a", ("b", 1), 7, frozenset("c"), 0]


def random_model(seed):
    """A model with every sort of variable and constraint, and the values of each variable."""
    random, model, domains = np.random.default_rng(seed), dimod.CQM(), {}
    for label in LABELS:
        vartype, low = random.choice(["BINARY", "SPIN", "INTEGER"]), int(random.integers(-4, 3))
        domains[label] = {"BINARY": [0, 1], "SPIN": [-1, 1]}.get(
            vartype, range(low, low + random.integers(1, 6))
        )
        bounds = {"lower_bound": low, "upper_bound": domains[label][-1]}
        model.add_variable(str(vartype), label, **bounds if vartype == "INTEGER" else {})

    def expression(products):
        labels = list(domains)
        terms = [(label, random.integers(-8, 9) / 2) for label in labels if random.random() < 0.5]
        for i, j in random.integers(len(labels), size=(products, 2)):
            if i != j or model.vartype(labels[i]) is dimod.INTEGER:
                terms.append((labels[i], labels[j], random.integers(-4, 5)))
        return [*terms, (random.integers(-3, 4),)]

    if random.random() < 0.5:
        model.add_discrete(["red", "green", "blue"], label="colour")
        domains |= {label: [0, 1] for label in ("red", "green", "blue")}
    model.set_objective(expression(6))
    for k in range(random.integers(4)):
        terms, soft = expression(random.choice([0, 0, 2])), {}
        if random.random() < 0.3:
            has_integers = any(model.vartype(v) is dimod.INTEGER for t in terms for v in t[:-1])
            soft = {"weight": 1.5, "penalty": "linear" if has_integers else "quadratic"}
        sense = str(random.choice(["<=", ">=", "=="]))
        model.add_constraint(terms, sense, random.integers(-3, 4), label=("rule", k), **soft)
    return model, domains


def judge(model, states):
    """By dimod: each state's total violation of hard constraints, and its energy."""
    samples = np.array(states), list(model.variables)
    total = np.zeros(len(states))
    for rule in model.constraints.values():
        over = rule.lhs.energies(samples) - rule.rhs
        excess = {"<=": over, ">=": -over, "==": abs(over)}[rule.sense.value].clip(0)
        total += 0 if rule.lhs.is_soft() else excess
    energies = dimod.SampleSet.from_samples_cqm(samples, model).record.energy
    return list(zip(total, energies, strict=True))


def check_against_dimod(solver, seed):
    model, domains = random_model(seed)
    result = solver(anneal.from_dimod(model))
    *everything, found = judge(model, [*itertools.product(*domains.values()), result.state])
    assert all(value in domains[label] for label, value in result.assignment.items())
    # In an infeasible model, moves still keep the groups, though to break one may cost less.
    is_limited = "keeping" in result.method and min(everything)[0] > 0
    assert found >= min(everything) if is_limited else found == min(everything)
    assert (result.feasible, result.value) == (found[0] == 0, found[1])
    broken = model.violations(result.assignment, skip_satisfied=True)
    assert result.violations == broken


@given(seed=st.integers(0, 10**6))
def test_solve_exact_agrees_with_dimod(seed):
    check_against_dimod(anneal.solve_exact, seed)


@settings(max_examples=20)
@given(seed=st.integers(0, 19))  # fixed, as so short a search can miss on a rare model
def test_small_models_agree_with_dimod(device, seed):
    sweeps = 150 if str(device).startswith("numpy") else 1000
    check_against_dimod(lambda problem: anneal.solve(problem, sweeps=sweeps, device=device), seed)


@pytest.mark.slow
@settings(max_examples=100)
@given(seed=st.integers(0, 10**6))
def test_many_small_models_agree_with_dimod(device, seed):
    check_against_dimod(lambda problem: anneal.solve(problem, sweeps=1000, device=device), seed)


def model_of(objective, **constraints):
    model = dimod.CQM()
    model.set_objective(objective)
    for name, constraint in constraints.items():
        model.add_constraint(constraint, label=name)
    return model


def test_wide_integers_reach_the_optimum(device):
    x, y = (dimod.Integer(name, lower_bound=-(10**5), upper_bound=10**5) for name in "xy")
    model = model_of((x - 700) ** 2 + (y + 100) ** 2, total=x + y == 5000)
    result = anneal.solve(anneal.from_dimod(model), sweeps=5000, target=9680000, device=device)
    assert result.assignment == {"x": 2900, "y": 2100}


def test_a_wide_parabola_is_searched_to_its_last_digit(kernel_device):
    centres = [1_234_567, -4_000_001, 777_777, 3_141_592]
    x = [dimod.Integer(k, lower_bound=-(10**7), upper_bound=10**7) for k in range(4)]
    model = model_of(sum((a - b) ** 2 for a, b in zip(x, centres, strict=True)))
    result = anneal.solve(anneal.from_dimod(model), sweeps=5000, target=0, device=kernel_device)
    assert result.state.tolist() == centres


def test_constraints_can_stand_in_for_bounds():
    x, y, z = dimod.Integer("x"), dimod.Integer("y"), dimod.Integer("z", lower_bound=-(2**53 - 1))
    model = model_of(z - x, cap=0.1 * y <= 0.3, chain=x - 2 * y <= 1, floor=z + x >= 2)
    model.set_upper_bound("z", 0)
    result = anneal.solve_exact(anneal.from_dimod(model))
    assert result.assignment == {"x": 7, "y": 3, "z": -5}


def test_continuous_and_unbounded_variables_are_refused_by_name():
    with pytest.raises(ValueError, match="variable 'flow' is continuous"):
        anneal.from_dimod(model_of(dimod.Binary("x") + dimod.Real("flow")))
    model = model_of(dimod.Integer("count"))
    model.add_constraint(dimod.Integer("count") <= 5, weight=2)
    with pytest.raises(ValueError, match="variable 'count' needs bounds"):
        anneal.from_dimod(model)


@pytest.mark.parametrize(
    ("coefficient", "constant", "limit"), [(0.1, 100.2, 100.3), (1 / 3, 1000, 1000 + 1 / 3)]
)
def test_a_constant_on_the_left_adds_no_rounding_error(coefficient, constant, limit):
    x = dimod.Binary("x")
    problem = anneal.from_dimod(model_of(x, rule=coefficient * x + constant == limit))
    assert problem.violations([1]) == {}
    assert problem.violations([0]) == {"rule": pytest.approx(coefficient)}


def test_fixing_variables_leaves_constant_constraints(device):
    x, y, z = dimod.Binaries("xyz")
    model = model_of(x - z, met=0.1 * x + 0.2 * y <= 0.3, broken=x + y <= 1)
    model.fix_variables({"x": 1, "y": 1})
    result = anneal.solve(anneal.from_dimod(model), sweeps=20, device=device)
    assert (result.value, result.assignment, result.violations) == (0, {"z": 1}, {"broken": 1})


def knapsack():
    x, y, z = dimod.Binaries("zyx")
    model = model_of(-10 * x - 7 * y - 6 * z, fits=5 * x + 4 * y + 4 * z <= 8)
    model.add_constraint(x >= 1, label="wish", weight=0.5)
    return model


def test_samples_are_as_dimod_makes_them(device):
    model = knapsack()
    samples = anneal.Sampler().sample_cqm(model, num_sweeps=50, num_reads=3, seed=5, device=device)
    expected = dimod.SampleSet.from_samples_cqm(samples, model, info=dict(samples.info))
    assert samples == expected
    assert samples.info["constraint_labels"] == ["fits", "wish"]
    assert (len(samples), samples.info["seed"]) == (3, 5)
    exact = dimod.ExactCQMSolver().sample_cqm(model).filter(lambda row: row.is_feasible)
    assert (samples.first.sample, samples.first.energy) == (exact.first.sample, -12.5)
    assert dimod.SampleSet.from_serializable(samples.to_serializable()) == samples


def test_the_first_sample_is_feasible_if_any_is():
    starts = [dict.fromkeys("xyz", 1), dict.fromkeys("xyz", 0)]
    samples = anneal.Sampler().sample_cqm(
        knapsack(), initial_states=starts, target=1, device="numpy"
    )
    assert (len(samples), samples.first.energy, samples.first.is_feasible) == (1, 0.5, True)


def test_samples_are_judged_exactly():
    x = dimod.Binary("x")
    model = model_of(x, large=(10**7 + 1) * x <= 10**7, needed=2 * x >= 2)
    samples = anneal.Sampler().sample_cqm(model, num_sweeps=20, device="numpy")
    assert (samples.first.sample, samples.first.is_feasible) == ({"x": 1}, False)
    assert samples.first.is_satisfied.tolist() == [False, True]


def test_models_without_constraints_or_variables_are_sampled():
    x, y = dimod.Binaries("xy")
    for model, energy in (model_of(x - 3 * x * y), -2), (dimod.CQM(), 0):
        first = anneal.Sampler().sample_cqm(model, num_sweeps=20, seed=0, device="numpy").first
        assert (first.energy, first.is_feasible, len(first.is_satisfied)) == (energy, True, 0)


def test_ctrl_c_keeps_the_samples(monkeypatch):
    update, calls = BestFeasible.update, itertools.count(1)

    def update_then_interrupt(*arguments):
        if next(calls) == 20:
            signal.raise_signal(signal.SIGINT)
        return update(*arguments)

    monkeypatch.setattr(BestFeasible, "update", update_then_interrupt)
    with pytest.raises(KeyboardInterrupt) as caught:
        anneal.Sampler().sample_cqm(knapsack(), num_sweeps=10**9, seed=0, device="numpy")
    assert caught.value.samples.first.energy == -12.5


def test_wrong_arguments_are_named():
    sampler, model = anneal.Sampler(), knapsack()
    with pytest.raises(ValueError, match="pass it to sample_cqm"):
        sampler.sample(model)
    with pytest.raises(ValueError, match="cqm must be a dimod ConstrainedQuadraticModel"):
        sampler.sample_cqm(dimod.BQM("BINARY"))
    for name, value in {"num_reads": 0, "num_sweeps": 1.5, "time_limit": -1}.items():
        with pytest.raises(ValueError, match=name):
            sampler.sample_cqm(model, **{name: value})
    with pytest.raises(ValueError, match="initial_states has no value for variable 'z'"):
        sampler.sample_cqm(model, initial_states={"x": 0, "y": 0})
    with pytest.warns(dimod.exceptions.SamplerUnknownArgWarning, match="label"):
        sampler.sample_cqm(model, num_sweeps=1, device="numpy", label="for Leap")
