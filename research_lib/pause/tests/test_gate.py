"""Gates, holds and leases within one process."""

import fcntl
import gc
import math
import os
import pickle
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from hypothesis import given
from hypothesis import strategies as st

from research_lib import pause, trace
from research_lib.pause import flags

from .helpers import NAME, PATIENCE, states, until, until_states


@pytest.fixture
def pool():
    with ThreadPoolExecutor(4) as threads:
        yield threads


@contextmanager
def holder_thread():
    """Asks at once, and lets go as soon as it holds and a gate has paused."""

    def hold():
        with pause.hold(NAME):
            until(lambda: "paused" in states())

    with ThreadPoolExecutor(1) as thread:
        done = thread.submit(hold)
        until(lambda: {"waiting", "holding"} & {*states()})
        yield
        done.result()


def recording(events, *names):
    return {name: lambda name=name: events.append((name, states())) for name in names}


def test_an_open_gate_returns_zero():
    with pause.Gate(NAME) as gate:
        assert [gate.wait(), gate.wait()] == [0.0, 0.0]
        assert states() == ["running"]
    assert (states(), gate.pauses, gate.seconds_paused) == ([], 0, 0)
    assert gate.trace.totals() == {"running": gate.seconds_running}


def test_callbacks_run_in_order_while_holders_wait():
    events = []
    with pause.Gate(NAME, **recording(events, "drain", "on_pause", "on_resume")) as gate:
        gate.wait()
        assert not events
        with holder_thread():
            gate.wait()
    assert events == [
        ("drain", ["running", "waiting"]),
        ("on_pause", ["running", "waiting"]),
        ("on_resume", ["running"]),
        ("drain", ["running"]),
    ]


def test_totals_and_spans_agree_with_what_wait_returned():
    began, returned = trace.now(), []
    with pause.Gate(NAME, lane="learner") as gate:
        for _ in range(2):
            with holder_thread():
                returned.append(gate.wait())
        assert [span.phase for span in gate.trace] == ["running", "paused"] * 2 + ["running"]
    spans = list(gate.trace)
    assert [span.end - span.start for span in spans[1::2]] == pytest.approx(returned)
    assert [span.start for span in spans[1:]] == [span.end for span in spans[:-1]]
    assert began < spans[0].start < spans[-1].end < trace.now()
    assert (gate.pauses, gate.trace.lanes) == (2, ["learner"])
    assert gate.seconds_paused == pytest.approx(sum(returned))


@pytest.mark.parametrize("broken", ["on_pause", "on_resume"])
def test_a_failed_callback_is_raised_and_tried_again(broken):
    calls = []

    def fail_once():
        calls.append(states())
        if len(calls) == 1:
            raise MemoryError

    with pause.Gate(NAME, **{broken: fail_once}) as gate, holder_thread():
        with pytest.raises(MemoryError):
            gate.wait()
        gate.wait()
    assert len(calls) == 2
    assert all("running" in seen for seen in calls)


def test_a_thread_whose_pause_failed_can_still_hold(puppet):
    engine = puppet()
    with pause.Gate(NAME, on_pause=lambda: 1 / 0) as gate:
        engine.start("take()")
        until_states("running", "waiting")
        with pytest.raises(ZeroDivisionError):
            gate.wait()
        with pause.hold(NAME, timeout=0):
            engine.finish()
            engine.do("release()")


def test_wrap_waits_before_each_item_and_closes_after_the_loop():
    gate = pause.Gate(NAME)
    batches = gate.wrap([1, 2, 3])
    assert (len(batches), list(batches), list(batches), states()) == (3, [1, 2, 3], [1, 2, 3], [])
    assert list(gate.wrap(k for k in range(2))) == [0, 1]
    items = iter(batches)
    assert next(items) == 1
    with holder_thread():
        assert next(items) == 2
    assert gate.pauses == 1
    del items  # as a `break` does
    assert states() == []
    with gate:
        list(batches)
        assert states() == ["running"]
        with pause.hold(NAME, timeout=0):
            pass


def test_a_forgotten_gate_closes():
    pause.Gate(NAME).wait()
    gc.collect()
    assert states() == []


def test_a_hold_inside_a_gate_does_not_wait_for_itself():
    events = []
    with pause.Gate(NAME, **recording(events, "drain", "on_pause")) as gate:
        with pause.hold(NAME, timeout=0):
            with pause.hold(NAME, timeout=0):
                assert gate.wait() == 0
            assert list(gate.wrap("ab")) == ["a", "b"]
            assert states() == ["holding"]
        assert states() == ["running"]
        assert [name for name, _ in events] == ["drain"]


def test_a_gate_inside_a_hold_runs_and_is_not_revived():
    with pause.hold(NAME), pause.Gate(NAME) as gate:
        assert gate.wait() == 0
    assert states() == []


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_a_gate_counts_as_running_again_after_an_error_in_its_hold(error):
    with pause.Gate(NAME):
        with pytest.raises(error), pause.hold(NAME):
            raise error
        assert states() == ["running"]


