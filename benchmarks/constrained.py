"""Measures the solver on problems with constraints. docs/performance.md holds the figures.

python benchmarks/constrained.py [PART ...] [--families F ...] [--seeds S ...] [--no-peer]
"""

import argparse
import math
import os
import sys
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from statistics import fmean, median
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import constrained_peer
import numpy as np
import report
from annealing import in_fresh_process
from constrained_models import Row, incidence, index, load
from report import Record, peak_megabytes
from scipy import sparse
from scipy.optimize import LinearConstraint

from research_lib import anneal

# Families that share a goal.
GROUPS = [
    ("qap",),
    ("tsp", "atsp"),
    ("qkp", "mkp"),
    ("colouring", "independent-set"),
    ("qplib", "portfolio"),
]
SHAPES = ("long rows", "many variables", "pairs", "permutation", "products")
READY_SECONDS, READY_MEGABYTES, FIRST_CALL_SECONDS = 2, 500, 3


def checked_value(problem: Any, state: Any) -> float | None:
    """By formulas of this script's own. None if there is no state, or it is not feasible."""
    if state is None:
        return None
    s, n = np.asarray(state), problem.n
    if problem.kind in ("qap", "tsp"):
        if sorted(s) != list(range(n)):
            return None
        if problem.kind == "tsp":
            return math.fsum(problem.distance[s[i - 1], s[i]] for i in range(n))
        return math.fsum(problem.flow[i] @ problem.distance[s[i], s] for i in range(n))
    rows = problem.constraints
    sums = rows.matrix @ np.append(s, s[rows.products].all(axis=1))
    if not set(s.tolist()) <= {0, 1} or (sums < rows.low).any() or (sums > rows.high).any():
        return None
    pairs = sparse.coo_array(problem.couplings, dtype=np.float64)
    counted = pairs.data[s[pairs.row] & s[pairs.col] == 1]
    return math.fsum([problem.offset, *problem.linear[s == 1], *counted])


def gap(row: Row, value: float | None) -> float:
    """The percentage short of the best known value. A colouring is either found or not."""
    if value is None or row["family"] == "colouring":
        return math.inf if value is None else 0.0
    best = float(row["best_known"])
    short = value - best if row["sense"] == "min" else best - value
    return 100 * round(short, 6) / abs(best)


def compare(row: Row, folder: Path, seed: int, options: argparse.Namespace) -> Record:
    problem = load(row, folder)
    anneal.solve(problem, time_limit=0.01, device=options.device)  # compiles
    began = perf_counter()
    result = anneal.solve(
        problem, options.seconds, seed=seed, device=options.device, progress=False
    )
    seconds, value = perf_counter() - began, checked_value(problem, result.state)
    if result.feasible != (value is not None) or not math.isclose(
        result.value, result.value if value is None else value, rel_tol=1e-12
    ):
        raise AssertionError(f"the check gives {value} for this result:\n{result}")
    record = {"problem": row["file"], "family": row["family"], "variables": problem.n}
    record |= {"seed": seed, "best_known": float(row["best_known"]), "value": value}
    record |= {"gap": gap(row, value), "seconds": seconds}
    if not options.no_peer:
        peer = constrained_peer.solve(row, folder, problem, options.seconds, seed)
        value = checked_value(problem, state := peer.pop("state"))
        if state is not None and value is None:
            raise AssertionError(f"CP-SAT's answer to {row['file']} is not feasible")
        record["cp_sat"] = peer | {"value": value, "gap": gap(row, value)}
        record["behind"] = record["gap"] > gap(row, value)
    return record


def allowed_gap(record: Record) -> float:
    if record["family"] == "tsp":
        return 0.2 if record["variables"] <= 442 else 1
    return {"atsp": 1, "qkp": 0, "mkp": 0.2}[record["family"]]


def summarise(group: tuple[str, ...], records: list[Record]) -> Record:
    gaps, runs = [record["gap"] for record in records], len(records)
    feasible, at_best = sum(map(math.isfinite, gaps)), sum(gap <= 0 for gap in gaps)
    if "qap" in group:
        goal, met = "a mean gap of at most 0.3%", fmean(gaps) <= 0.3
    elif "colouring" in group:
        goal, met = "at most one in seven misses", 7 * (runs - at_best) <= max(runs, 7)
    elif "qplib" in group:
        goal, met = "all feasible, 80% at the best known", feasible == runs <= 1.25 * at_best
    else:
        goal, met = "each within its gap", all(r["gap"] <= allowed_gap(r) for r in records)
    counts = {"runs": runs, "feasible": feasible, "at_best_known": at_best}
    sizes = {"mean_gap": fmean(gaps), "worst_gap": max(gaps)}
    return {"families": list(group), **counts, **sizes, "goal": goal, "met": met}


def quality(options: argparse.Namespace) -> Iterator[Record]:
    folder, behind = Path(os.environ["RESEARCH_LIB_DATA"]) / "constrained", []
    rows = [row for row in index(folder) if row["family"] in options.families]
    rows = [row for row in rows if not options.problems or row["file"] in options.problems]
    for group in GROUPS:
        records = []
        for row in (row for row in rows if row["family"] in group):
            for seed in options.seeds:
                records.append(compare(row, folder, seed, options))
                yield records[-1]
        if records:
            yield summarise(group, records)
        behind += [record["behind"] for record in records if "behind" in record]
    if behind:
        met = 10 * sum(behind) <= len(behind)
        yield {"runs": len(behind), "behind_cp_sat": sum(behind), "met": met}


