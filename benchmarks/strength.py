"""How strong self-play's agents get with the defaults. All parts take about 90 minutes.

    python benchmarks/strength.py --bots AGENT.py --out data/benchmarks/strength.json

Each run has one core, and two go side by side. With `--work`, finished runs and games are kept,
so a call that was cut short carries on. In the file, each part replaces its own records.
"""

import argparse
import json
import pickle
import random
import runpy
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import report
import selfplay_kaggle
import torch
from report import Record
from scipy import stats
from selfplay import RECORDED_NET, two_at_a_time

from research_lib import selfplay

SEEDS = (1, 2, 3)
KUHN, LEDUC = "openspiel:kuhn_poker", "openspiel:leduc_poker"
SECONDS = {LEDUC: 600, "hungry_geese": 600, "connectx": 300, KUHN: 120}
GAMES_OF = {"poker": [LEDUC, KUHN], "connectx": ["connectx"], "geese": ["hungry_geese"]}
EXPLOITABILITY_GOALS = {KUHN: 0.03, LEDUC: 0.5}
METHODS: dict[str, tuple[str, dict[str, Any]]] = {
    "plain": ("plain", {}),
    "article": ("article", {}),
    "prioritised": ("article", {"choice": "hard"}),
    "league": ("league", {}),
}
# Samples, seconds, and epochs between snapshots: the article's 300 are longer than some runs.
BUDGETS = {"hungry_geese": (3e6, 60, 4), LEDUC: (2e6, 60, 40), KUHN: (1.5e6, 40, 40)}
RANDOM_MOVES = {"random play": 1.0, "good play": 0.3}
POSITIONS = 200


def folder_of(work: Path, game: str, seed: int) -> Path:
    return work / f"{game.rpartition(':')[2]}-{seed}"


def _train(work: Path, game: str, seed: int) -> Record:
    folder = folder_of(work, game, seed)
    if not (folder / "done").exists():
        shutil.rmtree(folder, ignore_errors=True)
        options = {"time_limit": SECONDS[game], "device": "cpu", "progress": False}
        selfplay.train(selfplay.Config(game, seed=seed), folder, **options)
        if not game.startswith("openspiel:"):
            selfplay.export(folder, folder / "submission.py")
        (folder / "done").touch()
    return about_run(folder)


def about_run(folder: Path) -> Record:
    run = selfplay.Run(folder)
    return {"seed": run.config.seed} | {k: run.metrics[-1][k] for k in ("seconds", "samples")}


def exploitability(policy: Any) -> float:
    from open_spiel.python.algorithms import exploitability

    return float(exploitability.exploitability(policy.game, policy))


def poker(options: argparse.Namespace) -> Iterator[Record]:
    for game, goal in EXPLOITABILITY_GOALS.items():
        for folder in (folder_of(options.work, game, seed) for seed in SEEDS):
            policies = {k: selfplay.openspiel_policy(folder, k) for k in ("mixture", "latest")}
            found = {name: exploitability(policy) for name, policy in policies.items()}
            met = found["mixture"] <= goal
            yield {"game": game, **about_run(folder), **found, "goal": goal, "met": met}


def solved_positions(random_share: float) -> list[tuple[dict[str, Any], list[int], int]]:
    """Won or drawn positions, the moves that keep their value, and the number of legal moves.

    They come from games in which this share of the moves is random, and the rest perfect.
    """
    import bitbully

    solver, draws, positions = bitbully.BitBully(), np.random.default_rng(2026), []
    game = selfplay.make_game("connectx")
    while len(positions) < POSITIONS:
        ours, theirs = game.start(np.ones((1, 2), bool), draws), bitbully.Board()
        while ours.acting.any():
            scores = solver.score_all_moves(theirs)
            best = max(scores.values())
            if best >= 0 and draws.random() < 0.5:
                keeping = [move for move in scores if np.sign(scores[move]) == np.sign(best)]
                seen = game.kaggle_observation(ours, int(ours.acting.argmax()))
                positions.append((seen, keeping, len(scores)))
            at_random = draws.random() < random_share
            move = int(draws.choice([m for m in scores if at_random or scores[m] == best]))
            theirs.play(move)
            ours.step(np.full((1, 2), move))
    return positions[:POSITIONS]


def _connectx(folder: Path, positions: dict[str, list[Any]]) -> Record:
    from kaggle_environments import make

    if (kept := folder / "record.json").exists():
        return json.loads(kept.read_text())
    record, path, scores, seconds = about_run(folder), str(folder / "submission.py"), [], []
    for number in range(40):
        random.seed(number)
        seat, env = number % 2, make("connectx")
        reward = env.run([path, "negamax"][:: 1 - 2 * seat])[-1][seat].reward
        scores.append(0 if reward is None else (reward + 1) / 2)
        seconds += [log[seat]["duration"] for log in env.logs if len(log) > seat and log[seat]]
    record["negamax"] = selfplay.Score.of(scores)._asdict()
    record |= {"seconds_per_move": float(np.median(seconds)), "longest_move": max(seconds)}
    alone = selfplay.export(folder, folder / "no-search.py", simulations=0)
    for name, file in ("keeps_value", path), ("net_alone_keeps_value", str(alone)):
        agent = runpy.run_path(file)["agent"]
        record[name] = {
            kind: float(np.mean([agent(seen, env.configuration) in good for seen, good, _ in some]))
            for kind, some in positions.items()
        }
    record["met"] = bool(np.mean(scores) >= 0.95 and min(record["keeps_value"].values()) >= 0.9)
    kept.write_text(json.dumps(record))
    return record


