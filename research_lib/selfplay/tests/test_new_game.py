"""The recipe for a new game. This one file is the game, and is checked, trained and evaluated."""

import shutil
import sys

import numpy as np
import pytest

from research_lib import selfplay
from research_lib.selfplay import games


class Heaps(selfplay.Boards):
    """In turn, take one or two stones. Who takes the last wins, so leave a multiple of 3."""

    def __init__(self, stones):
        self.stones = stones
        self.acting = np.tile([True, False], (len(stones), 1))
        self.results = np.zeros(self.acting.shape)

    def step(self, moves):
        self.stones -= ((moves + 1) * self.acting).sum(axis=1)
        ended = self.acting.any(axis=1) & (self.stones == 0)
        self.results[ended] = np.where(self.acting[ended], 1, -1)
        self.acting = self.acting[:, ::-1] & (self.stones > 0)[:, None]

    def outcomes(self):
        return self.results

    def frame(self, game):
        return "o" * self.stones[game]


def perfect(boards, slots, random):
    return (boards.stones[slots // 2] % 3 == 2).astype(int)


class TakeAway(selfplay.Game):
    name = "take_away"
    seats, actions, observation_shape = 2, 2, (9,)

    def __init__(self, heaps=(4, 5, 7, 8)):
        self.heaps = heaps
        self.scripts = {"perfect": perfect}
        self.defaults = {"eval_opponents": ["random", "perfect"], "games_per_epoch": 128}

    def start(self, followed, random):
        return Heaps(random.choice(self.heaps, len(followed)))

    def observe(self, boards, slots):
        stones = boards.stones[slots // 2]
        return np.eye(9, dtype=np.float32)[stones], stones[:, None] > [0, 1]


@pytest.fixture
def as_a_built_in_game(tmp_path, monkeypatch):
    """As if this file lay in games/."""
    shutil.copy(__file__, tmp_path / "take_away.py")
    monkeypatch.setattr(games, "__path__", [*games.__path__, str(tmp_path)])
    monkeypatch.setattr(games, "BUILT_IN", games.find_built_in())
    yield
    del sys.modules[games.take_away.__name__], games.take_away


def test_a_new_file_in_games_is_found_checked_trained_and_evaluated(as_a_built_in_game, tmp_path):
    selfplay.check_game("take_away")
    config = selfplay.Config("take_away", learning_rate=0.01)
    selfplay.train(config, tmp_path / "run", epochs=15, device="cpu", progress=False)
    scores = selfplay.evaluate(selfplay.Run(tmp_path / "run"))
    assert scores["perfect"].mean == 0.5  # the first player can always win
    assert scores["random"].low > 0.8


@pytest.mark.parametrize("game", [TakeAway, __name__, __file__], ids=["class", "module", "file"])
def test_a_users_own_game_takes_its_arguments(tmp_path, monkeypatch, game):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    config = selfplay.Config(game, {"heaps": [4]})
    run = selfplay.train(config, tmp_path, epochs=1, device="cpu", progress=False)
    assert selfplay.watch(run, ["perfect"]).frames == ["oooo", "ooo", "oo", ""]
    with pytest.raises(ValueError, match=r"game_args do not fit .*'piles'"):
        selfplay.make_game(game, {"piles": [4]})
