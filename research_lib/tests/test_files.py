"""Writes that meet Ctrl-C or a full disk, inside libraries that would report another error."""

import itertools
import signal
import sys

import numpy as np
import pytest

from research_lib._files import atomic_write
from research_lib._interrupt import NotedInterrupt
from research_lib.cli._signals import terminate_as_interrupt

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
