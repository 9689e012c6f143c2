"""Measures the annealer. docs/performance.md explains the method and holds the figures.

python benchmarks/annealing.py [PART ...] [--device D] [--out FILE]
"""

import argparse
import csv
import math
import multiprocessing
import os
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import metadata
from pathlib import Path
from statistics import geometric_mean, median
from time import perf_counter
from typing import Any

import numpy as np
import report
from annealing_peers import PEERS, Peer
from report import Record, peak_megabytes
from scipy import sparse

from research_lib import anneal

SPEED_PROBLEMS = ("dense", "G1.txt", "G22.txt", "G55.txt", "WK2000_1.rud.gz", "bqp1000_1.qubo")
CAP_SECONDS, TUNED_CAP_SECONDS = 20.0, 10.0
DENSE_BEST, DENSE_GOAL = -44525.2, -44522.0
ALLOWED_GAPS = dict.fromkeys(["G14.txt", "G22.txt", "G55.txt", "WK2000_1.rud.gz"], 0.001)
ALLOWED_GAPS |= dict.fromkeys(["G32.txt", "G70.txt", "G81.txt"], 0.005)


def dense_matrix() -> Any:
    return np.triu(np.random.default_rng(0).uniform(-1, 1, (4096, 4096))).astype("f4")


def instances(names: Sequence[str] | None) -> Iterator[tuple[str, anneal.Problem, float]]:
    """Each problem's name, the problem and its best known value."""
    folder = Path(os.environ["RESEARCH_LIB_DATA"]) / "qubo"
    if names is None or "dense" in names:
        yield "dense", anneal.qubo(dense_matrix()), DENSE_BEST
    with (folder / "index.csv").open() as table:
        rows = [row for row in csv.DictReader(table) if names is None or row["file"] in names]
    for row in rows:
        values = row["best_known"].split()
        for index, best in enumerate(values):
            name = row["file"] + (f"[{index}]" if len(values) > 1 else "")
            yield name, anneal.read(folder / row["file"], None, row["sense"], index), float(best)


def timed_solve(problem: anneal.Problem, **options: Any) -> tuple[float, anneal.Result]:
    """Seconds by an outside clock. The value is checked by a formula of this script's own."""
    began = perf_counter()
    result = anneal.solve(problem, progress=False, **options)
    seconds = perf_counter() - began
    pairs, s = sparse.coo_array(problem.couplings, dtype=np.float64), result.state
    first, second = s[pairs.row], s[pairs.col]
    counted = first != second if problem.kind == "maxcut" else first & second
    value = math.fsum(pairs.data[counted != 0]) + math.fsum(problem.linear[s != 0])
    if not math.isclose(value, result.value, rel_tol=1e-12):
        raise AssertionError(f"solve reported {result.value}, and its state is worth {value}")
    return seconds, result


def goal(name: str, best: float) -> float:
    return DENSE_GOAL if name == "dense" else best * (1 - ALLOWED_GAPS.get(name, 0))


def peer_seconds(peer: Peer, targets: list[float], seeds: range, betas: Any) -> list[list[float]]:
    """For each seed, the time to each target by restarts of doubling length, as `solve` makes.

    A peer sets its sampler up again in every call. It is charged for that only once. Seeds
    that can no longer change a median are not run, and have NaN.
    """
    cap = CAP_SECONDS if betas is None else TUNED_CAP_SECONDS
    setup = min(seconds for seconds, _ in peer.anneal(2, 0, betas))
    if setup < 1:
        setup = median(min(seconds for seconds, _ in peer.anneal(2, 0, betas)) for _ in range(5))
    rows: list[list[float]] = []
    for seed in seeds:
        misses = [sum(row[k] == math.inf for row in rows) for k in range(len(targets))]
        found = [math.nan if 2 * count > len(seeds) else math.inf for count in misses]
        sweeps, spent, last = 32, 0.0, 0.0
        # Twice the sweeps take longer, so a read that would end past the cap is not begun.
        while math.inf in found and setup + spent + last < cap:
            reads = peer.anneal(sweeps, 100 * seed + sweeps.bit_length(), betas)
            for k, target in enumerate(targets):
                times = [spent + seconds for seconds, value in reads if value / target >= 1]
                found[k] = found[k] if math.isnan(found[k]) else min([found[k], *times])
            last = max(0.0, min(seconds for seconds, _ in reads) - setup)
            spent, sweeps = spent + last, 2 * sweeps
        rows.append([math.inf if seconds > cap else seconds for seconds in found])
    return rows


