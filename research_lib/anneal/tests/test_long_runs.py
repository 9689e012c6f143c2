"""`checkpoint` through kills and full disks, and `comm` on real MPI ranks."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from textwrap import dedent

import numpy as np
import pytest
from scipy import optimize

from research_lib import anneal
from research_lib.anneal import tuning
from research_lib.anneal.search.checkpoint import Checkpoint

from .helpers import random_graph, whole_matrix
from .ranks import Job

SAMPLES = Path(__file__).parent / "samples"
RING = anneal.maxcut({(k, (k + 1) % 9): 1 for k in range(9)})


def knapsack(n=60, limit=200, **options):
    weights = np.abs(whole_matrix(n, seed=1, top=20)[0]) + 1
    rows = optimize.LinearConstraint([weights, np.arange(n) < 9], [0, 1], [limit, 1])
    return anneal.qubo(whole_matrix(n), constraints=rows, **options)


KINDS = {
    "sparse": lambda: anneal.maxcut(random_graph(1500, 4000)),
    "dense": lambda: anneal.ising(np.ones(300), whole_matrix(300)),
    "constrained": knapsack,
    "qap": lambda: anneal.qap(whole_matrix(25), whole_matrix(25, seed=1)),
    "tsp": lambda: anneal.tsp(np.abs(whole_matrix(120))),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_search_goes_on_from_its_checkpoint(opencl, tmp_path, kind):
    path, problem = tmp_path / "run.npz", KINDS[kind]()
    first = anneal.solve(problem, sweeps=300, checkpoint=path, keep=3)
    assert anneal.solve(problem, sweeps=1).value != first.value
    for how in {"sweeps": 1, "keep": 3}, {"time_limit": 60, "target": first.value}:
        again = anneal.solve(KINDS[kind](), checkpoint=path, **how)
        sign = 1 if problem.sense == "min" else -1
        assert sign * again.value <= sign * first.value
        assert again.value == problem.value(again.state) == again.history[-1, 1]
        assert again.history[-1, 0] > first.history[-1, 0]
        assert (np.diff(again.history * [-1, sign], axis=0) <= 0).all()
        pairs = zip(again.solutions, first.solutions[: how.get("keep", 1)], strict=True)
        assert all(sign * new[1] <= sign * old[1] for new, old in pairs)
    assert (again.stop_reason, again.sweeps, again.algorithm) == ("target", 0, "checkpoint")


@pytest.mark.parametrize("kind", KINDS)
def test_the_methods_themselves_take_up_a_stored_state(opencl, tmp_path, monkeypatch, kind):
    from research_lib.anneal.keeper import Keeper

    path, problem = tmp_path / "run.npz", KINDS[kind]()
    first = anneal.solve(problem, sweeps=1000, checkpoint=path)
    monkeypatch.setattr(Keeper, "finish", lambda self, result: result)  # which would add it
    how = {} if problem.is_constrained else {"algorithm": "tabu"}
    alone, helped = (anneal.solve(problem, sweeps=24, checkpoint=p, **how) for p in (None, path))
    sign = 1 if problem.sense == "min" else -1
    assert sign * helped.value <= sign * first.value < sign * alone.value


@pytest.mark.parametrize("kind", ["sparse", "dense"])
@pytest.mark.parametrize("how", [{"schedule": 1e-3}, {"tempering": 4, "schedule": (1e4, 1e-3)}])
def test_plain_chains_go_on_from_a_stored_state(device, tmp_path, kind, how):
    path, problem = tmp_path / "run.npz", KINDS[kind]()
    first = anneal.solve(problem, sweeps=300, replicas=4, checkpoint=path)
    again = anneal.solve(problem, sweeps=1, replicas=4, device=device, checkpoint=path, **how)
    values = problem.value(again.final_states) * (sign := 1 if problem.sense == "min" else -1)
    assert (values <= sign * first.value).sum() == 1


def test_a_tie_with_the_stored_state_is_the_checkpoints(tmp_path):
    runs = [anneal.solve(RING, sweeps=20, checkpoint=tmp_path / "run.npz") for _ in range(2)]
    assert [(run.value, run.algorithm) for run in runs] == [(8, "annealing"), (8, "checkpoint")]


@pytest.mark.parametrize("flags", ["ring.coo", "c.npz --checkpoint ./c.npz", ".", "no/r.npz"])
def test_the_command_refuses_to_save_where_something_would_be_lost(tmp_path, flags):
    anneal.write(anneal.qubo(np.eye(2)), path := tmp_path / "ring.coo")
    before = path.read_bytes()
    command = [
        Path(sys.executable).with_name("research-lib"),
        "solve",
        "ring.coo",
        "--save",
        *flags.split(),
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert flags.split()[0] + ": i" in done.stderr
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], before)


def test_each_call_draws_new_random_numbers(tmp_path):
    (path := tmp_path / "empty").touch()
    options = {"sweeps": 3, "schedule": 9, "device": "numpy"}
    runs = [
        anneal.solve(RING, checkpoint=p, **options).final_states for p in (None, path, path, path)
    ]
    assert len({states.tobytes() for states in runs}) == 3


@pytest.mark.parametrize("kind", ["sparse", "constrained"])
def test_a_killed_search_leaves_its_best(opencl, tmp_path, kind):
    path, problem = tmp_path / "run.npz", KINDS[kind]()
    code = f"""
        from research_lib.anneal.tests.test_long_runs import *
        anneal.solve(KINDS[{kind!r}](), time_limit=100, checkpoint={str(path)!r})
    """
    poor = anneal.solve(problem, sweeps=4).value
    sign, stored = (1 if problem.sense == "min" else -1), None
    with subprocess.Popen([sys.executable, "-c", dedent(code)], cwd=SAMPLES.parents[3]) as job:
        while stored is None or sign * stored >= sign * poor:
            assert job.poll() is None
            time.sleep(0.05)
            if len((file := Checkpoint(path, problem)).history):
                stored = problem.value(file.states[0])
        job.send_signal(signal.SIGKILL)
    resumed = anneal.solve(problem, sweeps=1, checkpoint=path)
    assert sign * resumed.value <= sign * stored
    assert [file.name for file in tmp_path.iterdir()] == ["run.npz"]


def test_a_full_disk_keeps_the_old_file_and_the_search(tmp_path, monkeypatch):
    path, problem = tmp_path / "run.npz", KINDS["sparse"]()
    first = anneal.solve(problem, sweeps=2, device="numpy", checkpoint=path)
    before = path.read_bytes()

    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(tuning, "EXCHANGE_SECONDS", 0)
    with monkeypatch.context() as patch, pytest.warns(UserWarning, match="No space") as caught:  # noqa: PT031
        patch.setattr(os, "fsync", full)
        better = anneal.solve(problem, sweeps=60, device="numpy", checkpoint=path)
    assert (len(caught), path.read_bytes(), len(list(tmp_path.iterdir()))) == (1, before, 1)
    assert better.value > first.value
    assert anneal.solve(problem, sweeps=1, device="numpy", checkpoint=path).value >= first.value


def test_another_problems_checkpoint_and_other_files_are_refused_and_left_alone(tmp_path):
    path, matrix = tmp_path / "run.npz", whole_matrix(60)
    nudged = matrix + np.eye(60, k=59) * 1e-9
    for problem, *others in [
        (anneal.qubo(matrix), anneal.qubo(nudged), anneal.qubo(matrix, sense="max"), knapsack()),
        (knapsack(), knapsack(limit=201), knapsack(offset=1), anneal.qubo(matrix)),
        (anneal.tsp(matrix), anneal.tsp(nudged), anneal.qap(matrix, matrix), RING),
    ]:
        path.unlink(missing_ok=True)
        anneal.solve(problem, sweeps=1, device="numpy", checkpoint=path)
        before = path.read_bytes()
        for other in others:
            with pytest.raises(ValueError, match="checkpoint of another problem"):
                anneal.solve(other, checkpoint=path)
        assert path.read_bytes() == before
    stored = [(SAMPLES / name).read_bytes() for name in ("checkpoint-1.npz", "result-1.npz")]
    for content in b"my notes", before[:-30], *stored:
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not a whole checkpoint"):
            anneal.solve(problem, checkpoint=path)
        assert path.read_bytes() == content
    for bad, words in (tmp_path / "no/run.npz", "folder is missing"), (3, "a file's name"):
        with pytest.raises(ValueError, match=words):
            anneal.solve(RING, checkpoint=bad)


@pytest.mark.parametrize("kind", ["dense", "constrained", "tsp"])
def test_a_problem_that_was_written_and_read_is_the_same_problem(tmp_path, kind):
    options = {"sweeps": 1, "device": "numpy", "checkpoint": tmp_path / "run.npz"}
    first = anneal.solve(KINDS[kind](), **options)
    anneal.write(first.problem, tmp_path / "problem.coo")
    again = anneal.solve(anneal.read(tmp_path / "problem.coo"), **options)
    assert Checkpoint(tmp_path / "run.npz", again.problem).calls == 2


STORED = {
    "cut": lambda: RING,
    "dense": lambda: anneal.qubo([[1, -3], [0, 1]]),
    "constrained": lambda: anneal.qubo(
        -np.eye(3), constraints=optimize.LinearConstraint([1, 2, 3], ub=3)
    ),
    "qap": lambda: anneal.qap([[0, 1], [2, 0]], [[0, 5], [3, 0]]),
    "tsp": lambda: anneal.tsp([[0, 1, 9], [9, 0, 1], [1, 9, 0]]),
}


@pytest.mark.parametrize("name", STORED)
def test_a_stored_checkpoint_of_version_1_goes_on(tmp_path, name):
    path, best = (
        shutil.copy(SAMPLES / f"search-1-{name}.npz", tmp_path),
        anneal.solve_exact(STORED[name]()),
    )
    result = anneal.solve(best.problem, 60, best.value, device="numpy", checkpoint=path)
    assert (result.value, result.sweeps) == (best.value, 0)


START = """
import os, signal
import numpy as np, pytest
from research_lib import anneal
from research_lib.anneal.search.ranks import on_root
from research_lib.anneal.tests.test_long_runs import KINDS, RING, knapsack

