"""`solve_tiled` on real MPI ranks, against `solve` and against brute force."""

import json
import select
import shutil
import signal
import subprocess
from pathlib import Path
from textwrap import dedent

import psutil
import pytest

from research_lib import anneal
from research_lib.transfer.tests.conftest import find_mpi

from .helpers import slow
from .ranks import Job

START = """
import functools, os, signal
import numpy as np, pytest
from research_lib import anneal, compute
from research_lib.anneal.tests.helpers import *
from research_lib.anneal import tuning
from research_lib.anneal.search import ranks, stopping
from research_lib.anneal.tiled.mpi import grid, protocols, run
monkeypatch.setattr(tuning, "SHORTEST_STRETCH", 32)  # so that small problems have several
monkeypatch.setattr(tuning, "LONGEST_STRETCH", 64)

def outcome(result):
    return result.value, result.state.tolist(), result.final_states.tolist()

def solve_alone(problem, **options):
    "On rank 0 only, which also builds the kernels once for all ranks."
    solve = functools.partial(anneal.solve_tiled, problem, MPI.COMM_SELF, **options)
    return ranks.on_root(comm, solve)
"""
IN_OWN_PROCESS = "import pytest\nmonkeypatch = pytest.MonkeyPatch()\n" + START


@pytest.fixture(scope="module")
def jobs():
    started = []
    yield started
    for job in started:
        job.close()


@pytest.fixture
def on_ranks(jobs, need_program, tmp_path_factory, tmp_path):
    if not jobs:
        jobs.append(Job(need_program("mpiexec"), tmp_path_factory.mktemp))
    return lambda code, ranks=2: jobs[0].run(START + dedent(code), ranks, tmp_path)


@pytest.mark.parametrize("ranks", [1, 2, 4])
def test_every_grid_and_protocol_gives_the_answer_of_solve(on_ranks, kernel_device, ranks):
    on_ranks(
        f"""
        device, problem = {kernel_device.name!r}, anneal.qubo(whole_matrix(205))
        options = dict(sweeps=9, seed=2**63 + 1, replicas=3, schedule=(900, 20))
        expected = outcome(anneal.solve(problem, device=device, **options))
        derived = outcome(solve_alone(problem, sweeps=9, device="numpy"))
        for shape in [(r, comm.size // r) for r in (1, 2, 4) if r <= comm.size]:
            for how in dict(device=device), dict(device="numpy"), dict(protocol="article"):
                result = anneal.solve_tiled(problem, comm, shape, **options, **how)
                assert outcome(result) == expected, (shape, how)
                assert result.tile_bytes.shape == shape
                assert result.tile_bytes.sum() == 2 * 224**2
                assert result.tile_bytes.max() <= 1.4 * 2 * 224**2 / comm.size
                assert result.proposals == 9 * 3 * 205
                assert result.trace.lanes == [f"rank {{k}}" for k in range(comm.size)]
                assert sum(result.totals.values()).max() == pytest.approx(result.elapsed)
            assert outcome(anneal.solve_tiled(problem, comm, shape, 9, device=device)) == derived
        """,
        ranks,
    )


def test_the_simulated_mesh_makes_the_flips_of_real_tiles(on_ranks, opencl):
    on_ranks("""
        huge = np.random.default_rng(5).normal(size=(40, 40))
        huge[0, 1] = 1e20
        for problem, options in [
            (anneal.random_qubo(150, seed=3), dict(seed=2**63 + 1)),
            (anneal.qubo(whole_matrix(97), sense="max"), dict(replicas=3, schedule=(900, 20))),
            (anneal.qubo(spin_glass(130)), dict(tempering=4)),
            (anneal.maxcut(random_graph(80, 200)), dict(replicas=2)),
            (anneal.ising(np.linspace(-1, 1, 14), spin_glass(14)), {}),
            (anneal.lazy_qubo(huge), {}),
        ]:
            real = anneal.solve_tiled(problem, comm, sweeps=6, **options)
            mesh, protocol = [((5, 3), "fast"), ((2, 2), "article")][comm.rank]
            run = anneal.simulate(problem, mesh, sweeps=6, protocol=protocol, **options)
            assert outcome(run)[1:] == outcome(real)[1:], problem
            assert (run.flips, run.proposals) == (real.flips, real.proposals)
            assert run.value == pytest.approx(real.value, rel=1e-12)
    """)


