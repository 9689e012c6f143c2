"""The mesh simulator against a plain chain, cycles counted by hand, and the closed form."""

import itertools
import os
import pickle
import re
import signal
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from research_lib import anneal, compute
from research_lib.anneal.encoding.pilot import random_states
from research_lib.anneal.tiled.mesh import chains
from research_lib.anneal.tiled.mesh import run as mesh_run
from research_lib.anneal.tiled.mesh.fast import FastSteps
from research_lib.trace import Trace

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


@pytest.mark.parametrize("bits", [None, 2, 4, 8, 16, 64])
def test_an_element_holds_its_tile_at_the_given_width(bits):
    problem = anneal.qubo(whole_matrix(10))
    run = anneal.simulate(problem, (3, 4), steps=5, bits=bits)
    tiles = np.ceil(np.outer([3, 3, 4], [2, 2, 3, 3]) * (bits or 32) / 8)
    assert np.array_equal(run.tile_bytes, tiles + 8)  # and a word each for the state and the best
    fast = anneal.simulate(problem, (4, 3), protocol="fast", sweeps=1, replicas=5, bits=bits or 32)
    assert np.array_equal(fast.tile_bytes.T, tiles + 5 * (8 + 4 * np.array([2, 2, 3, 3])))


@pytest.mark.parametrize("options", [{"steps": 400}, {"protocol": "fast", "sweeps": 8}])
def test_narrow_couplings_save_cycles_and_are_rounded_only_if_they_must_be(options):
    def run(problem, bits, schedule=2):
        return anneal.simulate(problem, (2, 2), bits=bits, schedule=schedule, **options)

    signs = anneal.maxcut(random_graph(64, 600).sign())
    runs = [run(signs, bits) for bits in (2, 8, 32)]
    assert len({r.final_states.tobytes() for r in runs}) == 1
    assert runs[0].elapsed < runs[1].elapsed < runs[2].elapsed
    assert "exact" in runs[0].method

    matrix = np.triu(whole_matrix(30, top=700))
    matrix[0, 1] = 700
    narrow = run(anneal.qubo(matrix), 4, 200)
    by_hand = run(anneal.qubo(100 * np.rint(matrix / 100)), 32, 200)
    assert np.array_equal(narrow.final_states, by_hand.final_states)
    assert narrow.value == narrow.state @ matrix @ narrow.state
    assert "rounded" in narrow.method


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
    monkeypatch.setattr(mesh_run, "_TRACED_PE_STEPS", 90)
    monkeypatch.setattr(mesh_run, "_TRACED_STEPS", 2)
    run = anneal.simulate(anneal.qubo(whole_matrix(6)), steps=50)
    assert run.trace.totals()["random numbers"] == 10 * 400
    assert run.totals["random numbers"].sum() == 50 * 400


def test_ctrl_c_returns_the_steps_so_far(monkeypatch):
    step, steps = chains.DrawnChains.step, itertools.count()

    def interrupted(*arguments):
        done = next(steps)
        assert done <= 20, "the run went on after Ctrl-C"
        if done == 20:
            os.kill(os.getpid(), signal.SIGINT)
        return step(*arguments)

    problem = anneal.qubo(whole_matrix(9))
    whole = anneal.simulate(problem, steps=21, schedule=50)
    monkeypatch.setattr(chains.DrawnChains, "step", interrupted)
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
        ({"protocol": "slow"}, "protocol must be"),
        ({"sweeps": 0}, "sweeps must be"),
        ({"bits": 12}, "bits must be"),
        ({"protocol": "fast", "draw_ahead": 2}, "draw_ahead is for"),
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


def test_a_fast_sweep_on_two_elements_by_hand():
    costs = anneal.MeshCosts(random=50, hop=3, multiply_add=7, row=2, decide=11, launch=1000)
    # At temperature 0 the ones of the start turn off, and nothing else flips.
    problem, ones = anneal.qubo(np.eye(4)), random_states(1, 4, seed=1)[0].reshape(2, 2).sum(axis=1)
    options = {"sweeps": 1, "schedule": 0, "costs": costs, "bits": 32}
    run = anneal.simulate(problem, (1, 2), seed=1, protocol="fast", **options)
    assert ones.all()
    row = 2 + 2 * 7
    first, second = 1000 + 2 * 11 + ones[0] * row, 1000 + 2 * 11 + ones.sum() * row
    assert [(s.lane, s.phase, s.end - s.start) for s in run.critical_path(0)] == [
        ("PE (0,0)", "random numbers", 100),
        ("PE (0,0)", "ΔE", first),
        ("PE (0,1)", "in flight", 7),
        ("PE (0,1)", "broadcast", 1),
        ("PE (0,1)", "ΔE", second),
        ("PE (0,0)", "in flight", 7),
        ("PE (0,0)", "broadcast", 2),  # the flips, and then the sweep's end
        ("PE (0,0)", "update", 1000),
    ]


ways = st.sampled_from(
    [
        {"steps": 12},
        {"steps": 12, "draw_ahead": 2},
        {"steps": 45, "tempering": 3},
        {"sweeps": 1, "replicas": 3},
        {"sweeps": 3, "protocol": "fast"},
        {"sweeps": 3, "protocol": "fast", "tempering": 4},
    ]
)
some_costs = st.builds(
    anneal.MeshCosts,
    random=st.sampled_from([0, 30.3, 400]),
    hop=st.sampled_from([0, 1, 2.7]),
    word=st.sampled_from([0.1, 1, 3]),
    launch=st.sampled_from([0, 50]),
)