def as_arrays(problem: anneal.Problem) -> Any:
    """The plain NumPy or SciPy matrix that every solver starts from."""
    if problem.is_sparse:
        return sparse.coo_array(problem.couplings + sparse.diags_array(problem.linear))
    return problem.couplings + np.diag(problem.linear).astype(problem.couplings.dtype)


def our_seconds(problem: anneal.Problem, matrix: Any, **options: Any) -> tuple[float, float]:
    """Seconds to build the problem from the matrix, and then to reach the target."""
    began = perf_counter()
    built = getattr(anneal, problem.kind)(matrix, sense=problem.sense)
    build_seconds = perf_counter() - began
    seconds, result = timed_solve(built, time_limit=CAP_SECONDS, **options)
    return build_seconds, seconds if result.value / options["target"] >= 1 else math.inf


def compare(build: dict[str, float], solve: dict[str, float]) -> Record:
    """A peer that never arrived counts as arriving at the cap, which understates the ratio."""
    caps = {who: CAP_SECONDS if who in PEERS else TUNED_CAP_SECONDS for who in solve}
    capped = {
        who: min(seconds, caps[who])
        for who, seconds in solve.items()
        if who not in ("ours", "release")
    }
    from_arrays = min(build[peer] + capped[peer] for peer in PEERS if peer in capped)
    return {
        "from arrays": from_arrays / (build["ours"] + solve["ours"]),
        "prebuilt and tuned": min(capped.values()) / solve["ours"],
    }


def speed(options: argparse.Namespace) -> Iterator[Record]:
    from annealing_release import Release  # here, or its imports would count in `memory`

    ratios = defaultdict(list)
    seeds = range(options.seeds)
    for name, problem, best in instances(options.problems or SPEED_PROBLEMS):
        matrix, targets = as_arrays(problem), {"goal": goal(name, best), "0.5%": best * 0.995}
        # With a target, so that these are not a small call's rougher temperatures.
        derived = anneal.solve(problem, sweeps=1, target=best, device=options.device)
        hot, *_, cold, _ = derived.schedule
        run = partial(our_seconds, problem, matrix, device=options.device)
        run(target=targets["goal"], seed=len(seeds))  # loads the kernels
        ours = np.array([[run(target=t, seed=seed) for t in targets.values()] for seed in seeds])
        build, times = {"ours": np.median(ours[..., 0]).item()}, {"ours": ours[..., 1].tolist()}
        with Release() as release:
            how = {"time_limit": CAP_SECONDS, "device": options.device}
            runs = [
                [release.solve(problem, target=t, seed=s, **how) for t in targets.values()]
                for s in seeds
            ]
        times["release"] = [[seconds for seconds, _ in row] for row in runs]
        for peer_name in options.peers:
            with Peer(peer_name, problem, matrix) as peer:
                build[peer_name] = peer.build_seconds
                for who, betas in (peer_name, None), (f"{peer_name}, tuned", (1 / hot, 1 / cold)):
                    times[who] = peer_seconds(peer, list(targets.values()), seeds, betas)
        for k, (label, value) in enumerate(targets.items()):
            by_seed = {who: [row[k] for row in rows] for who, rows in times.items()}
            solve = {who: float(np.nanmedian(seconds)) for who, seconds in by_seed.items()}
            record = {"problem": name, "target": label, "value": value}
            record |= {"build": build, "solve": solve, "by_seed": by_seed}
            if options.peers:
                record["ratio"] = compare(build, solve)
                for setting, ratio in record["ratio"].items():
                    ratios[label, setting].append(ratio)
            yield record
    for (label, setting), found in ratios.items():
        mean = geometric_mean(found) if all(found) else 0.0
        summary = {"target": label, "setting": setting, "mean": mean, "least": min(found)}
        if (label, setting) == ("goal", "from arrays"):
            summary["met"] = mean >= 10 and min(found) >= 3
        elif setting == "prebuilt and tuned":
            summary["met"] = min(found) >= 1 and (label != "goal" or mean >= 15)
        yield summary


