"""Submissions, and learning from replays."""

import bz2
import gzip
import json
import lzma
import random
import runpy
import signal
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from research_lib import selfplay
from research_lib.selfplay.games.geese import episodes, view
from research_lib.selfplay.nets import numpy_net, weights
from research_lib.selfplay.nets.to_numpy import to_numpy

from .helpers import quick, train


class OwnNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.window = nn.Sequential(
            *(nn.Conv2d(6, 4, 3, padding=1, padding_mode="circular"), nn.BatchNorm2d(4), nn.GELU()),
            *(nn.Conv2d(4, 4, 2, stride=2, dilation=2, groups=2), nn.LeakyReLU(0.1), nn.Flatten()),
        )
        self.rest = nn.Sequential(nn.Linear(90, 8), nn.LayerNorm(8), nn.SiLU(), nn.Dropout(0.1))
        self.policy, self.value = nn.Linear(44, 3), nn.Linear(44, 1)

    def forward(self, x, hidden):
        both = torch.cat([self.window(x[:, :294].view(-1, 6, 7, 7)), self.rest(x[:, 294:])], dim=1)
        return {
            "policy": 1 - functional.elu(self.policy(both)) / 2,
            "value": self.value(both).sin(),
        }


@pytest.fixture(scope="module")
def replays(tmp_path_factory):
    folder = tmp_path_factory.mktemp("replays")
    for seed in range(40):
        players = np.roll(["careful", "random", "greedy", "greedy"], seed).tolist()
        selfplay.watch("hungry_geese", players, seed=seed).save(folder / f"{seed:02}.json")
    return folder


@pytest.mark.parametrize(
    ("game", "net"),
    [("hungry_geese", None), ("hungry_geese", OwnNet), ("hungry_geese_handyrl", None)],
)
def test_a_submission_plays_the_moves_of_its_net(tmp_path, game, net):
    run = train(quick(game, games_per_epoch=2), tmp_path, net=net, epochs=1)
    agent = runpy.run_path(str(selfplay.export(run, tmp_path / "submission.py")))["agent"]
    moves = 0
    for seed in range(3):
        frames = selfplay.watch(run, seed=seed).frames
        for before, after in zip(frames, frames[1:], strict=False):  # noqa: RUF007
            for seat in np.flatnonzero(before["acting"]).tolist():
                assert agent(before | {"index": seat}) == view.DIRECTIONS[after["headings"][seat]]
                moves += 1
    assert moves > 30


def test_imitation_yields_at_its_gate_and_learns_the_same(replays, tmp_path):
    threads = []
    gate = SimpleNamespace(wait=lambda: threads.append(torch.get_num_threads()) or 0.0)
    options = {"passes": 2, "device": "cpu", "threads": 1}
    report = selfplay.imitate(replays, tmp_path / "gated.pth", gate=gate, **options)
    assert len(threads) > 2 * report["moves"] / 256
    assert set(threads) == {1}
    assert selfplay.imitate(replays, tmp_path / "free.pth", **options) == report


def test_from_replays_to_a_submission_in_the_real_interpreter(
    replays, tmp_path, kaggle, run_python
):
    report = selfplay.imitate(replays, tmp_path / "models/1.pth", passes=10, device="cpu")
    assert report["games"] == 40
    assert report["accuracy"] > 0.55  # of three moves
    config = quick("hungry_geese", warm_start=tmp_path / "models/1.pth", first_epoch=1)
    run = train(config, tmp_path, epochs=1)
    assert run.warm_start == {}
    cold = train(quick("hungry_geese"), tmp_path / "cold", epochs=0)
    before, after = (selfplay.evaluate(one, ["greedy"])["greedy"] for one in (cold, run))
    assert after.low > before.high

    path = str(selfplay.export(tmp_path, tmp_path / "submission.py"))
    random.seed(0)  # the interpreter draws from it
    env = kaggle.make("hungry_geese", {"episodeSteps": 30, "actTimeout": 60}, debug=True)
    assert [seat.status for seat in env.run([path, path, "greedy", path])[-1]] == ["DONE"] * 4
    assert len(env.steps) > 5
    code = f"""
        names = {{}}
        exec(open({path!r}).read(), names)
        geese = [[2, 1, 0], [3, 14, 13, 12, 11]]
        print(names["agent"](dict(index=0, step=9, geese=geese, food=[9])))
    """
    assert run_python(code, hidden=["torch", "numba", "scipy", "research_lib"]).stdout == "NORTH\n"


def test_what_cannot_be_exported_is_refused(tmp_path):
    class Odd(OwnNet):
        def forward(self, x, hidden):
            return {"policy": super().forward(x, hidden)["policy"].cumsum(1)}

    odd = train(quick("hungry_geese", games_per_epoch=2), tmp_path / "odd", net=Odd, epochs=0)
    other = train(quick(), tmp_path / "other", epochs=0)
    for run, cause in (
        (odd, "cumsum"),
        (odd.folder, "net="),
        (other, "only Hungry"),
        (tmp_path, "not a run"),
    ):
        with pytest.raises(ValueError, match=cause):
            selfplay.export(run, tmp_path / "submission.py")
    assert not (tmp_path / "submission.py").exists()


