"""`research-lib shogi`, from records to a match."""

import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from research_lib import shogi
from research_lib.cli import main

ROOT = Path(__file__).parent.parent
CLI = [sys.executable, "-m", "research_lib.cli"]
GAME = "N+{}\nN-Bo\n$START_TIME:{}/01/02\nPI\n+\n'black_rate:x:{}\n'white_rate:y:3000\n+{}FU\n/\n"


@pytest.fixture(autouse=True)
def back_ends(need_module):
    need_module("cshogi"), need_module("numba")


@pytest.fixture
def records(tmp_path):
    rows = [("Al", 2020, 2000), ("Cy", 2021, 2500), ("Al", 2022, 3100), ("Di", 2023, 3200)]
    games = [GAME.format(*row, f"{file}7{file}6") for file, row in enumerate(rows, 1)]
    (tmp_path / "games.csa").write_text("".join(games) + "PI\n+\n+7776FU\n/\nPI\n+\n+7775FU\n")
    return tmp_path / "games.csa"


@pytest.mark.parametrize(
    ("flags", "filtered"),
    [
        ("--min-rating 2500", 2),
        ("--player al --player DI", 2),
        ("--since 2021-01-02 --until 2022-01-02", 3),
    ],
)
def test_filters(records, capsys, flags, filtered):
    command = ["shogi", "learn", str(records), "--epochs=0", f"--out={records}.npz", *flags.split()]
    assert main(command) == 0
    said = capsys.readouterr().out
    assert f"{filtered} games were filtered out; 1 were skipped, as games.csa: line" in said


def test_mistakes_take_one_line(records, capsys):
    assert main(["shogi", "learn", str(records), f"--out={records}"]) == 1
    assert main(["shogi", "export", str(records), f"--out={records}.eval"]) == 1
    assert capsys.readouterr().err.count("games.csa: is not a checkpoint") == 2
    play = [*CLI, "shogi", "play", "missing.npz"]
    done = subprocess.run(play, input="usi\nisready\n", capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stdout.splitlines()[-1].startswith("info string missing.npz: cannot be read")


@pytest.mark.slow
def test_ranks_learn_the_same_tables_and_a_command_resumes(records, need_program, tmp_path):
    learn = [*CLI, "shogi", "learn", records, "--out"]
    subprocess.run([*learn, tmp_path / "alone", "--epochs=2"], check=True)
    subprocess.run([*learn, tmp_path / "ranks", "--epochs=1"], check=True)
    ranks = [need_program("mpiexec"), "-n", "3", *learn, tmp_path / "ranks", "--epochs=2"]
    assert b"resuming after round 1" in subprocess.check_output(ranks, timeout=200)
    alone, together = (shogi.load(tmp_path / name).tables for name in ("alone", "ranks"))
    assert alone.kpp.any()
    assert np.array_equal(alone.kpp, together.kpp)
    failed = subprocess.run([*ranks, "--seed=1"], capture_output=True, text=True, timeout=200)
    assert (failed.returncode, failed.stderr.count("other games or settings")) == (1, 1)


@pytest.mark.slow
def test_the_recorded_tables_beat_material_in_cshogis_runner_behind_the_proxy(tmp_path):
    from cshogi import cli

    play = [*CLI, "shogi", "play"]
    engines = {
        "learned": [*CLI, "engine", "--", *play, str(ROOT / "data/shogi/tables.npz")],
        "material": play,
    }
    for name, command in engines.items():
        (tmp_path / name).write_text(f"#!/bin/sh\nexec {shlex.join(command)}\n")
        (tmp_path / name).chmod(0o755)
    paths, options = [str(tmp_path / name) for name in engines], [{"DepthLimit": 2}] * 2
    lines = (
        " ".join(game.moves[:12]) for game in shogi.read(ROOT / "data/shogi/selfplay.usi")[-6:]
    )
    (tmp_path / "openings").write_text("".join(f"startpos moves {line}\n" for line in lines))
    rules = {"games": 12, "opening": str(tmp_path / "openings"), "opening_seed": 0}
    ends = cli.main(
        *paths, *options, **rules, keep_process=True, csa=str(tmp_path / "games"), multi_csa=True
    )
    assert ends["engine1_won"] >= 9  # equal engines would get there one time in 14
    assert len(shogi.read(tmp_path / "games")) == 12
    assert (tmp_path / "games").read_text().count("%TORYO") == 12 - ends["draw"]
