import json
import pickle
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from research_lib.trace import Span, Trace, now

times = st.lists(st.floats(-1e12, 1e12), min_size=2, max_size=2).map(sorted)
spans = st.builds(lambda lane, phase, ends: Span(lane, phase, *ends), st.text(), st.text(), times)
SAMPLE = [Span("a", "work", 0, 2), Span("b", "ΔE", 1, 1.5), Span("a", "work", 3, 4)]


@given(st.lists(spans), st.sampled_from(["s", "cycles"]))
def test_a_saved_trace_loads_exactly(tmp_path, listed, unit):
    Trace(listed, unit).save(tmp_path / "trace.json")
    loaded = Trace.load(tmp_path / "trace.json")
    assert (list(loaded), loaded.unit) == (listed, unit)


def test_the_file_is_in_chromes_format(tmp_path):
    Trace(SAMPLE).save(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    names = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    found = [(names[e["tid"]], e["name"], e["ts"], e["dur"]) for e in events if e["ph"] == "X"]
    assert found == [("a", "work", 0, 2e6), ("b", "ΔE", 1e6, 5e5), ("a", "work", 3e6, 1e6)]


def test_a_stored_trace_of_version_1_loads():
    assert list(Trace.load(Path(__file__).parent / "samples/trace-1.json")) == SAMPLE


def test_totals_merging_and_the_limit():
    trace = pickle.loads(pickle.dumps(Trace.merge([Trace(SAMPLE[:1]), Trace(SAMPLE[1:])])))
    assert (trace.lanes, trace.phases) == (["a", "b"], ["work", "ΔE"])
    assert (trace.totals(), trace.totals("b")) == ({"work": 3, "ΔE": 0.5}, {"ΔE": 0.5})
    assert list(Trace(SAMPLE, limit=2)) == SAMPLE[1:]
    with pytest.raises(ValueError, match="cannot be merged"):
        Trace.merge([trace, Trace(unit="cycles")])


def test_a_block_that_raises_is_recorded():
    trace, before = Trace(), now()
    with pytest.raises(KeyError), trace.span("a", "work"):
        raise KeyError
    (span,) = trace
    assert before <= span.start <= span.end <= now()


@pytest.mark.parametrize("ends", [(2, 1), (0, float("nan")), (0, float("inf"))])
def test_impossible_times_are_refused(ends):
    with pytest.raises(ValueError, match="start <= end"):
        Trace().add("a", "work", *ends)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "not a trace"),
        ("[]", "not a trace"),
        ('{"traceEvents": []}', "not a trace"),
        ('{"otherData": {"research_lib": 2}, "traceEvents": []}', "version 2"),
    ],
)
def test_other_files_are_refused(tmp_path, text, words):
    (tmp_path / "trace.json").write_text(text)
    with pytest.raises(ValueError, match=words):
        Trace.load(tmp_path / "trace.json")
