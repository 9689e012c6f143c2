"""Seating, the pool, what is recorded, and the four faults of the article's code."""

import copy
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from research_lib import selfplay
from research_lib.selfplay.agents import AgentFactory
from research_lib.selfplay.config.settings import completed
from research_lib.selfplay.league.pool import Pool
from research_lib.selfplay.learning.policy_gradient import PolicyGradientLearner
from research_lib.selfplay.nets import weights
from research_lib.selfplay.playing.actors import Actor, Job, Opponent, draw_seats

from . import games
from .helpers import quick, train


def play_epoch(config, opponents=(), net=None):
    factory = AgentFactory(config, net)
    config = completed(config, factory.game.defaults)
    learner = PolicyGradientLearner(factory.new_agent(seed=0), config)
    job = Job(1, weights.copy_of(learner.net), list(opponents))
    return Actor(config, factory).work(job, lambda: None), learner


def test_the_articles_numbers():
    config = selfplay.Config.preset("article", seed=3)
    assert (config.learner_share, config.snapshot_every, config.pool_size) == (0.5, 300, 100)
    assert (config.snapshot_share, config.deterministic, config.seed) == (0.5, 0.05, 3)


def test_seats_are_drawn_as_the_article_says():
    config, random = selfplay.Config.preset("article"), np.random.default_rng(0)
    seating, best = draw_seats(config, 100_000, 4, [0.75, 0.25], random)
    learners = np.bincount((seating == 0).sum(axis=1)) / 100_000
    assert learners == pytest.approx(np.array([0, 5, 6, 4, 1]) / 16, abs=0.005)
    assert (seating == 0).mean(axis=0) == pytest.approx(33 / 64, abs=0.005)
    assert (seating == 1).sum() / (seating == 2).sum() == pytest.approx(3, abs=0.05)
    assert best.mean(axis=0) == pytest.approx(0.05, abs=0.003)
    assert best.all(axis=1).mean() < 0.001


def test_snapshots_come_every_300_epochs_and_the_oldest_leaves():
    pool = Pool(selfplay.Config.preset("article"), ["a", "b"])
    assert pool.chances() == {"a": 0.5, "b": 0.5}
    for epoch in range(1, 31_000):
        pool.end_epoch(epoch)
        pool.record(f"epoch {epoch}", 1, 2) if epoch % 300 == 0 else None
    assert pool.snapshots == list(range(1200, 31_000, 300))
    assert len(pool.state().results) == 100
    assert list(pool.chances().values()) == pytest.approx([0.25] * 2 + [0.005] * 100)


@pytest.mark.parametrize(
    ("choice", "odds"), [("uniform", [1, 1, 1]), ("hard", [81, 25, 4]), ("even", [9, 25, 16])]
)
def test_prioritised_choice(choice, odds):
    pool = Pool(selfplay.Config(choice=choice), "abc")
    for name, wins in zip("abc", [9, 49, 79], strict=True):
        pool.record(name, wins, 98)
    assert list(pool.chances().values()) == pytest.approx(np.divide(odds, sum(odds)))


def test_a_win_rate_follows_the_learner():
    pool = Pool(selfplay.Config(), ["a"])
    for wins in [0] * 100 + [100] * 30:
        pool.record("a", wins, 100)
    assert 0.98 < pool.win_rate("a") < 1


@given(st.integers(1, 5), st.integers(0, 12), st.floats(0, 1))
def test_the_few_opponents_of_an_epoch_are_a_fair_draw(count, snapshots, share):
    config = selfplay.Config(opponents_per_epoch=count, snapshot_every=1, snapshot_share=share)
    pool, total = Pool(config, ["a", "b"]), Counter()
    for epoch in range(snapshots):
        pool.end_epoch(epoch)

    class Sweep:
        def random(self):
            return (step + 0.5) / 100

    for step in range(100):  # noqa: B007
        drawn = pool.draw(Sweep())
        assert len(drawn) <= count
        total.update(drawn)
    for name, chance in pool.chances().items():
        assert total[name] / 100 == pytest.approx(chance, abs=0.011)


def test_only_the_learners_moves_are_trained_on():
    class Marked(games.Nim):
        """The opponent always takes 1, and the net can only take 2."""

        def legal_actions(self, player):
            return [0, 1]

    def takes_two():
        net = games.Net(10, 3)
        net.policy.bias.data = torch.tensor([-50.0, 50, 0])
        return net

    Marked.terminal = lambda self: self.stones <= 1
    config = quick(Marked, learner_share=0.0, games_per_epoch=50)
    result, _ = play_epoch(config, [Opponent("timid", 1, "rulebase-timid", None)], takes_two)
    assert set(result.samples.actions) == {1}
    assert len(result.samples.actions) == result.steps / 2 == 100
    assert result.samples.last.sum() == 50


