"""The run's folder: resuming, pausing, warm starts, and never losing anything."""

import gc
import json
import os
import pickle
import random
import shutil
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import torch

from research_lib import pause, selfplay
from research_lib.selfplay.nets import weights
from research_lib.selfplay.runs import files as run_files
from research_lib.trace import now

from . import games
from .helpers import quick, same_weights, train, without_times

SAMPLES = Path(__file__).parent / "samples"
POOLED = {"snapshot_every": 2, "pool_size": 2, "choice": "hard", "eval_games": 4, "eval_every": 3}


@pytest.fixture(scope="module")
def straight(tmp_path_factory):
    return train(quick(**POOLED), tmp_path_factory.mktemp("straight"), epochs=7, threads=1)


def assert_same_run(run, other):
    assert same_weights(run.weights(), other.weights())
    assert without_times(run) == without_times(other)


def test_a_run_in_pieces_is_the_same_run(straight, tmp_path):
    assert train(quick(**POOLED), tmp_path, steps=500).stop_reason == "steps"
    assert train(None, tmp_path, samples=900).stop_reason == "samples"
    assert_same_run(train(None, tmp_path, epochs=7), straight)
    other_seed = train(quick(**POOLED, seed=1), tmp_path / "other", epochs=7)
    assert not same_weights(other_seed.weights(), straight.weights())


def test_a_users_random_game_and_net_repeat_and_leave_global_generators_alone(tmp_path):
    def net():
        made = games.NestedNet(4, 3)
        made.body.append(torch.nn.Dropout(0.2))
        return made

    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()  # noqa: NPY002

    before = states()
    whole = train(quick(games.Doors), tmp_path / "a", net=net, epochs=3)
    assert states() == before
    random.random(), torch.rand(1)
    train(quick(games.Doors), tmp_path / "b", net=net, epochs=1)
    assert_same_run(train(quick(games.Doors), tmp_path / "b", net=net, epochs=3), whole)


def test_a_pause_stops_the_learner_and_changes_nothing(straight, tmp_path, monkeypatch):
    monkeypatch.setenv("RESEARCH_LIB_PAUSE_DIR", str(tmp_path))
    rows, seen_while_held, times = [], [], []

    def foreground():
        with pause.hold("second"):
            times.append(now())
            seen_while_held.append(len(rows))
            time.sleep(0.1)  # room for a learner that had not stopped to show it
            seen_while_held.append(len(rows))
            times.append(now())

    def on_epoch(row):
        rows.append(row)
        if len(rows) == 2:
            holder.start()
            while not any(job.state == "waiting" for job in pause.status("second")):
                assert holder.is_alive()
                time.sleep(0.005)

    holder = threading.Thread(target=foreground)
    gates = ["first", "second", "third"]
    run = train(quick(**POOLED), tmp_path / "run", epochs=7, gate=gates, on_epoch=on_epoch)
    holder.join()
    assert seen_while_held == [2, 2]
    assert any(s.phase == "paused" and s.start <= times[0] < times[1] <= s.end for s in run.trace)
    assert_same_run(run, straight)


class Interrupter:
    """A gate that is Ctrl-C at its nth check."""

    def __init__(self, checks):
        self.checks = checks

    def wait(self):
        self.checks -= 1
        if self.checks == 0:
            raise KeyboardInterrupt
        return 0.0


@pytest.mark.parametrize("checks", [5, 27, 41, 60])
def test_ctrl_c_keeps_every_whole_epoch(straight, tmp_path, checks):
    rows = []
    run = train(quick(**POOLED), tmp_path, gate=Interrupter(checks), on_epoch=rows.append)
    assert (run.stop_reason, run.epoch, run.metrics) == ("interrupted", len(rows), rows)
    assert_same_run(train(None, tmp_path, epochs=7), straight)


@pytest.mark.parametrize("instead", [SystemError, None])
def test_ctrl_c_that_a_library_turns_into_an_error_or_swallows(straight, tmp_path, instead):
    def library(row):
        try:
            if row["epoch"] == 2:
                signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            if instead:
                raise instead from None

    run = train(quick(**POOLED), tmp_path, epochs=7, on_epoch=library)
    assert (run.stop_reason, run.epoch) == ("interrupted", 2)
    assert_same_run(train(None, tmp_path, epochs=7), straight)


