"""The Windows back end, on a Windows build of Python under Wine."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from conftest import missing
from research_lib.pause.tests.conftest import ended_afterwards, lock_folder, puppet
from research_lib.pause.tests.helpers import NAME, RemoteError, Talker, until

__all__ = ["ended_afterwards", "lock_folder", "puppet"]
pytestmark = pytest.mark.slow

ARTICLE = "NENESHOGI_GPU_LOCK"
# The calls that the article's engine and trainer make, with nothing of ours.
WIN32 = """
    import ctypes
    from ctypes import c_void_p
    win32 = ctypes.WinDLL("kernel32")
    win32.CreateMutexW.restype = win32.OpenMutexW.restype = c_void_p
    def create(name):
        global mutex
        mutex = c_void_p(win32.CreateMutexW(None, False, name))
    def exists(name):
        handle = win32.OpenMutexW(0x1F0001, False, name)
        return bool(handle and win32.CloseHandle(c_void_p(handle)))
"""


@pytest.fixture(scope="module")
def wine(tmp_path_factory):
    folder = os.environ.get("RESEARCH_LIB_WINDOWS_PYTHON")
    if not folder or not shutil.which("wine"):
        missing("needs wine, and a Windows Python in RESEARCH_LIB_WINDOWS_PYTHON")
    prefix = tmp_path_factory.mktemp("wine")
    settings = {"WINEPREFIX": str(prefix), "WINEDEBUG": "-all", "DISPLAY": ""}
    settings["WINEDLLOVERRIDES"] = "mscoree,mshtml,winemenubuilder.exe="
    quietly = {"env": os.environ | settings, "stderr": subprocess.DEVNULL}
    subprocess.run(["wineserver", "--persistent=60"], check=True, **quietly)
    subprocess.run(["wine", "wineboot", "--init"], check=True, stdout=subprocess.DEVNULL, **quietly)
    yield str(Path(folder, "python.exe")), settings
    subprocess.run(["wineserver", "--kill"], **quietly)  # the server of this prefix alone
    shutil.rmtree(prefix, ignore_errors=True)


@pytest.fixture
def python(wine, lock_folder, monkeypatch):
    for name, value in (wine[1] | {"RESEARCH_LIB_PAUSE_DIR": f"Z:{lock_folder}"}).items():
        monkeypatch.setenv(name, value)
    return [f"Z:{wine[0]}", "-S"]


@pytest.fixture
def windows(python, puppet):
    return lambda count: [
        puppet(["wine", *python], stderr=subprocess.DEVNULL) for _ in range(count)
    ]


def until_seen(observer, *expected):
    until(lambda: observer.do("sorted(job.state for job in pause.status())") == sorted(expected))


@pytest.mark.parametrize("mutex", [ARTICLE, f"Global\\{ARTICLE}"])
def test_the_articles_engine_pauses_our_trainer(windows, mutex):
    engine, trainer, observer = windows(3)
    assert trainer.begin_batch(ARTICLE).do("sys.platform, gate.wait()") == ("win32", 0)
    engine.do(WIN32)
    for ending in lambda: engine.do("win32.CloseHandle(mutex)"), engine.kill:
        engine.do(f"create({mutex!r})")
        trainer.start("gate.wait()")
        until_seen(observer, "holding", "paused")
        assert observer.do("pause.status()[0].pid") is None
        assert trainer.is_silent()
        ending()
        assert trainer.finish() > 0


def test_our_holds_and_leases_pause_the_articles_trainer(windows):
    engine, trainer = windows(2)
    trainer.do(WIN32)
    for code, is_held in [
        (f"take({ARTICLE!r})", True),
        ("release()", False),
        (f"lease = pause.Lease({ARTICLE!r}, 100); lease.extend(); lease.extend()", True),
    ]:
        engine.do(code)
        assert trainer.do(f"exists({ARTICLE!r})") == is_held
    engine.do("lease.seconds = 0.1; lease.extend()")
    until(lambda: not trainer.do(f"exists({ARTICLE!r})"))


def test_a_hold_waits_for_the_batch_and_kills_free_either_side(windows, python):
    trainer, doomed, engine, observer = windows(4)
    pids = {job.begin_batch().do("os.getpid()") for job in (trainer, doomed)}
    with pytest.raises(RemoteError, match=r"HoldTimeoutError.*process \d+ \(python.exe\)"):
        engine.do("take(timeout=0)")
    assert observer.do("{job.pid for job in pause.status()}") == pids
    engine.do("import subprocess; sleep = [sys.executable, '-c', 'import time; time.sleep(100)']")
    engine.start("take(); child = subprocess.Popen(sleep, close_fds=False)")
    until_seen(observer, "waiting", "running", "running")
    trainer.start("gate.wait()")
    until_seen(observer, "waiting", "paused", "running")
    assert engine.is_silent()
    doomed.kill()
    engine.finish()
    assert trainer.is_silent()
    engine.kill()
    assert trainer.finish() > 0


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_a_job_with_two_gates_stops_for_a_holder_of_both(windows, order):
    trainer, engine = windows(2)
    trainer.do("a, b = pause.Gate('a'), pause.Gate('b'); a.wait(); b.wait()")
    trainer.start("while not a.wait() + b.wait(): time.sleep(0.001)")
    engine.do(f"""
        with pause.hold({order[0]!r}), pause.hold({order[1]!r}):
            seen = [job.state for job in pause.status()]
    """)
    assert engine.do("seen") == ["holding", "paused"] * 2
    trainer.finish()
    assert trainer.do("a.pauses, b.pauses") == (1, 1)


def test_threads_own_holds_odd_names_and_cleaning(windows):
    [job] = windows(1)
    job.begin_batch().do("with pause.hold(NAME, timeout=0): assert gate.wait() == 0")
    job.do("""
        def hold():
            with pause.hold(NAME):
                while gate.pauses == 0: time.sleep(0.01)
        threading.Thread(target=hold).start()
        while not gate.wait(): time.sleep(0.01)
    """)
    for name in "cuda:0", "nul", "将棋":
        job.do(f"with pause.hold({name!r}): names = {{job.name for job in pause.status()}}")
        assert job.do("names") == {NAME, name}
    with pytest.raises(RemoteError, match="PermissionError"):
        job.do("import shutil; shutil.rmtree(os.environ['RESEARCH_LIB_PAUSE_DIR'])")


def test_a_name_taken_by_another_kind_of_object_is_an_error_not_free(windows):
    [job] = windows(1)
    job.do(WIN32)
    job.do("win32.CreateEventW(None, False, False, NAME)")
    for code in "pause.Gate(NAME).wait()", "take()":
        with pytest.raises(RemoteError, match="OSError"):
            job.do(code)


def test_a_mutex_that_refuses_access_is_not_free_and_ctrl_c_ends_the_wait(windows):
    [job] = windows(1)
    job.do(WIN32)
    job.do("nobody = pause.windows._security('D:(D;;GA;;;WD)')")
    job.do("win32.CreateMutexW(ctypes.byref(nobody), False, NAME)")
    assert not job.do("exists(NAME)")  # the article's trainer would train on
    # Wine never refuses an owner the one right that we ask for, so ask for all of them.
    job.do("pause.windows._SYNCHRONIZE = 0x1F0001")
    with pytest.raises(RemoteError, match="PermissionError"):
        job.do("take()")
    with pytest.raises(RemoteError, match="KeyboardInterrupt"):
        job.do("""
            gate = pause.Gate(NAME)
            def press():
                while not gate.pauses: time.sleep(0.01)
                signal.raise_signal(signal.SIGINT)
            threading.Thread(target=press).start()
            gate.wait()
        """)


def test_the_commands(windows, python, ended_afterwards):
    cli = ["wine", *python, "-m", "research_lib.cli"]
    cat = "import os\nwhile data := os.read(0, 999): os.write(1, data)\nos._exit(5)"
    command = [*cli, "engine", "--name", NAME, "--timeout", "100", "--", *python, "-c", cat]
    trainer, observer = windows(2)
    engine = ended_afterwards(Talker(command, stderr=subprocess.DEVNULL))
    trainer.begin_batch()
    engine.say("go infinite")
    until_seen(observer, "waiting", "running")
    assert engine.is_silent()
    trainer.start("gate.wait()")
    assert engine.line() == "go infinite"
    engine.say("gameover win")
    assert trainer.finish() > 0
    engine.process.stdin.close()
    assert engine.process.wait(60) == 5

    trainer.do("gate.close()")
    status = [*python, "-m", "research_lib.cli", "status"]
    done = subprocess.run([*cli, "hold", "--", *status], input=b"", capture_output=True)
    assert b"gpu0  holding" in done.stdout
    data = b"a\r\nb\n\x1a\xff"
    assert subprocess.run(command, input=data, capture_output=True).stdout == data
