"""Kaggle agents' files as opponents: their modules, and how they forfeit."""

import signal
import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest

from research_lib import selfplay
from research_lib.selfplay.games import KaggleGame
from research_lib.selfplay.games.connectx import ConnectX

from .helpers import quick, train


def test_each_seat_has_its_own_sibling_modules(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "utils", ours := ModuleType("utils"))
    for column in 0, 1:
        (folder := tmp_path / str(column) / "parts").mkdir(parents=True)
        (folder / "late.py").write_text(f"COLUMN = {column}")
        (folder.parent / "utils.py").write_text("calls = []")
        (folder.parent / "main.py").write_text(
            "import utils\n"
            "def act(obs):\n"
            "    from parts import late\n"
            "    assert len(utils.calls) == obs.step // 2\n"
            "    utils.calls.append(obs)\n"
            "    return late.COLUMN\n"
        )
    path, bots = sys.path.copy(), [tmp_path / f"{k}/main.py" for k in (0, 1)]
    assert selfplay.watch("connectx", bots).frames[-1].splitlines()[-1] == "X O . . . . ."
    assert selfplay.payoff("connectx", bots, games=6).scores[0, 1] == 0.5
    assert (sys.modules["utils"], sys.path) == (ours, path)
    assert not {"parts", "parts.late"} & sys.modules.keys()


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("raise SystemExit", "SystemExit"),
        ("import no_such_module", "no_such_module"),
        ("return 'up'", "answer 'up'"),
        ("return [1]", r"answer \[1\]"),
    ],
)
@pytest.mark.parametrize("game", ["connectx", "hungry_geese", "kaggle:rps"])
def test_an_agent_that_fails_ranks_last_and_the_run_goes_on(kaggle, tmp_path, game, body, cause):
    (bot := tmp_path / "bot.py").write_text(f"def act(obs):\n    {body}\n")
    config = quick(game, opponents=[bot], learner_share=0, games_per_epoch=2)
    with pytest.warns(UserWarning, match=f"bot.py forfeits.*{cause}"):
        run = train(config, tmp_path / "run", epochs=2)
    assert [row["win_rates"]["bot.py"] for row in run.metrics] == [1, 1]


class Hurried(ConnectX):
    overage = 0.05

    def __init__(self):
        super().__init__()
        self.configuration = dict(self.configuration, actTimeout=0.01)


@pytest.mark.parametrize(
    "body",
    [
        "while True: pass",
        "time.sleep(1000)",
        "time.sleep(0.04); return obs.step % 7",
        "try: time.sleep(1000)\n    except: time.sleep(1000)",
    ],
)
@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="Windows has no alarm")
def test_an_agent_that_runs_out_of_time_forfeits(tmp_path, body):
    (bot := tmp_path / "bot.py").write_text(f"import time\ndef act(obs):\n    {body}\n")
    handler = signal.getsignal(signal.SIGALRM)
    with pytest.warns(UserWarning, match="ran out of time"):
        assert selfplay.watch(Hurried, [bot, "random"]).outcomes == [-1, 1]
    assert signal.getsignal(signal.SIGALRM) is handler


def test_ctrl_c_in_an_agent_is_no_forfeit(tmp_path):
    (bot := tmp_path / "bot.py").write_text("import signal\ndef act(): signal.raise_signal(2)")
    with pytest.raises(KeyboardInterrupt):
        selfplay.watch("connectx", [bot])


@pytest.mark.parametrize("name", ["connectx", "hungry_geese"])
def test_the_configuration_is_kaggles(kaggle, name):
    game, theirs = selfplay.make_game(name), kaggle.make(name)
    assert isinstance(game, KaggleGame)
    assert game.configuration == theirs.configuration
    assert game.overage == theirs.state[0].observation.remainingOverageTime
    assert game.default_answer == theirs.specification.action.default


def test_what_an_agent_sets_in_its_process_stays_with_it(tmp_path):
    for column in 0, 6:
        (folder := tmp_path / str(column) / "src").mkdir(parents=True)
        (folder / "helper.py").write_text(f"COLUMN = {column}")
        (folder.parent / "main.py").write_text(
            f"import os, sys, torch\nsys.path.append({str(folder)!r})\nimport helper\n"
            f"torch.set_grad_enabled(False)\nos.chdir({str(folder)!r})\n"
            "def act(obs):\n"
            "    assert not torch.is_grad_enabled() and os.path.exists('helper.py')\n"
            "    return helper.COLUMN or None\n"
        )
    before, bots = Path.cwd(), [tmp_path / f"{k}/main.py" for k in (0, 6)]
    assert selfplay.watch("connectx", bots).frames[-1].splitlines()[-1] == "X . . . . . O"
    train(quick("connectx", opponents=bots, games_per_epoch=4), tmp_path / "run", epochs=2)
    assert (Path.cwd(), "helper" in sys.modules) == (before, False)


@pytest.mark.parametrize("bot", ["statistical", "counter_reactionary"])
def test_kaggles_own_bots_play_side_by_side_as_they_do_alone(kaggle, bot):
    args = {"episodeSteps": 12, "tieRewardThreshold": 3}
    alone = kaggle.make("rps", args).run([bot, "paper"])[-1]
    wanted = (np.sign(alone[0].reward - alone[1].reward) + 1) / 2
    config = selfplay.Config("kaggle:rps", args)
    assert selfplay.evaluate(config, ["paper"], player=bot, games=6)["paper"].mean == wanted