@given(st.integers(1, 40), meshes, ways, some_costs)
def test_a_critical_path_fills_its_step_with_work_that_was_done(n, mesh, way, costs):
    run = anneal.simulate(anneal.qubo(whole_matrix(n)), mesh, schedule=(90, 9), costs=costs, **way)
    spans = list(run.trace)
    for lane in run.trace.lanes:
        starts, ends = np.array([s[2:] for s in spans if s.lane == lane]).T
        assert np.array_equal(starts, [0, *ends[:-1]])
        assert ends[-1] == pytest.approx(run.elapsed)
    for step in 0, -1:
        path = list(run.critical_path(step))
        starts, ends = np.array([link[2:] for link in path]).T
        assert starts[1:] == pytest.approx(ends[:-1])
        assert [starts[0], ends[-1]] == pytest.approx(
            run.step_times[[step, step + 1]] if step == 0 else run.step_times[-2:]
        )
        for lane, phase, start, end in path:
            assert phase != "waiting"
            assert phase == "in flight" or any(
                s[:2] == (lane, phase) and s.start <= start + 1e-6 and end <= s.end + 1e-6
                for s in spans
            )


@pytest.mark.parametrize("way", [{"steps": 9}, {"sweeps": 2, "protocol": "fast"}])
def test_what_is_on_the_critical_path_is_what_a_dearer_cost_lengthens(way):
    def run(**costs):
        problem, costs = anneal.qubo(whole_matrix(60)), anneal.MeshCosts(**costs)
        return anneal.simulate(problem, (3, 4), schedule=50, costs=costs, **way)

    base = run()
    steps = range(len(base.step_times) - 1)
    totals = Trace.merge(map(base.critical_path, steps)).totals()
    flights = sum(link.phase == "in flight" for k in steps for link in base.critical_path(k))
    longer = run(random=202).step_times[-1] - base.step_times[-1]
    assert longer == pytest.approx(totals["random numbers"] / 100)
    longer = run(ramp=2.001).step_times[-1] - base.step_times[-1]
    assert flights * 0.002 <= longer + 1e-6 < 1.5 * flights * 0.002  # more only where paths tie
    with pytest.raises(ValueError, match=f"holds {len(steps)} steps"):
        base.critical_path(len(steps))


@given(st.integers(60, 120), meshes, st.sampled_from(["article", "fast"]), st.integers(1, 9))
def test_the_estimate_follows_the_simulator_with_shared_replicas(n, mesh, protocol, replicas):
    options = {"protocol": protocol, "replicas": replicas, "bits": 16}
    problem = anneal.qubo(whole_matrix(n))
    run = anneal.simulate(problem, mesh, sweeps=3, schedule=1e3, memory=None, **options)
    estimate = anneal.mesh_cycles(n, mesh, acceptance=run.flips / run.proposals, **options)
    assert np.diff(run.step_times)[1:].mean() == pytest.approx(estimate, rel=0.05)


def test_a_large_mesh_traces_a_hundred_steps():
    run = anneal.simulate(anneal.qubo(whole_matrix(64)), (64, 64), steps=100)
    assert len(run.step_times) == 101
    assert sum(run.trace.totals().values()) == pytest.approx(64 * 64 * run.elapsed)


def test_a_simulated_trace_is_a_trace_like_any_other(tmp_path):
    run = anneal.simulate(anneal.qubo(whole_matrix(6)), steps=900, draw_ahead=2)
    trace, plain = pickle.loads(pickle.dumps(run)).trace, Trace(run.trace, "cycles")
    trace.save(tmp_path / "run.json")
    assert list(Trace.load(tmp_path / "run.json")) == list(plain)
    for each in trace, plain:
        assert (each.lanes, each.phases, len(each)) == (plain.lanes, plain.phases, len(plain))
        assert each.totals("PE (1,1)") == plain.totals("PE (1,1)")
    assert len(trace.merge([run.trace, plain])) == 2 * len(plain)
    trace.add("host", "loading", 0, 5)
    assert (len(trace), trace.lanes[-1], trace.totals()["loading"]) == (len(plain) + 1, "host", 5)


@pytest.mark.parametrize("mesh", [(1, 2), (2, 2), (3, 1)])
def test_a_fit_recovers_the_costs_that_a_trace_was_made_with(monkeypatch, mesh):
    seen, sweep = [], FastSteps.sweep
    monkeypatch.setattr(FastSteps, "sweep", lambda *a: (seen.append(a), sweep(*a)))
    known = {
        "launch": 40_000,
        "multiply_add": 0.3,
        "row": 150,
        "add": 0.3,
        "decide": 2,
        "word": 9,
        "ramp": 8000,
    }
    costs = anneal.MeshCosts(hop=0, random=0, clock_hz=1e9, **known)
    options = {"protocol": "fast", "sweeps": 12, "memory": None}
    run = anneal.simulate(anneal.random_qubo(1200), mesh, costs=costs, **options)
    with pytest.raises(ValueError, match="must have been measured"):
        anneal.fit_mesh_costs(run)

    record = run.trace.record
    spans = replace(record.spans, start=record.spans.start / 1e9, end=record.spans.end / 1e9)
    work = seen[0][0]._tiling, np.array([flips for _, flips, _ in seen])
    run.trace.record = replace(record, spans=spans, step_times=record.step_times / 1e9, work=work)
    fitted = anneal.fit_mesh_costs(run)
    for other, n in ((1, 4), 3000), ((2, 3), 700):
        both = (anneal.mesh_cycles(n, other, c, protocol="fast") for c in (fitted, costs))
        assert next(both) == pytest.approx(next(both), rel=0.1)
