"""Damaged configs, replays and runs end in a result or a ValueError."""

import gzip
import json
import shutil
from pathlib import Path

import pytest
import yaml

from research_lib import selfplay
from research_lib.selfplay.games.geese import episodes
from research_lib.tests.fuzzing import damaged_bytes, damaged_json, damaged_members, survives

from .test_config import EVERY_KEY

RUN = Path(__file__).parent / "samples/run-version-1"
OWN = "game: tictactoe\npreset: article\nopponents: [a.pth, random]\nwarm_start: b.pth\n"


@pytest.mark.parametrize("text", [OWN, EVERY_KEY], ids=["own", "handyrl"])
def test_configs(tmp_path, text):
    as_json = json.dumps(yaml.safe_load(text))  # which is YAML too
    mutants = damaged_bytes(text.encode(), 100), damaged_json(as_json, 100)
    survives(selfplay.read_config, tmp_path / "config.yaml", *mutants)


@pytest.mark.parametrize(
    "text",
    ["seed: !!int ''", "seed: !!bool x", "seed: !!timestamp x", "warm_start: ~nobody-here/a.pth"],
)
def test_configs_that_random_damage_does_not_reach(tmp_path, text):
    survives(selfplay.read_config, tmp_path / "config.yaml", [OWN.encode(), b"", text.encode()])


def replay(reward=1):
    frame = {"food": [5, 6], "headings": [1] * 4, "rewards": [reward] * 4, "acting": [True] * 4}
    frames = [
        frame | {"step": step, "geese": [[11 * row + step] for row in range(1, 5)]}
        for step in range(3)
    ]
    return json.dumps(episodes.document(frames, list("abcd"))).encode()


def test_a_reward_past_the_largest_float(tmp_path):
    survives(episodes.read, tmp_path / "game.json", [replay(), replay(reward=10**400)])


def test_replays(tmp_path):
    content = replay()
    mutants = damaged_bytes(content, 200), damaged_json(content, 500)
    survives(episodes.read, tmp_path / "game.json", *mutants)
    zipped = gzip.compress(content, mtime=0)
    survives(episodes.read, tmp_path / "game.json.gz", [zipped], damaged_bytes(zipped, 50))


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("run.json", damaged_json),
        ("metrics.jsonl", damaged_bytes),
        ("checkpoint.pt", damaged_members),
        ("models/2.pth", damaged_members),
    ],
)
def test_runs(tmp_path, name, damage):
    def read(path):
        run = selfplay.Run(folder)
        if name == "checkpoint.pt":
            return run.epoch, run.pool, run.weights()
        return run.weights(2) if name.endswith(".pth") else (repr(run), run.metrics)

    folder = shutil.copytree(RUN, tmp_path / "run")
    content = (RUN / name).read_bytes()
    survives(read, folder / name, damaged_bytes(content, 50), damage(content, 60))
