"""HandyRL as a peer, from a checkout of your own: its speed, and its games in our trainer."""

import json
import os
import random
import signal
import subprocess
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml

from research_lib import selfplay

# The games, and the changes to HandyRL's config.yaml that each is tried with.
GAMES: dict[str, dict[str, Any]] = {
    "TicTacToe": {"epochs": 100},
    "ParallelTicTacToe": {"epochs": 100},
    "Geister": {"epochs": 2, "update_episodes": 12, "batch_size": 16},
    "HungryGeese": {"epochs": 6, "update_episodes": 40, "batch_size": 4},
}
MATCHES = {"TicTacToe": 400, "ParallelTicTacToe": 400, "Geister": 10, "HungryGeese": 60}


def settings(checkout: Path, game: str, **changes: Any) -> dict[str, Any]:
    document = yaml.safe_load((checkout / "config.yaml").read_bytes())
    document["env_args"]["env"] = game
    document["train_args"] |= changes
    return document


def speed(checkout: Path, folder: Path, seconds: float) -> dict[str, float]:
    """HandyRL never stops by the clock, so it runs in a process group that we end."""
    folder.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, __file__, str(checkout), str(seconds)]
    with subprocess.Popen(
        command, cwd=folder, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        assert process.stdout is not None
        try:
            for line in process.stdout:
                if "measured " in line:
                    return json.loads(line.partition("measured ")[2])
        finally:
            os.killpg(process.pid, signal.SIGKILL)
    raise RuntimeError("HandyRL ended before it was measured")


def _train_and_count(checkout: Path, seconds: float) -> None:
    """Its shipped settings, less evaluation. At epoch 0 it would play without its net."""
    sys.path.append(str(checkout))
    from handyrl import train
    from handyrl.environment import make_env

    changes = {"turn_based_training": False, "minimum_episodes": 40, "restart_epoch": 1}
    args = settings(checkout, "HungryGeese", **changes)
    Path("models").mkdir(exist_ok=True)
    torch.save(make_env(args["env_args"]).net().state_dict(), "models/1.pth")
    learner = train.Learner(args)
    learner.eval_rate = 0

    def counts() -> Any:
        steps = sum(episode["steps"] for episode in list(learner.trainer.episodes))
        return np.array([time.perf_counter(), steps, learner.trainer.steps])

    def measure() -> None:
        while len(learner.trainer.episodes) < changes["minimum_episodes"]:
            time.sleep(0.1)
        time.sleep(3)  # its batchers start
        before = counts()
        time.sleep(seconds)
        elapsed, steps, updates = counts() - before
        result = {"seconds": elapsed, "steps_per_second": steps / elapsed, "updates": int(updates)}
        rows = updates * args["train_args"]["batch_size"] * args["train_args"]["forward_steps"]
        print("measured", json.dumps(result | {"samples_per_second": rows / elapsed}), flush=True)

    threading.Thread(target=measure, daemon=True).start()
    learner.run()


def trials(checkout: Path, folder: Path) -> Iterator[dict[str, Any]]:
    """Each game trains unchanged. Then HandyRL's own code loads the model and plays it."""
    sys.path.append(str(checkout))
    folder.mkdir(parents=True, exist_ok=True)
    for game, changes in GAMES.items():
        path = folder / f"{game}.yaml"
        path.write_text(yaml.safe_dump(settings(checkout, game, eval_rate=0, **changes)))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* has no effect")
            config = selfplay.read_config(path)
        run = selfplay.train(config, folder / game, threads=1, progress=False)
        assert run is not None
        last, model = run.metrics[-1], run.folder / "models" / f"{run.epoch}.pth"
        record = {"game": game, "changed": changes}
        record |= {key: last[key] for key in ("games", "steps", "updates", "seconds")}
        yield record | {"against_random_in_handyrl": _play_in_handyrl(game, model)._asdict()}
    yield _built_in_geese(folder / "built-in")


def _play_in_handyrl(game: str, model: Path) -> selfplay.Score:
    from handyrl.agent import Agent, RandomAgent
    from handyrl.environment import make_env
    from handyrl.evaluation import exec_match, load_model

    random.seed(0)
    env, scores = make_env({"env": game}), []
    agent, players = Agent(load_model(str(model), env.net())), env.players()
    for number in range(MATCHES[game]):
        seat = players[number % len(players)]
        outcome = exec_match(env, {p: agent if p == seat else RandomAgent() for p in players})
        scores.append((outcome["result"][seat] + 1) / 2)
    return selfplay.Score.of(scores)


def _built_in_geese(folder: Path) -> dict[str, Any]:
    """Our fast copy of its Hungry Geese: one file must give the same outputs in both programs."""
    from handyrl.environment import make_env
    from handyrl.evaluation import load_model

    from research_lib.selfplay.games.geese import view

    config = selfplay.Config("hungry_geese_handyrl", games_per_epoch=16, eval_games=0)
    run = selfplay.train(config, folder, epochs=2, threads=1, progress=False)
    assert run is not None
    env, ours, gaps = make_env({"env": "HungryGeese"}), run.net(), []
    theirs = load_model(str(folder / "models/2.pth"), env.net())
    while len(gaps) < 300:
        env.reset()
        last_geese = None
        while not env.terminal():
            board = env.obs_list[-1][0]["observation"]
            position = view.position(board["geese"], board["food"], board["step"], last_geese)
            for player in env.turns():
                seen = torch.from_numpy(view.handyrl_view([player], *position)[0] / view.ONE)
                got, wanted = ours(seen.float()), theirs.inference(env.observation(player), None)
                gaps.append(max(abs(got[k].detach().numpy()[0] - wanted[k]).max() for k in wanted))
            last_geese = [list(goose) for goose in board["geese"]]
            env.step({player: env.rule_based_action(player) for player in env.turns()})
    gap = float(np.max(gaps))
    return {"game": config.game, "positions": len(gaps), "largest_gap": gap, "met": gap < 1e-3}


if __name__ == "__main__":
    _train_and_count(Path(sys.argv[1]), float(sys.argv[2]))
