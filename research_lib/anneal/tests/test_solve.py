import gc
import itertools
import math
import signal
import sys
import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from tqdm import tqdm

from research_lib import anneal
from research_lib._support.interrupts import StopRequest
from research_lib.anneal.methods.metropolis import chains, prepared
from research_lib.anneal.methods.metropolis.annealing import Annealing
from research_lib.anneal.model.objective import Objective
from research_lib.anneal.search import budget
from research_lib.anneal.search.best import BestSoFar

from .helpers import all_states, quadratic, random_graph, spin_glass

DENSE = anneal.qubo(spin_glass(150))
SPARSE = anneal.maxcut(random_graph(400, 900))
problems = pytest.mark.parametrize("problem", [DENSE, SPARSE], ids=["dense", "sparse"])


@given(
    seed=st.integers(0, 10**6),
    n=st.integers(1, 9),
    scale=st.sampled_from([1e-20, 1, 1e20]),
    sense=st.sampled_from(["min", "max"]),
    low=st.sampled_from([0, -1]),
)
def test_small_problems_reach_the_optimum(device, seed, n, scale, sense, low):
    matrix = spin_glass(n, seed) * scale
    problem = anneal.ising(None, matrix, sense=sense) if low else anneal.qubo(matrix, sense=sense)
    result = anneal.solve(problem, sweeps=60, seed=seed, device=device)
    optimum = getattr(np, sense)(quadratic(matrix, all_states(n, low)))
    assert result.value == pytest.approx(optimum, rel=1e-12, abs=0)
    assert result.value == pytest.approx(quadratic(matrix, result.state[None])[0], rel=1e-12, abs=0)


def test_a_planted_cut_is_found(device):
    side = np.random.default_rng(0).integers(2, size=500)
    rows, columns = random_graph(500, 6000).tocoo().coords
    edges = {(u, v): 1 for u, v in zip(rows, columns, strict=True) if side[u] != side[v]}
    assert anneal.solve(anneal.maxcut(edges), sweeps=100, device=device).value == len(edges)


def test_domain_walls_on_a_ring_meet(kernel_device):
    ring = anneal.maxcut({(i, (i + 1) % 100): 1 for i in range(100)})
    result = anneal.solve(ring, sweeps=2000, schedule=0.05, device=kernel_device)
    assert np.median(result.values) == 100


@pytest.mark.parametrize("parts", [400, 800], ids=["culling", "recombining"])
def test_replicas_that_help_each_other_beat_independent_ones(kernel_device, parts):
    blocks = [sparse.coo_array(spin_glass(12, seed)) for seed in range(parts)]
    problem = anneal.maxcut(sparse.block_diag(blocks))
    alone = anneal.solve(problem, sweeps=200, independent=True, device=kernel_device)
    together = anneal.solve(problem, sweeps=200, device=kernel_device)
    assert together.value == pytest.approx(together.values.max())
    assert together.value > alone.value + 1


@problems
def test_the_result_is_whole_and_consistent(device, problem):
    result = anneal.solve(problem, sweeps=40, replicas=5, device=device)
    sign = 1 if problem.sense == "min" else -1
    assert result.states.shape == result.final_states.shape == (5, problem.n)
    assert sign * result.value == (sign * result.values).min()
    assert (sign * result.values <= sign * problem.value(result.final_states) + 0.01).all()
    seconds, values = result.history.T
    assert (np.diff(seconds) >= 0).all()
    assert (sign * np.diff(values) <= 0).all()
    assert values[-2] == pytest.approx(result.value, abs=0.05)
    assert (result.sweeps, result.stop_reason, result.device) == (40, "sweeps", str(device))
    assert list(result.timings) == ["compile", "prepare", "anneal", "evaluate"]


@problems
def test_the_seed_decides_the_answer(device, problem):
    def states(seed):
        return anneal.solve(problem, sweeps=10, seed=seed, device=device).states

    fresh = anneal.solve(problem, sweeps=10, seed=None, device=device)
    assert np.array_equal(states(fresh.seed), fresh.states)
    assert not np.array_equal(states(1), states(2))


