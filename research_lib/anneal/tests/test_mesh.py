"""The mesh simulator against a plain chain, cycles counted by hand, and the closed form."""

import itertools
import os
import re
import signal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from research_lib import anneal, compute
from research_lib.anneal.encoding.pilot import random_states
from research_lib.anneal.tiled.mesh import block, simulator

from .helpers import all_states, article_matrix, quadratic, random_graph, whole_matrix

meshes = st.tuples(st.integers(1, 7), st.integers(1, 7))


def test_the_articles_example():
    problem = anneal.qubo(article_matrix(), upper=True)
    run = anneal.simulate(problem, mesh=(3, 3), steps=1000, seed=0)
    assert run.state.tolist() == [1, 1, 1, 1, 0, 0]
    assert run.value == pytest.approx(-2.9760383, abs=1e-7)


def test_the_articles_second_example(public_data):
    problem = anneal.read(public_data / "qubo/wse-sample8.npy", upper=True)
    run = anneal.simulate(problem, mesh=(2, 3))
    assert run.state.tolist() == [1, 1, 0, 1, 1, 0, 1, 1]
    assert run.value == pytest.approx(-4.348365748, abs=1e-9)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_upper_counts_each_pair_once(form):
    upper, states = np.triu(whole_matrix(5)), all_states(5)
    for matrix in upper, upper + np.triu(upper, 1).T:
        problem = anneal.qubo(form(matrix), upper=True)
        assert np.array_equal(problem.value(states), quadratic(upper, states))
    for matrix in upper.T, whole_matrix(5):
        with pytest.raises(ValueError, match="would be lost"):
            anneal.qubo(form(matrix), upper=True)


@given(st.integers(1, 20), meshes, st.integers(0, 2**64 - 1), st.integers(0, 3), st.booleans())
def test_the_chain_is_the_untiled_one_on_any_mesh(n, mesh, seed, drawers, is_huge):
    matrix = whole_matrix(n, seed, top=10**11 if is_huge else 9)
    matrix[0, 0] = 1  # so that the unit is 1
    temperature, steps = 2**37 if is_huge else 8, 60
    run = anneal.simulate(
        anneal.qubo(matrix), mesh, steps, seed, schedule=temperature, draw_ahead=drawers
    )

    s = random_states(1, n, seed)[0].astype(np.int64)
    lowest, flips = s @ matrix @ s, 0
    for step in range(steps):
        high, low, bits, _ = compute.philox([step, 0, 0, 1], seed).tolist()
        tried = s ^ (np.arange(n) == (high * 2**32 + low) % n)
        if tried @ matrix @ tried - s @ matrix @ s < -temperature * np.log((bits + 0.5) / 2**32):
            s, flips = tried, flips + 1
        lowest = min(lowest, s @ matrix @ s)
    assert (run.final_states[0].tolist(), run.value, run.flips) == (s.tolist(), lowest, flips)
    assert np.allclose(sum(run.totals.values()), run.elapsed)


@pytest.mark.parametrize(
    "problem",
    [
        anneal.maxcut(random_graph(12, 30)),
        anneal.ising(np.linspace(-1, 1, 9), whole_matrix(9) / 7.1, sense="max", offset=3),
        anneal.qubo({("a", "b"): 2, ("a", "a"): -1, ("b", "b"): -1.5}),
    ],
    ids=lambda problem: problem.kind,
)
def test_every_kind_of_problem_reaches_its_optimum(problem):
    run = anneal.simulate(problem, (2, 3), steps=800, replicas=3)
    assert run.value == problem.value(run.assignment)
    assert run.value == pytest.approx(anneal.solve_exact(problem).value)
    assert run.totals["waiting"].shape == run.tile_bytes.shape == (2, 9)


def test_an_element_holds_a_copy_of_its_own_tile_and_no_more(monkeypatch):
    blocks, load = [], block.Block.load
    monkeypatch.setattr(block.Block, "load", lambda *a: (blocks.append(a[0]), load(*a)))
    run = anneal.simulate(anneal.qubo(whole_matrix(10)), (3, 4), steps=5)
    for (y, x), size in np.ndenumerate(run.tile_bytes):
        pe = blocks[0].grid[y][x]
        assert pe.tile.base is None
        assert pe.tile.shape == (np.diff(run.rows)[y], np.diff(run.columns)[x])
        assert pe.tile.nbytes + 8 == size
        assert hasattr(pe, "state") == (y == 0)


def test_one_step_on_two_elements_by_hand():
    costs = anneal.MeshCosts(random=50, hop=3, ramp=2, word=1, multiply_add=7, add=2, decide=11)
    run = anneal.simulate(anneal.qubo(np.zeros((4, 4))), (1, 2), 1, schedule=0, costs=costs)
    assert [tuple(span)[1:] for span in run.trace if span.lane == "PE (0,0)"] == [
        ("random numbers", 0, 100),
        ("broadcast", 100, 101),
        ("ΔE", 101, 115),
        ("waiting", 115, 129),  # its neighbour hears at 107, sums until 122, and is 7 cycles away
        ("reduction", 129, 132),
        ("update", 132, 143),
        ("broadcast", 143, 144),
        ("waiting", 144, 151),
    ]
    assert run.trace.totals("PE (0,1)")["ΔE"] == run.totals["ΔE"][0, 1] == 14


