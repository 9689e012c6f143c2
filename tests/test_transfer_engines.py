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


@pytest.mark.parametrize("bad", [{"n": 0}, {"n": 2.5}, {"n": True}, {"timeout": 0}])
def test_bad_arguments_are_named(bad):
    with pytest.raises(ValueError, match=f"{next(iter(bad))} must be"):
        transfer.engines(**bad)
