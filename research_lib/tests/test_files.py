"""Writes that meet Ctrl-C, a kill or a full disk, and the permissions that they leave."""

import itertools
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

from research_lib._support.files import atomic_write
from research_lib._support.interrupts import NotedInterrupt, terminate_as_interrupt

# Longer than a file's buffer, so that the library's own write meets the disk.
NUMBERS = np.arange(50_000)


@pytest.fixture(params=["numpy", "torch"])
def library(request, need_module):
    """Its way to write NUMBERS to an open file, and to read them back."""
    if request.param == "numpy":
        return lambda file: np.savez(file, a=NUMBERS), lambda path: dict(np.load(path))["a"]
    torch = need_module("torch")
    return lambda file: torch.save(torch.from_numpy(NUMBERS), file), torch.load


def signal_at(moment, number, sent):
    """A profiler that sends the signal at one of the points where Python would deliver it."""
    points = itertools.count()

    def profile(frame, event, argument):
        if event in ("call", "c_return") and next(points) == moment:
            sent.append(number)
            signal.raise_signal(number)

    return profile


@pytest.mark.parametrize(
    ("number", "ctrl_c"),
    [
        (signal.SIGINT, signal.default_int_handler),
        (signal.SIGTERM, signal.default_int_handler),
        (signal.SIGTERM, signal.SIG_IGN),
    ],
    ids=["ctrl-c", "sigterm", "sigterm in a background job"],
)
def test_an_interrupt_at_any_moment_waits_for_the_file(request, tmp_path, library, number, ctrl_c):
    (write, read), path = library, tmp_path / "file"
    before = signal.signal(signal.SIGINT, ctrl_c)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    for moment in itertools.count():
        sent, stopped = [], False
        try:
            with terminate_as_interrupt(), NotedInterrupt(), atomic_write(path) as file:
                sys.setprofile(signal_at(moment, number, sent))
                try:
                    write(file)
                finally:
                    sys.setprofile(None)
        except KeyboardInterrupt:
            stopped = True
        assert stopped == bool(sent)
        assert list(tmp_path.iterdir()) == [path]
        assert np.array_equal(np.asarray(read(path)), NUMBERS)
        path.unlink()
        if not sent:
            break
    assert moment > 20
    assert signal.getsignal(signal.SIGINT) == ctrl_c


def test_a_full_disk_is_named_and_the_old_file_stays(tmp_path, library, need_module):
    resource, (write, _), path = need_module("resource"), library, tmp_path / "file"
    path.write_bytes(b"old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (NUMBERS.nbytes // 2, limits[1]))
    try:
        with pytest.raises(ValueError, match="written: File too large"), atomic_write(path) as file:
            write(file)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {one: one.read_bytes() for one in tmp_path.iterdir()} == {path: b"old"}


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o755, 0o444], ids=oct)
def test_a_file_keeps_its_permissions_throughout(tmp_path, mode):
    path = tmp_path / "file"
    path.write_bytes(b"old")
    path.chmod(mode)
    if os.geteuid() == 0:
        os.chown(path, 1234, 5678)
    before = path.stat()
    with atomic_write(path) as file:
        assert os.fstat(file.fileno()).st_mode == before.st_mode
        file.write(b"new")
    after = path.stat()
    assert after.st_mode == before.st_mode
    assert (after.st_uid, after.st_gid) == (before.st_uid, before.st_gid)
    assert path.read_bytes() == b"new"


def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ValueError, match="pipe, not a file"), atomic_write(tmp_path / "pipe"):
        pass
    assert (tmp_path / "pipe").is_fifo()


def test_the_next_save_removes_what_a_killed_one_left_and_nothing_else(tmp_path):
    def names_after_a_save():
        with atomic_write(tmp_path / "other"):
            pass
        return {path.name for path in tmp_path.iterdir()} - {"other"}

    # One is the user's, and two are of writers on other hosts.
    kept, old = {".notes.tmp", ".fffe00000001aaaa.tmp"}, ".fffe00000002aaaa.tmp"
    for name in *kept, old:
        (tmp_path / name).touch()
    for name in ".notes.tmp", old:
        os.utime(tmp_path / name, (0, 0))
    code = f"""from research_lib._support.files import atomic_write
with atomic_write({str(tmp_path / "file")!r}):
    input("writing\\n")"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as writer:
        writer.stdout.readline()
        assert len(names_after_a_save() - kept) == 1
        writer.kill()
    assert names_after_a_save() == kept