def test_the_moves_of_a_ladder_games_winner(public_data):
    path = public_data / "geese/ladder-episode.json"
    steps = json.loads(path.read_text("utf-8"))["steps"]
    heads = [seats[0]["observation"]["geese"][3][0] for seats in steps]
    moves = selfplay.make_game("hungry_geese_handyrl").read_replay(path)
    seen, actions = moves.observations[moves.imitated], moves.actions[moves.imitated]
    assert seen[:, 0].reshape(len(seen), -1).argmax(axis=1).tolist() == heads[:-1]
    down, right = np.array([[-1, 0], [1, 0], [0, -1], [0, 1]])[actions].T  # N, S, W, E
    rows, columns = np.divmod(heads[:-1], 11)
    assert ((rows + down) % 7 * 11 + (columns + right) % 11).tolist() == heads[1:]


def test_a_failed_agent_is_last_and_its_filler_is_no_move(kaggle, tmp_path):
    def fails(observation):
        return "EAST" if observation.step < 1 else 1 / 0

    env = kaggle.make("hungry_geese", {"actTimeout": 60})
    while env.run([fails, "greedy", "greedy", "greedy"])[-1][0].reward is not None:
        pass  # it was run into at the first step
    (tmp_path / "game.json").write_text(json.dumps(env.toJSON()))
    episode = episodes.read(tmp_path / "game.json")
    assert episode.outcomes[0] == -1
    assert episode.moves[:, 0].tolist() == [1] + [-1] * (len(episode.moves) - 1)


def test_replays_as_people_keep_them(replays, tmp_path):
    text = (replays / "00.json").read_text()
    (tmp_path / "a.JSON").write_text(text, "utf-16")
    (tmp_path / "b.json.gz").write_bytes(gzip.compress(text.encode("utf-8-sig")))
    (tmp_path / "d.json.bz2").write_bytes(bz2.compress(text.encode()))
    (tmp_path / "e.JSON.XZ").write_bytes(lzma.compress(text.encode()))
    (tmp_path / "unpacked.json.gz").write_text(text)
    (tmp_path / "c.json").write_text(json.dumps({"result": {"replay": text}}))
    for path in tmp_path.iterdir():
        assert np.array_equal(episodes.read(path).moves, episodes.read(replays / "00.json").moves)
    (tmp_path / "c_info.json").write_text('{"id": 1}')
    with pytest.warns(UserWarning, match="skipped 1 files.*c_info"):
        report = selfplay.imitate(tmp_path, tmp_path / "1.pth", passes=1)
    assert (report["games"], report["accuracy"]) == (6, None)
    with pytest.raises(ValueError, match="not overwritten"):
        selfplay.imitate(tmp_path, tmp_path / "1.pth")


def test_replays_past_the_available_memory_are_refused(replays, tmp_path, monkeypatch):
    monkeypatch.setattr("research_lib._support.memory._under_ulimits", lambda: [10**6])
    with pytest.raises(ValueError, match="more memory than is available"):
        selfplay.imitate(replays, tmp_path / "1.pth")


def test_a_deeply_nested_replay(tmp_path):
    (tmp_path / "deep.json").write_text("[" * 10**6)
    with pytest.raises(ValueError, match="not JSON"):
        episodes.read(tmp_path / "deep.json")


def test_ctrl_c_twice_keeps_what_imitation_has_learned(replays, tmp_path, monkeypatch):
    def press():
        signal.raise_signal(signal.SIGINT)

    presses = iter([lambda: None] * 3 + [press])
    gate = SimpleNamespace(wait=lambda: next(presses)() or 0.0)
    monkeypatch.setattr(weights, "copy_of", lambda net: press() or net.state_dict())
    with pytest.raises(KeyboardInterrupt):
        selfplay.imitate(replays / "00.json", tmp_path / "1.pth", gate=gate)
    assert weights.read(tmp_path / "1.pth")["heads.bias"].any()  # it starts at 0


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"rows": 7', '"rows": 9', "rows 9"),
        ('"hungry_geese"', '"halite"', "replay of halite"),
        ('"food": [', '"food": [77, ', "step 0 is not a position"),
        ('"EAST"', '"UP"', "the move 'UP'"),
        ('"DONE"', '"GONE"', "the status 'GONE'"),
        ('"steps"', '"stops"', "not a Kaggle replay"),
        ("}", "", "not JSON"),
        pytest.param("{", " " * 2**12 + "{", "size limit", id="large"),
    ],
)
def test_a_bad_replay_is_named_with_its_cause(replays, tmp_path, monkeypatch, old, new, cause):
    text = (replays / "00.json").read_text()
    monkeypatch.setattr(episodes, "MAX_BYTES", 2 * len(text))
    (tmp_path / "bad.json").write_text(text.replace(old, new))
    with pytest.raises(ValueError, match=f"bad.json: .*{cause}"):
        selfplay.imitate(tmp_path / "bad.json", tmp_path / "1.pth")


