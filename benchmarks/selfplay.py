"""Self-play against its goals. All parts take about 35 minutes on two cores.

    python benchmarks/selfplay.py --handyrl CHECKOUT --out data/benchmarks/selfplay.json

`speed` and `handyrl` need a checkout of DeNA's HandyRL. `geese` trains the net that `kaggle`
scores with no search; without it that uses data/selfplay/geese.pth. strength.py has the rest.
In the file, each part replaces its own records and leaves the others.
"""

import argparse
import itertools
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import report
import selfplay_handyrl
import selfplay_kaggle
import torch
from report import Record
from scipy import stats
from threadpoolctl import threadpool_limits

from research_lib import selfplay

RECORDED_NET = Path(__file__).resolve().parent.parent / "data/selfplay/geese.pth"
SPEED_GOALS = {"hungry_geese": 100, "hungry_geese_handyrl": 2}
SCORE_GOALS = {"greedy": 0.95, "careful": 0.7}
TARGETS = {"PPO": "TD", "MC": "MC", "TD": "TD", "VTRACE": "VTRACE", "UPGO": "TD"}
LINES = [{0, 1, 2}, {3, 4, 5}, {6, 7, 8}, {0, 3, 6}, {1, 4, 7}, {2, 5, 8}, {0, 4, 8}, {2, 4, 6}]


def timed_run(folder: Path, seconds: float, ranks: int, *words: str) -> selfplay.Run:
    """A fresh run, through the command that a user would type."""
    shutil.rmtree(folder, ignore_errors=True)
    programs = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    command = ["mpiexec", "-n", str(ranks)] if ranks > 1 else []
    command += ["research-lib", "train", *words, "--device", "cpu"]
    command += ["--out", str(folder), "--time-limit", str(seconds)]
    subprocess.run(command, check=True, env=os.environ | {"PATH": programs})
    return selfplay.Run(folder)


def one_thread() -> None:
    torch.set_num_threads(1)
    threadpool_limits(1)


def two_at_a_time(work: Callable[..., Record], jobs: Sequence[tuple[Any, ...]]) -> Iterator[Record]:
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(2, spawn, one_thread) as executor:
        yield from executor.map(work, *zip(*jobs, strict=True))


def speed(options: argparse.Namespace) -> Iterator[Record]:
    """Steps a second while learning, in plain self-play, which is all that HandyRL has."""
    peer = selfplay_handyrl.speed(options.handyrl, options.work / "peer", 60)
    yield {"trainer": "HandyRL", **peer}
    config = options.work / "speed.yaml"
    config.write_text("preset: plain\neval_games: 0\n")
    # On a new checkout the game compiles, which can take longer than a timed run.
    timed_run(options.work / "speed", 1, 1, str(config), "--game", "hungry_geese")
    for (game, goal), ranks in itertools.product(SPEED_GOALS.items(), (1, 2)):
        seconds = 10 if game == "hungry_geese" else 25
        run = timed_run(options.work / "speed", seconds, ranks, str(config), "--game", game)
        # The first epoch loads the compiled game, so it counts only if it is the only one.
        *earlier, last = run.metrics
        first = earlier[0] if earlier else dict.fromkeys(last, 0)
        made = {key: last[key] - first[key] for key in ("seconds", "steps", "samples", "updates")}
        ratio = made["steps"] / made["seconds"] / peer["steps_per_second"]
        yield {
            **{"trainer": "ours", "game": game, "ranks": ranks},
            **{"seconds": made["seconds"], "updates": made["updates"]},
            **{f"{key}_per_second": made[key] / made["seconds"] for key in ("steps", "samples")},
            **{"ratio": ratio, "goal": goal, "met": ratio >= goal},
        }


def geese(options: argparse.Namespace) -> Iterator[Record]:
    """Ten minutes with the default settings, a learner on one core and an actor on the other."""
    rows = timed_run(options.work / "geese", 600, 2, "--game", "hungry_geese").metrics
    yield {
        **{key: rows[-1][key] for key in ("epoch", "seconds", "games", "steps", "samples")},
        "curve": [
            {key: row[key] for key in ("epoch", "seconds", "evaluation")}
            for row in rows
            if "evaluation" in row
        ],
    }


def trained_net(options: argparse.Namespace) -> Path:
    fresh = options.work / "geese/models/latest.pth"
    return fresh if fresh.exists() else RECORDED_NET


def kaggle(options: argparse.Namespace) -> Iterator[Record]:
    folder = options.work / "kaggle" / str(trained_net(options).stat().st_mtime_ns)
    folder.mkdir(parents=True, exist_ok=True)
    if not (submission := folder / "submission.py").exists():
        selfplay.export(trained_net(options), submission, simulations=0)
    jobs = [(submission, "greedy", 300), (submission, "careful", 120)]
    jobs += [(submission, str(bot), 40) for bot in options.bots]
    for record in two_at_a_time(selfplay_kaggle.score, jobs):
        goal = SCORE_GOALS.get(record["opponent"])
        yield record | ({"goal": goal, "met": record["mean"] >= goal} if goal else {})


@cache
def minimax(mover: frozenset[int], other: frozenset[int]) -> int:
    if any(line <= other for line in LINES):
        return -1
    return max((-minimax(other, mover | {c}) for c in set(range(9)) - mover - other), default=0)


