"""`engines` in a real IPython shell, beside whatever cluster the user has started."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager

import psutil
import pytest

from research_lib import transfer

SHELL = """
        from IPython.core.interactiveshell import InteractiveShell
        from research_lib import transfer
        from research_lib.transfer import cluster as module
        module._ANSWER_SECONDS = 120  # a loaded machine must not look like a stuck engine
        shell = InteractiveShell.instance()

        def check(cluster, n):
            shell.run_cell_magic("px", "", "place = comm.rank, comm.allreduce(1)")
            assert cluster.view["place"] == [(rank, n) for rank in range(n)]
"""


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch, need_module, need_program):
    """Keeps the user's own clusters out of the tests, and checks that nothing is left."""
    need_module("ipyparallel")
    folder = os.path.dirname(need_program("mpiexec"))
    monkeypatch.setenv("PATH", os.pathsep.join([folder, os.environ["PATH"]]))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    yield
    wait_for(lambda: not processes_in(tmp_path))
    assert not list(tmp_path.glob("research_lib-*"))


def processes_in(folder):
    children = [p for p in psutil.process_iter(["environ"]) if p.pid != os.getpid()]
    return [p for p in children if (p.info["environ"] or {}).get("TMPDIR") == str(folder)]


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@contextmanager
def ipcluster_start(folder, *options):
    profile = folder / "ipython" / "profile_default"
    command = [sys.executable, "-m", "ipyparallel.cluster", "start", *options]
    cluster = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    try:
        wait_for(lambda: list(profile.glob("security/*-client.json")))
        yield
        assert cluster.poll() is None
    finally:
        cluster.terminate()
        cluster.wait()


@pytest.mark.slow
def test_with_no_cluster_it_starts_one_that_ends_even_with_a_killed_process():
    code = """
        import os
        first = transfer.engines()
        check(first, 2)
        assert not first.joined
        assert first.view.apply(os.getcwd) == [os.getcwd()] * 2
        assert transfer.engines(2) is first
        print("killed", flush=True)
        os.kill(os.getpid(), 9)
    """
    script = "if True:" + SHELL + code
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.splitlines() == [
        "No cluster is running. Started 2 MPI engines, which end with this process.",
        "Using the 2 MPI engines started earlier.",
        "killed",
    ], done.stderr


@pytest.mark.slow
def test_a_plain_ipcluster_is_detected_and_left_running(run_python, tmp_path):
    code = """
        import ipyparallel, psutil
        with transfer.engines(2) as cluster:
            check(cluster, 2)
        assert not [p for p in psutil.Process().children() if p.status() != "zombie"]
        assert ipyparallel.Client()[:].apply_sync(abs, -1) == [1, 1]
    """
    with ipcluster_start(tmp_path, "-n", "2"):
        done = run_python(SHELL + code)
    assert "share no MPI world" in done.stdout
    assert "Started 2 MPI engines" in done.stdout
    assert done.stderr == ""


@pytest.mark.slow
def test_an_mpi_ipcluster_is_joined_whole_or_in_part(run_python, tmp_path):
    code = """
        for n in None, 3:
            with transfer.engines(n) as cluster:
                assert cluster.joined
                check(cluster, n or 4)
                cluster.view.execute("from research_lib import transfer")
                cluster.view.execute("with transfer.Channel(comm) as c: x = c.bcast(comm.rank, 2)")
                assert cluster.view["x"] == [2] * cluster.size
    """
    with ipcluster_start(tmp_path, "-n", "4", "--engines=mpi"):
        done = run_python(SHELL + code)
    assert done.stdout.splitlines() == [
        f"Joined the running cluster: {n} engines in one MPI world." for n in (4, 3)
    ]
    assert done.stderr == ""