def quality(options: argparse.Namespace) -> Iterator[Record]:
    for name, problem, best in instances(options.problems):
        wanted = goal(name, best)
        # To save waiting, a public problem stops once it has its best known value.
        stop = {} if name == "dense" or options.no_target else {"target": best}
        limits = {"time_limit": options.seconds, "seed": options.seed, **stop}
        seconds, result = timed_solve(problem, device=options.device, **limits)
        reached = result.history[result.history[:, 1] / wanted >= 1, 0]
        yield {
            "problem": name,
            "best_known": best,
            "goal": wanted,
            "value": result.value,
            "seconds": seconds,
            "goal_after": reached[0] if len(reached) else math.inf,
            "met": result.value / wanted >= 1,
        }


def tempering(options: argparse.Namespace) -> Iterator[Record]:
    """The gap to the best known value after one second, by annealing and by tempering."""
    for name, problem, best in instances(
        options.problems or (*SPEED_PROBLEMS, "G14.txt", "G32.txt")
    ):
        record: Record = {"problem": name}
        for label, choice in ("annealing", False), ("tempering", True):
            solve = partial(timed_solve, problem, device=options.device, tempering=choice)
            solve(sweeps=1)  # compiles
            results = [solve(time_limit=1, seed=seed)[1] for seed in range(3)]
            record[label] = float(np.mean([100 * (1 - result.value / best) for result in results]))
        rates = results[0].swap_rates
        yield record | {"temperatures": len(rates) + 1, "swap_rates": [rates.min(), rates.max()]}


def in_fresh_process(function: Any, *arguments: Any) -> Record:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def dense_memory(device: str) -> Record:
    matrix = dense_matrix()
    anneal.solve(anneal.qubo(matrix), device=device, progress=False)
    return {"problem": "dense", "peak_mb": peak_megabytes(), "met": peak_megabytes() <= 400}


def memory(options: argparse.Namespace) -> Iterator[Record]:
    in_fresh_process(dense_memory, options.device)  # fills the kernel cache
    yield in_fresh_process(dense_memory, options.device)


def sparse_run(n: int, device: str) -> Record:
    anneal.solve(anneal.maxcut({(0, 1): 1}), sweeps=1, device=device)
    idle = peak_megabytes()
    ends = np.random.default_rng(0).integers(n, size=(2, 3 * n), dtype=np.int32)
    problem = anneal.maxcut(sparse.coo_array((np.ones(3 * n), np.sort(ends, axis=0)), (n, n)))
    anneal.solve(problem, sweeps=1, replicas=8, device=device)
    result = anneal.solve(problem, sweeps=100, replicas=8, device=device, progress=False)
    edges, peak = problem.couplings.nnz, peak_megabytes()
    limited_seconds, limited = timed_solve(problem, time_limit=2, device=device)
    return {
        "variables": n,
        "edges": edges,
        "seconds": result.seconds,
        "timings": result.timings,
        "peak_mb": peak,
        "bytes_per_edge": (peak - idle) * 1e6 / edges,
        "share_cut": result.value / edges,
        "seconds_with_limit_2": limited_seconds,
        "share_cut_with_limit_2": limited.value / edges,
    }


def scaling(options: argparse.Namespace) -> Iterator[Record]:
    for n in 10**4, 10**5, 10**6:
        in_fresh_process(sparse_run, n, options.device)  # fills the kernel cache
        yield in_fresh_process(sparse_run, n, options.device)


def main() -> int:
    parts = {part.__name__: part for part in (speed, quality, memory, scaling, tempering)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", nargs="+", help='"dense", or files named in index.csv')
    parser.add_argument("--seeds", type=int, default=5, help="how many, for speed")
    parser.add_argument("--seed", type=int, default=0, help="which, for quality")
    parser.add_argument("--seconds", type=float, default=10, help="the time limit for quality")
    parser.add_argument("--no-target", action="store_true", help="quality: use all of the time")
    parser.add_argument("--peers", nargs="*", default=PEERS, choices=PEERS)
    options = report.parse(parser, parts)
    chosen = set(options.parts or parts)
    if chosen - {"memory", "scaling"} and "RESEARCH_LIB_DATA" not in os.environ:
        parser.error(
            "set RESEARCH_LIB_DATA to the folder of public problems: see docs/performance.md"
        )
    peers = {name: metadata.version(name) for name in options.peers if "speed" in chosen}
    about = {"peers": peers, "cap": CAP_SECONDS, "tuned_cap": TUNED_CAP_SECONDS}
    return report.run(parts, options, report.about_device(options.device) | about)


if __name__ == "__main__":
    sys.exit(main())
