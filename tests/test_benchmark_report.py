"""How benchmarks record their results, and how two versions are compared."""

import argparse
import json
import shutil
import subprocess
import sys
from pathlib import Path
from runpy import run_path

import pytest

ROOT = Path(__file__).parent.parent
run = run_path(str(ROOT / "benchmarks/report.py"))["run"]


def stopped_by_ctrl_c(options):
    yield {"seconds": 2}
    raise KeyboardInterrupt


PARTS = {
    "good": lambda options: [{"seconds": 1 / 3, "met": True}, {"seconds": float("inf")}],
    "bad": lambda options: [{"met": False}],
    "cut": stopped_by_ctrl_c,
}


@pytest.fixture
def out(tmp_path):
    (path := tmp_path / "out.json").write_text('{"old": [1], "cut": [1]}')
    return path


def record(out, *parts, **layout):
    status = run(PARTS, argparse.Namespace(parts=parts, out=out), {"cores": 2}, **layout)
    return status, json.loads(out.read_text())


def test_a_run_replaces_the_file_and_fails_on_a_missed_goal(out):
    status, saved = record(out, "good")
    assert (status, set(saved)) == (0, {"version", "date", "python", "cores", "good"})
    assert saved["good"] == [{"seconds": 0.3333, "met": True}, {"seconds": None}]
    assert record(out, "bad", "good")[0] == 1


def test_a_section_leaves_the_others(out):
    _, saved = record(out, "good", section="MPICH", combine=len)
    assert set(saved) == {"version", "old", "cut", "MPICH"}
    assert saved["MPICH"]["good"] == 2


@pytest.mark.parametrize(("keep", "left"), [(False, [{"seconds": 2}]), (True, [1])])
def test_ctrl_c_loses_no_finished_part(out, keep, left):
    with pytest.raises(KeyboardInterrupt):
        record(out, "bad", "cut", keep_other_parts=keep)
    saved = json.loads(out.read_text())
    assert (saved["bad"], saved["cut"], "old" in saved) == ([{"met": False}], left, keep)


def against(release, *options):
    command = [sys.executable, ROOT / "benchmarks/against_release.py", release, "--topics", "pause"]
    return subprocess.run([*command, *options], capture_output=True, text=True)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the pause benchmark needs Linux")
def test_the_comparison_runs_each_version_and_notices_a_difference(tmp_path):
    shutil.copytree(ROOT / "research_lib", tmp_path / "research_lib")
    with (tmp_path / "research_lib/__init__.py").open("a") as file:
        file.write("import time; time.sleep(0.3)\n")
    done = against(tmp_path, "--launches", "3", "--seconds", "0")
    (row,) = [line for line in done.stdout.splitlines() if "importing" in line]
    assert row.endswith("faster")


def test_the_comparison_names_a_release_that_is_not_there():
    done = against("no-such-release")
    assert done.returncode == 1
    assert "no-such-release is neither a folder" in done.stderr