def test_a_net_opponents_moves_are_not_trained_on_either():
    other = weights.copy_of(games.Net(10, 3))
    config = quick(games.Nim, learner_share=0.0)
    result, learner = play_epoch(config, [Opponent("other", 1, "other.pth", other)])
    samples = result.samples
    assert samples.last.sum() == 32
    values = learner.net(torch.from_numpy(samples.observations), None)["value"][:, 0]
    assert np.allclose(values.detach(), samples.values["value"], atol=1e-6)


@pytest.mark.parametrize("share", [0.0, 1.0])
def test_the_recorded_chance_is_the_one_that_the_move_had(share):
    result, learner = play_epoch(quick(games.Nim, deterministic=share, games_per_epoch=3000))
    samples = result.samples
    opening = samples.observations[:, 7] == 1
    actions, chances = samples.actions[opening], samples.behaviour[opening]
    assert np.bincount(actions)[actions] / 3000 == pytest.approx(chances, abs=0.03)
    policy = learner.net(torch.eye(10)[7:8], None)["policy"].softmax(1)[0].detach().numpy()
    assert samples.policy[opening] == pytest.approx(policy[actions], abs=1e-6)
    assert set(actions) == ({policy.argmax()} if share else {0, 1, 2})


def test_a_model_is_copied_once_and_asked_once_a_step(monkeypatch):
    calls = Counter()

    class Counting(games.Net):
        def forward(self, x, hidden):
            calls[id(self)] += 1
            return super().forward(x, hidden)

    def counting_copy(thing, original=copy.deepcopy):
        calls["copies"] += 1
        return original(thing)

    monkeypatch.setattr(
        "research_lib.selfplay.agents.copy", type("", (), {"deepcopy": counting_copy})
    )
    others = [Opponent(name, 0.5, name, weights.copy_of(Counting(10, 3))) for name in "ab"]
    play_epoch(quick(games.Nim, games_per_epoch=500), others, lambda: Counting(10, 3))
    assert calls.pop("copies") == len(calls) == 3
    assert max(calls.values()) <= 7


def test_snapshots_outlive_the_process_that_took_them(tmp_path):
    train(quick(snapshot_every=2, pool_size=2, opponents=[]), tmp_path, epochs=6)
    run = train(None, tmp_path, epochs=7)
    assert (run.pool, run.epochs) == ([4, 6], [2, 4, 6, 7])
    assert list(run.metrics[-1]["win_rates"]) == ["epoch 4", "epoch 6"]


def test_upgo_blames_the_last_move_of_a_player_who_is_knocked_out():
    config = quick(games.Doors, policy_target="UPGO", games_per_epoch=300)
    result, learner = play_epoch(config)
    samples = result.samples
    advantages = learner._targets(samples, samples.policy, samples.values)["advantages"]
    wrong = samples.actions != samples.observations["hints"][0]
    game_went_on = samples.progress == 0
    assert (wrong & game_went_on).sum() > 100
    assert advantages[wrong] == pytest.approx(-1 - samples.values["value"][wrong], abs=1e-6)
    assert (advantages[~wrong & ~samples.last] > -0.5).all()


def test_rewards_are_discounted_by_the_games_steps():
    result, learner = play_epoch(quick(games.Wages, gamma=0.5, value_target="MC"))
    samples = result.samples
    first, second = samples.actions.reshape(-1, 2).T
    wanted = learner._targets(samples, samples.policy, samples.values)["return"]
    assert wanted == pytest.approx(np.column_stack([first + second / 4, second]).ravel(), abs=1e-6)


@pytest.mark.parametrize("stretch", [1, 2, 16])
def test_the_learner_replays_a_recurrent_net_as_it_played(stretch):
    result, learner = play_epoch(quick(games.Recall, forward_steps=stretch, batch_size=20))
    policy, values = learner._predict(result.samples, np.random.default_rng(0))
    assert policy == pytest.approx(result.samples.policy, abs=1e-6)
    assert values["value"] == pytest.approx(result.samples.values["value"], abs=1e-6)


def test_the_entropy_bonus_fades_over_a_game():
    result, learner = play_epoch(quick(games.Wages, entropy=0.1, entropy_decay=0.2))
    bonus = learner._targets(result.samples, result.samples.policy, {})["bonus"]
    assert bonus[:4] == pytest.approx([0.1, 0.06, 0.08, 0.04])