def test_a_slow_rank_shows_on_the_critical_path_and_in_the_fit(on_ranks):
    on_ranks("""
        from research_lib.anneal.tiled.mpi import tile, timing
        # Each rank's clock is its real one, but for a second that rank 1 loses in each turn.
        real_now, propose, lost = timing.now, tile.Tile._propose, [0]
        wait = protocols.wait
        def slowly(*arguments):
            lost[0] += comm.rank
            propose(*arguments)
        def waiting(request):
            wait(request)
            lost[0] = max(comm.allgather(lost[0]))
        monkeypatch.setattr(timing, "now", lambda: real_now() / 1e4 + lost[0])
        monkeypatch.setattr(tile.Tile, "_propose", slowly)
        monkeypatch.setattr(protocols, "wait", waiting)
        result = anneal.solve_tiled(anneal.random_qubo(64), comm, sweeps=8, device="numpy")
        assert np.diff(result.step_times) == pytest.approx(np.ones(8), abs=0.01)
        assert result.critical_path(4).totals("rank 1")["ΔE"] == pytest.approx(1, abs=0.01)
        costs = anneal.fit_mesh_costs(result)
        assert anneal.mesh_cycles(64, (1, 2), costs, protocol="fast") == pytest.approx(1e9, rel=0.1)
    """)


def test_real_cpu_tiles_are_the_same_with_any_cores_and_in_a_drivers_own_memory(on_ranks, opencl):
    on_ranks("""
        from research_lib.compute.opencl import OpenCLDevice
        device = compute.get_device("opencl")
        problem, options = anneal.qubo(whole_matrix(205)), dict(sweeps=9, schedule=(900, 20))
        expected = outcome(solve_alone(problem, device="numpy", **options))
        monkeypatch.setattr(os, "cpu_count", lambda: 64)
        for cores, shares in (1, True), (5, True), (1, False):
            monkeypatch.setattr(device, "compute_units", cores)
            monkeypatch.setattr(OpenCLDevice, "shares_memory", shares and not device.is_gpu)
            assert outcome(anneal.solve_tiled(problem, comm, device=device, **options)) == expected
    """)


@pytest.mark.slow
def test_every_source_gives_one_answer_and_reads_only_its_tile(on_ranks, opencl):
    on_ranks(
        """
        n, read = 700, np.zeros((700, 700), bool)
        matrix = 6 * whole_matrix(n)
        matrix[690, 699] += 3  # the one entry that halves the unit
        def entries(i, j):
            read[i, j] = True
            return matrix[i, j]
        if comm.rank == 0:
            np.save("q.npy", np.asfortranarray(matrix, np.float32))
        comm.Barrier()
        whole = anneal.qubo(matrix, sense="max")
        expected = solve_alone(whole, sweeps=5)
        assert expected.value == expected.state @ matrix @ expected.state > 0
        assert "exact" in expected.method
        lazy = anneal.lazy_qubo(entries, n, sense="max")
        for shape in (2, 2), (1, 4), (4, 1):
            for source in anneal.lazy_qubo("q.npy", sense="max"), whole:
                for given in source, source if comm.rank == 0 else None:
                    assert outcome(anneal.solve_tiled(given, comm, shape, 5)) == outcome(expected)
        assert outcome(anneal.solve_tiled(lazy, comm, (2, 2), 5)) == outcome(expected)
        assert read.mean() < 0.6
        """,
        ranks=4,
    )


def test_small_problems_of_every_kind_reach_their_optimum(on_ranks, opencl):
    on_ranks(
        """
        for problem in [
            anneal.qubo(article_matrix(), upper=True),
            anneal.qubo([[-2.0]]),
            anneal.qubo(np.zeros((3, 3))),
            anneal.qubo(spin_glass(12) * 1e-30, offset=1e-30),
            anneal.maxcut(random_graph(16, 40)),
            anneal.maxcut({("a", "b"): 1, ("b", "c"): 2, ("a", "c"): 4}, sense="min"),
            anneal.ising(np.linspace(-1, 1, 14), spin_glass(14), sense="max"),
        ]:
            given = problem if comm.rank == 0 else None
            result = anneal.solve_tiled(given, comm, (3, 1), 60, replicas=8, device="numpy")
            assert result.value == problem.value(result.assignment)
            assert result.value == pytest.approx(anneal.solve_exact(problem).value, abs=0)
        lazy = anneal.lazy_qubo(article_matrix(), upper=True)
        solve_alone(lazy, sweeps=1)
        assert anneal.solve_tiled(lazy, comm).value == pytest.approx(-2.9760383, abs=1e-7)
        """,
        ranks=3,
    )