def test_the_answer_is_the_same_on_any_number_of_cores(opencl, run_python):
    if opencl.is_gpu:
        pytest.skip("the first OpenCL device is a GPU")
    code = """
        from research_lib import anneal, compute
        from research_lib.anneal.tests.test_solve import DENSE, SPARSE
        print(compute.get_device("opencl").compute_units)
        for problem, target in (DENSE, None), (SPARSE, None), (DENSE, -250):
            result = anneal.solve(problem, sweeps=300, target=target, device="opencl")
            print(result.sweeps, result.states.tolist(), result.final_states.tolist())
    """
    limits = "POCL_CPU_MAX_CU_COUNT", "POCL_MAX_PTHREAD_COUNT"
    runs = [run_python(code, **dict.fromkeys(limits, k)).stdout.split("\n", 1) for k in (1, 2, 5)]
    assert [cores for cores, _ in runs] == ["1", "2", "5"]
    assert len({answers for _, answers in runs}) == 1


@problems
def test_a_target_stops_the_search(device, problem):
    target = anneal.solve(problem, sweeps=3, device=device).value
    result = anneal.solve(problem, time_limit=500, target=target, device=device)
    assert result.stop_reason == "target"
    assert result.value <= target + 1e-9 if problem is DENSE else result.value >= target


def test_a_target_within_the_rounding_error_is_not_claimed(kernel_device):
    best = anneal.solve(DENSE, sweeps=2000, device=kernel_device).value
    for target, reason in (best, "target"), (best - 1e-6, "sweeps"):
        result = anneal.solve(DENSE, sweeps=2000, target=target, device=kernel_device)
        assert result.stop_reason == reason


@pytest.mark.parametrize("seed", range(8))
def test_a_target_that_rounding_alone_misses_is_met(device, seed):
    matrix = spin_glass(14, seed) * 10.0**seed
    optimum = quadratic(matrix, all_states(14)).min()
    for offset, target in [
        (0, optimum * (1 + 4e-15)),
        (0, float(f"{optimum:.12g}")),  # as a result prints it
        (-optimum, optimum * 2e-15),  # all but nothing is left after the terms cancel
    ]:
        problem = anneal.qubo(matrix, offset=offset)
        assert (
            anneal.solve(problem, sweeps=300, target=target, device=device).stop_reason == "target"
        )


@pytest.mark.parametrize(
    ("matrix", "target"), [(np.diag([-1e13, -1]), -1e13 - 2), ([[-np.pi, 1e9], [0, -1]], -3.1416)]
)
def test_large_terms_do_not_loosen_a_target(device, matrix, target):
    result = anneal.solve(anneal.qubo(matrix), sweeps=50, target=target, device=device)
    assert result.stop_reason == "sweeps"


def test_arithmetic_on_the_best_state_does_not_wrap():
    problem = anneal.qubo(-np.eye(300))
    results = (
        anneal.solve(problem, sweeps=2, device="numpy"),
        anneal.simulate(problem, (1, 1), 3000, memory=None),
    )
    for state in (result.state for result in results):
        assert state @ state == np.count_nonzero(state) > 127
    state = anneal.solve_exact(anneal.qubo(-np.eye(3))).state
    assert state @ np.full((3, 3), 100, np.int8) @ state == 900


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scale", [1e-303, 1e-310, 1e-321])
@pytest.mark.parametrize("blocks", [1, 8])
def test_denormal_coefficients_are_solved(device, scale, blocks):
    matrix = spin_glass(10) * scale
    problem = anneal.qubo(sparse.block_diag([sparse.coo_array(matrix)] * blocks))
    optimum = blocks * quadratic(matrix, all_states(10)).min()
    result = anneal.solve(problem, sweeps=300, target=optimum, device=device)
    assert result.value == pytest.approx(optimum, rel=1e-9, abs=0)


