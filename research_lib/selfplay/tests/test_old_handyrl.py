"""Games and configs in the forms that HandyRL had during 2021."""

import random
import sys

import numpy as np
import pytest

from research_lib import selfplay

from . import games
from .helpers import quick, same_weights, train


class PlainNet(games.Net):
    def __init__(self):
        super().__init__(10, 3)


class SizedNet(games.Net):
    def __init__(self, env, args=None):
        super().__init__(len(env.observation()), 3)


class TupleNet(SizedNet):
    def __init__(self, env, args):
        super().__init__(env)

    def forward(self, x, hidden):
        return *super().forward(x, hidden).values(), None, None


class Spring(games.Nim):
    def net(self):
        return PlainNet


class February(games.Nim):
    def plays(self, actions):
        super().play(actions[self.turn()], self.turn())

    def play(self, action, player):
        raise NotImplementedError

    def net(self):
        return SizedNet


class January(games.Nim):
    def legal_actions(self):
        return range(min(3, self.stones))

    def play(self, action):
        self.stones, self.moves = self.stones - action - 1, self.moves + 1

    def net(self):
        return TupleNet


@pytest.mark.parametrize("game", [Spring, February, January])
def test_an_old_form_trains_as_todays_does(tmp_path, game):
    old, new = (
        train(quick(kind, opponents=["random"]), tmp_path / kind.__name__, epochs=2)
        for kind in (game, games.Nim)
    )
    assert same_weights(old.weights(), new.weights())
    assert selfplay.evaluate(old, games=20) == selfplay.evaluate(new, games=20)


class ForwardingNet(TupleNet):
    def __init__(self, *args, **options):
        super().__init__(*args, **options)


class ForwardingPlainNet(PlainNet):
    def __init__(self, *args, **options):
        super().__init__(*args, **options)


class OptionalNet(games.Net):
    def __init__(self, env=None, args=None):
        super().__init__(len(env.observation()) if env else 1, 3)


class OtherNamesNet(games.Net):
    def __init__(self, game=None, settings=None):
        super().__init__(len(game.observation()), 3)
        self.settings = settings["env"]


class WidthNet(games.Net):
    def __init__(self, inputs=10):
        super().__init__(inputs, 3)


@pytest.mark.parametrize(
    "kind", [ForwardingNet, ForwardingPlainNet, OptionalNet, OtherNamesNet, WidthNet]
)
def test_a_net_class_gets_what_it_needs_whatever_its_signature(kind):
    net = selfplay.make_game(type("Game", (games.Nim,), {"net": lambda self: kind})).net()
    assert type(net) is kind
    assert [p.shape for p in net.parameters()] == [p.shape for p in PlainNet().parameters()]


@pytest.mark.parametrize(("base", "stones"), [(Spring, [6, 3, 0]), (games.Nim, [7, 5, 3, 1, 0])])
def test_chance_comes_before_each_turn_of_an_old_game_alone(base, stones):
    class Crumbling(base):
        def chance(self):
            self.stones -= 1

        def rule_based_action(self, player):
            return min(self.stones, 2) - 1

    assert selfplay.watch(Crumbling, ["rulebase"]).frames == [f"<{n} stones>" for n in stones]


def test_a_true_result_of_chance_discards_the_game():
    class Flaky(Spring):
        def chance(self):
            return self.moves == 0 and random.random() < 0.5

    assert 30 < selfplay.evaluate(Flaky, player="random", games=100)["random"].games < 70


def test_everyone_observes_an_old_game():
    boards = selfplay.make_game(Spring, observers=True).start(np.ones((1, 2), bool), None)
    assert boards.watching.tolist() == [[False, True]]


CONFIG = """\
env_args: {env: %s, source: handyrl.environments.nim}
train_args: {algorithm: %s, worker: {num_gather: 1, num_process: 2}, update_episodes: 4}
entry_args: {remote_host: '', num_gather: 1, num_process: 2}
"""
GAME = """\
from research_lib.selfplay.tests.games import Nim
from ..environment import BaseEnvironment
methods = {name: value for name, value in vars(Nim).items() if callable(value) and name != "net"}
Environment = type("Environment", (BaseEnvironment,), methods)
"""


@pytest.fixture
def own_imports(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield
    for name in [name for name in sys.modules if name.startswith("handyrl")]:
        del sys.modules[name]


@pytest.mark.parametrize(
    ("name", "algorithm", "target", "model"),
    [("Nim", "TDLAMBDA", "TD", "SimpleConv2DModel"), ("my nim", "MC", "MC", "SimpleConv2dModel")],
)
def test_an_old_checkout_with_its_default_net(
    tmp_path, own_imports, name, algorithm, target, model
):
    (tmp_path / "handyrl/environments").mkdir(parents=True)
    (tmp_path / "handyrl/environments/nim.py").write_text(GAME)
    (tmp_path / "handyrl/environment.py").write_text("class BaseEnvironment: pass")
    (tmp_path / "handyrl/model.py").write_text(f"from {__name__} import SizedNet as {model}")
    (tmp_path / "config.yaml").write_text(CONFIG % (name, algorithm))
    with pytest.warns(UserWarning, match="has no effect"):
        run = train(tmp_path / "config.yaml", tmp_path / "run", epochs=1)
    assert (run.config.policy_target, run.config.value_target) == (target, target)
    assert isinstance(run.net(), SizedNet)


def test_an_old_config_without_its_checkout(own_imports):
    with pytest.warns(UserWarning, match="HandyRL was not found"):
        game = selfplay.make_game("HungryGeese", {"source": "handyrl.envs.kaggle.hungry_geese"})
    assert game.name == "hungry_geese_handyrl"