def test_floats_are_rounded_only_where_that_loses_nothing(on_ranks):
    on_ranks("""
        def method(matrix):
            return anneal.solve_tiled(anneal.qubo(matrix), comm, sweeps=1, device="numpy").method
        matrix = spin_glass(100)
        assert "int16 couplings, rounded" in method(matrix)
        np.fill_diagonal(matrix, np.random.default_rng(0).normal(0, 1e-4, 100))
        assert "int32 couplings, rounded" in method(matrix)
        matrix[70, 90] = -1e12
        assert "int64 couplings, rounded" in method(matrix)
    """)


def test_the_random_problem_is_made_in_place_as_it_is_described(on_ranks, kernel_device):
    on_ranks(f"""
        problem = anneal.random_qubo(333, seed=4)
        matrix = problem.block(range(333), range(333))
        options = dict(sweeps=12, schedule=(3, 0), replicas=2)
        expected = anneal.solve_tiled(anneal.qubo(matrix), comm, device="numpy", **options)
        assert expected.value == expected.state @ matrix @ expected.state
        assert expected.value == problem.value(expected.state)
        for device in {kernel_device.name!r}, "numpy":
            solve_alone(problem, sweeps=1, schedule=0, device=device)
            result = anneal.solve_tiled(problem, comm, device=device, **options)
            assert outcome(result) == outcome(expected)
    """)


CHECK_SHAPE = """
device = compute.get_device({device!r})
monkeypatch.setattr(device, "max_group_size", min(device.max_group_size, {group_size}))
monkeypatch.setattr(device, "is_gpu", device.is_gpu or {gpu_shape})
for problem in anneal.random_qubo(101), anneal.qubo(whole_matrix(101, top=10**9)):
    both = [solve_alone(problem, sweeps=2, replicas=2, device=d) for d in (device, "numpy")]
    assert outcome(both[0]) == outcome(both[1])
"""


@pytest.mark.parametrize("gpu_shape", [slow(False), True], ids=["cpu_shape", "gpu_shape"])
def test_kernels_have_no_race_and_no_overrun(under_oclgrind, need_program, gpu_shape):
    need_program("mpiexec")
    check = CHECK_SHAPE.format(device="opencl", group_size=16, gpu_shape=gpu_shape)
    is_gpu = f"compute.get_device('opencl').is_gpu = {gpu_shape}\n"
    world = "from mpi4py import MPI\ncomm = MPI.COMM_WORLD\n"
    assert under_oclgrind(world + IN_OWN_PROCESS + is_gpu + check) == ""


def test_the_gpu_shape_runs_the_same_chain(on_ranks, kernel_device):
    on_ranks(CHECK_SHAPE.format(device=kernel_device.name, group_size=1024, gpu_shape=True), 1)


def test_tempering_over_ranks_keeps_the_boltzmann_distribution(on_ranks, opencl):
    on_ranks("""
        from research_lib.anneal.tests.test_tempering import *
        spread = [0, 20, 40, 60]  # over both tiles
        matrix = np.zeros((64, 64))
        matrix[np.ix_(spread, spread)] = MATRIX
        options = dict(schedule=LEVELS, replicas=2100, tempering=True)
        solve_alone(anneal.qubo(matrix), sweeps=1)
        result = anneal.solve_tiled(anneal.qubo(matrix), comm, sweeps=30, **options)
        assert worst_fit(result.final_states[:, spread]) > 3e-4
        assert result.swap_rates == pytest.approx(exact_swap_rates(), abs=0.03)
    """)


STOP_AT_SWEEP_7 = """
sweep = protocols.Stretches.sweep
def signalling(self, count, temperatures):
    if count == 7 and comm.rank == 1:
        os.kill(os.getpid(), signal.{})
    return sweep(self, count, temperatures)
monkeypatch.setattr(protocols.Stretches, "sweep", signalling)
"""
SOLVE = """
solve = functools.partial(
    anneal.solve_tiled, anneal.random_qubo(150), comm, sweeps=20, tempering={}, device="numpy"
)
"""