def same_everywhere(result):
    facts = result.value, result.states.tobytes(), result.stop_reason, result.kept.tobytes()
    return len(set(comm.allgather(facts))) == 1
"""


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


def test_ranks_search_apart_and_return_one_result(on_ranks, opencl):
    on_ranks(
        """
        for kind, make in KINDS.items():
            problem = make()
            alone = on_root(comm, lambda: anneal.solve(problem, sweeps=30))
            given = problem if comm.rank < 2 else None
            first, again = (anneal.solve(given, sweeps=30, comm=comm, keep=4) for _ in range(2))
            assert same_everywhere(first) and np.array_equal(first.kept, again.kept), kind
            assert first.value == first.problem.value(first.state) and first.feasible
            assert (first.sweeps, first.stop_reason, len(first.solutions)) == (30, "sweeps", 4)
            assert len(first.states) == 3 * len(alone.states)
            assert len({part.tobytes() for part in np.split(first.final_states, 3)}) == 3, kind
            assert (first.value - alone.value) * (1 if problem.sense == "min" else -1) <= 0
        drawn = anneal.solve(problem, sweeps=3, seed=None, comm=comm)
        again = anneal.solve(problem, sweeps=3, seed=drawn.seed, comm=comm)
        assert np.array_equal(drawn.final_states, again.final_states)
        """,
        ranks=3,
    )


def test_a_good_state_reaches_the_other_rank_during_the_search(on_ranks, opencl):
    on_ranks("""
        from research_lib.anneal import keeper
        visit, seen = keeper.Keeper.visit, []
        def watching(self, access, has_improved):
            def adopt(state, finder):
                seen.append((problem.value(state), finder))
                access.adopt(state, finder)
                self._budget.stop()
            visit(self, keeper.replace(access, adopt=adopt), has_improved)
        monkeypatch.setattr(keeper.Keeper, "visit", watching)
        for kind in "sparse", "constrained":
            problem = KINDS[kind]()
            good = on_root(comm, lambda: anneal.solve(problem, sweeps=2000))
            # Rank 0 is too hot to find anything, and rank 1 starts well.
            start = good.state if comm.rank else None
            result = anneal.solve(problem, 60, comm=comm, schedule=1e9, initial=start)
            assert seen == [(good.value, "another rank")] * (comm.rank == 0), (kind, seen)
            assert result.value == good.value and result.algorithm != "another rank"
            seen.clear()
    """)


def test_a_target_ctrl_c_or_error_on_one_rank_ends_all(on_ranks):
    on_ranks("""
        from research_lib.anneal.methods.metropolis.chains import NumpyChains
        problem, last = KINDS["sparse"](), comm.rank == 1
        solve = lambda **how: anneal.solve(problem, 600, device="numpy", comm=comm, **how)
        result = solve(target=300, schedule=(2, 0.1) if last else 1e9, sweeps=50 if last else None)
        assert result.stop_reason == "target" and result.value >= 300 and same_everywhere(result)

        run = NumpyChains.run
        def after_some_sweeps(act):
            def acting(self, temperatures, culls=None):
                if last and temperatures.any():
                    monkeypatch.setattr(NumpyChains, "run", run)
                    act()
                return run(self, temperatures, culls)
            monkeypatch.setattr(NumpyChains, "run", acting)
        after_some_sweeps(lambda: os.kill(os.getpid(), signal.SIGINT))
        result = solve(checkpoint="run.npz")
        assert result.stop_reason == "interrupted" and same_everywhere(result)
        assert problem.value(np.load("run.npz")["states"][0]) == result.value
        after_some_sweeps(lambda: 1 / 0)
        with pytest.raises((ZeroDivisionError, RuntimeError), match="division"):
            solve()
        with pytest.raises(ValueError, match="keep must be"):
            solve(keep=comm.rank)
        with pytest.raises(ValueError, match="another problem"):
            anneal.solve(RING, comm=comm, checkpoint="run.npz")
        with pytest.raises(ValueError, match="rank 1's problem differs"):
            anneal.solve(knapsack(limit=200 + comm.rank), comm=comm)
        with pytest.raises(ValueError, match="problem must come"):
            anneal.solve(None, comm=comm)
        with pytest.raises(ValueError, match="comm must be"):
            anneal.solve(RING, comm="world")
        assert solve(sweeps=1, checkpoint="run.npz").value >= result.value
    """)


def test_the_command_under_mpiexec_reports_once(need_program, tmp_path):
    anneal.write(knapsack(), tmp_path / "model.coo")
    command = [
        need_program("mpiexec"),
        "-n",
        "2",
        sys.executable,
        "-m",
        "research_lib.cli",
        "solve",
    ]
    flags = "model.coo --sweeps 60 --device numpy --keep 2 --json --save r.npz --checkpoint c.npz"

    def run(flags):
        how = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(SAMPLES.parents[3])}}
        return subprocess.run([*command, *flags.split()], capture_output=True, text=True, **how)

    report, saved = json.loads(run(flags).stdout), anneal.Result.load(tmp_path / "r.npz")
    assert (report["replicas"], report["device"][:7], len(report["solutions"])) == (8, "2 ranks", 2)
    assert (
        report["value"] == saved.value == knapsack().value(np.load(tmp_path / "c.npz")["states"][0])
    )
    failed = run("missing.lp")
    assert (failed.returncode, failed.stderr.count("research-lib:")) == (1, 1)


def test_commands_divide_a_machines_cores_between_its_ranks(need_program, opencl, tmp_path):
    anneal.write(knapsack(), path := tmp_path / "model.coo")  # which gets a replica for each core
    program = [sys.executable, "-m", "research_lib.cli", "solve", path, "--time-limit", "0.2"]
    environment = {k: v for k, v in os.environ.items() if k != "POCL_MAX_PTHREAD_COUNT"}
    environment["PYTHONPATH"] = str(SAMPLES.parents[3])
    command = [need_program("mpiexec"), "-n", "2", *program, "--json"]
    report = json.loads(subprocess.check_output(command, env=environment))
    assert report["replicas"] == 2 * max(1, os.cpu_count() // 2)
