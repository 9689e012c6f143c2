"""Scores and their intervals, where games repeat and where their stakes differ."""

import pickle
import random

import numpy as np
import pytest
from scipy import stats

from research_lib import selfplay
from research_lib.selfplay.games.geese.rules import places
from research_lib.selfplay.league.payoff import rating_margins
from research_lib.selfplay.league.pool import Pool
from research_lib.selfplay.playing.scores import pairwise, score_of

from . import games
from .helpers import quick, train


def wilson(wins, count):
    interval = stats.binomtest(wins, count).proportion_ci(method="wilson")
    return pytest.approx(tuple(interval), abs=1e-6)


class Bluff:
    """Both play safe (0) or bluff (1). A lone bluff wins 0.1 four times in five, else loses 1."""

    unit = 1

    def reset(self):
        self.won = None

    def players(self):
        return [0, 1]

    def turns(self):
        return [0, 1]

    def legal_actions(self, player):
        return [0, 1]

    def step(self, actions):
        self.won = (actions[0] - actions[1]) * (0.1 if random.random() < 0.8 else -1) * self.unit

    def terminal(self):
        return self.won is not None

    def outcome(self):
        return {0: self.won, 1: -self.won}

    def observation(self, player):
        return np.ones(1)

    def rule_based_action(self, player, key=None):
        return int(key == "bluff")

    def net(self):
        return games.Net(1, 2)


@pytest.mark.parametrize("count", [400, 2050])
def test_two_games_played_again_and_again_count_as_two(count):
    [score] = selfplay.evaluate(games.Nim, "rulebase", player="rulebase", games=count).values()
    assert (score.mean, score.games, score.independent) == (0.5, count, 2)
    assert (score.low, score.high) == wilson(1, 2)
    assert str(score) == "0.500 (0.095 to 0.905), only 2 distinct games"
    assert score.outcome.low < -0.8


def test_chance_that_repeats_a_few_games_counts_each():
    class Short(games.Nim):
        def __init__(self):
            self.start = 2  # so that three games are possible, and one seat's are all the same

    [score] = selfplay.evaluate(Short, "random", player="rulebase").values()
    assert score.low < 0.75 < score.high
    assert (score.low, score.high) == wilson(round(400 * score.mean), 400)


def test_different_moves_to_one_result_count_each():
    [score] = selfplay.evaluate("tictactoe", "perfect", player="perfect").values()
    assert (score.low, score.high) == wilson(200, 400)


def test_repeats_in_training_and_in_ratings(tmp_path):
    config = quick(games.Nim, eval_opponents=["rulebase", "random"], eval_games=50, eval_every=1)
    [row] = train(config, tmp_path, epochs=1).metrics
    assert row["independent"] == {"rulebase": 2, "random": 50}
    score = selfplay.Score(**row["evaluation"]["rulebase"])
    assert (score.low, score.high) == wilson(round(2 * score.mean), 2)
    table = selfplay.payoff(games.Nim, ["rulebase", "rulebase-timid"], games=200)
    assert table.wins.tolist() == [[0, 200], [0, 0]]
    # Two wins and the imagined half win each way.
    assert table.ratings["rulebase"] == pytest.approx(200 * np.log10(2.5 / 0.5))


@pytest.mark.parametrize("unit", [1, 500])
def test_small_wins_do_not_hide_large_losses(unit):
    game, both = type("Bluff", (Bluff,), {"unit": unit}), ["rulebase-bluff", "rulebase-safe"]
    [score] = selfplay.evaluate(game, both[1], player=both[0], games=1000).values()
    assert score.low < 0.08 / (0.08 + 0.2) < score.high < 0.5
    assert score.outcome.low < (0.08 - 0.2) * unit < score.outcome.high < 0
    assert "mean outcome -" in str(score)
    assert pickle.loads(pickle.dumps(score)).outcome == score.outcome
    table = selfplay.payoff(game, both, games=1000)
    assert table.scores[0, 1] == pytest.approx(score.mean)
    assert table.wins.sum() == pytest.approx(1000)
    assert table.outcomes[0, 1] == -table.outcomes[1, 0] == pytest.approx(score.outcome.mean)
    assert table.ratings[both[0]] < 0


