import sys
import textwrap
from pathlib import Path

import pytest
import torch

from research_lib import selfplay

from . import games
from .helpers import same_weights, train

EVERY_KEY = """\
env_args: {env: nim_game, stones: 9}
train_args:
    turn_based_training: False
    observation: True
    gamma: 0.9
    forward_steps: 4
    burn_in_steps: 2
    compress_steps: 8
    entropy_regularization: 2.0e-2
    entropy_regularization_decay: 0.3
    update_episodes: 30
    batch_size: 10
    minimum_episodes: 50
    maximum_episodes: 900
    epochs: 7
    num_batchers: 1
    eval_rate: 0.2
    worker: {num_parallel: 3}
    lambda: 0.6
    policy_target: UPGO
    value_target: VTRACE
    eval: {opponent: [random, rulebase]}
    seed: 11
    restart_epoch: 5
worker_args: {server_address: '', num_parallel: 2}
"""


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    modules = set(sys.modules)

    def read_text(text, encoding="utf-8"):
        (tmp_path / "config.yaml").write_bytes(textwrap.dedent(text).encode(encoding))
        return selfplay.read_config(tmp_path / "config.yaml")

    yield read_text
    for name in set(sys.modules) - modules:
        if name.startswith(("handyrl", "nim_game")):
            del sys.modules[name]


def test_each_of_handyrls_keys_takes_effect_or_is_reported(read, tmp_path):
    (tmp_path / "nim_game.py").write_bytes(Path(games.__file__).read_bytes())
    (tmp_path / "models").mkdir()
    torch.save(start := games.Net(10, 3).state_dict(), tmp_path / "models/5.pth")
    with pytest.warns(UserWarning, match="has no effect") as notes:
        config = read(EVERY_KEY)
    assert [str(note.message).split()[0] for note in notes] == [
        *("turn_based_training", "burn_in_steps", "compress_steps", "minimum_episodes"),
        *("maximum_episodes", "num_batchers", "worker.num_parallel"),
        *("worker_args.server_address", "worker_args.num_parallel"),
    ]
    assert config == selfplay.Config.preset(
        "plain",
        game=f"{tmp_path}::nim_game",
        game_args={"stones": 9},
        **{"observers": True, "gamma": 0.9, "forward_steps": 4, "entropy": 0.02},
        **{"entropy_decay": 0.3, "games_per_epoch": 30, "batch_size": 40, "epochs": 7},
        **{"eval_games": 3, "td_lambda": 0.6, "policy_target": "UPGO", "value_target": "VTRACE"},
        **{"eval_opponents": ["random", "rulebase"], "seed": 11, "first_epoch": 5},
        **{"warm_start": tmp_path / "models/5.pth", "save_every": 1, "eval_every": 1},
    )
    run = train(config.changed({"learning_rate": 0}), tmp_path)  # in place, as HandyRL does
    assert (run.epochs, run.stop_reason) == ([5, 6, 7], "epochs")
    assert selfplay.watch(run).frames[0] == "<9 stones>"
    theirs = games.Net(10, 3)
    theirs.load_state_dict(torch.load(tmp_path / "models/7.pth"))  # HandyRL's way of loading
    assert same_weights(theirs.state_dict(), start)


def test_a_name_is_looked_up_in_the_checkout_beside_the_file(read, tmp_path):
    (tmp_path / "handyrl/envs").mkdir(parents=True)
    (tmp_path / "handyrl/environment.py").write_text("ENVS = {'Nim': 'handyrl.envs.nim'}")
    source = "from ..environment import ENVS\n" + Path(games.__file__).read_text()
    (tmp_path / "handyrl/envs/nim.py").write_text(source)
    for name in "Nim", "handyrl.envs.nim", "handyrl/envs/nim.py":
        assert selfplay.make_game(read(f"env_args: {{env: {name}}}").game).seats == 2


def test_without_a_checkout_hungry_geese_is_the_built_in_one(read):
    with pytest.warns(UserWarning, match="same observations and net"):
        game = selfplay.make_game(read("env_args: {env: HungryGeese}").game)
    assert game.observation_shape == (17, 7, 11)


