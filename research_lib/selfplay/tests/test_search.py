"""Search, against exact values and in games whose answers are known."""

import numpy as np
import pytest
import torch
from torch import nn

from research_lib import selfplay
from research_lib.selfplay.agents import AgentFactory
from research_lib.selfplay.games import tictactoe
from research_lib.selfplay.games.base import draw_among
from research_lib.selfplay.search import tree

from .helpers import quick, same_weights, train
from .test_new_game import TakeAway


def searcher(game, simulations, **settings):
    factory = AgentFactory(selfplay.Config(game, **settings))
    return factory.game, factory.searching(factory.new_agent(seed=0), simulations)


def decide(agent, boards, best=True):
    slots = np.flatnonzero(boards.acting)
    agent.begin(slots, np.full(boards.acting.shape, best))
    return agent.decide(boards, slots, np.random.default_rng(0))


@pytest.mark.parametrize("best", [True, False], ids=["best", "exploring"])
@pytest.mark.parametrize("count", [3, 100], ids=["several at once", "one at once"])
def test_an_untrained_net_with_search_finds_the_exact_moves_and_values(count, best):
    (game, agent), random = searcher("tictactoe", 600), np.random.default_rng(1)
    boards = game.start(np.ones((count, 2), bool), random)
    for _ in range(4):
        slots = np.flatnonzero(boards.acting)
        boards.step(draw_among(game.observe(boards, slots)[1], random)[:, None].repeat(2, 1))
    before = boards.cells.copy()
    moves, record = decide(agent, boards, best)
    worth = tictactoe._move_values(tictactoe._values(), boards.cells, 1)
    assert (boards.cells == before).all()
    assert (worth[np.arange(count), moves] == worth.max(axis=1)).all()
    np.testing.assert_allclose(record["values"]["value"], worth.max(axis=1), atol=0.25)
    assert (record["improved"] * (worth == worth.max(axis=1, keepdims=True))).sum(1).min() > 0.9


@pytest.mark.parametrize("candidates", [1, 2, 3, 7, 16])
@pytest.mark.parametrize("simulations", [1, 5, 16, 200])
def test_halving_always_has_a_move_with_the_visits_that_are_due(candidates, simulations):
    visits = [0] * candidates
    for due in tree.halving_visits(candidates, simulations):
        visits[visits.index(due)] += 1
    assert sum(visits) == simulations
    assert simulations < candidates or min(visits) >= 1


def test_the_symmetries_of_tictactoe_keep_the_worth_of_each_move():
    game, cells = selfplay.make_game("tictactoe"), np.array([[1, 2, 0, 0, 0, 0, 0, 0, 0]])
    seen, forms = np.stack([cells == k for k in range(3)], axis=1).reshape(1, 3, 3, 3), set()
    worth = tictactoe._move_values(tictactoe._values(), cells, 1)
    for turn, order in game.symmetries:
        turned = turn(seen).reshape(1, 3, 9).argmax(axis=1)
        assert (tictactoe._move_values(tictactoe._values(), turned, 1) == worth[:, order]).all()
        forms.add(turned.tobytes())
    assert len(forms - {cells.tobytes()}) == 7


def test_a_users_game_needs_only_to_be_copied():
    game, agent = searcher(TakeAway, 200)
    boards = game.start(np.ones((30, 2), bool), np.random.default_rng(0))
    assert (decide(agent, boards)[0] + 1 == boards.stones % 3).all()


class Gamble(selfplay.Boards):
    """Move 0 wins one time in five, and move 1 three times in five."""

    def __init__(self, count, random):
        self.acting, self.random = np.ones((count, 1), bool), random
        self.results = np.zeros((count, 1))

    def step(self, moves):
        won = self.random.random(moves.shape) < 0.2 + 0.4 * moves
        self.results = np.where(self.acting, 2.0 * won - 1, self.results)
        self.acting = np.zeros_like(self.acting)

    def outcomes(self):
        return self.results


class Gambling(selfplay.Game):
    seats, actions, observation_shape = 1, 2, (1,)

    def start(self, followed, random):
        return Gamble(len(followed), random)

    def observe(self, boards, slots):
        return np.ones((len(slots), 1), np.float32), np.ones((len(slots), 2), bool)


def test_chance_is_averaged_and_not_foreseen():
    game, agent = searcher(Gambling, 200)
    moves, record = decide(agent, game.start(np.ones((50, 1), bool), np.random.default_rng(0)))
    assert moves.all()
    assert record["values"]["value"].mean() == pytest.approx(0.2, abs=0.06)


class MostlyRock(nn.Module):
    def __init__(self):
        super().__init__()
        self.logits = nn.Parameter(torch.tensor([0.7, 0.1, 0.2]).log())

    def forward(self, x, hidden):
        return {"policy": self.logits.expand(len(x), 3), "value": x[:, :1] * 0}


def test_a_simultaneous_move_answers_the_policy_and_not_the_move(spiel):
    factory = AgentFactory(selfplay.Config("openspiel:matrix_rps"), MostlyRock)
    boards = factory.game.start(np.ones((4, 2), bool), np.random.default_rng(0))
    moves, record = decide(factory.searching(factory.new_agent(0), 900), boards)
    assert moves.tolist() == [1] * 8
    assert record["values"]["value"].mean() == pytest.approx(0.7 - 0.2, abs=0.06)


def test_rollouts_make_a_goose_stronger(tmp_path):
    run = train(quick("hungry_geese", games_per_epoch=64), tmp_path, epochs=3)
    assert selfplay.evaluate(run, ["latest"], games=40, simulations=6)["latest"].low > 0.5


def test_training_with_search_learns_and_resumes_exactly(tmp_path):
    config = selfplay.Config.preset(
        "plain", game="connectx", game_args={"rows": 4, "columns": 4, "inarow": 3}
    ).changed({"games_per_epoch": 64, "eval_games": 0, "learning_rate": 0.003, "batch_size": 32})
    run = train(config, tmp_path / "whole", epochs=6)
    assert selfplay.evaluate(run, ["random"], simulations=0)["random"].low > 0.8
    train(config, tmp_path / "parts", epochs=5)
    assert same_weights(train(None, tmp_path / "parts", epochs=6).weights(), run.weights())


class NoValue(MostlyRock):
    def forward(self, x, hidden):
        return {"policy": self.logits.expand(len(x), 3)}


@pytest.mark.parametrize(
    ("game", "net", "cause"),
    [
        ("openspiel:kuhn_poker", None, "hide information"),
        ("pettingzoo:classic.tictactoe_v3", None, "cannot be searched"),
        ("openspiel:matrix_rps", NoValue, "'value'"),
    ],
)
def test_what_cannot_be_searched_is_refused_before_anything_is_written(
    spiel, tmp_path, game, net, cause
):
    with pytest.raises(ValueError, match=cause):
        train(quick(game, simulations=4), tmp_path / "run", net=net, epochs=1)
    assert not (tmp_path / "run").exists()
