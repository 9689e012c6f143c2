import math
import os
import subprocess
import sys

import pytest

from research_lib.pause.activity import Activity, processor_seconds


@pytest.mark.parametrize(
    ("share_of_a_core", "is_ever_idle", "is_ever_working"),
    [(0, True, False), (0.005, True, False), (0.02, False, True), (8, False, True)],
)
def test_a_trickle_of_cpu_time_is_no_search(share_of_a_core, is_ever_idle, is_ever_working):
    activity = Activity(lease=60)  # which looks once a second
    seen = [(activity.sample(share_of_a_core * second), activity.is_idle) for second in range(600)]
    assert [any(column) for column in zip(*seen, strict=True)] == [is_ever_working, is_ever_idle]


@pytest.mark.parametrize(("share_of_a_core", "is_work"), [(0.02, False), (0.08, True)])
def test_polling_is_no_search_once_no_answer_is_awaited(share_of_a_core, is_work):
    activity = Activity(lease=60)
    seen = [activity.sample(share_of_a_core * second, is_awaited=False) for second in range(600)]
    assert (any(seen), activity.is_idle) == (is_work, not is_work)


@pytest.mark.parametrize(("lease", "seconds"), [(0.01, 5), (2, 5), (60, 60), (600, 600)])
def test_idle_means_quiet_for_the_lease_and_at_least_five_seconds(monkeypatch, lease, seconds):
    activity, slept = Activity(lease), []
    monkeypatch.setattr("research_lib.pause.activity.time.sleep", slept.append)
    activity.sample(7)
    while not activity.is_idle:
        activity.sleep_until_next_sample()
        activity.sample(7)
    assert sum(slept) == pytest.approx(seconds)


def test_an_engine_that_cannot_be_measured_counts_as_working():
    with subprocess.Popen(["true"]) as gone:
        gone.wait()
    activity = Activity(lease=1)
    assert math.isnan(used := processor_seconds(gone.pid))
    assert [activity.sample(used) for _ in range(3)] == [False, True, True]


def test_the_time_of_a_child_that_has_ended_still_counts():
    before = processor_seconds(os.getpid())
    code = "import time\nwhile time.process_time() < 0.3: pass"
    subprocess.run([sys.executable, "-S", "-c", code], check=True)
    assert processor_seconds(os.getpid()) - before > 0.25
