"""The Nash mixture, exploiters, and a run's mixture as an agent."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from research_lib import selfplay
from research_lib.selfplay.league.nash import Table, nash_mixture
from research_lib.selfplay.nets import Perceptron
from research_lib.selfplay.playing.actors import seat_exploiters
from research_lib.selfplay.runs import files

from .helpers import quick, same_weights, train, without_times

LOPSIDED = np.array([[0, -1, 2, 1], [1, 0, -3, 1], [-2, 3, 0, 1], [-1, -1, -1, 0]]) / 4


def league(game="tictactoe", **changes):
    changes = {"games_per_epoch": 32, "eval_games": 0, "snapshot_every": 2} | changes
    return selfplay.Config.preset("league", game=game, **changes)


def test_the_equilibrium_of_lopsided_rock_paper_scissors():
    np.testing.assert_allclose(nash_mixture(LOPSIDED), np.array([3, 2, 1, 0]) / 6, atol=1e-9)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(1, 8).flatmap(lambda n: arrays(int, (n, n), elements=st.integers(-9, 9))))
def test_no_member_beats_the_mixture(table):
    leads = (table - table.T) * 1e-9
    weights = nash_mixture(leads)
    assert weights.sum() == pytest.approx(1)
    assert (leads @ weights).max() < 1e-14


def test_a_table_of_noisy_games_finds_the_mixture_and_drops_the_weakest():
    table, random, played = Table(), np.random.default_rng(0), []

    def play(first, second, games):
        played.extend([first, second] * games)
        return LOPSIDED[int(first), int(second)] + random.normal(size=games)

    table.add(list("0123"))
    table.fill(play, 100_000, 1000, random)
    np.testing.assert_allclose(table.weights, np.array([3, 2, 1, 0]) / 6, atol=0.03)
    assert played.count("3") < played.count("0") / 3
    assert Table(table.state()).drop_weakest() == "3"


def test_an_exploiter_meets_the_learner_alone():
    random = np.random.default_rng(0)
    seating = random.integers(3, size=(3000, 4))
    seat_exploiters(seating, range(3, 5), random)
    theirs = seating[(seating >= 3).any(axis=1)]
    assert len(theirs) == pytest.approx(1000, abs=15)
    assert (np.count_nonzero(theirs, axis=1) == 1).all()
    assert set(theirs.ravel()) == {0, 3, 4}


def test_a_league_resumes_exactly_and_keeps_to_its_size(tmp_path):
    config = league(pool_size=5, exploiters=2)
    whole = train(config, tmp_path / "whole", epochs=11)
    for epochs in 3, 8, 11:
        parts = train(config, tmp_path / "parts", epochs=epochs)
    assert same_weights(whole.weights(), parts.weights())
    assert (whole.mixture, without_times(whole)) == (parts.mixture, without_times(parts))
    assert len(files.read_checkpoint(whole.folder).pool.table["members"]) == 5
    assert sum(whole.mixture.values()) == pytest.approx(1)
    assert {"exploiter 1", "exploiter 2"} < whole.metrics[-1]["win_rates"].keys()
    assert selfplay.payoff(whole, ["mixture", *whole.mixture], games=4).names[1:] == [
        *whole.mixture
    ]


def test_a_save_that_was_cut_short_still_gives_the_exploiters_snapshot(tmp_path):
    train(league(), tmp_path, epochs=2)
    path = tmp_path / "models/exploiter-1-of-epoch-2.pth"
    before = torch.load(path)
    path.unlink()
    train(None, tmp_path, epochs=3)
    assert same_weights(torch.load(path), before)


def test_a_stored_league_opens_and_goes_on(tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "samples/league-version-1", tmp_path / "run")
    options = {"net": lambda: Perceptron(27, [2], 9)}
    assert selfplay.Run(folder).mixture.keys() <= {"epoch 2", "exploiter 1 of epoch 2"}
    assert train(None, folder, epochs=4, **options).pool == [2, 4]


def test_the_league_is_the_default_for_poker_and_is_less_exploitable(exploitability, tmp_path):
    config = selfplay.Config("openspiel:kuhn_poker", eval_games=0, learning_rate=0.003)
    run = train(config, tmp_path, epochs=400)
    assert (run.config.choice, run.config.exploiters) == ("nash", 1)
    members = [exploitability(selfplay.openspiel_policy(run, name)) for name in run.mixture]
    assert exploitability(selfplay.openspiel_policy(run)) < min(0.1, np.median(members))


@pytest.mark.parametrize("change", [{"choice": "hard"}, {"exploiters": 0}, {"learner_share": 1}])
def test_a_setting_of_opponents_turns_the_games_preset_off(spiel, tmp_path, change):
    config = train(quick("openspiel:kuhn_poker", **change), tmp_path, epochs=0).config
    assert (config.choice != "nash", config.exploiters) == (True, 0)


@pytest.mark.parametrize("name", ["kuhn_poker", "leduc_poker"])
def test_the_policy_is_the_mixture_by_openspiels_own_aggregator(need_module, tmp_path, name):
    aggregator = need_module("open_spiel.python.algorithms.policy_aggregator")
    run = train(league(f"openspiel:{name}", learning_rate=0.01), tmp_path, epochs=6)
    assert len(run.mixture) > 1
    ours, members = selfplay.openspiel_policy(run), [*run.mixture]
    policies = [selfplay.openspiel_policy(run, member) for member in members]
    theirs = aggregator.PolicyAggregator(ours.game).aggregate(
        [0, 1], [policies] * 2, [[*run.mixture.values()]] * 2
    )
    np.testing.assert_allclose(
        *(p.to_tabular().action_probability_array for p in (ours, theirs)), atol=1e-4
    )


def test_the_mixture_plays_as_its_policy_does(need_module, tmp_path):
    exact = need_module("open_spiel.python.algorithms.expected_game_score").policy_value
    uniform = need_module("open_spiel.python.policy").UniformRandomPolicy
    run = train(league("openspiel:kuhn_poker", learning_rate=0.03), tmp_path, epochs=8)
    policy = selfplay.openspiel_policy(run)
    start, pair = policy.game.new_initial_state(), [policy, uniform(policy.game)]
    wanted = (exact(start, pair)[0] + exact(start, pair[::-1])[1]) / 2 / 2  # the largest pot is 2
    played = selfplay.evaluate(run, player="mixture", games=40_000)["random"].outcome
    assert played.mean == pytest.approx(wanted, abs=0.012)


def test_what_has_no_league_or_policy(spiel, tmp_path):
    with pytest.raises(ValueError, match="two seats"):
        train(league("openspiel:catch"), tmp_path / "alone", epochs=1)
    with pytest.raises(ValueError, match="pool_size from 2"):
        league(pool_size=0)
    run = train(quick(), tmp_path / "plain", epochs=0)
    assert run.mixture == {"latest": 1}
    with pytest.raises(ValueError, match="not one of OpenSpiel's"):
        selfplay.openspiel_policy(run)
