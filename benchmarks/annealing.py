"""Measures the annealer. docs/performance.md explains the method and holds the figures.

python benchmarks/annealing.py [PART ...] [--device D] [--out FILE]
"""

import argparse
import csv
import math
import multiprocessing
import os
import sys
import timeit
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from importlib import metadata
from pathlib import Path
from statistics import geometric_mean, median
from time import perf_counter
from types import SimpleNamespace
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


def skipping_lost_causes(solver: Any, cap: float, seeds: int) -> Any:
    """Once most seeds have missed, the rest cannot change the median, and are not run."""
    misses = 0

    def solve(problem: anneal.Problem, time_limit: float, seed: int, target: float) -> Any:
        nonlocal misses
        if 2 * misses > seeds:
            return None
        answer = solver(problem, min(time_limit, cap), seed, target)
        has_missed = answer is None or problem.value(answer.state) / target < 1
        misses += has_missed and time_limit >= cap  # and so not while `compare` warms it up
        return answer

    return solve


def as_arrays(problem: anneal.Problem) -> Any:
    """The plain NumPy or SciPy matrix that every solver starts from."""
    if problem.is_sparse:
        return sparse.coo_array(problem.couplings + sparse.diags_array(problem.linear))
    return problem.couplings + np.diag(problem.linear).astype(problem.couplings.dtype)


def build_seconds(problem: anneal.Problem, matrix: Any) -> float:
    build = partial(getattr(anneal, problem.kind), matrix, sense=problem.sense)
    return median(timeit.repeat(build, number=1, repeat=5))


def checked(problem: anneal.Problem, time_limit: float, seed: int, target: Any, **how: Any) -> Any:
    """`solve` for `compare`. The history ends at the call's time, so the check is not timed."""
    seconds, result = timed_solve(problem, time_limit=time_limit, seed=seed, target=target, **how)
    history = result.history.copy()
    if result.stop_reason == "target":
        history[history[:, 1] / target >= 1 - 1e-10, 0] = seconds
    return SimpleNamespace(state=result.state, history=history)


def runs_of(table: Any, solver: str, name: str) -> list[Any]:
    return [run[name] for run in table.attrs["runs"] if run["solver"] == solver]


def leads(build: dict[str, float], solve: dict[str, float]) -> Record:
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
    for name, problem, best in instances(options.problems or SPEED_PROBLEMS):
        matrix, targets = as_arrays(problem), {"goal": goal(name, best), "0.5%": best * 0.995}
        # With a target, so that these are not a small call's rougher temperatures.
        derived = anneal.solve(problem, sweeps=1, target=best, device=options.device)
        hot, *_, cold, _ = derived.schedule
        ours = partial(checked, device=options.device)
        ours(problem, CAP_SECONDS, options.seeds, targets["goal"])  # loads the race's kernels
        build, solvers = {"ours": build_seconds(problem, matrix)}, {}
        with ExitStack() as stack:
            release = partial(stack.enter_context(Release()).arrive, device=options.device)
            for who in options.peers:
                peer = stack.enter_context(Peer(who, problem, matrix))
                build[who] = peer.build_seconds
                solvers[who] = peer.restarts(None), CAP_SECONDS
                solvers[f"{who}, tuned"] = peer.restarts((1 / hot, 1 / cold)), TUNED_CAP_SECONDS
            tables = {}
            for label, value in targets.items():
                entrants = {"ours": ours, "release": release}
                entrants |= {k: skipping_lost_causes(*v, options.seeds) for k, v in solvers.items()}
                tables[label] = anneal.compare(
                    entrants,
                    {name: problem},
                    options.seeds,
                    CAP_SECONDS,
                    targets=value,
                    progress=False,
                )
        for (label, value), table in zip(targets.items(), tables.values(), strict=True):
            solve = table.loc[name, "median_seconds"].to_dict()
            by_seed = {who: runs_of(table, who, "reached_after") for who in solve}
            record = {"problem": name, "target": label, "value": value}
            record |= {"build": build, "solve": solve, "by_seed": by_seed}
            if options.peers:
                record["ratio"] = leads(build, solve)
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
        stop = None if name == "dense" or options.no_target else best
        ours = {"ours": partial(checked, device=options.device)}
        table = anneal.compare(
            ours, problem, [options.seed], options.seconds, targets=stop, progress=False
        )
        (run,), target = table.attrs["runs"], table["target"].item()
        allowed = (target - wanted) / target  # the goal, as a gap
        reached = [seconds for seconds, gap in run["curve"] if gap <= allowed]
        yield {
            "problem": name,
            "best_known": best,
            "goal": wanted,
            "value": run["value"],
            "seconds": run["seconds"],
            "goal_after": reached[0] if len(reached) else math.inf,
            "met": run["value"] / wanted >= 1,
        }


def tempering(options: argparse.Namespace) -> Iterator[Record]:
    """The gap to the best known value after one second, by annealing and by tempering."""
    for name, problem, best in instances(
        options.problems or (*SPEED_PROBLEMS, "G14.txt", "G32.txt")
    ):
        ours = partial(checked, device=options.device)
        solvers = {"annealing": ours, "tempering": partial(ours, tempering=True)}
        table = anneal.compare(solvers, problem, seeds=3, time_limit=1, progress=False)
        record: Record = {"problem": name}
        for label in solvers:
            record[label] = 100 * (1 - float(np.mean(runs_of(table, label, "value"))) / best)
        rates = anneal.solve(
            problem, 1, device=options.device, tempering=True, progress=False
        ).swap_rates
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
