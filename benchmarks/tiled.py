"""Measures tiled annealing. docs/performance.md explains the method and holds the figures.

python benchmarks/tiled.py [PART ...] [--device D] [--out FILE]
"""

import argparse
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from statistics import median
from time import perf_counter, sleep
from typing import Any

import numpy as np
import psutil
import report
from report import Record

from research_lib import anneal, plots

CORES = sorted(os.sched_getaffinity(0))
# Published in Fixstars' article on annealing on the Wafer Scale Engine.
WAFER_VARIABLES, WAFER_PROPOSALS, WAFER_SECONDS = 83_328, 67_108_864, 3148.6
_ROWS = 16


def on_one_rank(n: int, **options: Any) -> None:
    from mpi4py import MPI

    comm = MPI.COMM_WORLD
    os.sched_setaffinity(0, {CORES[comm.rank % len(CORES)]})
    anneal.solve_tiled(anneal.random_qubo(256), **options | {"sweeps": 1})  # compiles
    idle = report.peak_megabytes()
    result = anneal.solve_tiled(anneal.random_qubo(n), progress=False, **options)
    peaks = comm.gather((report.peak_megabytes(), report.peak_megabytes() - idle))
    if comm.rank == 0:
        peak, added = np.max(peaks, axis=0).tolist()
        facts = {"value": result.value, "state": result.state.tolist(), "flips": result.flips}
        facts |= {"seconds": result.elapsed, "peak_mb": peak, "added_mb": added}
        if options.get("protocol") != "article" and options["sweeps"] >= 4:
            facts["costs"] = vars(anneal.fit_mesh_costs(result))
            facts["sweep_seconds"] = np.diff(result.step_times).tolist()
        facts["call_seconds"] = sum(result.timings.values())
        print(json.dumps(facts | {"tile_mb": int(result.tile_bytes.max()) / 1e6}))


def launch(options: argparse.Namespace, grid: tuple[int, int], **asked: Any) -> Record:
    """One run on new ranks, each of which is held to one core."""
    asked = {"n": options.n, "grid": grid, "device": options.device} | asked
    command = ["mpiexec", "-n", str(grid[0] * grid[1]), sys.executable, "-m", "mpi4py", __file__]
    environment = os.environ | {"POCL_MAX_PTHREAD_COUNT": "1", "OMP_NUM_THREADS": "1"}
    return json.loads(subprocess.check_output([*command, json.dumps(asked)], env=environment))


def band_value(n: int, state: Any, firsts: range) -> float:
    problem, total = anneal.random_qubo(n), 0.0
    for first in firsts:
        rows = range(first, min(first + _ROWS, n))
        for start in range(first, n, 4096):
            columns = range(start, min(start + 4096, n))
            total += state[rows] @ problem.block(rows, columns) @ state[start : columns.stop]
    return total


def check(runs: list[Record]) -> None:
    """All runs agree, and NumPy, from the problem's own description, finds the same value."""
    state, value = np.array(runs[0]["state"], float), runs[0]["value"]
    if any((run["value"], run["state"]) != (value, runs[0]["state"]) for run in runs):
        raise AssertionError("the runs gave different answers")
    n, cores = len(state), len(CORES)
    shares = [range(k * _ROWS, n, cores * _ROWS) for k in range(cores)]
    with ProcessPoolExecutor(cores, multiprocessing.get_context("spawn")) as pool:
        found = sum(pool.map(partial(band_value, n, state), shares))
    if found != value:
        raise AssertionError(f"the run reported {value}, and its state is worth {found}")


def protocols(options: argparse.Namespace) -> Iterator[Record]:
    sweeps = 10
    runs = {
        name: launch(options, (1, 2), sweeps=sweeps, protocol=name) for name in ("fast", "article")
    }
    check(list(runs.values()))
    seconds = {name: run["seconds"] for name, run in runs.items()}
    ratio = seconds["article"] / seconds["fast"]
    yield {"n": options.n, "sweeps": sweeps, "seconds": seconds, "ratio": ratio, "met": ratio >= 20}


def ranks(options: argparse.Namespace) -> Iterator[Record]:
    grids = (1, 1), (1, 2)
    # In turns, so that a slow spell of the machine falls on all alike.
    turns = [[launch(options, grid, sweeps=100) for grid in grids] for _ in range(9)]
    check([run for turn in turns for run in turn])
    alone, alone_call = (median(turn[0][k] for turn in turns) for k in ("seconds", "call_seconds"))
    for grid, runs in zip(grids, zip(*turns, strict=True), strict=True):
        times = [run["seconds"] for run in runs]
        record = {"n": options.n, "grid": grid, "seconds": times, "ratio": alone / median(times)}
        record["call_seconds"] = [run["call_seconds"] for run in runs]
        record["call_ratio"] = alone_call / median(record["call_seconds"])
        yield record | ({"met": record["ratio"] >= 1.6} if grid != (1, 1) else {})


def memory(options: argparse.Namespace) -> Iterator[Record]:
    for grid in (1, 1), (1, 2), (2, 2), (2, 4):
        run = launch(options, grid, sweeps=1, schedule=0)
        yield {"n": options.n, "grid": grid} | {k: v for k, v in run.items() if k.endswith("_mb")}


