"""The benchmark's stress test, shortened. It forks, so it gets an interpreter of its own."""

import json

from research_lib.pause.tests.conftest import lock_folder

__all__ = ["lock_folder"]

STRESS = """
    import json
    sys.path.insert(0, "benchmarks")
    from pause_stress import stress
    print(json.dumps(stress({})))
"""


def test_no_batch_overlaps_a_hold_under_kills_and_cleanings(run_python):
    record = json.loads(run_python(STRESS.format("cycles=200")).stdout)
    assert record["overlaps"] == 0
    assert record["cycles"] >= 200
    assert min(record["batches"], record["kills"], record["cleanings"]) > 0


def test_the_check_catches_jobs_that_ignore_the_locks(run_python):
    record = json.loads(run_python(STRESS.format("cycles=20, is_careless=True")).stdout)
    assert record["overlaps"] > 0
