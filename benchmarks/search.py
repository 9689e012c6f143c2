"""Measures the default search on hard, penalised and small problems. See docs/performance.md.

python benchmarks/search.py [PART ...] [--out FILE]
"""

import argparse
import csv
import math
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import metadata
from pathlib import Path
from statistics import geometric_mean, mean, median
from time import perf_counter

import dimod
import numpy as np
import report
from annealing import instances
from annealing_models import OTHER_KINDS, PENALTY_MODELS
from annealing_release import Release
from dwave.samplers import SimulatedAnnealingSampler, TabuSampler
from scipy import sparse
from search_limits import limits

from research_lib import anneal

MODEL_SEED = 1  # the constants were fitted on seed 0


def solve(problem, **options):
    """Seconds by an outside clock, and the result, once every kernel that it needs is loaded."""
    while True:
        began = perf_counter()
        result = anneal.solve(problem, progress=False, **options)
        seconds = perf_counter() - began
        if result.value != problem.value(result.assignment):
            raise AssertionError(f"solve reported {result.value} for a state of another value")
        if result.timings["compile"] < 0.02:
            return seconds, result


def lead(problem, value, other):
    """How much better `value` is, in percent."""
    return 100 * (value - other) / abs(other) * (1 if problem.sense == "max" else -1)


def hard_problems():
    folder = Path(os.environ["RESEARCH_LIB_DATA"]) / "hard"
    with (folder / "index.csv").open() as table:
        rows = list(csv.DictReader(table))
    for row in rows:
        if row["family"] == "chimera":
            first, second, values = np.loadtxt(folder / row["file"]).T
            matrix = sparse.coo_array((values, (first.astype(int) - 1, second.astype(int) - 1)))
            problem = anneal.ising(
                matrix.diagonal(), sparse.triu(matrix, 1) + sparse.tril(matrix, -1)
            )
        else:
            problem = anneal.read(folder / row["file"], sense=row["sense"])
        yield row["file"].partition(".")[0], row["family"], problem, float(row["best_known"])


def hard(options):
    """Ten seconds each. To save waiting, both stop at the best known value."""
    runs = []
    with Release() as release:
        for name, family, problem, best in hard_problems():
            record = {"problem": name, "family": family, "best_known": best, "by_seed": []}
            for seed in range(options.seeds):
                # Chimera's published energies are for couplings with more digits than the files'.
                slack = 1e-3 * (family == "chimera")
                how = {"time_limit": 10, "seed": seed, "target": best + slack}
                (_, theirs), (seconds, ours) = release.solve(problem, **how), solve(problem, **how)
                as_good = ours.history[lead(problem, ours.history[:, 1], theirs) >= -1e-9, 0]
                run = {"value": ours.value, "seconds": seconds, "algorithm": ours.algorithm}
                run |= {"release": theirs, "as_good_after": min(as_good, default=math.inf)}
                record["by_seed"].append(run)
            for who, key in ("gap", "value"), ("release_gap", "release"):
                record[who] = mean(max(0, -lead(problem, r[key], best)) for r in record["by_seed"])
            record["values"] = [run["value"] for run in record["by_seed"]]
            record["as_good_after"] = median(run["as_good_after"] for run in record["by_seed"])
            runs.append(record)
            yield record | {"met": record["gap"] <= 0.02} if family == "chimera" else record
    graphs = [record for record in runs if record["family"] == "gset"]
    reached = [
        sum(r["values"][seed] >= r["best_known"] for r in graphs) for seed in range(options.seeds)
    ]
    gap, times = mean(r["gap"] for r in graphs), [r["as_good_after"] for r in graphs]
    gain = 10 / geometric_mean(times) if max(times) < math.inf else 0.0
    met = min(reached) >= 3 and gap <= 0.035 and gain >= 10
    yield {
        "graphs": len(graphs),
        "best_known": reached,
        "gap": gap,
        "times_sooner": gain,
        "met": met,
    }