@pytest.mark.parametrize("sweeps", [None, 10**9])
@pytest.mark.parametrize("limit", [0.3, 2, 60])
@problems
def test_the_time_limit_is_kept_and_used(monkeypatch, problem, limit, sweeps):
    """On a clock that only sweeps move, and on which hot sweeps take thirty times as long."""
    now, used = [0.0], []

    def pretend(self, temperatures, culls=None):
        used.extend(temperatures)
        heat = temperatures / max(*used, 1e-9) if used else temperatures
        now[0] += 1e-4 + 1e-4 * (1 + 29 * heat).sum()
        return self._best_energies.copy()

    monkeypatch.setattr(chains.NumpyChains, "run", pretend)
    for module in budget, prepared:
        monkeypatch.setattr(module, "perf_counter", lambda: now[0])
    result = anneal.solve(problem, time_limit=limit, sweeps=sweeps, device="numpy")
    assert 0.95 * limit < now[0] < 1.01 * limit + 0.01
    assert result.stop_reason == "time_limit"
    assert used[-1] == 0


def test_ctrl_c_returns_the_best_so_far(device, monkeypatch):
    update, calls = BestSoFar.update, itertools.count(1)

    def update_then_interrupt(*arguments):
        if next(calls) == 40:
            signal.raise_signal(signal.SIGINT)
        return update(*arguments)

    monkeypatch.setattr(BestSoFar, "update", update_then_interrupt)
    for _ in range(2):
        calls = itertools.count(1)
        result = anneal.solve(SPARSE, time_limit=float("inf"), device=device)
        assert result.value == SPARSE.value(result.state) == result.values.max() > 200
        assert result.stop_reason == "interrupted"


@pytest.mark.parametrize("solver", ["solve", "simulate"])
def test_a_second_ctrl_c_at_any_moment_loses_nothing(monkeypatch, solver):
    problem, update = anneal.qubo(-np.eye(3)), tqdm.update

    def second_at(moment):
        def profile(frame, event, argument):
            if event == "return" and frame.f_code is StopRequest.__exit__.__code__:
                sys.setprofile(None)  # from here on, the result is the caller's to keep
            elif event in ("call", "c_return") and next(points) == moment:
                sent.append(moment)
                signal.raise_signal(signal.SIGINT)

        def first(*arguments):
            update(*arguments)
            try:
                signal.raise_signal(signal.SIGINT)
            finally:
                sys.setprofile(profile)

        points = itertools.count()
        monkeypatch.setattr(tqdm, "update", first)
        try:
            if solver == "solve":
                return anneal.solve(problem, sweeps=10**9, schedule=0, device="numpy")
            return anneal.simulate(problem, (1, 1), steps=10**9)
        except KeyboardInterrupt:
            pytest.fail(f"the result was lost at moment {moment}")
        finally:
            sys.setprofile(None)

    for moment in itertools.count(step=3):
        sent = []
        result = second_at(moment)
        assert (result.stop_reason, result.value) == ("interrupted", problem.value(result.state))
        if not sent:
            break
    assert moment > 100
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@problems
def test_the_result_is_never_worse_than_the_start(device, problem):
    good = anneal.solve(problem, sweeps=50, device=device)
    for initial in good.state, good.assignment, good.states:
        result = anneal.solve(problem, sweeps=2, schedule=1e6, initial=initial, device=device)
        assert result.value == pytest.approx(good.value)
    result = anneal.solve(problem, initial=good.state, target=good.value, device=device)
    assert (result.stop_reason, result.sweeps) == ("target", 0)


@pytest.mark.parametrize(
    ("problem", "gap"),
    [
        (anneal.qubo([[3.0]]), 3),
        (anneal.ising([0.5], [[0]]), 1),
        (anneal.qubo([[-7]], sense="max"), 7),
    ],
)
def test_temperatures_are_in_the_problems_units(device, problem, gap):
    result = anneal.solve(problem, sweeps=20, schedule=gap, replicas=4000, device=device)
    assert np.mean(result.final_states == 1) == pytest.approx(1 / (1 + math.e), abs=0.025)