@given(
    st.integers(40, 120),
    meshes,
    st.sampled_from([0, 1, 2, 8]),
    st.builds(
        anneal.MeshCosts,
        random=st.sampled_from([0, 30, 400]),
        hop=st.integers(1, 3),
        ramp=st.integers(1, 4),
        multiply_add=st.integers(1, 3),
    ),
)
def test_the_closed_form_follows_the_simulator(n, mesh, drawers, costs):
    options = {"costs": costs, "draw_ahead": drawers}
    problem = anneal.qubo(whole_matrix(n))
    run = anneal.simulate(problem, mesh, 150, schedule=1e6, memory=None, **options)
    assert run.elapsed / 150 == pytest.approx(anneal.mesh_cycles(n, mesh, **options), rel=0.1)


def test_the_closed_form_is_closer_on_a_large_mesh():
    run = anneal.simulate(anneal.qubo(whole_matrix(500)), (24, 13), 60, schedule=100)
    assert run.elapsed / 60 == pytest.approx(anneal.mesh_cycles(500, (24, 13)), rel=0.01)


def test_drawing_ahead_removes_the_bottleneck():
    problem = anneal.qubo(article_matrix(), upper=True)
    before, after = (anneal.simulate(problem, steps=200, draw_ahead=k) for k in (0, 6))
    assert before.totals["random numbers"][0, 0] > 0.8 * before.elapsed
    assert after.totals["random numbers"].sum() == 0
    assert after.trace.totals()["random numbers"] == before.trace.totals()["random numbers"]
    assert after.elapsed < before.elapsed / 4


@given(st.integers(5, 40), st.integers(12, 90))
def test_a_tile_that_does_not_fit_names_the_smallest_mesh(n, memory):
    def fits(rows, columns):
        height, width = -(-n // rows), -(-n // columns)
        return 4 * height * width + 8 * -(-width // 32) <= memory

    problem = anneal.qubo(whole_matrix(n))
    with pytest.raises(ValueError, match="smallest mesh") as caught:
        anneal.simulate(problem, (1, 1), memory=memory)
    mesh = tuple(map(int, re.search(r"\((\d+), (\d+)\)", str(caught.value)).groups()))
    sides = range(1, n + 1)
    assert mesh[0] * mesh[1] == min(r * c for r, c in itertools.product(sides, sides) if fits(r, c))
    assert anneal.simulate(problem, mesh, 1, memory=memory).tile_bytes.max() <= memory


def test_a_long_run_traces_its_start_and_counts_all(monkeypatch):
    monkeypatch.setattr(simulator, "_TRACED_ELEMENT_STEPS", 90)
    run = anneal.simulate(anneal.qubo(whole_matrix(6)), steps=50)
    assert run.trace.totals()["random numbers"] == 10 * 400
    assert run.totals["random numbers"].sum() == 50 * 400


def test_ctrl_c_returns_the_steps_so_far(monkeypatch):
    step = block.Block.step

    def interrupted(self, temperature):
        assert self.steps <= 20, "the run went on after Ctrl-C"
        if self.steps == 20:
            os.kill(os.getpid(), signal.SIGINT)
        step(self, temperature)

    problem = anneal.qubo(whole_matrix(9))
    whole = anneal.simulate(problem, steps=21, schedule=50)
    monkeypatch.setattr(block.Block, "step", interrupted)
    run = anneal.simulate(problem, steps=10**9, schedule=50)
    assert (run.stop_reason, run.value, run.elapsed) == ("interrupted", whole.value, whole.elapsed)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"mesh": (0, 3)}, "mesh must be"),
        ({"mesh": 9}, "mesh must be"),
        ({"mesh": (2.5, 3)}, "mesh must be"),
        ({"mesh": (992, 744)}, "mesh_cycles"),
        ({"steps": 0}, "steps must be"),
        ({"steps": None}, "steps must be"),
        ({"draw_ahead": -1}, "draw_ahead must be"),
        ({"costs": {"hop": 1}}, "MeshCosts"),
        ({"memory": 3}, "even one coefficient"),
    ],
)
def test_bad_arguments_are_named(options, words):
    with pytest.raises(ValueError, match=words):
        anneal.simulate(anneal.qubo(whole_matrix(6)), **options)


def test_a_negative_cost_is_refused():
    with pytest.raises(ValueError, match="hop must be"):
        anneal.MeshCosts(hop=-1)


def test_a_huge_coefficient_does_not_round_the_rest_away():
    matrix = np.random.default_rng(5).normal(size=(10, 10))
    matrix[0, 0] = -1e10
    problem = anneal.qubo(matrix)
    run = anneal.simulate(problem, (2, 2), steps=3000, schedule=(3, 0.1))
    assert run.value == anneal.solve_exact(problem).value


def test_the_advised_mesh_fits_wide_coefficients_too():
    problem = anneal.qubo(np.random.default_rng(0).integers(-(2**40), 2**40, (200, 200)))
    with pytest.raises(ValueError, match="smallest mesh") as error:
        anneal.simulate(problem, (1, 1), steps=1)
    advised = tuple(map(int, str(error.value).rpartition("(")[2].rstrip(")").split(",")))
    assert anneal.simulate(problem, advised, steps=1).tile_bytes.max() <= 40 * 1024
