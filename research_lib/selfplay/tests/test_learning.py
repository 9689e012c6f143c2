"""Games of every kind are learned, as far as their known best play."""

from functools import cache

import numpy as np
import pytest
import torch

from research_lib import selfplay
from research_lib.selfplay.games import find_script

from . import games
from .helpers import quick, same_weights, train

FAST = {"learning_rate": 0.01, "games_per_epoch": 64, "entropy": 0.02}


@pytest.mark.parametrize(
    ("policy", "value", "passes"),
    [
        ("PPO", "TD", 1),
        ("MC", "MC", 1),
        ("TD", "TD", 1),
        ("UPGO", "UPGO", 1),
        ("VTRACE", "VTRACE", 2),
    ],
)
def test_each_target_learns_nim(tmp_path, policy, value, passes):
    targets = {"policy_target": policy, "value_target": value, "passes": passes}
    run = train(quick(games.Nim, **FAST, **targets), tmp_path, epochs=25)
    # The first player wins with best play, so half is all there is.
    assert selfplay.evaluate(run, ["rulebase"], games=2)["rulebase"].mean == 0.5
    assert run.net()(torch.eye(10)[7:8], None)["value"].item() > 0.5


def test_simultaneous_moves_and_nested_observations(tmp_path):
    run = train(quick(games.Doors, **FAST), tmp_path, epochs=15)
    assert all(selfplay.watch(run, seed=seed).outcomes == [1, 1, 1] for seed in range(5))


def test_a_recurrent_net_learns_to_remember(tmp_path):
    run = train(quick(games.Recall, **FAST), tmp_path, epochs=25)
    assert selfplay.evaluate(run, games=50)["random"].mean == 1


@pytest.mark.parametrize("observers", [True, False])
def test_observers_see_only_when_asked_to(tmp_path, observers):
    run = train(quick(games.Overhear, **FAST, observers=observers), tmp_path, epochs=25)
    right = [selfplay.watch(run, seed=seed).outcomes[1] == 1 for seed in range(15)]
    assert all(right) == observers


def test_rewards_are_learned_without_a_value_head(tmp_path):
    run = train(quick(games.Wages, **FAST, gamma=0.5), tmp_path, epochs=25)
    outputs = run.net()(torch.tensor([[0.0], [0.75]]), None)
    assert outputs["policy"].softmax(1)[:, 1].min() > 0.9
    assert outputs["return"][:, 0].tolist() == pytest.approx([1.25, 1], abs=0.2)


def test_discarded_games_do_not_count(tmp_path):
    class Flaky(games.Nim):
        def __init__(self, args):
            super().__init__(args)
            self.fails = args["id"] % 4 == 0 or args.get("always")

        def step(self, actions):
            self.play(actions[self.turn()], self.turn())
            return self.fails and self.moves == 2

    assert train(quick(Flaky), tmp_path / "a", epochs=1).metrics[0]["games"] == 24
    with pytest.raises(ValueError, match="discarded"):
        train(quick(Flaky, game_args={"always": True}), tmp_path / "b", epochs=1)


@pytest.mark.slow
def test_geese_learn_to_beat_greedy(tmp_path):
    config = selfplay.Config(games_per_epoch=64, batch_size=256, eval_every=16, eval_games=100)
    run = train(config, tmp_path, epochs=16)
    assert run.metrics[-1]["evaluation"]["greedy"]["low"] > 0.6


def test_a_handyrl_net_trains_and_can_be_an_opponent_of_ours(tmp_path):
    theirs = train(quick("hungry_geese_handyrl", games_per_epoch=2), tmp_path / "a", epochs=1)
    state = torch.load(theirs.folder / "models/1.pth", weights_only=True)
    shapes = {name: tuple(value.shape) for name, value in state.items()}
    assert len(shapes) == 13 * 7 + 2
    assert shapes["conv0.conv.weight"] == (32, 17, 3, 3)
    assert shapes["blocks.11.bn.running_var"] == (32,)
    assert (shapes["head_p.weight"], shapes["head_v.weight"]) == ((4, 32), (1, 64))
    config = quick(
        "hungry_geese",
        games_per_epoch=2,
        opponents=[theirs.folder / "models/1.pth"],
        learner_share=0,
    )
    assert list(train(config, tmp_path / "b", epochs=1).metrics[0]["win_rates"]) == ["1.pth"]


def test_the_torus_net_wraps_as_circular_padding_does():
    net, x = selfplay.make_game("hungry_geese_handyrl").net().eval(), torch.rand(2, 17, 7, 11)
    padded = torch.nn.functional.pad(x, (1, 1, 1, 1), mode="circular")
    expected = net.conv0.bn(net.conv0.conv(padded))
    assert torch.allclose(net.conv0(x, net.wrapped_cells), expected, atol=1e-5)


LINES = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]


@cache
def minimax(mine, theirs):
    if any(theirs >= set(line) for line in LINES):
        return -1
    empty = set(range(9)) - mine - theirs
    return max((-minimax(theirs, mine | {cell}) for cell in empty), default=0)


def test_tictactoe_and_its_perfect_player_agree_with_minimax():
    game, random = selfplay.make_game("tictactoe"), np.random.default_rng(0)
    boards = game.start(np.ones((500, 2), bool), random)

    def marks(cells, mark):
        return frozenset(np.flatnonzero(cells == mark).tolist())

    while len(slots := np.flatnonzero(boards.acting)):
        for slot, move in zip(
            slots, find_script(game, "perfect")(boards, slots, random), strict=True
        ):
            cells = boards.cells[slot // 2]
            mine, theirs = marks(cells, 1 + slot % 2), marks(cells, 2 - slot % 2)
            assert -minimax(theirs, mine | {int(move)}) == minimax(mine, theirs)
        moves = np.zeros((500, 2), int)
        moves.put(slots, find_script(game, "random")(boards, slots, random))
        boards.step(moves)
    for cells, outcome in zip(boards.cells, boards.outcomes(), strict=True):
        won = [any(marks(cells, mark) >= set(line) for line in LINES) for mark in (1, 2)]
        assert outcome.tolist() == [won[0] - won[1], won[1] - won[0]]
    # Random play is known to give the first player 58.5% and the second 28.8%.
    assert boards.outcomes()[:, 0].mean() == pytest.approx(0.297, abs=0.1)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="torch has no GPU")
@pytest.mark.parametrize("game", [games.Recall, games.Doors, "hungry_geese_handyrl"])
def test_the_learner_uses_a_gpu_and_its_files_load_without_one(tmp_path, game):
    torch.cuda.reset_peak_memory_stats()
    first = train(quick(game, snapshot_every=1), tmp_path, epochs=2, device="auto").weights()
    assert torch.cuda.max_memory_allocated() > 0
    assert not any(value.is_cuda for value in torch.load(tmp_path / "models/2.pth").values())
    assert not same_weights(
        first, train(quick(game, snapshot_every=1), tmp_path, epochs=3).weights()
    )
