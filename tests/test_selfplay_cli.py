"""`research-lib train`, `evaluate` and `export`."""

import os
import re
import signal
import subprocess
import sys
import time

import psutil
import pytest

from research_lib import selfplay
from research_lib.cli import main

SMALL = "games_per_epoch: 8\neval_games: 4\nsave_every: 1\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, need_module):
    for name in "torch", "numba", "yaml":
        need_module(name)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "small.yaml").write_text(SMALL)
    return tmp_path


def train(*words):
    return main(["train", "--out", "run", "--threads", "1", *words])


def test_imitate_train_resume_and_export(folder, capsys):
    selfplay.watch("hungry_geese", ["greedy"]).save("game.json")
    flags = ["--preset", "article", "--seed", "4", "--imitate", "game.json"]
    assert train("small.yaml", "--game", "hungry_geese", *flags, "--epochs", "1") == 0
    out = capsys.readouterr().out
    assert re.search(r"imitated \d+ moves of 1 games", out)
    assert re.search(r"score against greedy: [\d.]+ \([\d.]+ to [\d.]+\) in 4 games", out)
    assert train("small.yaml", *flags, "--epochs", "2") == 0
    assert train("--time-limit", "0") == 0
    run = selfplay.Run("run")
    assert (run.epochs, run.config.seed, run.config.snapshot_every) == ([1, 2, 3], 4, 300)
    assert main(["export", "run", "--out", "submission.py", "--epoch", "2"]) == 0
    assert main(["export", "run/models/2.pth", "--out", "again.py"]) == 0
    assert (folder / "submission.py").read_bytes() == (folder / "again.py").read_bytes()


def test_an_interrupted_imitation_is_not_taken_for_a_whole_one(folder, monkeypatch, capsys):
    selfplay.watch("hungry_geese", ["greedy"]).save("game.json")
    words = "small.yaml", "--imitate", "game.json", "--imitate", "game.json", "--epochs", "0"
    with monkeypatch.context() as patch:
        patch.setattr("torch.optim.Adam.step", lambda _: signal.raise_signal(signal.SIGINT))
        assert train(*words) == 130
    assert [path.name for path in folder.glob("run/*")] == ["imitation-unfinished.pth"]
    assert train(*words) == 0
    assert re.search(r"imitated \d+ moves of 2 games", capsys.readouterr().out)


def test_every_gate_is_waited_at(monkeypatch):
    names = set()
    monkeypatch.setattr("research_lib.pause.Gate.wait", lambda gate: names.add(gate.name) or 0.0)
    gates = "--gate", "a", "--gate", "b"
    assert train("small.yaml", "--game", "tictactoe", "--epochs", "1", *gates) == 0
    assert names == {"a", "b"}


def test_keys_without_effect_are_printed(folder, capsys):
    text = "env_args: {env: tictactoe}\ntrain_args: {num_batchers: 2, epochs: 1}"
    (folder / "config.yaml").write_text(text)
    assert train("config.yaml") == 0
    assert capsys.readouterr().out.startswith("note: num_batchers has no effect")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["train", "none.yaml", "--out", "run"], "cannot be read"),
        (["train", "--out", "run", "--game", "go"], "unknown game"),
        (["train", "--out", "run", "--time-limit", "nan"], "must be a number"),
        (["train", "--out", "small.yaml", "--game", "tictactoe"], "cannot be written"),
        (["train", "--out", "run", "--warm-start", "small.yaml"], "is damaged"),
        (["export", "run"], "is not a run"),
        (["export", "run", "--out", "small.yaml"], "ends in .py"),
    ],
)
def test_an_error_is_one_line(folder, capsys, words, cause):
    assert main(words) == 1
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert cause in err
    assert [path.name for path in folder.iterdir()] == ["small.yaml"]


