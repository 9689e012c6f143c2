import io
import itertools
import os
import signal
import sys
import tempfile
import threading
import traceback
from concurrent.futures import _base
from contextlib import redirect_stdout
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from .. import Farm
from .helpers import noise, raises
from .ranks import on_ranks, until
from .test_failures import Unloadable


def look_up(table, task):
    return table[task]


def wait_for_the_rest(folder, task):
    """Task 0 ends last, so the other worker has to be dealt all the others."""
    if task == 0:
        until(lambda: len(os.listdir(folder)) == 30)
    Path(folder, str(task)).touch()
    return task, os.getpid()


class PickyError(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} and {second}")


def misbehave(task):
    match task:
        case "raise":
            return {}["absent"]
        case "raise what cannot be pickled":
            raise OSError(threading.Lock())
        case "raise what cannot be unpickled":
            raise PickyError("this", "that")
        case "exit":
            sys.exit(0)
        case "return what cannot be pickled":
            return threading.Lock()
        case "return what cannot be unpickled":
            return Unloadable()
    return task


def shares_and_maps(comm):
    table = noise(10**6)
    with Farm(comm) as farm:
        assert (farm is None) == (comm is not None and comm.rank > 0)
        if farm is not None:
            assert farm.map(abs, iter([-1, -2])) == [1, 2]
            assert farm.map(look_up, range(50), shared=table) == list(table[:50])
            assert farm.map(look_up, []) == []
            assert np.array_equal(farm.map(look_up, [slice(None)])[0], table)
            farm.share("replaced")
            endless = farm.imap(look_up, itertools.cycle(range(8)))
            assert "".join(itertools.islice(endless, 10)) == "replacedre"


def test_without_mpi_the_master_works_alone():
    shares_and_maps(None)


@on_ranks(3)
def test_shared_state_reaches_every_task(comm):
    from mpi4py import MPI

    shares_and_maps(comm)
    shares_and_maps(MPI.COMM_SELF)


@on_ranks(3)
def test_tasks_go_to_whoever_is_free_and_results_come_in_order(comm):
    with Farm(comm) as farm, tempfile.TemporaryDirectory() as folder:
        if farm is not None:
            results = farm.map(
                wait_for_the_rest, range(31), shared=folder, phase="search", progress=False
            )
            tasks, workers = zip(*results, strict=True)
            assert tasks == tuple(range(31))
            assert workers.count(workers[0]) == 1
            with farm.phase("update"):
                assert farm.workers == 2
            assert farm.trace.lanes == ["rank 0", "rank 1", "rank 2"]
            lanes = [span.lane for span in farm.trace if span.phase == "search"]
            assert sorted(map(lanes.count, farm.trace.lanes)) == [0, 1, 30]
            assert set(farm.trace.totals("rank 0")) == {"waiting", "broadcast", "update"}


@on_ranks(3)
def test_a_workers_failure_reaches_the_master_and_the_farm_goes_on(comm):
    with Farm(comm) as farm:
        if farm is None:
            return
        with pytest.raises(KeyError) as caught:
            farm.map(misbehave, [0, 1, "raise", *range(1000)])
        report = "".join(traceback.format_exception(caught.value))
        assert 'return {}["absent"]' in report
        assert "Raised by task 2 on rank" in report
        for task, kind, text in [
            ("raise what cannot be pickled", RuntimeError, "OSError"),
            ("raise what cannot be unpickled", RuntimeError, "PickyError: this and that"),
            ("exit", RuntimeError, "SystemExit"),
            ("return what cannot be pickled", TypeError, "pickle"),
            ("return what cannot be unpickled", ValueError, "not a number"),
            (threading.Lock(), TypeError, "pickle"),
            (Unloadable(), ValueError, "not a number"),
        ]:
            with raises(kind, text):
                farm.map(misbehave, [0, task, 2])
        for state, text in (threading.Lock(), "cannot be pickled"), (Unloadable(), "not a number"):
            with raises(ValueError, text):
                farm.share(state)
        with raises(ValueError, "top-level function"):
            farm.map(lambda task: task, [0])
        assert farm.map(look_up, [1, 0], shared="ab") == ["b", "a"]


@on_ranks(3)
def test_a_failing_master_releases_its_workers(comm):
    try:
        with Farm(comm) as farm:
            if farm is not None:
                farm.map(misbehave, ["raise"])
    except KeyError:
        assert comm.rank == 0
    else:
        assert comm.rank > 0


def interrupt(ranks, task):
    for pid in ranks if task == 20 else ():
        os.kill(pid, signal.SIGINT)
    return task


@on_ranks(3)
def test_ctrl_c_on_every_rank_stops_only_the_master(comm):
    ranks, kept = comm.allgather(os.getpid()), []
    with Farm(comm) as farm:
        if farm is not None:
            with pytest.raises(KeyboardInterrupt):
                kept.extend(farm.imap(interrupt, itertools.count(), shared=ranks, progress=False))
            assert kept == list(range(len(kept)))
            assert farm.map(look_up, [0, 1, 0], shared="ab") == ["a", "b", "a"]