def test_a_list_of_temperatures_is_followed_sweep_by_sweep(monkeypatch):
    used, run = [], chains.NumpyChains.run
    monkeypatch.setattr(
        chains.NumpyChains, "run", lambda c, t, _=None: (used.extend(t), run(c, t))[1]
    )
    anneal.solve(anneal.qubo([[1]]), sweeps=5, schedule=[4, 1, 3, 0, 2], device="numpy")
    assert used[-5:] == [4, 1, 3, 0, 2]
    anneal.solve(anneal.qubo([[1]]), sweeps=300, schedule=[4, 1, 3], device="numpy")
    assert used[-300:] == [4] * 100 + [1] * 100 + [3] * 100


@pytest.mark.parametrize("stray", [1e-30, 1e-12, 1e9])
@pytest.mark.parametrize("place", [(5, 5), (5, 301)])
def test_one_stray_coefficient_does_not_distort_the_schedule(device, stray, place):
    plain = random_graph(400, 2000).tolil()
    changed = plain.copy()
    changed[place] = stray
    first, second = (
        anneal.solve(anneal.qubo(q), sweeps=1, device=device) for q in (plain, changed)
    )
    assert second.schedule == pytest.approx(first.schedule, rel=0.15)


def test_stiff_variables_melt_beside_many_soft_ones(device):
    both = sparse.block_diag([1e-4 * random_graph(300, 900), random_graph(300, 900, seed=1)])
    hot, *_, cold, _ = anneal.solve(anneal.maxcut(both), sweeps=1, device=device).schedule
    assert hot > 0.5
    assert cold < 0.5e-4


def test_a_small_stiff_core_melts(kernel_device):
    both = sparse.block_diag([1000 * random_graph(40, 400), random_graph(5000, 5000)])
    assert anneal.solve(anneal.maxcut(both), sweeps=1, device=kernel_device).schedule[0] > 1000


@pytest.mark.parametrize("big", [1e8, 1e12, 1e20, 1e100])
@pytest.mark.parametrize(("sense", "sign"), [("min", 1), ("max", -1)])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_big_m_penalty_does_not_drown_the_objective(kernel_device, big, sense, sign, form):
    for matrix in spin_glass(14), -np.eye(14):
        matrix[0, 1] = matrix[2, 5] = big
        problem = anneal.qubo(form(sign * matrix), sense=sense)
        value = anneal.solve(problem, sweeps=500, device=kernel_device).value
        assert sign * value == pytest.approx(quadratic(matrix, all_states(14)).min())


@pytest.mark.parametrize("big", [1e20, 1e100])
def test_nor_one_whose_terms_are_all_costs(device, big):
    problem = anneal.qubo([[1, 0, big], [0, 2, 0], [0, 0, 3]])
    assert anneal.solve(problem, sweeps=50, replicas=1, device=device).value == 0


def test_a_big_m_penalty_is_found_in_an_array_that_is_nearly_all_zeros():
    matrix = np.zeros((2000, 2000))
    matrix[3, 4], matrix[5, 6], matrix[3, 5] = -1.5, -0.7, 1e25
    assert anneal.solve(anneal.qubo(matrix), sweeps=100, device="numpy").value == -1.5


def test_a_search_holds_no_array_that_it_is_done_with(monkeypatch, need_module):
    """Neither the capped copy of the problem, nor the chains of an earlier batch or call."""
    capped, made, most = [], [], []
    with_terms, start = Objective.with_terms, chains.NumpyChains.start
    search = Annealing.search

    def watch(into, thing):
        into.append(weakref.ref(thing))
        return thing

    def count_and_search(*arguments):
        most.append([len({ref() for ref in refs} - {None}) for refs in (capped, made)])
        return search(*arguments)

    monkeypatch.setattr(Objective, "with_terms", lambda *a: watch(capped, with_terms(*a)))
    monkeypatch.setattr(
        chains.NumpyChains, "start", lambda c, *a, **k: start(watch(made, c), *a, **k)
    )
    monkeypatch.setattr(Annealing, "search", count_and_search)
    need_module("dimod")
    terms, options = {(0, 0): -1, (0, 1): 1e20}, {"num_reads": 3, "device": "numpy"}
    gc.disable()
    try:
        anneal.Sampler().sample_qubo(terms, num_sweeps=2, interrupt_function=bool, **options)
        assert not any(ref() for ref in made)
    finally:
        gc.enable()
    assert (len(capped), most) == (2, [[0, 1], [0, 1]])


