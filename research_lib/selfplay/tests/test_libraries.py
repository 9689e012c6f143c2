"""The games of OpenSpiel, PettingZoo and Kaggle, by name or as objects."""

import runpy

import numpy as np
import pytest

from research_lib import selfplay
from research_lib.selfplay.nets import BoardNet, Perceptron, net_for

from .helpers import quick, same_weights, train

pytestmark = pytest.mark.filterwarnings("ignore:.*positions cannot be copied")


@pytest.fixture(autouse=True)
def libraries(need_module):
    for name in "pyspiel", "pettingzoo", "pygame", "kaggle_environments":
        need_module(name)


@pytest.mark.parametrize(
    ("game", "args"),
    [
        ("openspiel:connect_four", {"rows": 5}),
        ("openspiel:leduc_poker(players=3)", {}),
        ("openspiel:goofspiel", {"num_cards": 4, "imp_info": True}),
        ("openspiel:catch", {}),
        ("OpenSpiel:python_kuhn_poker", {}),
        ("pettingzoo:pettingzoo.classic.connect_four_v3", {}),
        ("pettingzoo:rps_v2", {"max_cycles": 3}),
        ("kaggle:rps", {"episodeSteps": 4}),
        ("kaggle:hungry_geese", {"rows": 5, "seats": 3, "episodeSteps": 5}),
    ],
)
def test_a_game_conforms_trains_and_resumes_exactly(tmp_path, game, args):
    if not game.startswith("kaggle"):  # whose bots keep their state in globals
        selfplay.check_game(game, args)
    config = quick(game, game_args=args, games_per_epoch=4)
    whole = train(config, tmp_path / "whole", epochs=2)
    train(config, tmp_path / "parts", epochs=1)
    assert same_weights(train(None, tmp_path / "parts", epochs=2).weights(), whole.weights())
    assert len(selfplay.watch(whole, ["latest", "random"][: whole.factory.game.seats])) > 1


def test_openspiels_chance_and_returns_give_the_known_value_of_random_play():
    game, random = selfplay.make_game("openspiel:kuhn_poker"), np.random.default_rng(0)
    boards = game.start(np.ones((40_000, 2), bool), random)
    while boards.acting.any():
        boards.step(random.integers(2, size=(40_000, 2)))
    assert 2 * boards.outcomes()[:, 0].mean() == pytest.approx(0.125, abs=0.025)


def test_a_player_does_not_see_the_others_card():
    game = selfplay.make_game("openspiel:kuhn_poker")
    boards = game.start(np.ones((200, 2), bool), np.random.default_rng(0))
    assert len(np.unique(game.observe(boards, np.flatnonzero(boards.acting))[0], axis=0)) == 3


@pytest.mark.parametrize("game", ["openspiel:tic_tac_toe", "pettingzoo:classic.tictactoe_v3"])
def test_it_learns_to_beat_random_play(tmp_path, game):
    config = quick(game, opponents=["random"], learner_share=0, pool_size=0, games_per_epoch=96)
    run = train(config.changed({"learning_rate": 0.003}), tmp_path, epochs=30)
    assert selfplay.evaluate(run, games=200)["random"].low > 0.7


def test_environments_as_objects(tmp_path, kaggle, spiel):
    from pettingzoo.classic import rps_v2

    config = selfplay.Config(kaggle.make("connectx", {"rows": 5}))
    assert (config.game, config.game_args) == ("kaggle:connectx", {"rows": 5})
    train(quick(spiel.load_game("kuhn_poker", {"players": 3})), tmp_path / "kuhn", epochs=1)
    assert selfplay.Run(tmp_path / "kuhn").factory.game.seats == 3
    for number, made in enumerate([rps_v2.env(max_cycles=2), selfplay.make_game("tictactoe")]):
        folder = train(quick(made), tmp_path / str(number), epochs=1).folder
        with pytest.raises(ValueError, match="game="):
            selfplay.evaluate(selfplay.Run(folder))
        assert selfplay.evaluate(selfplay.Run(folder, game=made), games=4)["random"].games == 4


def test_turn_based_and_parallel_pettingzoo_give_the_same_rewards():
    from pettingzoo.classic import rps_v2

    for made in rps_v2.env(max_cycles=1), rps_v2.parallel_env(max_cycles=1):
        boards = selfplay.make_game(made).start(np.ones((3, 2), bool), np.random.default_rng(0))
        while boards.acting.any():
            boards.step(np.array([[0, 0], [0, 1], [0, 2]]))
        assert boards.outcomes().tolist() == [[0, 0], [-1, 1], [1, -1]]