def million_terms(shape: str) -> tuple[Any, Any, Any, Any]:
    """Q, and the matrix and limits of constraints that are each an equality or an upper limit."""
    random = np.random.default_rng(0)
    if shape == "pairs":  # a colouring, of 500 nodes in 20 colours
        edges = random.permutation(np.column_stack(np.triu_indices(500, 1)))[:24_750]
        groups = sparse.kron(sparse.eye_array(500), np.ones((1, 20)), "csr")
        pairs = sparse.kron(incidence(500, edges), sparse.eye_array(20), "csr")
        rows = sparse.vstack([groups, pairs], "csr")
        low = np.where(np.arange(rows.shape[0]) < 500, 1, -np.inf)
        return sparse.csr_array((10_000, 10_000)), rows, low, np.ones(len(low))
    if shape == "products":
        profits = np.triu(random.integers(-99, 0, (1414, 1414)))
        return profits, sparse.csr_array(np.ones((1, 1414))), np.array([100]), np.array([100])
    if shape == "permutation":
        each, ones = sparse.eye_array(578), np.ones((1, 578))
        rows = sparse.vstack([sparse.kron(each, ones), sparse.kron(ones, each)], "csr")
        low = high = np.ones(2 * 578)
    else:
        weights = random.integers(1, 100, (99, 10_000) if shape == "long rows" else (3, 250_000))
        rows, high = sparse.csr_array(weights), weights.sum(axis=1) // 4
        low = np.full(len(high), -np.inf)
    return sparse.diags_array(-1.0 * random.integers(1, 100, rows.shape[1])), rows, low, high


def as_cqm(matrix: Any, rows: Any, low: Any, high: Any) -> Any:
    import dimod

    model, pairs = dimod.ConstrainedQuadraticModel(), sparse.triu(matrix, 1)
    vectors = matrix.diagonal(), (*pairs.coords, pairs.data), 0.0, "BINARY"
    model.set_objective(dimod.BQM.from_numpy_vectors(*vectors))
    for k in range(len(low)):
        span = slice(*rows.indptr[k : k + 2])
        terms = zip(rows.indices[span].tolist(), rows.data[span].tolist(), strict=True)
        model.add_constraint_from_iterable(terms, "==" if low[k] == high[k] else "<=", high[k], k)
    return model


def get_ready(shape: str, form: str, device: str) -> Record:
    """The clock starts once the user's own arrays or CQM exist. The peak memory includes them."""
    matrix, rows, low, high = million_terms(shape)
    model = as_cqm(matrix, rows, low, high) if form == "CQM" else None
    given_mb, began = peak_megabytes(), perf_counter()
    if model is None:
        problem = anneal.qubo(matrix, constraints=LinearConstraint(rows, low, high))
    else:
        problem = anneal.from_dimod(model)
    build_seconds = perf_counter() - began
    result = anneal.solve(problem, device=device, progress=False)
    seconds = build_seconds + result.timings["compile"] + result.timings["prepare"]
    record = {"shape": shape, "form": form, "terms": rows.nnz + sparse.csr_array(matrix).nnz}
    record |= {"seconds": seconds, "build_seconds": build_seconds, "timings": result.timings}
    record |= {"peak_mb": peak_megabytes(), "given_mb": given_mb, "feasible": result.feasible}
    return record | {"met": seconds <= READY_SECONDS and record["peak_mb"] < READY_MEGABYTES}


def ready(options: argparse.Namespace) -> Iterator[Record]:
    for shape in SHAPES:
        for form in "arrays", "CQM":
            in_fresh_process(get_ready, shape, form, options.device)  # fills the kernel cache
            yield in_fresh_process(get_ready, shape, form, options.device)


def two_calls(kind: str, cache: str, device: str) -> Record:
    os.environ.update(XDG_CACHE_HOME=cache, POCL_CACHE_DIR=cache, CUPY_CACHE_DIR=cache)
    first, second = np.random.default_rng(0).integers(1, 100, (2, 30, 30))
    problem = {
        "general": anneal.qubo(-first, constraints=LinearConstraint(second[:3], ub=500)),
        "qap": anneal.qap(first, second),
        "tsp": anneal.tsp(first + first.T),
    }[kind]
    seconds = {}
    for call in "first", "later":
        began = perf_counter()
        anneal.solve(problem, sweeps=100, device=device, progress=False)
        seconds[call] = perf_counter() - began
    return seconds


def first_call(options: argparse.Namespace) -> Iterator[Record]:
    """How much longer a first call takes than a second, with the kernel cache empty and full."""
    for kind in "general", "qap", "tsp":
        cold, warm = [], []
        for _ in range(5):
            with TemporaryDirectory() as cache:
                for extra_seconds in cold, warm:
                    calls = in_fresh_process(two_calls, kind, cache, options.device)
                    extra_seconds.append(calls["first"] - calls["later"])
        met = median(cold) <= FIRST_CALL_SECONDS
        yield {"problem": kind, "cold": sorted(cold), "warm": sorted(warm), "met": met}


def main() -> int:
    parts = {"quality": quality, "ready": ready, "first-call": first_call}
    families = [family for group in GROUPS for family in group]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--families", nargs="+", default=families, choices=families)
    parser.add_argument("--problems", nargs="+", help="files named in index.csv")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0], help="which, for quality")
    parser.add_argument("--seconds", type=float, default=5, help="the time limit for quality")
    parser.add_argument("--no-peer", action="store_true", help="leave CP-SAT out")
    options = report.parse(parser, parts)
    about = report.about_device(options.device) | {"seconds": options.seconds}
    if "quality" in (options.parts or parts):
        if "RESEARCH_LIB_DATA" not in os.environ:
            parser.error(
                "set RESEARCH_LIB_DATA to the folder of public problems: see docs/performance.md"
            )
        about["peers"] = {} if options.no_peer else {"ortools": metadata.version("ortools")}
    return report.run(parts, options, about)


if __name__ == "__main__":
    sys.exit(main())