def test_the_learner_and_its_pool_go_by_the_stakes(tmp_path):
    settings = {"opponents": ["rulebase-safe"], "learner_share": 0, "games_per_epoch": 256}
    run = train(quick(Bluff, learning_rate=0.01, **settings), tmp_path, epochs=10)
    assert run.metrics[0]["win_rates"]["rulebase-safe"] < 0.5
    assert selfplay.watch(run, ["latest", "rulebase-safe"]).outcomes == [0, 0]  # it does not bluff
    pool = Pool(quick(), ["bot"])
    for outcome in 0.1, 0.1, 0.1, 0.1, -1:  # each epoch on its own seems to have one stake
        won, count = pairwise(np.tile([outcome, -outcome], (50, 1)), np.tile([0, 1], (50, 1)), 2)
        pool.record("bot", won[0, 1], count[0, 1], won.sum() / count[0, 1])
    assert pool.win_rate("bot") == pytest.approx(0.4 / 1.4, abs=0.01)


def test_a_value_that_cannot_reach_the_outcomes_is_warned_of(tmp_path):
    class Rich(games.Recall):
        def outcome(self):
            return {0: 20}

    with pytest.warns(UserWarning, match="divide the outcomes"):
        train(quick(Rich, learning_rate=0.3), tmp_path, epochs=5)


def test_games_that_only_rank_their_seats_score_the_share_beaten():
    draw = np.random.default_rng(0).integers
    geese, duel = places(draw(5, size=(300, 4))), draw(-1, 2, size=(300, 1)) * [1, -1]
    winner = np.eye(3)[draw(3, size=300)]
    for outcomes in (
        *(geese, geese.round(2), 3 * geese + 7, draw(2, size=(300, 5))),
        *(duel, 100 * duel, (duel + 1) / 2, winner, 1.5 * winner - 0.5),
        (2 * winner - 1) * draw(2, size=(300, 1)),  # with some draws
    ):
        beaten = (stats.rankdata(outcomes, axis=1)[:, 0] - 1) / (outcomes.shape[1] - 1)
        assert score_of(outcomes, 300) == pytest.approx(selfplay.Score.of(beaten))


@pytest.mark.parametrize("unit", [1, 0.5, 2])
@pytest.mark.parametrize("others", [1, 2])
def test_stakes_count_among_outcomes_of_one_and_zero_at_any_scale(unit, others):
    outcomes = unit * np.array([[1, *[0] * others]] * 60 + [[-1, *[1] * others]] * 40)
    assert score_of(outcomes, 100).mean == pytest.approx(60 / (60 + 2 * 40))
    won, _ = pairwise(outcomes, np.tile([0, *[1] * others], (100, 1)), 2)
    assert won[0, 1] / won.sum() == pytest.approx(60 / (60 + 2 * 40))


@pytest.mark.parametrize("count", [20, 100, 400])
@pytest.mark.parametrize("seats", [1, 2])
@pytest.mark.parametrize(
    ("values", "chances"),
    [
        ([1, 0, -1], [0.5, 0.2, 0.3]),
        ([0.1, -1], [0.8, 0.2]),
        ([0.1, -0.1, -1], [0.6, 0.35, 0.05]),
        ([13, 3, 1, 0, -1, -5, -13], [0.05, 0.15, 0.3, 0.1, 0.25, 0.1, 0.05]),
    ],
)
def test_the_intervals_cover_the_truth(values, chances, seats, count):
    truth = np.dot(values, chances)
    stakes = np.maximum(np.abs(values), 1 if seats == 1 else 0)
    share = 0.5 + truth / np.average(stakes, weights=chances * (stakes > 0)) / 2
    samples = np.random.default_rng(count).choice(values, (300, count, 1), p=chances)
    scores = [score_of(sample * [1, -1][:seats], count) for sample in samples]
    if count * min(chances) >= 4:  # a score cannot allow for a stake that never came up
        assert np.mean([s.low <= share <= s.high for s in scores]) > 0.91
    assert np.mean([s.outcome.low <= truth <= s.outcome.high for s in scores]) > 0.91
    if (count, seats) == (400, 2):  # and not by being wide
        width = np.mean([s.high - s.low for s in scores])
        assert width < 1.3 * 2 * 1.96 * np.std([s.mean for s in scores])


def test_the_margins_of_ratings_cover_the_truth_nineteen_times_in_twenty():
    random, strengths, names = np.random.default_rng(0), np.array([-150, 20, 130]), list("abc")
    chances, covered = 1 / (1 + 10 ** ((strengths - strengths[:, None]) / 400)), []
    score = selfplay.Score(0.5, 0, 1, 60)
    score.independent = 60
    pairs = {(a, b): score for a in names for b in names if a != b}
    for _ in range(300):
        won = np.triu(random.binomial(60, chances), 1)
        table = selfplay.Payoff(names, won + np.tril(60 - won.T, -1), pairs=pairs)
        covered += list(abs([*table.ratings.values()] - strengths) < rating_margins(table))
    assert 0.92 < np.mean(covered) < 0.98