def test_threads_that_share_a_gate_all_stop_and_callbacks_run_once(pool):
    events, finish_batch = [], [threading.Event(), threading.Event()]
    in_batch = threading.Barrier(3)

    def work(finish):
        gate.wait()
        in_batch.wait(PATIENCE)
        finish.wait(PATIENCE)
        return gate.wait()

    with pause.Gate(NAME, **recording(events, "on_pause", "on_resume")) as gate:
        workers = [pool.submit(work, finish) for finish in finish_batch]
        in_batch.wait(PATIENCE)
        with holder_thread():
            finish_batch[0].set()
            until(lambda: gate._stopped)
            assert (states(), events) == (["running", "waiting"], [])
            finish_batch[1].set()
        assert all(worker.result() > 0 for worker in workers)
    assert [name for name, _ in events] == ["on_pause", "on_resume"]


def test_no_batch_of_any_thread_overlaps_a_hold(pool):
    in_batch, stop, shared = set(), threading.Event(), pause.Gate(NAME)
    batches = []

    def train(gate):
        with gate:
            while not stop.is_set():
                gate.wait()
                in_batch.add(threading.get_ident())
                time.sleep(0.001)
                batches.append(in_batch.remove(threading.get_ident()))

    trainers = [pool.submit(train, gate) for gate in (shared, shared, pause.Gate(NAME))]
    try:
        for _ in range(50):
            batches.clear()
            until(lambda: len(batches) > 5)
            with pause.hold(NAME):
                assert not in_batch
                time.sleep(0.002)
                assert not in_batch
    finally:
        stop.set()
    for trainer in trainers:
        trainer.result()


def test_closing_a_gate_ends_another_threads_wait(pool):
    gate = pause.Gate(NAME)
    with pause.hold(NAME):
        waiting = pool.submit(gate.wait)
        until_states("holding", "paused")
        gate.close()
        with pytest.raises(ValueError, match="closed during a wait"):
            waiting.result(PATIENCE)
        assert states() == ["holding"]


def test_a_lease_lapses_counting_from_its_last_extension(pool, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: pytest.fail("the wall clock was read"))
    lease = pause.Lease(NAME, 100)
    assert not lease.held
    lease.extend()
    waiting = pool.submit(pause.Gate(NAME).wait)
    until_states("holding", "paused")
    assert 0 < pause.status(NAME)[0].seconds_left <= 100
    for _ in range(20):
        lease.extend()
    assert lease.held
    assert not waiting.done()
    lease.seconds, began = 0.2, time.monotonic()
    lease.extend()
    waiting.result(PATIENCE)
    assert time.monotonic() - began >= 0.199
    assert not lease.held
    lease.release()


def test_a_lease_stands_after_a_timeout_unless_it_was_a_with(puppet):
    puppet().begin_batch()
    lease = pause.Lease(NAME, timeout=0)
    with pytest.raises(pause.HoldTimeoutError) as caught:
        lease.extend()
    assert lease.held
    assert pause.status(NAME)[0].seconds_left
    assert pickle.loads(pickle.dumps(caught.value)).jobs == caught.value.jobs
    with pytest.raises(pause.HoldTimeoutError), lease:
        pytest.fail("entered")
    assert not lease.held


def test_no_descriptor_or_thread_is_left_behind():
    def ours():
        return [t for t in threading.enumerate() if t.name == "research_lib.pause"]

    gc.collect()  # closes any gate that an earlier test forgot
    until(lambda: not ours())
    before = set(os.listdir("/dev/fd"))
    with pause.Gate(NAME) as gate, holder_thread():
        gate.wait()
    until(lambda: not ours())
    assert set(os.listdir("/dev/fd")) <= before


@pytest.mark.parametrize(
    "name",
    ["", ".", "..", "../x", "/x", "a/b", "a\\b", "a\0", "a\n", "-a", "あ" * 34, 0, None, b"a"],
)
def test_a_name_is_never_a_path(name, tmp_path):
    for use in pause.Gate, pause.hold, pause.Lease:
        with pytest.raises(ValueError, match="is not a name"):
            use(name)
    assert not list(tmp_path.iterdir())


@given(st.text(max_size=8) | st.text("aZ0._-:/é棋", max_size=8))
def test_any_text_is_refused_or_is_one_file_and_reads_back(lock_folder, name):
    try:
        holding = pause.hold(name)
    except ValueError:
        return
    with holding:
        assert [job.name for job in pause.status()] == [name]
    assert (lock_folder / f"{name}.lock").resolve().parent == lock_folder.resolve()


@pytest.mark.parametrize("seconds", [-1, math.nan, "5", True])
def test_bad_times_are_refused(seconds):
    with pytest.raises(ValueError, match="timeout must be"):
        pause.hold(NAME, timeout=seconds)
    for bad in seconds, 0, math.inf, None:
        with pytest.raises(ValueError, match="a lease must last"):
            pause.Lease(NAME, bad)