@torch.no_grad()
def every_game(net: torch.nn.Module, perfect: bool) -> dict[str, int]:
    """The net's best move against each choice that a perfect player, or any player, has."""

    def results(ours: frozenset[int], theirs: frozenset[int], our_turn: bool) -> list[bool]:
        empty = sorted(set(range(9)) - ours - theirs)
        lost = any(line <= theirs for line in LINES)
        if lost or not empty or any(line <= ours for line in LINES):
            return [lost]
        if our_turn:
            planes = [[cell in marks for cell in range(9)] for marks in (empty, ours, theirs)]
            policy = net(torch.tensor(planes).float().view(1, 3, 3, 3), None)["policy"][0]
            return results(ours | {empty[policy[empty].argmax()]}, theirs, False)
        if perfect:
            empty = [c for c in empty if -minimax(ours, theirs | {c}) == minimax(theirs, ours)]
        return [lost for cell in empty for lost in results(ours, theirs | {cell}, True)]

    games = [lost for first in (True, False) for lost in results(frozenset(), frozenset(), first)]
    return {"games": len(games), "lost": sum(games)}


def _tictactoe(folder: Path, seed: int) -> Record:
    run = timed_run(folder, 120, 1, "--game", "tictactoe", "--seed", str(seed), "--threads", "1")
    seconds = {row["epoch"]: row["seconds"] for row in run.metrics}
    since = None
    for epoch in reversed(run.epochs):
        if every_game(run.net(epoch), perfect=True)["lost"]:
            break
        since = seconds[epoch]
    return {
        **{"seed": seed, "seconds": seconds[run.epoch], "unbeaten_since_second": since},
        "against_perfect_play": every_game(run.net(), perfect=True),
        "against_any_play": every_game(run.net(), perfect=False),
        "met": since is not None,
    }


def tictactoe(options: argparse.Namespace) -> Iterator[Record]:
    """Two seeds, two minutes on one core each."""
    return two_at_a_time(_tictactoe, [(options.work / f"tictactoe-{k}", k) for k in (0, 1)])


def _contender(config: selfplay.Config, folder: Path, steps: int, unseen: list[str]) -> Record:
    config = config.changed({"eval_games": 0})
    run = selfplay.train(config, folder, steps=steps, device="cpu", progress=False)
    assert run is not None
    return {
        **{key: run.metrics[-1][key] for key in ("steps", "samples", "seconds")},
        **{name: score.mean for name, score in selfplay.evaluate(run, unseen, games=600).items()},
    }


def compare(
    configs: dict[str, selfplay.Config], folder: Path, seeds: int, steps: int, unseen: list[str]
) -> Iterator[Record]:
    """Means over the seeds, each with the half-width of its 95% interval (Student's t)."""
    jobs = [
        (config.changed({"seed": seed}), folder / f"{name}-{seed}", steps, unseen)
        for name, config in configs.items()
        for seed in range(1, seeds + 1)
    ]
    results = list(two_at_a_time(_contender, jobs))
    for number, name in enumerate(configs):
        runs = results[number * seeds : (number + 1) * seeds]
        record: Record = {"setting": name}
        for key in runs[0]:
            values = [run[key] for run in runs]
            margin = float(stats.sem(values) * stats.t.ppf(0.975, seeds - 1))
            record[key] = {"mean": float(np.mean(values)), "margin": margin, "by_seed": values}
        yield record


def targets(options: argparse.Namespace) -> Iterator[Record]:
    """How far each policy target gets in the same few steps."""
    configs = {
        policy: selfplay.Config(policy_target=policy, value_target=value)
        for policy, value in TARGETS.items()
    }
    return compare(configs, options.work / "targets", 3, 900_000, ["careful"])


def handyrl(options: argparse.Namespace) -> Iterator[Record]:
    return selfplay_handyrl.trials(options.handyrl, options.work / "handyrl")


PARTS = {p.__name__: p for p in (speed, geese, kaggle, tictactoe, targets, handyrl)}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--handyrl", type=lambda path: Path(path).resolve(), help="a checkout of HandyRL")
    add("--bots", nargs="+", default=[], help="Kaggle agents' files, as further opponents")
    add("--work", type=Path, help="keeps the runs, so that untimed parts resume")
    options = report.parse(parser, PARTS, has_device=False)
    lacking = set() if options.handyrl else {"speed", "handyrl"}
    if lacking & set(options.parts):
        parser.error("speed and handyrl need --handyrl")
    if options.handyrl and not (options.handyrl / "handyrl/train.py").exists():
        parser.error(f"{options.handyrl} is not a checkout of HandyRL")
    options.parts = options.parts or [part for part in PARTS if part not in lacking]
    return options


def main() -> int:
    options, about = parse(), {"cores": report.cores(), "torch": torch.__version__}
    with tempfile.TemporaryDirectory() as scratch:
        options.work = (options.work or Path(scratch)).resolve()
        options.work.mkdir(parents=True, exist_ok=True)
        return report.run(PARTS, options, about, keep_other_parts=True)


if __name__ == "__main__":
    sys.exit(main())