@pytest.mark.parametrize(("name", "tempering"), [("SIGINT", 4), ("SIGKILL", False)])
def test_a_stopped_run_goes_on_to_the_same_end_on_another_grid(
    on_ranks, run_ranks, name, tempering
):
    stop = f"monkeypatch.setattr(run, 'CHECKPOINT_SECONDS', {1e9 if name == 'SIGINT' else 0})\n"
    stop += "result = solve(checkpoint='run.npz')\n"
    stop += "assert (result.stop_reason, result.proposals) == ('interrupted', 8 * 4 * 150)"
    solve = SOLVE.format(tempering)
    stop = STOP_AT_SWEEP_7.format(name) + solve + stop
    if name == "SIGINT":
        on_ranks(stop)
    else:
        assert run_ranks(IN_OWN_PROCESS + stop, check=False).returncode != 0
    resume = f"""
assert np.load("run.npz")["counts"][0] == {8 if name == "SIGINT" else 7}
whole, resumed, again = solve(), solve(checkpoint="run.npz"), solve(checkpoint="run.npz")
assert outcome(whole) == outcome(resumed) == outcome(again)
assert (whole.flips, list(whole.swap_rates)) == (resumed.flips, list(resumed.swap_rates))
assert len(whole.trace) > len(resumed.trace) > len(again.trace) == 0
"""
    on_ranks(solve + resume, ranks=3)


def test_a_second_ctrl_c_at_any_moment_keeps_the_best_state(on_ranks):
    on_ranks(
        """
        import itertools, sys
        from research_lib._support import interrupts
        from research_lib.tests.test_files import signal_at
        problem, sweep = anneal.random_qubo(40), protocols.Stretches.sweep
        solve = functools.partial(anneal.solve_tiled, problem, comm, schedule=1, device="numpy")
        expected, now = outcome(solve(sweeps=2)), [0]
        monkeypatch.setattr(interrupts, "monotonic", lambda: now[0])

        def stopping_twice(self, count, temperatures):
            part = sweep(self, count, temperatures)
            if count == 1 and comm.rank == 0:
                signal.raise_signal(signal.SIGINT)
                sys.setprofile(signal_at(moment, signal.SIGINT, sent))
            return part
        monkeypatch.setattr(protocols.Stretches, "sweep", stopping_twice)
        for module in grid, ranks, run:  # so that no moment repeats
            monkeypatch.setattr(module, "wait", lambda request: request.Wait())
        for moment in itertools.count():
            sent, results = [], []
            try:
                results += [solve(sweeps=9)]
                sys.setprofile(None)
            except KeyboardInterrupt:
                pass
            assert (results[0].stop_reason, outcome(results[0])) == ("interrupted", expected)
            if not sent:
                break
        assert moment > 100

        with stopping.stop_request(), pytest.raises(KeyboardInterrupt):  # a run that is stuck
            signal.raise_signal(signal.SIGINT)
            now[0] += 6
            signal.raise_signal(signal.SIGINT)
    """,
        ranks=1,
    )


