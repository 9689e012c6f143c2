"""The README's figures are the recorded ones, in data/benchmarks/."""

import json
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
README = (ROOT / "README.md").read_text("utf-8")
LARGE_MESSAGE, LARGE_POWER = 2**27, 24  # from these sizes on, the benchmarks have goals


def recorded(topic):
    return json.loads((ROOT / f"data/benchmarks/{topic}.json").read_text("utf-8"))


def only(records, **wanted):
    (found,) = [record for record in records if wanted.items() <= record.items()]
    return found


def pausing():
    grant = recorded("pause")["handover"]["research_lib.pause"]["grant_ms"]["median"]
    return f"The engine gets the device {grant:.1f} ms after the running batch"


def transfer():
    large = [r for r in recorded("transfer")["MPICH"]["throughput"] if r["bytes"] >= LARGE_MESSAGE]
    share = min(record["to_raw_send"] for record in large)
    gains = [round(record["to_pkl5"], 1) for record in large]
    return (
        f"Large arrays move at {share:.1f}× a raw `Send`'s speed, "
        f"and {min(gains):g} to {max(gains):g}× `pkl5`'s"
    )


def selfplay():
    small, theirs = (
        only(recorded("selfplay")["speed"], game=game, ranks=1)["ratio"]
        for game in ("hungry_geese", "hungry_geese_handyrl")
    )
    kuhn = max(run["mixture"] for run in recorded("strength")["poker"] if "kuhn" in run["game"])
    return (
        f"The league's Kuhn poker is exploitable by {kuhn:.2f} after two minutes. "
        f"Hungry Geese at {small:.0f}× HandyRL's steps a second with our small net, "
        f"and {theirs:.0f}× with its net"
    )


def dropout():
    ladder, host = (
        [record for record in recorded("dropout")[part] if record.get("power", 0) >= LARGE_POWER]
        for part in ("ladder", "host")
    )
    assert max(record["tuned / copy"] for record in ladder) <= 1.3
    gain = min(record["PyTorch / ours"] for record in host)
    return f"Large arrays at about the speed of a copy, and {gain:.0f}× PyTorch's"


def annealing():
    defaults, tuned = (
        only(recorded("annealing")["speed"], target="goal", setting=setting)["mean"]
        for setting in ("from arrays", "prebuilt and tuned")
    )
    return (
        f"{defaults:.0f}× the faster of OpenJij and dwave-samplers on their defaults, "
        f"and {tuned:.0f}× if they are tuned"
    )


def tiles():
    wafer = only(recorded("tiled")["wafer"])
    return f"{wafer['n']:,} dense variables in {wafer['seconds']:.0f} s"


def constraints():
    runs = [record for record in recorded("constrained")["quality"] if "problem" in record]
    ours, theirs = (
        sum(run["gap"] is not None and run["gap"] <= 0 for run in solver)
        for solver in (runs, [run["cp_sat"] for run in runs])
    )
    return (
        f"The best known value on {ours} of {len(runs)} public problems in "
        f"{recorded('constrained')['seconds']} s each, where CP-SAT reaches {theirs}"
    )


def studies():
    records = recorded("studies")["sampling"]
    assert all(record["met"] for record in records)
    assert records[0]["temperature"] < 2.269 < records[-1]["temperature"]
    return (
        "Samples of a 32 × 32 Ising lattice meet its exact energy on both sides of the transition"
    )


def test_the_table_says_what_was_recorded_and_no_more():
    measured = re.findall(r"^\| \[\d\d .*\|(.*)\|$", README, re.MULTILINE)
    expected = [pausing(), transfer(), selfplay(), dropout(), tiles(), "", constraints()]
    expected += studies(), annealing()
    assert [cell.strip() for cell in measured] == expected


@pytest.mark.parametrize(
    "topic",
    [
        "annealing",
        "constrained",
        "dropout",
        "pause",
        "search",
        "selfplay",
        "strength",
        "studies",
        "tiled",
        "transfer",
    ],
)
def test_it_was_measured_on_two_cpu_cores(topic):
    assert "| Measured on two CPU cores |" in README
    heading = recorded(topic).get("MPICH") or recorded(topic)
    assert heading.get("cores") == 2 or heading["machine"].startswith("2 cores")
    assert "(cpu-" in heading.get("device", "(cpu-")


def test_the_limit_on_loose_targets_is_the_recorded_one():
    (loose,) = re.findall(r"as loose as (\S+), the annealer's lead is smaller, and a tuned", README)
    speed = recorded("annealing")["speed"]
    leads = [only(speed, target=t, setting="from arrays")["mean"] for t in (loose, "goal")]
    assert 1 < leads[0] < leads[1]
    assert 0.85 < only(speed, target=loose, setting="prebuilt and tuned")["least"] < 1.15


def test_the_picture_has_six_problems():
    assert "take on six problems" in README
    speed = recorded("annealing")["speed"]
    assert len({record["problem"] for record in speed if "problem" in record}) == 6
