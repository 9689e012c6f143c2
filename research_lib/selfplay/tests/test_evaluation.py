import json
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import stats

from research_lib import selfplay

from . import games
from .helpers import quick, train


@pytest.mark.parametrize(("wins", "count"), [(0, 10), (3, 10), (81, 263), (400, 400)])
def test_the_interval_is_wilsons(wins, count):
    score = selfplay.Score.of([1] * wins + [0] * (count - wins))
    expected = stats.binomtest(wins, count).proportion_ci(method="wilson")
    assert (score.low, score.high) == pytest.approx(expected, abs=1e-6)


def test_the_player_takes_each_seat_in_turn():
    # With 7 stones and best play on both sides, the first seat wins.
    for count, mean in (1, 1), (2, 1 / 2), (3, 2 / 3), (2050, 1 / 2):
        scores = selfplay.evaluate(games.Nim, ["rulebase"], player="rulebase", games=count)
        assert (scores["rulebase"].mean, scores["rulebase"].games) == (pytest.approx(mean), count)


def test_evaluation_has_its_own_pool(tmp_path):
    config = quick(opponents=["random"], eval_opponents=["perfect"], eval_games=20, eval_every=2)
    first, second = train(config, tmp_path, epochs=2).metrics
    assert "evaluation" not in first
    assert (list(second["win_rates"]), list(second["evaluation"])) == (["random"], ["perfect"])
    score = second["evaluation"]["perfect"]
    assert score["low"] <= score["mean"] <= 0.5
    assert score["games"] == 20


def test_ratings_recover_known_strengths():
    elo = np.array([-300, 50, 250])
    chances = 1 / (1 + 10 ** ((elo - elo[:, None]) / 400)) * (1 - np.eye(3))
    table = selfplay.Payoff(list("abc"), 1e5 * chances)
    assert list(table.ratings.values()) == pytest.approx(elo, abs=0.1)
    assert table.scores[2, 0] == pytest.approx(chances[2, 0])
    unbeaten = selfplay.Payoff(list("ab"), np.array([[0.0, 100], [0, 0]])).ratings
    assert unbeaten["a"] - unbeaten["b"] == pytest.approx(400 * np.log10(201), abs=0.1)


def test_a_payoff_table(tmp_path):
    run = train(quick(save_every=1, eval_games=10, eval_every=1), tmp_path, epochs=2)
    table = selfplay.payoff(run, games=100)
    assert table.names == ["random", "perfect", "epoch 1", "epoch 2"]
    assert np.array_equal(table.wins + table.wins.T, 100 * (1 - np.eye(4)))
    assert (table.scores[1] >= 0.5).all()


def test_three_seats_are_shared_evenly():
    class FirstSeatWins(games.Doors):
        def outcome(self):
            return {0: 1, 1: 0, 2: -1}

        def rule_based_action(self, player):
            return 0

    assert selfplay.payoff(FirstSeatWins, ["random", "rulebase"], games=12).scores[0, 1] == 0.5


def test_a_replay_is_an_svg_in_which_text_stays_text(tmp_path):
    replay = selfplay.watch(games.Nim, ["rulebase"])
    assert (replay.outcomes, replay.names) == ([1, -1], ["rulebase"] * 2)
    texts = ElementTree.fromstring(replay._repr_svg_()).itertext()
    assert list(texts) == ["<7 stones>", "<4 stones>", "<3 stones>", "<0 stones>"]
    geese = selfplay.watch("hungry_geese", ["careful", "greedy"])
    renamed = selfplay.Replay(["<script>&"] * 4, geese.outcomes, geese.frames)
    renamed.save(tmp_path / "game.svg")
    picture = ElementTree.parse(tmp_path / "game.svg").getroot()
    assert "<script>&" in picture.itertext()
    # In any other mode, browsers ignore an animation whose last key time is not 1.
    assert len(picture.findall(".//{*}animate[@calcMode='discrete']")) == len(geese)
    assert "animate" not in geese[3]._repr_svg_()
    with pytest.raises(ValueError, match="whole game"):
        geese[:3].save(tmp_path / "part.json")


@pytest.mark.parametrize("unfit", ["\0", "\x1b", "\udcff", "\ufffe", "\uffff"])
def test_characters_that_xml_forbids_are_replaced(tmp_path, unfit):
    text, geese = f"鵞{unfit}🦢", selfplay.watch("hungry_geese", ["random"])
    for replay in selfplay.Replay([text] * 4, [], geese.frames), selfplay.Replay([], [], [text]):
        replay.save(tmp_path / "game.svg")
        assert "鵞\ufffd🦢" in ElementTree.parse(tmp_path / "game.svg").getroot().itertext()


def test_kaggle_loads_a_saved_game(tmp_path, kaggle):
    replay = selfplay.watch("hungry_geese", ["greedy"])
    replay.save(tmp_path / "game.json")
    saved = json.loads((tmp_path / "game.json").read_text())
    env = kaggle.make("hungry_geese", configuration=saved["configuration"], steps=saved["steps"])
    assert env.done
    assert env.state[0].observation.geese == replay.frames[-1]["geese"]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: selfplay.evaluate("tictactoe"), "needs a Run"),
        (lambda: selfplay.evaluate("tictactoe", ["perfekt"]), "did you mean 'perfect'"),
        (lambda: selfplay.evaluate("tictactoe", games=0), "games must be"),
        (lambda: selfplay.payoff("tictactoe", ["random", "random"]), "different players"),
        (lambda: selfplay.watch("tictactoe", ["random"] * 3), "1 to 2 players"),
        (lambda: selfplay.watch(games.Doors, ["rulebase"]), "rule_based_action"),
        (lambda: selfplay.make_game("chess"), "unknown game"),
        (lambda: selfplay.make_game(dict), "lacks reset"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