@on_ranks(3)
def test_ctrl_c_while_the_futures_are_locked_leaves_the_farm_usable(comm):
    def lock_and_interrupt(futures, lock=_base._AcquireFutures.__enter__):
        lock(futures)
        signal.raise_signal(signal.SIGINT)

    with Farm(comm) as farm:
        if farm is not None:
            interrupting = mock.patch.object(_base._AcquireFutures, "__enter__", lock_and_interrupt)
            with interrupting, pytest.raises(KeyboardInterrupt):
                farm.map(abs, range(100), progress=False)
            assert farm.map(abs, [-1], progress=False) == [1]


def test_a_killed_worker_ends_the_job(mpi):
    done = mpi.run("""
        import signal

        with transfer.Farm(comm) as farm:
            if farm is not None:
                farm.map(signal.raise_signal, [signal.SIGKILL])
                print("survived")
    """)
    assert done.returncode != 0
    assert "survived" not in done.stdout
    assert "signal 9" in (done.stdout + done.stderr).lower()


def test_output_carries_the_rank(mpi):
    done = mpi.run("""
        import sys

        def talk(task):
            print("one", end=" ")
            print("line\\nno line end", end="")
            print("a warning", file=sys.stderr)

        with transfer.Farm(comm) as farm:
            if farm is not None:
                farm.map(talk, [0], phase="talking", progress=True)
    """)
    assert (done.returncode, done.stdout) == (0, "[1] one line\n[1] no line end\n")
    assert "[1] a warning\n" in done.stderr
    assert "talking: 100%" in done.stderr


STREAMS = """
import faulthandler, io, logging, subprocess, sys

def use_streams(task):
    facts = []
    for stream in sys.stdout, sys.stderr:
        assert stream.buffer.write("bytes é\\n".encode()) == 9
        subprocess.run(["echo", "child"], stdout=stream, check=True)
        logging.StreamHandler(stream).emit(logging.makeLogRecord({"msg": "logged"}))
        assert "é".encode(stream.encoding, stream.errors) and stream.writable()
        facts.append((stream.fileno(), stream.buffer.fileno(), type(stream.isatty())))
        with io.TextIOWrapper(stream.buffer) as wrapper:  # closes the buffer, but not for good
            wrapper.write("wrapped\\n")
    if task == 1:
        faulthandler.dump_traceback(all_threads=False)
    assert facts == [(1, 1, bool), (2, 2, bool)], facts
"""


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_task_has_whole_streams(mpi, ranks, tmp_path):
    farm = "with transfer.Farm(comm) as farm:\n    farm and farm.map(use_streams, [0, 1])"
    # To files, as on a busy machine Open MPI's mpiexec can lose a piece of what it forwards.
    files = [tmp_path / "out", tmp_path / "err"]
    start = f"import os\nfor k, name in enumerate({list(map(str, files))}, 1):\n"
    start += "    os.dup2(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_APPEND), k)"
    done = mpi.run(start + STREAMS + farm, ranks)
    done.stdout, done.stderr = (file.read_text("utf-8") for file in files)
    lines = ["bytes é", "child", f"[{ranks - 1}] logged", "wrapped"] * 2
    assert (done.returncode, done.stdout.splitlines()) == (0, lines), done.stderr
    assert [line for line in done.stderr.splitlines() if line in lines] == lines
    assert done.stderr.count("in use_streams") == 1


def test_bytes_reach_a_stream_that_takes_only_text():
    def write(byte):
        for part in b"\xc3", b"\xa9", byte:
            sys.stdout.buffer.write(part)
        return sys.stdout.fileno(), sys.stdout.encoding, sys.stdout.isatty()

    with redirect_stdout(io.StringIO()) as text, Farm() as farm:
        assert farm.map(write, [b"\xff"]) == [(1, "utf-8", False)]
    assert text.getvalue() == "é\N{REPLACEMENT CHARACTER}"


@pytest.mark.parametrize("ranks", [1, 2])
def test_text_and_bytes_keep_their_order(mpi, ranks):
    done = mpi.run(
        """
import os, sys

def mix(task):
    out = sys.stdout
    print("a", end="", flush=True)
    out.buffer.write(b"b")
    print("c")
    print("d", end="", flush=True)
    out.buffer.raw.write(b"e\\n")
    print("f", end="", flush=True)
    os.write(out.fileno(), b"g")
    return out.buffer.name, sys.stderr.buffer.raw.name, out.buffer.mode

with transfer.Farm(comm) as farm:
    assert farm is None or farm.map(mix, [0]) == [("<stdout>", "<stderr>", "wb")]
""",
        ranks,
    )
    lines = [f"[{ranks - 1}] {text}" for text in ("abc", "de", "fg")]
    assert (done.returncode, done.stdout.splitlines()) == (0, lines), done.stderr


def test_misuse_is_named():
    with Farm() as farm:
        with raises(ValueError, "work must be a function"):
            farm.map([1], abs)
        with raises(ValueError, "tasks must be"):
            farm.map(abs, 3)
    for call in lambda: farm.map(abs, [1]), lambda: farm.share(0), Farm().phase("x").__enter__:
        with raises(ValueError, "inside `with Farm"):
            call()