@pytest.mark.parametrize("step", ["read_checkpoint", "finish_save", "save"])
def test_a_second_ctrl_c_does_not_stop_the_save(straight, tmp_path, monkeypatch, capsys, step):
    def pressed_again(*arguments, real=getattr(run_files, step)):  # noqa: B008
        signal.raise_signal(signal.SIGINT)
        return real(*arguments)

    def press(row):
        if row["epoch"] == 3:  # which is not saved by itself
            patch.setattr(run_files, step, pressed_again)
            signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch:
        run = train(quick(**POOLED), tmp_path, epochs=7, on_epoch=press)
    assert (run.stop_reason, run.epoch) == ("interrupted", 3)
    assert capsys.readouterr().err == "interrupted: saved up to epoch 3\n"
    assert_same_run(train(None, tmp_path, epochs=7), straight)


@pytest.mark.parametrize("depth", [500, 5_000, 200_000])
def test_deeply_nested_json_is_damage(tmp_path, depth):
    folder = shutil.copytree(SAMPLES / "run-version-1", tmp_path / "run")
    run, nest = selfplay.Run(folder), "[" * depth + "]" * depth
    (folder / "metrics.jsonl").write_text(nest + "\n")
    with pytest.raises(ValueError, match=r"metrics\.jsonl: is damaged"):
        _ = run.metrics
    for text in nest, f'{{"version": {nest}}}', f'{{"version": 1, "config": {{"seed": {nest}}}}}':
        (folder / "run.json").write_text(text)
        with pytest.raises(ValueError, match=r"is damaged|format version|seed must be"):
            selfplay.Run(folder)


def test_gradients_that_were_left_off_change_nothing(straight, tmp_path):
    with torch.no_grad():
        run = train(quick(**POOLED), tmp_path, epochs=7)
        assert not torch.is_grad_enabled()
    assert_same_run(run, straight)


class Killed(BaseException):
    pass


@pytest.mark.parametrize("writes", range(8))
def test_death_before_any_write_is_survived(straight, tmp_path, monkeypatch, writes):
    left = iter(range(writes))

    def mortal_save(content, path, save=weights.save):
        if next(left, None) is None:
            raise Killed
        save(content, path)

    with monkeypatch.context() as patch:
        patch.setattr(weights, "save", mortal_save)
        with pytest.raises(Killed):
            train(quick(**POOLED), tmp_path, epochs=7)
    run = train(quick(**POOLED), tmp_path, epochs=7)
    assert_same_run(run, straight)
    assert run.epochs == straight.epochs


def test_a_torn_line_of_metrics_is_completed(straight, tmp_path):
    train(quick(**POOLED), tmp_path, epochs=4)
    os.truncate(tmp_path / "metrics.jsonl", (tmp_path / "metrics.jsonl").stat().st_size - 9)
    assert len(selfplay.Run(tmp_path).metrics) == 3
    assert_same_run(train(None, tmp_path, epochs=7), straight)


def test_after_sigkill_it_resumes_and_overwrites_nothing(tmp_path):
    config, folder = quick(**POOLED), tmp_path / "killed"
    code = (
        "from research_lib.selfplay import Config, train\n"
        f"train({config!r}, {str(folder)!r}, threads=1, device='cpu', progress=False)"
    )
    with subprocess.Popen([sys.executable, "-c", code]) as process:
        try:
            while not (folder / "models/6.pth").exists():
                assert process.poll() is None
                time.sleep(0.01)
            with pytest.raises(ValueError, match="another process is training"):
                train(None, folder, epochs=1)
        finally:
            process.send_signal(signal.SIGKILL)
    (folder / "models/.0123456789abcdef.tmp").touch()
    before = {p: (p.stat().st_ino, p.read_bytes()) for p in folder.glob("models/[0-9]*.pth")}
    metrics, end = (folder / "metrics.jsonl").read_bytes(), selfplay.Run(folder).epoch + 3
    assert_same_run(train(None, folder, epochs=end), train(config, tmp_path / "whole", epochs=end))
    assert before == {p: (p.stat().st_ino, p.read_bytes()) for p in before}
    assert (folder / "metrics.jsonl").read_bytes().startswith(metrics)
    assert not list(folder.rglob("*.tmp"))