@pytest.mark.slow
def test_under_mpiexec_a_killed_actor_ends_the_job_and_the_run_resumes(folder, need_program):
    command = [sys.executable, need_program("research-lib"), "train", "small.yaml", "--out", "run"]
    command = [need_program("mpiexec"), "-n", "2", *command, "--game", "tictactoe"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as job:
        try:
            while not (folder / "run/models/3.pth").exists():
                assert job.poll() is None
                time.sleep(0.05)
            ranks = psutil.Process(job.pid).children(recursive=True)
            [actor] = [rank for rank in ranks if rank.environ().get("PMI_RANK") == "1"]
            os.kill(actor.pid, signal.SIGKILL)
            assert job.wait(120) != 0
        finally:
            job.terminate()
    end = selfplay.Run("run").epoch + 1
    assert train("--epochs", str(end)) == 0
    assert [row["epoch"] for row in selfplay.Run("run").metrics] == list(range(1, end + 1))


def test_sigterm_saves_the_run(folder, monkeypatch, capsys):
    def terminate_after_three_epochs(gate):
        if (folder / "run/models/3.pth").exists():
            assert callable(signal.getsignal(signal.SIGTERM))  # or it would end the tests
            signal.raise_signal(signal.SIGTERM)
        return 0.0

    monkeypatch.setattr("research_lib.pause.Gate.wait", terminate_after_three_epochs)
    assert train("small.yaml", "--game", "tictactoe", "--gate", "any") == 130
    assert selfplay.Run("run").epoch == 3
    assert "stopped at epoch 3 (interrupted)" in capsys.readouterr().out


@pytest.mark.slow
def test_sigterm_to_mpiexec_saves_the_run(folder, need_program):
    command = [sys.executable, need_program("research-lib"), "train", "small.yaml", "--out", "run"]
    command = [need_program("mpiexec"), "-n", "2", *command, "--game", "tictactoe"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as job:
        try:
            while not (folder / "run/models/3.pth").exists():
                assert job.poll() is None
                time.sleep(0.05)
        finally:
            job.terminate()
        out = job.communicate(timeout=120)[0]
    assert f"stopped at epoch {selfplay.Run('run').epoch} (interrupted)" in out


def test_ctrl_c_during_imitation_ends_every_rank(run_ranks):
    code = """
        import signal
        from research_lib import cli, selfplay
        selfplay.imitate = lambda *_, **__: signal.raise_signal(signal.SIGINT)
        cli.main(["train", "--out", "run", "--imitate", "game.json"])
    """
    assert run_ranks(code, check=False).returncode == 130


def test_evaluate_rates_runs_models_files_and_bots(folder, capsys):
    assert train("small.yaml", "--game", "connectx", "--epochs", "1") == 0
    (folder / "left.py").write_text("def act(obs): return obs.board[:7].index(0)")
    (folder / "broken.py").write_text("def act(obs): return 1 / 0")
    capsys.readouterr()
    players = ["run", "run/models/1.pth", "left.py", "broken.py", "negamax"]
    assert main(["evaluate", *players, "--games", "20", "--simulations", "0"]) == 0
    out = capsys.readouterr().out
    assert "note: broken.py forfeits" in out
    ranked = re.findall(r"^  (\S+) +[+-]\d+ ± \d+$", out, re.MULTILINE)
    assert (len(ranked), ranked[0], ranked[-1]) == (5, "negamax", "broken.py")
    # Both always play the same moves, so 20 games say no more than two.
    assert re.search(r"left.py +against  broken.py  1.000 \(0.342 to 1.000\), only 2 distinct", out)
    assert main(["evaluate", "latest", "run/models/1.pth", "--games", "2"]) == 0  # both search
    assert " 0.500 (" in capsys.readouterr().out
    assert main(["evaluate", "run", "--games", "2"]) == 0
    assert "score against negamax" in capsys.readouterr().out
    assert main(["evaluate", "run", "perfect", "--game", "tictactoe"]) == 1
    assert "cannot play tictactoe" in capsys.readouterr().err