@pytest.mark.parametrize(
    ("game", "args", "cause"),
    [
        ("openspiel:kuhn_pokr", {}, "did you mean 'kuhn_poker'"),
        ("openspiel:kuhn_poker", {"cards": 4}, "cards"),
        ("openspiel:mfg_crowd_modelling", {}, "mean-field"),
        ("pettingzoo:classic.nothing", {}, "no module"),
        ("pettingzoo:rps_v2", {"rounds": 2}, "rounds"),
        ("kaggle:halite", {}, "halite's actions"),
        ("kaggle:conectx", {}, "did you mean 'connectx'"),
        ("kaggle:rps", {"sings": 3}, "did you mean 'signs'"),
        ("kaggle:rps", {"seats": 3}, "seats"),
    ],
)
def test_what_cannot_be_trained_is_refused_by_name(game, args, cause):
    with pytest.raises(ValueError, match=cause):
        selfplay.make_game(game, args)


def test_continuous_actions_are_refused(tmp_path):
    (tmp_path / "arm.py").write_text(
        "from gymnasium.spaces import Box\n"
        "class env:\n"
        "    possible_agents = ['arm']\n"
        "    action_space = observation_space = lambda self, agent: Box(0, 1)\n"
    )
    with pytest.raises(ValueError, match="continuous actions"):
        selfplay.make_game(f"pettingzoo:{tmp_path / 'arm.py'}")


def test_the_default_net_fits_the_shape():
    import torch

    kinds = {(7,): Perceptron, (3, 3, 3): Perceptron, (2, 6, 7): BoardNet, (3, 85, 60): BoardNet}
    for shape, kind in kinds.items():
        assert type(net := net_for(shape, 5)) is kind
        assert net(torch.zeros(2, *shape))["policy"].shape == (2, 5)


def test_any_kaggle_game_learns_and_its_submission_wins_in_the_interpreter(kaggle, tmp_path):
    bot = tmp_path / "bot.py"
    bot.write_text("def act(obs, config): return obs.step % config.signs")
    args = {"episodeSteps": 4, "tieRewardThreshold": 1}
    config = quick("kaggle:rps", game_args=args, opponents=[bot], learner_share=0, pool_size=0)
    run = train(
        config.changed({"learning_rate": 0.01, "entropy": 0.3}), tmp_path / "run", epochs=20
    )
    path = str(selfplay.export(run.folder, tmp_path / "submission.py"))
    steps = kaggle.make("rps", args).run([path, str(bot)])
    assert [step[0].action for step in steps[1:]] == [1, 2, 0]
    with pytest.raises(ValueError, match="no search"):
        selfplay.export(run, path, simulations=8)


def test_a_leagues_submission_holds_its_mixture_and_samples(tmp_path):
    config = selfplay.Config.preset("league", game="kaggle:rps", game_args={"episodeSteps": 2})
    small = {"games_per_epoch": 8, "snapshot_every": 1, "eval_games": 0}
    run = train(config.changed(small), tmp_path / "run", epochs=1)
    names = runpy.run_path(str(selfplay.export(run, tmp_path / "submission.py")))
    assert names["SETTINGS"]["chances"] == pytest.approx([*run.mixture.values()])
    assert {names["agent"]({"step": 0}) for _ in range(100)} == {0, 1, 2}


def test_a_hidden_field_is_kept_from_agents():
    game = selfplay.make_game("kaggle:mab", {"episodeSteps": 3, "banditCount": 5})
    boards = game.start(np.ones((1, 2), bool), np.random.default_rng(0))
    assert game.actions == 5
    for slot in 0, 1:
        seen = game.kaggle_observation(boards, slot)
        assert ("thresholds" in seen, seen["agentIndex"], seen["step"]) == (False, slot, 0)


class Waiting:
    """A parallel game with its planes first, in which the second agent has no legal action."""

    possible_agents = ("mover", "waiter")

    def observation_space(self, agent):
        from gymnasium.spaces import Box

        return Box(0, 1, (2, 5, 5))

    def action_space(self, agent):
        from gymnasium.spaces import Discrete

        return Discrete(2, start=7)

    def reset(self, seed):
        self.agents, masks = self.possible_agents, {"mover": [1, 1], "waiter": [0, 0]}
        seen = {agent: np.zeros((2, 5, 5), np.float32) for agent in masks}
        return seen, {agent: {"action_mask": mask} for agent, mask in masks.items()}

    def step(self, actions):
        self.agents = ()
        return {}, {"mover": actions["mover"] - 7}, {}, {}, {}


def test_a_users_parallel_game(tmp_path):
    run = train(quick(Waiting(), learning_rate=0.01), tmp_path, epochs=8)
    assert run.factory.game.observation_shape == (4, 5, 5)
    assert selfplay.watch(run).outcomes == [1, 0]


def test_runs_meet_if_their_rules_are_the_same_however_they_were_named(spiel, tmp_path):
    games = (
        "openspiel:connect_four",
        spiel.load_game("connect_four"),
        "openspiel:connect_four(x_in_row=3)",
    )
    runs = [train(quick(game), tmp_path / str(k), epochs=0) for k, game in enumerate(games)]
    assert selfplay.evaluate(runs[0], [runs[1]], games=2)["1"].mean == 0.5
    with pytest.raises(ValueError, match="cannot play"):
        selfplay.evaluate(runs[0], [runs[2].folder])