def test_true_and_false_serve_as_numbers():
    result = anneal.solve(anneal.qubo([[1]]), time_limit=True, target=False, device="numpy")
    assert (result.value, result.stop_reason) == (0, "target")
    assert anneal.MeshCosts(random=False) == anneal.MeshCosts(random=0)


def test_coefficients_that_64_bits_cannot_span_get_a_warning(device):
    matrix = spin_glass(30)
    matrix[0, 1] = 1e30
    with pytest.warns(UserWarning, match="lose the rest") as caught:
        anneal.solve(anneal.ising(None, matrix), sweeps=1, device=device)
    assert caught[0].filename == __file__


def test_numpy_scalars_serve_as_arguments(device):
    narrow = {"time_limit": np.float16(500), "sweeps": np.int8(100), "replicas": np.uint8(200)}
    assert anneal.solve(SPARSE, device=device, **narrow).states.shape == (200, SPARSE.n)


def test_an_easy_target_ends_a_long_anneal_at_once(device):
    assert anneal.solve(SPARSE, sweeps=10**9, target=50, device=device).sweeps <= 64


def test_problems_with_nothing_to_decide(device):
    for n, sweeps in itertools.product([0, 1, 40], [1, 5]):
        result = anneal.solve(anneal.qubo(np.zeros((n, n)), offset=2), sweeps=sweeps, device=device)
        assert (result.value, result.state.shape) == (2, (n,))


def test_the_progress_bar_shows_when_asked(capsys):
    anneal.solve(SPARSE, sweeps=3, device="numpy")
    assert capsys.readouterr() == ("", "")
    anneal.solve(SPARSE, sweeps=3, device="numpy", progress=True)
    assert "100%" in "".join(capsys.readouterr())


def test_the_display_keeps_labels_as_text():
    result = anneal.solve(anneal.maxcut({("<script>", "b"): 2.5}), sweeps=5, device="numpy")
    assert "&lt;script&gt;" in result._repr_html_()
    assert repr(result).startswith("cut        2.5\n")


@pytest.mark.parametrize(
    "argument",
    [
        {"time_limit": 0},
        {"time_limit": float("nan")},
        {"time_limit": "2"},
        {"target": float("inf")},
        {"sweeps": 0},
        {"sweeps": 1.5},
        {"seed": -1},
        {"replicas": 0},
        {"replicas": 2**30 - 1},
        {"schedule": [1, -1]},
        {"schedule": "geometric"},
        {"initial": [0, 1]},
        {"device": "tpu"},
        {"algorithm": "quantum"},
        {"algorithm": None},
        {"algorithm": "tabu"},  # which NumPy lacks
        {"problem": np.eye(2)},
    ],
    ids=str,
)
def test_a_bad_argument_is_named(argument):
    with pytest.raises(ValueError, match=next(iter(argument))):
        anneal.solve(**{"problem": SPARSE, "device": "numpy"} | argument)


def test_the_best_cut_of_a_large_weighted_lattice_is_returned(kernel_device):
    nodes = np.arange(96 * 96).reshape(96, 96)
    ends = np.tile(nodes.ravel(), 2), np.append(np.roll(nodes, 1, 0), np.roll(nodes, 1, 1))
    weights = np.random.default_rng(0).integers(1, 31, 2 * nodes.size)
    problem = anneal.maxcut(sparse.coo_array((weights, ends)))
    result, plain = (
        anneal.solve(problem, sweeps=300, seed=1, device=kernel_device, independent=independent)
        for independent in (False, True)
    )
    assert result.value == result.values.max() > plain.value