def test_our_settings_fit_into_handyrls_file(read):
    config = read("""
        env_args: {env: tictactoe}
        train_args: {preset: article, learning_rate: 3e-4, epochs: -1, pool_size: 7}
    """)
    assert (config.learner_share, config.snapshot_every, config.pool_size) == (0.5, 300, 7)
    assert (config.learning_rate, config.epochs) == (0.0003, None)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_our_own_layout_as_people_save_it(read, tmp_path, encoding):
    text = "# 設定\r\npreset: Article\r\n\r\npolicy_target: v-trace\r\nopponents: old/1.pth\r\n"
    expected = {"policy_target": "VTRACE", "opponents": [tmp_path / "old/1.pth"]}
    assert read(text, encoding) == selfplay.Config.preset("article", **expected)


def test_anchors_and_merges(read):
    config = read("""
        opponents: &bots [greedy, careful]
        eval_opponents: *bots
        game_args:
            boards: {small: &small {rows: 3, walls: 0}, tall: &tall {<<: *small, rows: 9}}
            chosen: {<<: *tall, walls: 2}
    """)
    assert config.eval_opponents == ("greedy", "careful")
    assert config.game_args["chosen"] == {"rows": 9, "walls": 2}


def bomb(first, later, levels=12, copies=9):
    """Each level holds copies of the one before."""
    lines = [
        f"k{k + 1}: &k{k + 1} " + later % ", ".join([f"*k{k}"] * copies) for k in range(levels)
    ]
    return "\n  ".join(["game_args:", f"k0: &k0 {first}", *lines])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("lerning_rate: 1", "did you mean 'learning_rate'"),
        ("env_args: {env: a}\ntrain_args: {gama: 1}", "'gama': did you mean 'gamma'"),
        ("env_args: {env: a}\ntrain_args: {eval: {rival: a}}", "key in eval: 'rival'"),
        ("env_args: {env: a}\nworker_args: {port: 1}", "key in worker_args: 'port'"),
        ("env_args: {env: a}\ntrain_arg: {}", "did you mean 'train_args'"),
        ("env_args: {env: a}\ntrain_args: {lambda: 2}", "lambda: .* from 0 to 1"),
        ("env_args: {env: a}\ntrain_args: {lambda: 1, td_lambda: 1}", "keep one"),
        ("train_args: {}", "needs `env`"),
        ("seed: 1\nseed: 2", "line 2 repeats 'seed'"),
        ("seed: yes", "whole number"),
        ("gamma: 0,9", "must be a number"),
        ("gamma: .nan", "must be a number"),
        ("games_per_epoch: 1e9", "from 1 to 100,000"),
        ("choice: best", "uniform, hard, even"),
        ("opponents: [a, a]", "twice"),
        ("game: !!python/name:os.getcwd ''", "not valid YAML"),
        ("- 1", "key: value"),
        ("", "no settings"),
        pytest.param(bomb("[1, 2]", "[%s]"), "aliases written out", id="lists"),
        pytest.param(bomb("{a: 1}", "{<<: [%s]}"), "aliases written out", id="merges"),
        pytest.param(bomb("x" * 9999, "[%s]", 3), "aliases written out", id="texts"),
        pytest.param(bomb("[]", "[%s]", 200, 1), "nested more than 100", id="chain"),
        pytest.param("seed: " + "[" * 10**5, "nested more than 100", id="deep"),
        pytest.param("seed: 1" + ":1" * 10**4, "too long a number", id="base 60"),
        ("game_args: &a {b: *a}", "inside its own anchor"),
        ("game_args: &a {<<: *a}", "inside its own anchor"),
        pytest.param("#" * 2**20 + "\n", "size limit", id="large"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(read, text, cause):
    with pytest.raises(ValueError, match=f"config.yaml: .*{cause}"):
        read(text)


def test_importing_loads_no_back_end_and_a_missing_one_is_named(run_python):
    code = """
        from research_lib import selfplay
        selfplay.Config.preset("article")
        assert not {"numba", "mpi4py", "matplotlib"} & set(sys.modules)
        try:
            selfplay.train
        except ImportError as error:
            print(error)
    """
    assert ".[selfplay]" in run_python(code, hidden=["torch"]).stdout