def k2000(options):
    ((_, problem, best),) = instances(["WK2000_1.rud.gz"])
    runs = [{"time_limit": 10, "target": best, "seed": seed} for seed in range(7)]
    ours = [solve(problem, **how) for how in runs]
    with Release() as release:
        theirs = [release.solve(problem, **how)[1] for how in runs]
    values = [result.value for _, result in ours]
    yield {
        "values": values,
        "seconds": [seconds for seconds, _ in ours],
        "algorithms": [result.algorithm for _, result in ours],
        "release": theirs,
        "met": 2 * values.count(best) > len(values),
    }


def tabu_state(problem, seed):
    model = dimod.BQM(problem.couplings + np.diag(problem.linear), "BINARY")
    best = TabuSampler().sample(model, timeout=1500, seed=seed).first.sample
    return [best[i] for i in range(problem.n)]


def penalty(options):
    """A second and a half each. `TabuSampler` gets a process on each core, and its model free."""
    cores = report.cores()
    with (
        Release() as release,
        ProcessPoolExecutor(cores, multiprocessing.get_context("spawn")) as pool,
    ):
        for name, make in PENALTY_MODELS.items():
            problem = make(np.random.default_rng(MODEL_SEED))
            peer = min(
                map(problem.value, pool.map(partial(tabu_state, problem), range(1, cores + 1)))
            )
            _, ours = solve(problem, time_limit=1.5)
            yield {
                "problem": name,
                "variables": problem.n,
                "ours": ours.value,
                "algorithm": ours.algorithm,
                "TabuSampler": peer,
                "release": release.solve(problem, time_limit=1.5)[1],
                "met": lead(problem, ours.value, peer) >= -1e-9,
            }


def kinds(options):
    """Generated problems, with the default two seconds."""
    with Release() as release:
        for name, make in OTHER_KINDS.items():
            problem = make(np.random.default_rng(MODEL_SEED))
            (seconds, ours), (_, theirs) = solve(problem), release.solve(problem)
            record = {"problem": name, "ours": ours.value, "algorithm": ours.algorithm}
            yield record | {
                "seconds": seconds,
                "release": theirs,
                "lead": lead(problem, ours.value, theirs),
            }


def small(options):
    """Whole calls on a model that is built already. The two samplers take turns."""
    random = np.random.default_rng(MODEL_SEED)
    samplers = {"ours": anneal.Sampler(), "dwave-samplers": SimulatedAnnealingSampler()}
    for n, density in (16, 0.3), (16, 1), (50, 0.1), (50, 1), (200, 0.02), (200, 1):
        couplings = np.triu(random.normal(size=(n, n)) * (random.random((n, n)) < density), 1)
        model = dimod.BQM(random.normal(size=n), couplings, 0, "SPIN")
        for reads, sweeps in (1, 100), (1, 1000), (10, 1000), (100, 1000):
            seconds, energies = ({who: [] for who in samplers} for _ in range(2))
            for seed in range(1, 6 if reads > 10 else 32):
                for who, sampler in samplers.items():
                    began = perf_counter()
                    found = sampler.sample(model, num_reads=reads, num_sweeps=sweeps, seed=seed)
                    seconds[who].append(perf_counter() - began)
                    np.testing.assert_allclose(found.record.energy, model.energies(found))
                    energies[who].append(found.record.energy.mean())
            ms = {who: 1000 * median(times) for who, times in seconds.items()}
            record = {
                "variables": n,
                "density": density,
                "reads": reads,
                "sweeps": sweeps,
                "ms": ms,
            }
            record["mean_energy"] = {who: mean(values) for who, values in energies.items()}
            ratio = ms["dwave-samplers"] / ms["ours"]
            yield record | {"ratio": ratio, "met": ratio >= 1}


def main():
    parts = {part.__name__: part for part in (hard, k2000, penalty, small, kinds, limits)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3, help="how many, for hard")
    options = report.parse(parser, parts, has_device=False)
    if {"hard", "k2000"} & set(options.parts or parts) and "RESEARCH_LIB_DATA" not in os.environ:
        parser.error(
            "set RESEARCH_LIB_DATA to the folder of public problems: see docs/performance.md"
        )
    about = report.about_device("auto") | {"dwave-samplers": metadata.version("dwave-samplers")}
    return report.run(parts, options, about, keep_other_parts=True)


if __name__ == "__main__":
    sys.exit(main())