@pytest.mark.slow
def test_memory_stays_flat(tmp_path, monkeypatch):
    monkeypatch.setattr("research_lib.selfplay.common.clock._MOST_SPANS", 20)
    marks = []

    def measure(row):
        if row["epoch"] in (16, 40):
            gc.collect()
            tensors = sum(type(thing) is torch.Tensor for thing in gc.get_objects())
            marks.append((tracemalloc.get_traced_memory()[0], tensors))

    train(quick(snapshot_every=2, pool_size=2), tmp_path, epochs=10)
    tracemalloc.start()
    try:
        train(None, tmp_path, epochs=40, on_epoch=measure)
    finally:
        tracemalloc.stop()
    assert marks[1][0] - marks[0][0] < 150_000  # keeping each epoch's samples would add 400 kB
    assert marks[1][1] == marks[0][1]


def test_a_time_limit_still_makes_progress(tmp_path):
    run = train(quick(), tmp_path, time_limit=0)
    assert (run.stop_reason, run.epoch, run.metrics[0]["updates"]) == ("time_limit", 1, 1)
    assert run.trace.phases == ["playing", "learning", "saving"]


def test_the_learning_rate_is_a_setting(tmp_path):
    run = train(quick(learning_rate=0.02, halve_rate_after=100), tmp_path / "a", epochs=2)
    first, second = run.metrics
    assert first["learning_rate"] == 0.02
    assert second["learning_rate"] == pytest.approx(0.02 / (1 + first["samples"] / 100))
    frozen = train(quick(learning_rate=0, save_every=1), tmp_path / "b", epochs=2)
    assert same_weights(frozen.weights(1), frozen.weights(2))


def test_other_settings_or_models_in_the_way_are_refused(tmp_path):
    train(quick(), tmp_path / "a", epochs=1)
    with pytest.raises(ValueError, match="seed is 0, not 1"):
        train(quick(seed=1), tmp_path / "a", epochs=2)
    with pytest.raises(ValueError, match="another net"):
        train(quick(), tmp_path / "a", net=games.Net(27, 9), epochs=2)
    assert train(quick(eval_games=2), tmp_path / "a", epochs=2).config.eval_games == 2
    shutil.copytree(tmp_path / "a/models", tmp_path / "b/models")
    with pytest.raises(ValueError, match=r"2\.pth: a new run would overwrite"):
        train(quick(first_epoch=1), tmp_path / "b", epochs=2)


def test_a_run_keeps_its_own_copy_of_pretrained_opponents(straight, tmp_path):
    paths = [tmp_path / name / "best.pth" for name in ("old", "new")]
    for path in paths:
        path.parent.mkdir()
        torch.save(straight.weights(), path)
    train(quick(opponents=paths, eval_opponents=paths[:1]), tmp_path / "run", epochs=1)
    for path in paths:
        path.unlink()
    run = train(None, tmp_path / "run", epochs=2)
    assert list(run.metrics[1]["win_rates"]) == ["old/best.pth", "new/best.pth"]
    assert list(selfplay.evaluate(run, games=2)) == ["best.pth"]


def test_a_warm_start_reports_all_that_did_not_fit(straight, tmp_path):
    state = straight.weights() | {"extra": torch.zeros(1), "heads.bias": torch.zeros(4)}
    del state["layers.1.bias"]
    torch.save(state, tmp_path / "1.pth")
    with pytest.warns(UserWarning, match=r"layers\.1\.bias.*extra.*heads\.bias"):
        run = train(quick(warm_start=tmp_path / "1.pth", first_epoch=1), tmp_path / "run", epochs=1)
    assert run.warm_start == {
        "missing": ["layers.1.bias"],
        "unexpected": ["extra"],
        "of another shape": ["heads.bias ([4], not [10])"],
    }
    assert torch.equal(run.weights()["layers.0.weight"], state["layers.0.weight"])
    assert train(None, tmp_path / "run", epochs=2).epochs == [2]


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda folder: {"other": torch.zeros(2)}, "no parameter fits"),
        (lambda folder: {"heads.bias": torch.full([10], torch.nan)}, "NaN"),
        (lambda folder: [1, 2], "not a state dict"),
        (lambda folder: games.Net(1, 1), "Code is never loaded"),
        (lambda folder: {"heads.bias": Payload(folder / "ran")}, "Code is never loaded"),
    ],
)
def test_a_bad_warm_start_leaves_nothing_behind(tmp_path, content, cause):
    torch.save(content(tmp_path), tmp_path / "1.pth")
    with pytest.raises(ValueError, match=cause):
        train(quick(warm_start=tmp_path / "1.pth"), tmp_path / "run", epochs=1)
    assert [path.name for path in tmp_path.iterdir()] == ["1.pth"]


