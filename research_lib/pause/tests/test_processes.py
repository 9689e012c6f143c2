"""Trainers and holders in separate processes."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from research_lib import pause

from .helpers import NAME, RemoteError, is_alive, states, until, until_states

FORK_A_SLEEPER = """
    if not (child := os.fork()):
        time.sleep(100)
        os._exit(0)
"""


def test_a_hold_enters_only_once_every_trainer_has_stopped(puppet):
    first, second, engine = puppet().begin_batch(), puppet().begin_batch(), puppet()
    engine.start("take()")
    until_states("waiting", "running", "running")
    first.start("gate.wait()")
    until_states("waiting", "paused", "running")
    assert engine.is_silent()
    second.start("gate.wait()")
    engine.finish()
    assert states() == ["holding", "paused", "paused"]
    began = time.perf_counter()
    assert first.is_silent()
    held = time.perf_counter() - began
    engine.do("release()")
    assert first.finish() > held
    assert second.finish() > held
    assert first.do("gate.wait(), gate.pauses") == (0, 1)


def test_training_waits_for_the_last_of_many_holders(puppet):
    engines, trainer = [puppet() for _ in range(3)], puppet()
    for engine in engines:
        engine.do("take()")
    trainer.start("gate = pause.Gate(NAME).__enter__()")
    until_states("holding", "holding", "holding", "paused")
    for engine in engines:
        assert trainer.is_silent()
        engine.do("release()")
    trainer.finish()
    assert trainer.do("gate.wait() == gate.seconds_paused > 0, gate.pauses") == (True, 1)


def test_names_are_independent(puppet):
    trainer = puppet().begin_batch("other")
    with pause.hold(NAME, timeout=0):
        assert trainer.do("gate.wait()") == 0
        assert [(job.name, job.state) for job in pause.status()] == [
            ("other", "running"),
            (NAME, "holding"),
        ]


def test_a_stream_of_batches_never_starves_a_holder(puppet):
    for trainer in [puppet().begin_batch() for _ in range(3)]:
        trainer.start("while True: gate.wait(); time.sleep(0.002)")
    for _ in range(20):
        until_states("running", "running", "running")
        with pause.hold(NAME):
            pass


def test_a_timeout_names_who_has_not_stopped_and_withdraws(puppet):
    late, prompt = puppet().begin_batch(), puppet().begin_batch()
    prompt.start("while not gate.wait(): time.sleep(0.001)")
    blocker = puppet()
    blocker.start("take()")
    until_states("waiting", "running", "paused")
    with pytest.raises(pause.HoldTimeoutError) as caught, pause.hold(NAME, timeout=0.05):
        pytest.fail("entered")
    assert [job.pid for job in caught.value.jobs] == [late.pid]
    assert f"process {late.pid} (" in str(caught.value)
    assert "python" in str(caught.value)
    blocker.kill()
    assert prompt.finish() is None


@pytest.mark.parametrize("victim", ["trainer", "engine"])
def test_the_other_side_goes_on_after_a_kill_that_leaves_children(puppet, victim):
    doomed, survivor = puppet(), puppet()
    work = ["gate = pause.Gate(NAME); gate.wait()", "take()"]
    first, second = work if victim == "trainer" else reversed(work)
    doomed.do(first)
    doomed.do(FORK_A_SLEEPER)
    child = doomed.do("child")
    try:
        survivor.start(second)
        until(lambda: len(states()) == 2)
        assert survivor.is_silent()
        doomed.kill()
        survivor.finish()
        assert is_alive(child)
    finally:
        os.kill(child, signal.SIGKILL)


def test_a_forked_child_neither_ends_its_parents_flags_nor_shares_them(puppet):
    parent = puppet().begin_batch()
    parent.do("take('other')")
    parent.do("""
        if not (child := os.fork()):
            gate.close()
            release()
            gate.wait()
            mine = [job.state for job in pause.status() if job.pid == os.getpid()]
            os._exit(0 if mine == ["running"] else 1)
    """)
    assert parent.do("os.waitpid(child, 0)[1]") == 0
    assert (states(), states("other")) == (["running"], ["holding"])


def test_two_gated_processes_can_hold_at_once(puppet):
    first, second = puppet().begin_batch(), puppet().begin_batch()
    first.start("take()")
    until_states("waiting", "running")
    second.do("take()")
    first.finish()
    first.start("release()")  # it is a trainer again, and the other still holds
    until_states("holding", "paused")
    assert first.is_silent()
    second.do("release()")
    first.finish()
    assert states() == ["running", "running"]


def test_threads_of_two_processes_can_wait_crosswise(puppet):
    both = puppet(), puppet()
    for each in both:
        each.do("take()")
    for each in both:
        each.do("thread = threading.Thread(target=pause.Gate(NAME).wait); thread.start()")
    until_states("holding", "holding", "paused", "paused")
    for each in both:
        each.do("release()")
    for each in both:
        each.do("thread.join()")


def test_a_lease_lapses_while_its_process_is_frozen(puppet):
    engine, trainer = puppet(), puppet()
    engine.do("pause.Lease(NAME, 1000).extend()")
    engine.process.send_signal(signal.SIGSTOP)
    os.waitpid(engine.pid, os.WUNTRACED)
    trainer.do("thread = threading.Thread(target=pause.Gate(NAME).wait); thread.start()")
    until_states("holding", "paused")
    trainer.do("clock = pause.posix.clock; pause.posix.clock = lambda: clock() + 1000 * 1000")
    trainer.do("thread.join()")
    assert trainer.begin_batch().do("[job.state for job in pause.status()]") == ["running"]


def test_a_suspended_paused_trainer_is_in_nobodys_way(puppet):
    trainer = puppet()
    with pause.hold(NAME):
        trainer.start("pause.Gate(NAME).wait()")
        until_states("holding", "paused")
        trainer.process.send_signal(signal.SIGSTOP)
        os.waitpid(trainer.pid, os.WUNTRACED)
    with pause.hold(NAME, timeout=0):
        trainer.process.send_signal(signal.SIGCONT)
        assert trainer.is_silent()


def test_ctrl_c_interrupts_either_wait(puppet):
    def interrupt(job):
        assert job.is_silent()
        job.process.send_signal(signal.SIGINT)
        with pytest.raises(RemoteError, match="KeyboardInterrupt"):
            job.finish()

    trainer, engine = puppet().begin_batch(), puppet()
    engine.start("take(timeout=None)")
    until_states("waiting", "running")
    interrupt(engine)
    assert states() == ["running"]

    trainer.do("gate.close()")
    engine.do("take()")
    trainer.start("with gate: pass")
    until_states("holding", "paused")
    interrupt(trainer)
    assert states() == ["holding"]


@pytest.mark.parametrize("first", ["trainer", "engine"])
def test_cleaning_the_folder_hides_nobody_not_even_a_frozen_job(puppet, lock_folder, first):
    work = ["gate = pause.Gate(NAME); gate.wait()", "take()"]
    old_work, new_work = work if first == "trainer" else reversed(work)
    old, new = puppet(), puppet()
    old.do(old_work)
    old.process.send_signal(signal.SIGSTOP)
    os.waitpid(old.pid, os.WUNTRACED)
    shutil.rmtree(lock_folder)
    new.start(new_work)
    until(lambda: len(states()) == 2)
    assert new.is_silent()
    old.process.send_signal(signal.SIGCONT)
    until(lambda: states() and (lock_folder / f"{NAME}.lock").stat().st_size)  # it has moved
    assert new.is_silent()
    old.do("gate.close()" if first == "trainer" else "release()")
    new.finish()


def test_a_pause_outlasts_a_cleaning(puppet, lock_folder):
    engine, trainer = puppet(), puppet()
    engine.do("take()")
    trainer.start("pause.Gate(NAME).wait()")
    for _ in range(2):
        until_states("holding", "paused")
        (lock_folder / f"{NAME}.lock").unlink()
        assert trainer.is_silent()
    engine.do("release()")
    assert trainer.finish() > 0


def test_without_the_kernels_list_jobs_get_time_to_move(puppet):
    engine = puppet()
    engine.do("pause.posix._KERNEL_LOCKS = '/proc/no-such-file'; began = time.monotonic(); take()")
    assert engine.do("time.monotonic() - began") >= 0.25


def test_flags_return_after_other_code_has_closed_the_file(puppet, lock_folder):
    engine = puppet()
    engine.do("take()")
    engine.do(f"open({str(lock_folder / f'{NAME}.lock')!r}).close()")
    until_states("holding")


@pytest.fixture
def as_user(puppet, monkeypatch):
    if os.geteuid():
        pytest.skip("only root can start processes as other users")
    import pwd

    def start(user):
        uid, job = pwd.getpwnam(user).pw_uid, puppet()
        job.do("import pwd, encodings.ascii")  # while it may still read Python's own files
        job.do(f"os.umask(0o077); os.setgroups([]); os.setgid({uid}); os.setuid({uid})")
        return job

    with tempfile.TemporaryDirectory(dir="/tmp") as shared:
        os.chmod(shared, 0o1777)
        monkeypatch.setenv("RESEARCH_LIB_PAUSE_DIR", f"{shared}/locks")
        yield start


def test_it_works_between_users_whatever_their_umask(as_user):
    trainer, engine = as_user("nobody").begin_batch(), as_user("daemon")
    with pytest.raises(RemoteError, match=rf"HoldTimeoutError.*{trainer.pid} \(nobody: "):
        engine.do("take(timeout=0)")
    engine.start("take()")
    until_states("waiting", "running")
    trainer.start("gate.wait()")
    engine.finish()
    assert [job.user for job in pause.status()] == ["daemon", "nobody"]
    engine.kill()
    assert trainer.finish() > 0
    trainer.kill()


@pytest.mark.parametrize("closed", ["", f"{NAME}.lock"])
def test_a_permission_error_is_never_taken_for_free(as_user, closed):
    with pause.hold(NAME):
        Path(os.environ["RESEARCH_LIB_PAUSE_DIR"], closed).chmod(0o700)
        job = as_user("nobody")
        for code in "pause.Gate(NAME).wait()", "take()", "pause.status()", "pause.status(NAME)":
            with pytest.raises(RemoteError, match="PermissionError"):
                job.do(code)


def test_status_passes_over_another_users_other_files(as_user):
    with pause.hold(NAME):
        for name, content, mode in ("empty", "", 0o644), ("pid", "12\n", 0o600):
            path = Path(os.environ["RESEARCH_LIB_PAUSE_DIR"], f"{name}.lock")
            path.write_text(content)
            path.chmod(mode)
        assert as_user("nobody").do("[job.name for job in pause.status()]") == [NAME]


def test_losing_permission_in_mid_run_is_an_error(as_user):
    with pause.hold(NAME):
        pass
    trainer = as_user("nobody").begin_batch()
    os.chmod(os.environ["RESEARCH_LIB_PAUSE_DIR"], 0o700)
    with pytest.raises(RemoteError, match="PermissionError"):
        trainer.do("while True: gate.wait(); time.sleep(0.001)")
    trainer.kill()


def test_it_needs_only_the_standard_library_and_little_of_that(puppet):
    loaded = {name.partition(".")[0] for name in puppet().begin_batch().do("list(sys.modules)")}
    assert loaded - sys.stdlib_module_names == {"__main__", "research_lib"}
    assert not loaded & {"subprocess", "json", "pathlib", "ctypes", "dataclasses", "argparse"}


def test_a_program_that_never_closes_its_gate_exits_cleanly():
    code = f"from research_lib import pause; gate = pause.Gate({NAME!r}); gate.wait()"
    code += "; pause.Lease('other').extend()"
    done = subprocess.run([sys.executable, "-X", "dev", "-c", code], capture_output=True)
    assert (done.returncode, done.stderr, pause.status()) == (0, b"", [])