def read_bandwidths() -> list[float]:
    """Bytes a second in each of ten tries, with every core reading its own array of 1 GiB."""
    arrays, rates = [np.ones(2**27, np.int64) for _ in CORES], []
    with ThreadPoolExecutor(len(CORES)) as pool:
        for _ in range(10):
            began = perf_counter()
            list(pool.map(np.max, arrays))
            rates.append(sum(array.nbytes for array in arrays) / (perf_counter() - began))
    return rates


def wafer(options: argparse.Namespace) -> Iterator[Record]:
    n, rates = WAFER_VARIABLES, read_bandwidths()
    command = ["mpiexec", "-n", "2", "research-lib", "tiled", "--random", str(n)]
    command += ["--sweeps", str(-(-WAFER_PROPOSALS // n)), "--device", options.device, "--json"]
    with tempfile.TemporaryFile() as output:
        began, peak = perf_counter(), 0
        job = psutil.Popen(command, stdout=output)
        while job.poll() is None:
            try:
                peak = max(peak, sum(rank.memory_info().rss for rank in job.children(True)))
            except psutil.NoSuchProcess:
                continue
            sleep(0.25)
        seconds = perf_counter() - began
        if job.returncode:
            raise subprocess.CalledProcessError(job.returncode, command)
        output.seek(0)
        run = json.load(output)
    rates += read_bandwidths()
    check([run])
    bandwidth = max(rates)
    reached = run["flips"] * 2 * n / run["timings"]["anneal"]
    yield {name: run[name] for name in ("value", "proposals", "flips", "timings")} | {
        "n": n,
        "seconds": seconds,
        "peak_gib": peak / 2**30,
        "ratio_to_published": WAFER_SECONDS / seconds,
        "rows_gb_per_s": reached / 1e9,
        "machine_gb_per_s": bandwidth / 1e9,
        "share_of_bandwidth": reached / bandwidth,
        "share_of_median_bandwidth": reached / median(rates),
        "met": WAFER_SECONDS / seconds >= 30 and peak <= 16 * 2**30 and reached >= 0.85 * bandwidth,
    }


def on_a_large_mesh(**options: Any) -> Record:
    problem = anneal.qubo(
        np.triu(np.random.default_rng(0).uniform(-1, 1, (4096, 4096))).astype("f4")
    )
    began = perf_counter()
    run = anneal.simulate(problem, (64, 64), progress=False, **options)
    seconds = perf_counter() - began
    plots.timeline(run.trace).figure.canvas.draw()
    drawing, peak, steps = (
        perf_counter() - began - seconds,
        report.peak_megabytes(),
        len(run.step_times) - 1,
    )
    record = {"traced_steps": steps, "spans": len(run.trace), "seconds": seconds}
    is_met = steps == 100 and seconds <= 10 and peak <= 1000
    return record | {"drawing_seconds": drawing, "peak_mb": peak, "met": is_met}


def mesh(options: argparse.Namespace) -> Iterator[Record]:
    for protocol, length in ("article", {"steps": 100}), ("fast", {"sweeps": 100}):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            record = pool.submit(on_a_large_mesh, protocol=protocol, **length).result()
        yield {"protocol": protocol} | record


def model(options: argparse.Namespace) -> Iterator[Record]:
    """Costs are fitted on the first case's median run, and predict the others' mean sweep."""
    cases = ((1, 2), 16_384), ((1, 1), 24_576), ((1, 1), 8192), ((1, 2), 28_672), ((1, 2), 10_240)
    turns = [[launch(options, grid, n=n, sweeps=100) for grid, n in cases] for _ in range(5)]
    runs = [sorted(own, key=lambda run: run["seconds"])[2] for own in zip(*turns, strict=True)]
    costs = anneal.MeshCosts(**runs[0]["costs"])
    yield {"fitted_on": cases[0], "costs": vars(costs)}
    how = {"sweeps": 100, "protocol": "fast", "costs": costs, "memory": None, "progress": False}
    for (grid, n), run, own in zip(cases, runs, zip(*turns, strict=True), strict=True):
        modelled = anneal.simulate(anneal.random_qubo(n), grid, **how)
        if modelled.state.tolist() != run["state"]:
            raise AssertionError("the simulated mesh and the ranks gave different answers")
        ms = {
            "measured_ms": 10 * run["seconds"],
            "modelled_ms": 10 * modelled.elapsed / costs.clock_hz,
        }
        error = ms["modelled_ms"] / ms["measured_ms"] - 1
        by_sweep = np.median([each["sweep_seconds"] for each in own], axis=0)
        errors = np.abs(np.diff(modelled.step_times) / costs.clock_hz / by_sweep - 1)
        ms |= {"error": error, "median_sweep_error": np.median(errors)}
        yield {"n": n, "grid": grid, **ms, "met": abs(error) <= 0.25}


def main() -> int:
    parts = {part.__name__: part for part in (protocols, ranks, memory, wafer, mesh, model)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--n", type=int, default=32_768, help="variables, except for wafer")
    options = report.parse(parser, parts)
    return report.run(parts, options, report.about_device(options.device), keep_other_parts=True)


if __name__ == "__main__":
    if sys.argv[1:2] and sys.argv[1].startswith("{"):
        on_one_rank(**json.loads(sys.argv[1]))
    else:
        sys.exit(main())