def test_weights_past_the_size_limit_are_not_read(straight, monkeypatch):
    monkeypatch.setattr(weights, "MAX_BYTES", 1000)
    with pytest.raises(ValueError, match="size limit"):
        straight.weights(2)


@pytest.mark.parametrize(
    ("settings", "options", "cause"),
    [
        ({"opponents": ["nobody"]}, {}, "unknown opponent"),
        ({"eval_opponents": ["none.pth"]}, {}, "cannot be read"),
        ({"game": games.Nim}, {"net": games.Net(10, 2)}, r"policy has the shape \[2, 2\]"),
        ({"game": games.Nim}, {"net": games.Net(11, 3)}, r"cannot take .*\[2, 10\]"),
        ({}, {"net": "mlp"}, "net must be"),
        ({}, {"device": "cuda:99"}, "cannot be used"),
        ({}, {"time_limit": -1}, "time_limit must be"),
        ({}, {"gate": 3}, "gate must be"),
    ],
)
def test_a_run_that_cannot_start_makes_no_folder(tmp_path, settings, options, cause):
    with pytest.raises(ValueError, match=cause):
        train(quick(**settings), tmp_path / "run", epochs=1, **options)
    assert not (tmp_path / "run").exists()


def test_a_run_of_format_version_1_resumes(tmp_path):
    folder = shutil.copytree(SAMPLES / "run-version-1", tmp_path / "run")
    with pytest.raises(ValueError, match="Run\\(folder, game=\\)"):
        selfplay.Run(folder).net()
    old = selfplay.Run(folder, game=games.Nim)
    assert (old.epoch, old.pool, len(old.metrics)) == (2, [2], 2)
    assert list(train(old.config, folder, epochs=3).metrics[2]["win_rates"]) == ["epoch 2"]
    about = json.loads((folder / "run.json").read_text())
    (folder / "run.json").write_text(json.dumps(about | {"version": run_files.VERSION + 1}))
    with pytest.raises(ValueError, match="upgrade"):
        selfplay.Run(folder)


@pytest.mark.parametrize(
    ("module", "name"),
    [("config", "Config"), ("evaluation", "Payoff"), ("replay", "Replay"), ("scores", "Score")],
)
def test_older_pickles_find_their_classes(module, name):
    assert pickle.loads(f"cresearch_lib.selfplay.{module}\n{name}\n.".encode()) is getattr(
        selfplay, name
    )


def test_an_older_pickle_of_a_run_still_makes_its_net(straight):
    old = pickle.loads(b"cresearch_lib.selfplay.run\nRun\n)\x81.")
    old.__setstate__({"folder": straight.folder, "config": straight.config, "_net": None})
    assert same_weights(old.net().state_dict(), straight.weights())


def test_older_pickles_find_what_a_run_and_a_whole_net_hold():
    def found(module, name):
        return pickle.loads(f"cresearch_lib.selfplay.{module}\n{name}\n.".encode())

    net = selfplay.make_game("hungry_geese_handyrl").net()
    assert found("nets", "TorusNet") is type(net)
    assert found("nets", "_TorusLayer") is type(net.conv0)
    assert found("nets", "Perceptron") is type(selfplay.make_game("tictactoe").net())
    assert isinstance(found("agents", "Stable"), type)


def test_tensorboard_gets_the_metrics_also_after_a_resume(need_module, tmp_path):
    reader = need_module("tensorboard.backend.event_processing.event_accumulator")
    for epochs in 2, 4:
        run = train(quick(eval_every=2, eval_games=4), tmp_path, epochs=epochs)
    events = reader.EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    wanted = [(row["epoch"], row["samples"]) for row in run.metrics]
    assert [(one.step, one.value) for one in events.Scalars("samples")] == wanted
    assert [one.step for one in events.Scalars("evaluation/perfect")] == [2, 4]