AFTER_A_TYPO = """
        import os, psutil, signal, sys, textwrap, time, types
        from pathlib import Path
        os.chdir(os.environ["TMPDIR"])

        def interrupt(cluster, code, rank):
            "Runs a cell in which `rank` hangs, and does what %%px does at Ctrl-C."
            cluster.view.execute("waiting.Wait.pause = lambda *_: Path(f'at {comm.rank}').touch()")
            for path in Path().glob("at *"):
                path.unlink()
            cells = [cluster.client[i].execute(code, silent=False) for i in cluster.view.targets]
            while not all(c.ready() or Path(f"at {r}").exists() for r, c in enumerate(cells)):
                time.sleep(0.01)
            assert not cells[rank].ready()
            busy = [i for i, cell in zip(cluster.view.targets, cells) if not cell.ready()]
            cluster.client.send_signal(signal.SIGINT, busy, block=True)

        def connect():
            cluster = transfer.engines(3)
            cluster.view.execute(textwrap.dedent('''
                from pathlib import Path
                from mpi4py import MPI
                from research_lib import anneal, transfer
                from research_lib.transfer import waiting
            '''))
            return cluster

        cluster = connect()
        for typo, code, expected in [
            (2, "with transfer.Channel(comm) as c: x = c.bcast(comm.rank + 5)", [5, 5, 5]),
            (0, "with transfer.Farm(comm) as f: x = f and f.map(abs, [-7])", [[7], None, None]),
            (1, "x = anneal.solve_tiled(anneal.qubo([[-2]]), device='numpy').value", [-2] * 3),
        ]:
            interrupt(cluster, f"if comm.rank == {typo}: typo\\n{code}", (typo + 1) % 3)
            cluster.view.execute("comm.Dup().Free()")
            cluster.view.execute(code)
            assert cluster.view["x"] == expected

        # Half of a broadcast, and a message that nobody took.
        cluster.view.execute("if comm.rank == 0: comm.bcast('stale'); comm.send('stale', 1)")
        cluster = connect()
        cluster.view.execute("x = comm.bcast('new'), comm.allreduce(1), comm.Iprobe()")
        assert cluster.view["x"] == [("new", 3, False)] * 3

        cluster.view.execute("import numpy; numpy.ones((300, 300)) @ numpy.ones((300, 300))")
        pids = cluster.view.apply(os.getpid)
        mapped = {m.path for pid in pids for m in psutil.Process(pid).memory_maps()}
        files = {path.removesuffix(" (deleted)") for path in mapped if "/dev/shm/" in path}
        files |= {f"/dev/shm/__KMP_REGISTERED_LIB_{pid}_{os.getuid()}" for pid in pids}
        Path("files").write_text(" ".join(files))

        def occupy_rank_1(code, times):
            "The clock then jumps ahead, that many times, when that engine alone is silent."
            Path("busy").unlink(missing_ok=True)
            cluster.client[cluster.view.targets[1]].execute(code.format("Path('busy').touch()"))
            while not Path("busy").exists():
                time.sleep(0.01)
            busy, jumps = (cluster.client.session.key, [cluster.view.targets[1]]), []

            def monotonic():
                asking = sys._getframe(1).f_locals
                if "silent" in asking and (asking["client"].session.key, asking["silent"]) == busy:
                    jumps.extend([1000] * (len(jumps) < times))
                return time.monotonic() + sum(jumps)

            module.time = types.SimpleNamespace(monotonic=monotonic, sleep=time.sleep)

        if not cluster.joined:
            occupy_rank_1("{}; transfer.Channel(comm)", times=1)
            assert connect().view["x"] == [("new", 3, False)] * 3
        # With SIGINT ignored, it cannot leave just before the call.
        occupy_rank_1("import signal; signal.signal(2, signal.SIG_IGN); {}; comm.recv()", times=2)
        cluster = connect()
        assert not cluster.joined
        check(cluster, 3)
"""
STUCK = "no answer came from rank 1: busy, or stuck in a plain MPI call"


def files_left(folder):
    wait_for(lambda: not processes_in(folder))
    return [path for path in (folder / "files").read_text().split() if os.path.exists(path)]


@pytest.mark.slow
def test_its_own_engines_work_after_an_interrupt_or_are_replaced(run_python, tmp_path):
    _, again, freed, replaced = run_python(SHELL + AFTER_A_TYPO).stdout.splitlines()
    assert again == "Using the 3 MPI engines started earlier."
    assert freed == f"Interrupted the engines, which were busy. {again}"
    assert STUCK in replaced
    assert "ended, with their variables. Started 3 MPI engines" in replaced
    assert not files_left(tmp_path)


@pytest.mark.slow
def test_joined_engines_work_after_an_interrupt_or_are_reported(run_python, tmp_path):
    with ipcluster_start(tmp_path, "-n", "3", "--engines=mpi"):
        first, again, replaced = run_python(SHELL + AFTER_A_TYPO).stdout.splitlines()
    assert first == again == "Joined the running cluster: 3 engines in one MPI world."
    assert STUCK in replaced
    assert "`ipcluster stop` ends them. Started 3 MPI engines" in replaced
    left = files_left(tmp_path)
    assert all("__KMP_" in path for path in left)  # the OpenMP runtime's, in the user's own cluster
    for path in left:
        os.unlink(path)


@pytest.mark.slow
def test_the_examples_that_need_engines(run_python):
    code = """
        import doctest
        for thing in transfer.engines, transfer.Engines:
            text = thing.__doc__.replace("# doctest: +SKIP", "")
            example = doctest.DocTestParser().get_doctest(text, {}, "example", None, 0)
            assert example.examples
            assert not doctest.DocTestRunner().run(example, out=sys.stderr.write).failed
    """
    run_python(SHELL + code)


@pytest.mark.parametrize(
    "bad", [{"n": 0}, {"n": 2.5}, {"n": True}, {"timeout": 0}, {"or_start": 0}]
)
def test_bad_arguments_are_named(bad):
    with pytest.raises(ValueError, match=f"{next(iter(bad))} must be"):
        transfer.engines(**bad)