ANNOUNCE = """
import json
from mpi4py import MPI
from research_lib import anneal, cli
from research_lib.anneal.tiled.mpi.run import TiledRun
sweeps = TiledRun._sweep
def announcing(*arguments):
    MPI.COMM_WORLD.Barrier()
    if MPI.COMM_WORLD.rank == 0:
        print("annealing", flush=True)
    return sweeps(*arguments)
TiledRun._sweep = announcing
"""
CALLS = {
    "function": """
result = anneal.solve_tiled(anneal.random_qubo(64), sweeps=10**8, device="numpy")
if MPI.COMM_WORLD.rank == 0:
    facts = dict(value=result.value, stop_reason=result.stop_reason, state=result.state.tolist())
    print(json.dumps(facts), flush=True)
""",
    "command": 'cli.main("tiled --random 64 --sweeps 100000000 --device numpy --json".split())',
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("library", ["MPICH", "Open MPI"])
@pytest.mark.slow
def test_ctrl_c_at_the_launcher_prints_the_best_state(library, call):
    job = find_mpi(library).start(2, "-c", ANNOUNCE + CALLS[call], stderr=subprocess.DEVNULL)
    assert job.stdout.readline() == "annealing\n"
    if library == "MPICH":
        job.send_signal(signal.SIGINT)
    else:
        # Open MPI sends SIGTERM, forwards no more output, and kills the ranks 0.25 s later. A
        # stopped launcher does the same without that race.
        ranks = psutil.Process(job.pid).children()
        job.send_signal(signal.SIGSTOP)
        for rank in ranks:
            rank.terminate()
    try:
        assert select.select([job.stdout], [], [], 120)[0]
        report = json.loads(next(line for line in job.stdout if line.startswith("{")))
    finally:
        job.send_signal(signal.SIGCONT)
        job.communicate()
    assert report["stop_reason"] == "interrupted"
    assert report["value"] == anneal.random_qubo(64).value(report["state"]) < 0


def test_the_ranks_of_a_host_take_different_gpus(on_ranks):
    on_ranks(
        """
        from types import SimpleNamespace
        from research_lib.compute import choose
        cards = [
            SimpleNamespace(name=f"cuda:{k}", is_gpu=True, family="one maker", compute_units=80)
            for k in range(2)
        ]
        monkeypatch.setattr(choose, "list_devices", lambda back_end: cards)
        real_load, taken = run.load, []
        def load(grid, problem, device, *rest):
            taken.append(device.name)
            return real_load(grid, problem, compute.get_device("numpy"), *rest)
        monkeypatch.setattr(run, "load", load)
        anneal.solve_tiled(anneal.random_qubo(100), comm, sweeps=1, device="cuda")
        assert comm.allreduce(taken) == ["cuda:0", "cuda:1", "cuda:0"]
        """,
        ranks=3,
    )


def test_a_stored_checkpoint_of_version_1_goes_on(on_ranks, tmp_path):
    shutil.copy(Path(__file__).parent / "samples/checkpoint-1.npz", tmp_path)
    on_ranks("""
        options = dict(sweeps=20, tempering=4, schedule=(2, 0.3), device="numpy")
        problem = anneal.random_qubo(40)
        resumed = anneal.solve_tiled(problem, comm, checkpoint="checkpoint-1.npz", **options)
        whole = anneal.solve_tiled(problem, comm, **options)
        assert outcome(resumed) == outcome(whole)
        assert 0 < len(resumed.trace) < len(whole.trace)
    """)


@pytest.mark.parametrize("gpu_shape", [False, slow(True)], ids=["cpu_shape", "gpu_shape"])
def test_a_tile_in_blocks_runs_the_chain_of_numpy(on_ranks, opencl, gpu_shape):
    on_ranks(f"""
        monkeypatch.undo()  # whole stretches, so that each takes several blocks
        device, problem = compute.get_device("opencl"), anneal.qubo(whole_matrix(1100))
        monkeypatch.setattr(device, "is_gpu", {gpu_shape})
        monkeypatch.setattr(device, "max_array_bytes", 150_000)
        options = dict(sweeps=3, replicas=2, schedule=(900, 20))
        expected = outcome(solve_alone(problem, device="numpy", **options))
        for shape in (1, 2), (2, 1):
            result = anneal.solve_tiled(problem, comm, shape, device=device, **options)
            assert outcome(result) == expected
    """)


def test_denormal_coefficients_are_solved(on_ranks):
    on_ranks("""
        import warnings
        problem = anneal.qubo(whole_matrix(12) * 1e-315)
        with warnings.catch_warnings(action="error"):
            result = anneal.solve_tiled(problem, comm, sweeps=200, replicas=8, device="numpy")
        assert result.value == anneal.solve_exact(problem).value < 0
    """)


def test_an_error_reaches_every_rank_and_leaves_them_usable(on_ranks):
    on_ranks("""
        from pathlib import Path
        small, last = anneal.qubo(whole_matrix(70)), comm.rank == 1
        def fails(words, problem=small, kind=ValueError, **options):
            with pytest.raises(kind, match=words):
                anneal.solve_tiled(problem, comm, **dict(sweeps=2, device="numpy") | options)
        def broken(i, j):
            return 1 / 0 if last else i * j
        fails(r"needs 4 ranks, not 2", grid=(2, 2))
        fails("grid must be", grid=2)
        fails("protocol must be", protocol="slow")
        fails("sweeps must be", sweeps=0)
        fails("seed differs", seed=comm.rank)
        fails("problem differs", anneal.qubo(whole_matrix(70 + comm.rank)))
        fails("problem must come", None)
        fails("no variables", anneal.qubo(np.zeros((0, 0))))
        fails("device", device="tpu" if last else "numpy")
        fails("would need 1,862.6 GiB", anneal.random_qubo(10**6))
        fails("would need 931.3 GiB", anneal.lazy_qubo(lambda i, j: (i + j) % 3, 10**6))
        nan = anneal.lazy_qubo(lambda i, j: np.where((i == 900) & (j == 950), np.nan, 1), 1000)
        fails(r"entry \\(900, 950\\) is nan", nan)
        fails("division", anneal.lazy_qubo(broken, 70), (ZeroDivisionError, RuntimeError))
        fails("folder is missing", checkpoint="nowhere/run.npz")

        anneal.solve_tiled(small, comm, sweeps=2, device="numpy", checkpoint="run.npz")
        saved = Path("run.npz").read_bytes()
        if comm.rank == 0:
            Path("cut.npz").write_bytes(saved[:-30])
            Path("notes.txt").write_text("mine")
        fails("with sweeps 2, not 3", sweeps=3, checkpoint="run.npz")
        fails("with problem", anneal.qubo(whole_matrix(70, seed=1)), checkpoint="run.npz")
        for name in "cut.npz", "notes.txt":
            fails("not a whole checkpoint", checkpoint=name)
        assert (Path("run.npz").read_bytes(), Path("notes.txt").read_text()) == (saved, "mine")
    """)


def test_what_decides_in_the_low_digits_is_kept(on_ranks):
    on_ranks(
        """
        for sense, sign in ("min", 1), ("max", -1):
            matrix = np.random.default_rng(5).normal(size=(10, 10))
            matrix[0, 1] = matrix[2, 3] = 1e20
            problem = anneal.qubo(sign * matrix, sense=sense)
            result = anneal.solve_tiled(problem, comm, sweeps=100, replicas=8, device="numpy")
            assert result.value == anneal.solve_exact(problem).value

        # Number partitioning: large terms cancel, so 16 bits would keep them apart and still fail.
        sizes = np.random.default_rng(2).random(200)
        problem = anneal.ising(np.zeros(200), np.outer(sizes, sizes))
        result = anneal.solve_tiled(problem, comm, sweeps=50, replicas=2, device="numpy")
        assert "int16" not in result.method
        assert result.value < 1e-4
        """
    )


def test_problems_that_are_not_what_they_seem_are_refused(on_ranks):
    on_ranks(
        """
        from scipy import sparse
        own = np.random.default_rng(comm.rank).normal(size=(40, 40))
        forms = anneal.qubo(own), anneal.qubo(sparse.coo_array(own)), anneal.lazy_qubo(own)
        for problem in *forms, anneal.random_qubo(200, seed=comm.rank):
            with pytest.raises(ValueError, match="differs from rank 0"):
                anneal.solve_tiled(problem, comm, device="numpy")
        for corner in 1, 599:
            lower = sparse.coo_matrix(([1.0], ([corner], [0])), (600, 600))
            with pytest.raises(ValueError, match="symmetric"):
                anneal.solve_tiled(anneal.lazy_qubo(lower, upper=True), comm, device="numpy")
        """
    )


def test_one_huge_coefficient_loses_the_rest_only_with_a_warning(on_ranks):
    on_ranks("""
        matrix = np.triu(whole_matrix(200, top=3), 1).astype(float)
        matrix[0, 1] = -1e15
        result = anneal.solve_tiled(anneal.qubo(matrix), comm, sweeps=1, schedule=0, device="numpy")
        assert "exact" in result.method
        matrix[0, 1] = 1e30
        with pytest.warns(UserWarning, match="lose the rest"):
            anneal.solve_tiled(anneal.ising(None, matrix), comm, sweeps=1, device="numpy")
    """)


def test_a_problem_on_rank_0_alone(on_ranks):
    on_ranks("""
        def solve(problem, everywhere=False, **options):
            given = problem if everywhere or comm.rank == 0 else None
            return anneal.solve_tiled(given, comm, sweeps=5, device="numpy", **options)

        a, b = lambda: 0, lambda: 1  # labels that cannot be pickled
        assert solve(anneal.maxcut({(a, b): 1}), everywhere=True).assignment.keys() == {a, b}
        with pytest.raises(ValueError, match="labels cannot be sent"):
            solve(anneal.maxcut({(a, b): 1}))
        a, b = object(), object()  # and ones that equal no copy
        labels = solve(anneal.maxcut({(a, b): 1})).assignment.keys()
        assert (labels == {a, b}) == (comm.rank == 0)

        made = anneal.random_qubo(100)
        first = solve(made, everywhere=True, checkpoint="run.npz")
        assert outcome(solve(made, checkpoint="run.npz")) == outcome(solve(made)) == outcome(first)

        def entries(i, j):
            if j.size == 64:  # half the columns, which only sending a tile asks for
                raise OSError("disk gone")
            return (7 * i + 3 * j) % 5 - 2
        with pytest.raises((OSError, RuntimeError), match="disk gone"):
            solve(anneal.lazy_qubo(entries, 128))
    """)


def test_a_case_that_fails_on_one_rank_fails_its_test(on_ranks):
    with pytest.raises(pytest.fail.Exception, match="on the second"):
        on_ranks("assert comm.rank == 0, 'on the second'")