class Layers(nn.Module):
    def __init__(self, odd=None):
        super().__init__()
        self.body = nn.Sequential(
            *(nn.Conv2d(7, 8, 3, padding="same"), nn.GroupNorm(2, 8), nn.PReLU(8), nn.Dropout2d()),
            *(nn.MaxPool2d(2, 1, 1), nn.AvgPool2d(2, 1), nn.ReLU6(), nn.AdaptiveAvgPool2d((4, 3))),
            *(
                nn.Flatten(2),
                nn.Conv1d(8, 2, 3, 2, 1),
                nn.BatchNorm1d(2),
                nn.Mish(),
                nn.Hardswish(),
            ),
            odd or nn.Softplus(),
        )
        self.heads = nn.Linear(12, 8)

    def forward(self, x, hidden):
        policy, value = self.heads(self.body(x).view(len(x), -1)).split([7, 1], dim=1)
        return {"policy": policy, "value": value.tanh()}


def test_ordinary_layers_are_carried_and_another_is_named(kaggle, tmp_path):
    run = train(quick("connectx", games_per_epoch=2), tmp_path / "run", net=Layers, epochs=1)
    names = runpy.run_path(str(selfplay.export(run, tmp_path / "submission.py", simulations=4)))
    seen = np.random.default_rng(0).integers(2, size=(5, 7, 6, 7))
    wanted = run.net()(torch.tensor(seen).float(), None)
    logits, values = names["player"].evaluate([seen])
    np.testing.assert_allclose(logits, wanted["policy"].detach(), atol=1e-4)
    np.testing.assert_allclose(values, wanted["value"].detach()[:, 0], atol=1e-4)
    with pytest.raises(ValueError, match=r"layer body.13 \(Softshrink\) uses softshrink"):
        selfplay.export(run, tmp_path / "odd.py", net=Layers(nn.Softshrink()))
    model = run.folder / "models/latest.pth"
    assert "ConnectX" in selfplay.export(model, tmp_path / "again.py", net=Layers).read_text()


class Around(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x, hidden):
        return {
            "policy": self.layer(x.float()).flatten(1),
            "value": x.mean((1, 2, 3), True).squeeze(),
        }


@pytest.mark.parametrize(
    "layer",
    [
        nn.MaxPool2d(2, ceil_mode=True),
        nn.MaxPool2d((3, 2), (2, 3), 1, (1, 2), ceil_mode=True),
        nn.AvgPool2d(3, 2, 1),
        nn.AvgPool2d(3, 2, 1, ceil_mode=True, count_include_pad=False),
        nn.AdaptiveMaxPool2d((4, 3)),
        nn.Sequential(nn.SELU(), nn.Hardsigmoid()),
    ],
    ids=repr,
)
def test_a_layer_in_numpy_is_torchs(layer):
    xs = torch.randn(3, 2, 6, 7, generator=torch.Generator().manual_seed(0))
    program, arrays, _ = to_numpy(Around(layer), xs, value=True)
    ours = numpy_net.run_program(program, arrays, xs.numpy())[:, :-1]
    np.testing.assert_allclose(ours, layer(xs).flatten(1), atol=1e-5)


def test_an_option_that_is_lacking_names_its_layer():
    with pytest.raises(ValueError, match=r"layer \(AvgPool2d\) uses an option of avg_pool2d"):
        to_numpy(Around(nn.AvgPool2d(2, divisor_override=3)), torch.ones(3, 2, 6, 7), value=True)


def test_a_submission_that_fails_in_the_interpreter_is_not_written(kaggle, tmp_path, monkeypatch):
    run = train(quick("connectx"), tmp_path / "run", epochs=0)
    broken = run.factory.game.submission()._replace(source="agent = lambda obs: 1 / 0")
    monkeypatch.setattr(type(run.factory.game), "submission", lambda game: broken)
    with pytest.raises(ValueError, match=r"ends as ERROR.*ZeroDivisionError"):
        selfplay.export(run, tmp_path / "submission.py")
    assert not (tmp_path / "submission.py").exists()


def test_a_goose_that_searches_keeps_out_of_a_dead_end(kaggle, tmp_path):
    """Its own body closes the cell to its north, and an untrained net does not know."""
    run = train(quick("hungry_geese"), tmp_path / "run", epochs=0)
    agent = runpy.run_path(str(selfplay.export(run, tmp_path / "submission.py")))["agent"]
    body = [35, 34, 23, 12, 13, 14, 25, 26, 27, 28, 29]
    for step in range(50, 60, 2):
        seen = {"index": 0, "step": step, "geese": [body, [63, 64], [73], []], "food": [24, 0]}
        assert agent(seen, {"rows": 7, "columns": 11, "actTimeout": 60}) != "NORTH"
