"""The recipe for a search method, from docs/architecture.md, followed with a toy."""

import signal

import numpy as np
import pytest

from research_lib import anneal
from research_lib.anneal.run import run
from research_lib.anneal.search.budget import Budget
from research_lib.anneal.search.method import Method, Outcome
from research_lib.anneal.search.start import Start

from .helpers import random_graph, spin_glass


class RandomSearch(Method):
    """Draws fresh states, and keeps each replica's best."""

    dense = False

    def prepare(self, encodings, device, start, budget):
        *_, self.encoding = encodings
        self.random = np.random.default_rng(start.stream)
        self.states = start.states(start.replicas or 64, self.encoding.n).copy()
        return self.encoding

    def search(self, budget):
        while not (reason := budget.stop_reason()):
            drawn = self.random.random(self.states.shape) < 0.5
            better = self.energies(drawn) < self.best_energies()
            self.states[better] = drawn[better]
            budget.report(self.best_energies(), sweeps=1)
        return reason

    def energies(self, states):
        fields = self.encoding.fields(states, np.arange(self.encoding.n)).astype(np.int64)
        return (states * (fields + self.encoding.bias)).sum(axis=1) // 2

    def best_energies(self):
        return self.energies(self.states)

    def best_states(self):
        return self.states.copy()

    def outcome(self):
        return Outcome(self.states)


PROBLEMS = {
    "qubo": lambda sense: anneal.qubo(spin_glass(11), sense=sense, offset=5),
    "ising": lambda sense: anneal.ising(np.linspace(-1, 1, 11), spin_glass(11), sense=sense),
    "maxcut": lambda sense: anneal.maxcut(random_graph(12, 30), sense=sense),
}


def solve(problem, method=RandomSearch, **budget):
    return run(problem, method(), Budget(**budget), Start(seed=1), "numpy")


@pytest.mark.parametrize("sense", ["min", "max"])
@pytest.mark.parametrize("kind", PROBLEMS)
def test_it_gets_every_kind_and_sense_and_the_target_for_nothing(kind, sense):
    problem = PROBLEMS[kind](sense)
    optimum = anneal.solve_exact(problem).value
    result = solve(problem, target=optimum, sweeps=5000)
    assert result.stop_reason == "target"
    assert result.value == problem.value(result.assignment) == pytest.approx(optimum)
    assert result.history[-1, 1] == result.value


def test_it_stops_at_the_last_sweep_or_the_time_limit(capsys):
    problem = PROBLEMS["qubo"]("min")
    result = solve(problem, sweeps=7, progress=True)
    assert (result.stop_reason, result.sweeps) == ("sweeps", 7)
    assert "100%" in capsys.readouterr().err
    assert solve(problem, time_limit=0.02).stop_reason == "time_limit"


def test_ctrl_c_returns_its_best():
    class Interrupted(RandomSearch):
        def search(self, budget):
            super().search(budget)
            signal.raise_signal(signal.SIGINT)

    problem = PROBLEMS["ising"]("max")
    result = solve(problem, Interrupted, sweeps=20)
    assert (result.stop_reason, result.value) == ("interrupted", solve(problem, sweeps=20).value)