def test_bad_callbacks_and_iterables_are_refused():
    with pytest.raises(ValueError, match="on_pause must be a function"):
        pause.Gate(NAME, on_pause=1)
    with pytest.raises(ValueError, match="something to loop over"):
        pause.Gate(NAME).wrap(3)


def test_status_creates_nothing(lock_folder):
    assert pause.status() == pause.status(NAME) == []
    assert not lock_folder.exists()


def test_version_1_of_the_lock_file_is_written_and_read(lock_folder):
    with pause.hold(NAME):
        pass
    assert (lock_folder / f"{NAME}.lock").read_bytes() == b"research_lib pause 1\n"
    assert os.listdir(lock_folder) == [f"{NAME}.lock"]
    assert flags.make(flags.RUNNING, 3, 5) == 2 * 2**61 + 3 * 2**22 + 5


@pytest.mark.parametrize("content", [b"research_lib pause 2\n", b"my notes"])
def test_another_file_in_its_place_is_refused_and_kept(lock_folder, content):
    lock_folder.mkdir()
    (lock_folder / f"{NAME}.lock").write_bytes(content)
    with pytest.raises(ValueError, match="not a lock file of this version"):
        pause.Gate(NAME).wait()
    assert (lock_folder / f"{NAME}.lock").read_bytes() == content


@pytest.mark.parametrize("mode", [0o644, 0o600, 0o664])
def test_an_empty_file_that_we_did_not_make_serves_and_stays_empty(lock_folder, puppet, mode):
    lock_folder.mkdir()
    (path := lock_folder / f"{NAME}.lock").touch()
    path.chmod(mode)
    trainer = puppet()
    with pause.hold(NAME):
        trainer.start("pause.Gate(NAME).wait()")
        until_states("holding", "paused")
        assert len(pause.status()) == 2
    assert trainer.finish() > 0
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"", mode)


def test_status_changes_no_other_file_and_lists_our_jobs_beside_them(lock_folder, puppet):
    def snapshot():
        found = {path.name: path.lstat() for path in lock_folder.iterdir()}
        return {name: (about.st_size, about.st_ctime_ns) for name, about in found.items()}

    trainer, other = puppet().begin_batch(), puppet()
    contents = {"empty": "", "open": "", "busy": "", "pid": "12\n", "date": "x" * 20 + "\n"}
    for name, content in contents.items():
        (lock_folder / f"{name}.lock").write_text(content)
    (lock_folder / "open.lock").chmod(0o666)
    (lock_folder / "folder.lock").mkdir()
    (lock_folder / "link.lock").symlink_to("empty.lock")
    os.mkfifo(lock_folder / "pipe.lock")
    other.do(f"import fcntl; file = open({str(lock_folder / 'busy.lock')!r}, 'r+')")
    other.do("fcntl.lockf(file, fcntl.LOCK_EX)")
    before = snapshot()
    assert [job.pid for job in pause.status()] == [trainer.pid]
    assert pause.status("empty") == pause.status("open") == []
    with pytest.raises(ValueError, match="not a lock file"):
        pause.status("pid")
    assert snapshot() == before


def test_a_link_a_pipe_or_a_file_for_a_folder_is_an_error(lock_folder, tmp_path, monkeypatch):
    lock_folder.mkdir()
    (tmp_path / "mine").touch()
    (lock_folder / "link.lock").symlink_to(tmp_path / "mine")
    os.mkfifo(lock_folder / "pipe.lock")
    with pytest.raises(OSError, match=r"link\.lock"):
        pause.Gate("link").wait()
    with pytest.raises(ValueError, match="not a lock file"):
        pause.Gate("pipe").wait()
    monkeypatch.setenv("RESEARCH_LIB_PAUSE_DIR", str(tmp_path / "mine"))
    with pytest.raises(NotADirectoryError):
        pause.Gate(NAME).wait()
    assert (tmp_path / "mine").read_bytes() == b""


def test_a_lock_on_the_whole_file_is_an_error(lock_folder, puppet):
    trainer = puppet()
    lock_folder.mkdir()
    with open(lock_folder / f"{NAME}.lock", "wb") as file:
        fcntl.lockf(file, fcntl.LOCK_EX)
        with pytest.raises(Exception, match="not by the protocol"):
            trainer.begin_batch()


@given(
    st.integers(0, 3), st.integers(0, 2**39 - 1), st.integers(0, 2**22 - 1), st.integers(0, 2**38)
)
def test_one_range_covers_exactly_the_holds_and_live_leases(kind, moment, pid, now):
    flag = flags.make(kind, moment, pid)
    assert (flags.kind(flag), flags.milliseconds(flag), flags.process(flag)) == (kind, moment, pid)
    holds = kind == flags.HOLD or (kind == flags.LEASE and moment > now)
    assert (flags.live(now) <= flag < flags.HOLDS_END) == holds