def connectx(options: argparse.Namespace) -> Iterator[Record]:
    if not (kept := options.work / "positions.pickle").exists():
        kept.write_bytes(pickle.dumps({k: solved_positions(x) for k, x in RANDOM_MOVES.items()}))
    positions = pickle.loads(kept.read_bytes())
    by_chance = {
        kind: float(np.mean([len(good) / legal for _, good, legal in some]))
        for kind, some in positions.items()
    }
    jobs = [(folder_of(options.work, "connectx", seed), positions) for seed in SEEDS]
    for record in two_at_a_time(_connectx, jobs):
        yield record | {"random_move_keeps_value": by_chance}


def _geese(folder: Path, opponent: Path, games: int, first_game: int) -> Record:
    record = selfplay_kaggle.score(folder / "submission.py", str(opponent), games, first_game)
    if opponent.stem == "release":
        [alone] = selfplay.evaluate(selfplay.Run(folder), [RECORDED_NET], games=1000).values()
        record |= {"net_alone": alone.mean, "goal": 0.7, "met": record["mean"] >= 0.7}
    return about_run(folder) | record


def geese(options: argparse.Namespace) -> Iterator[Record]:
    """The first release's ten-minute agent is its net, with no search."""
    release = selfplay.export(RECORDED_NET, options.work / "release.py", simulations=0)
    opponents = {release: 40} | dict.fromkeys(options.bots, 20)
    jobs = [
        (folder_of(options.work, "hungry_geese", seed), opponent, games, 1000 * seed)
        for opponent, games in opponents.items()
        for seed in SEEDS
    ]
    return two_at_a_time(_geese, jobs)


def measures(run: selfplay.Run) -> Record:
    found = {key: run.metrics[-1][key] for key in ("samples", "seconds")}
    if run.config.game == "hungry_geese":
        [score] = selfplay.evaluate(run, [RECORDED_NET], games=1000).values()
        return found | {"agent": score.mean}
    from open_spiel.python.algorithms.policy_aggregator import PolicyAggregator

    # Any method could mix its past: here evenly, eight epochs from the later half of the run.
    later = run.epochs[len(run.epochs) // 2 :]
    epochs = [later[k] for k in np.linspace(0, len(later) - 1, 8).round().astype(int)]
    past = [selfplay.openspiel_policy(run, epoch).to_tabular() for epoch in epochs]
    even = PolicyAggregator(past[0].game).aggregate([0, 1], [past] * 2, [[1 / 8] * 8] * 2)
    own = selfplay.openspiel_policy(run)
    return found | {"agent": exploitability(own), "even_mixture": exploitability(even)}


def _contender(work: Path, game: str, method: str, seed: int) -> Record:
    """One run is measured as it passes each of the two budgets."""
    folder = folder_of(work / method, game, seed)
    if (kept := folder / "record.json").exists():
        return json.loads(kept.read_text())
    shutil.rmtree(folder, ignore_errors=True)
    (samples, seconds, every), (preset, changes) = BUDGETS[game], METHODS[method]
    settings = {"snapshot_every": every, "save_every": 20, "eval_games": 0, **changes}
    config = selfplay.Config.preset(preset, game=game, seed=seed, **settings)
    left, record = {"samples": samples, "time_limit": seconds}, {}
    while left:
        run = selfplay.train(config, folder, device="cpu", progress=False, **left)
        record[run.stop_reason] = measures(run)
        del left[run.stop_reason]
        if "time_limit" in left:
            left["time_limit"] = max(seconds - run.metrics[-1]["seconds"], 0)
    kept.write_text(json.dumps(record))
    return record


def pools(options: argparse.Namespace) -> Iterator[Record]:
    """Means over the seeds, each with the half-width of its 95% interval (Student's t)."""
    cases = [(game, method) for game in BUDGETS for method in METHODS]
    results = two_at_a_time(_contender, [(options.work, *c, s) for c in cases for s in SEEDS])
    for game, method in cases:
        runs = [next(results) for _ in SEEDS]
        for budget, name in ("samples", "samples"), ("time_limit", "seconds"):
            record: Record = {"game": game, "method": method, "equal": name}
            for key in runs[0][budget]:
                values = [run[budget][key] for run in runs]
                margin = float(stats.sem(values) * stats.t.ppf(0.975, len(SEEDS) - 1))
                record[key] = {"mean": float(np.mean(values)), "margin": margin, "by_seed": values}
            yield record


PARTS = {part.__name__: part for part in (pools, poker, connectx, geese)}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--bots", nargs="+", type=Path, default=[], help="further geese's files")
    parser.add_argument("--work", type=Path, help="keeps the runs and games")
    options = report.parse(parser, PARTS, has_device=False)
    wanted = {game for part in options.parts or PARTS for game in GAMES_OF.get(part, [])}
    with tempfile.TemporaryDirectory() as scratch:
        options.work = (options.work or Path(scratch)).resolve()
        options.work.mkdir(parents=True, exist_ok=True)
        jobs = [(options.work, game, seed) for game in SECONDS if game in wanted for seed in SEEDS]
        for (_, game, _), record in zip(jobs, two_at_a_time(_train, jobs), strict=True):
            print("trained", game, record, flush=True)
        about = {"cores": report.cores(), "torch": torch.__version__}
        return report.run(PARTS, options, about, keep_other_parts=True)


if __name__ == "__main__":
    sys.exit(main())
