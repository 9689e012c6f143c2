"""The plumbing that the topics share."""

import io
import math
import sys
import types
import zipfile

import numpy as np
import pytest

from research_lib._support.archives import RefusedError, open_archive
from research_lib._support.checks import LARGEST_SEED, is_number, whole_number
from research_lib._support.lazy import lazy_names
from research_lib._support.phases import PhaseRecorder
from research_lib._support.progress import progress_bar


@pytest.mark.parametrize("value", [1, 255, np.uint8(255), np.int64(7)])
def test_a_whole_number_within_its_bounds_becomes_a_python_int(value):
    number = whole_number("count", value, 1, 255)
    assert (type(number), number) == (int, value)


@pytest.mark.parametrize("value", [True, 2.0, "2", None, [2], np.float32(2)])
def test_another_type_is_both_a_value_error_and_a_type_error(value):
    with pytest.raises(ValueError, match="count must be a whole number from 0, not") as raised:
        whole_number("count", value)
    assert isinstance(raised.value, TypeError)


@pytest.mark.parametrize(
    ("value", "bounds", "words"),
    [
        (0, (1,), "from 1, not 0"),
        (4097, (1, 4096), "from 1 to 4,096, not 4097"),
        (2**64, (0, LARGEST_SEED), "from 0 to 2**64 - 1, not"),
        (10**400, (), "from 0 to 2**62 - 1, not"),
    ],
    ids=["low", "high", "seed", "huge"],
)
def test_a_number_out_of_bounds_gets_a_short_message_with_the_bounds(value, bounds, words):
    with pytest.raises(ValueError, match="count must be a whole number") as raised:
        whole_number("count", value, *bounds)
    assert words in str(raised.value)
    assert len(str(raised.value)) < 120
    assert not isinstance(raised.value, TypeError)


def test_a_number_is_what_a_float_can_hold():
    assert all(map(is_number, [0, -1.5, math.inf, np.float16(1), np.int8(1)]))
    assert not any(map(is_number, [True, math.nan, 10**400, 1j, "1", None, np.ones(1)]))


def test_phases_join_up_unless_a_gap_parts_them():
    recorder = PhaseRecorder("lane", start=1)
    for phase, time in ("work", 2), ("work", 4), (None, 5), ("work", 6), ("wait", 9):
        recorder.mark(phase, time)
    assert recorder.totals == {"work": 4, "wait": 3}
    spans = [("lane", "work", 1, 4), ("lane", "work", 5, 6), ("lane", "wait", 6, 9)]
    assert list(recorder.spans) == spans


def test_totals_count_the_spans_that_are_not_kept():
    recorder = PhaseRecorder("lane", limit=2)
    for time, phase in enumerate("abab", 1):
        recorder.is_tracing = time < 4
        recorder.mark(phase, time)
    assert recorder.totals == {"a": 2, "b": 2}
    assert list(recorder.spans) == [("lane", "b", 1, 2), ("lane", "a", 2, 3)]


@pytest.fixture
def archive(tmp_path):
    """A small file that unpacks to 100,000 bytes."""
    with zipfile.ZipFile(path := tmp_path / "stored.zip", "w", zipfile.ZIP_DEFLATED) as file:
        for name in "ab":
            file.writestr(name, bytes(50_000))
    return path


def refusal(path, limit=10**6, read=zipfile.ZipFile):
    with pytest.raises(ValueError, match=path.name) as raised:  # noqa: SIM117
        with open_archive(path, limit, "is damaged") as file:
            read(file)
    return str(raised.value).removeprefix(f"{path}: ")


def test_an_archive_is_judged_by_its_unpacked_size(archive):
    with open_archive(archive, 100_000, "is damaged") as file:
        assert zipfile.ZipFile(file).read("b") == bytes(50_000)
    assert file.closed
    assert refusal(archive, 99_999) == "is past the size limit, 99,999 bytes"


def test_each_way_to_fail_has_its_own_words(archive):
    def too_new(file):
        raise RefusedError("is from a newer version")

    assert refusal(archive, read=too_new) == "is from a newer version"
    assert refusal(archive.with_name("absent.zip")).startswith("cannot be read: ")
    assert refusal(archive.parent).startswith("cannot be read: ")
    archive.write_bytes(archive.read_bytes()[:100])
    assert refusal(archive) == "is damaged"


@pytest.fixture
def lazy_package(tmp_path, monkeypatch):
    """Makes a package whose name `Late` is in a module that starts with the given import."""

    def make(imported, library):
        (tmp_path / "late.py").write_text(f"import {imported}\nLate = 7\n")
        package = types.ModuleType("toy")
        package.__path__, package.__all__, package.early = [str(tmp_path)], ["early"], 1
        monkeypatch.setitem(sys.modules, "toy", package)
        hooks = lazy_names("toy", {"Late": ".late"}, "heavy", [library])
        package.__getattr__, package.__dir__ = hooks
        return package

    yield make
    sys.modules.pop("toy.late", None)


def test_a_lazy_name_is_listed_before_it_is_loaded(lazy_package):
    package = lazy_package("json", "json")
    assert dir(package) == ["Late", "early"]
    assert "toy.late" not in sys.modules
    assert package.Late == 7
    with pytest.raises(AttributeError, match="'toy' has no attribute 'Lat'"):
        _ = package.Lat


def test_a_lazy_name_without_its_library_is_unlisted_and_names_the_extra(lazy_package):
    package = lazy_package("absent_library.part", "absent_library")
    assert dir(package) == ["early"]
    with pytest.raises(ImportError, match=r"Late needs absent_library: .*\[heavy\]"):
        _ = package.Late


def test_another_missing_module_is_not_blamed_on_the_extra(lazy_package):
    with pytest.raises(ModuleNotFoundError, match="absent_library"):
        _ = lazy_package("absent_library", "json").Late


@pytest.mark.parametrize(
    ("place", "wanted", "shown_on"),
    [
        ("log", None, None),
        ("log", True, "stderr"),
        ("terminal", None, "stderr"),
        ("terminal", False, None),
        ("notebook", None, "stdout"),
        ("notebook", False, None),
    ],
)
def test_where_a_progress_bar_shows(place, wanted, shown_on, monkeypatch):
    class Stream(io.StringIO):
        def isatty(self):
            return place == "terminal"

    streams = {"stdout": Stream(), "stderr": Stream()}
    for name, stream in streams.items():
        monkeypatch.setattr(sys, name, stream)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    if place == "notebook":
        monkeypatch.setitem(sys.modules, "ipykernel", types.ModuleType("ipykernel"))
    assert list(progress_bar("quick", range(3), wanted)) == [0, 1, 2]
    assert ("quick" in streams["stdout"].getvalue() + streams["stderr"].getvalue()) == bool(wanted)
    list(progress_bar("lasting", range(3), wanted, delay=0))
    shown = [name for name, stream in streams.items() if "lasting" in stream.getvalue()]
    assert shown == ([shown_on] if shown_on else [])
