"""Measures tiled annealing. docs/performance.md explains the method and holds the figures.

python benchmarks/tiled.py [protocols] [ranks] [memory] [wafer] [--device D] [--out FILE]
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

from research_lib import anneal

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
        facts["call_seconds"] = sum(result.timings.values())
        print(json.dumps(facts | {"tile_mb": int(result.tile_bytes.max()) / 1e6}))


def launch(options: argparse.Namespace, grid: tuple[int, int], **asked: Any) -> Record:
    """One run on new ranks, each of which is held to one core."""
    asked |= {"n": options.n, "grid": grid, "device": options.device}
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
    turns = [[launch(options, grid, sweeps=100) for grid in grids] for _ in range(5)]
    check([run for turn in turns for run in turn])
    alone, alone_call = (median(turn[0][k] for turn in turns) for k in ("seconds", "call_seconds"))
    for grid, runs in zip(grids, zip(*turns, strict=True), strict=True):
        times = [run["seconds"] for run in runs]
        record = {"n": options.n, "grid": grid, "seconds": times, "ratio": alone / median(times)}
        record["call_seconds"] = [run["call_seconds"] for run in runs]
        record["call_ratio"] = alone_call / median(record["call_seconds"])
        yield record | ({"met": record["ratio"] >= 1.4} if grid != (1, 1) else {})


def memory(options: argparse.Namespace) -> Iterator[Record]:
    for grid in (1, 1), (1, 2), (2, 2), (2, 4):
        run = launch(options, grid, sweeps=1, schedule=0)
        yield {"n": options.n, "grid": grid} | {k: v for k, v in run.items() if k.endswith("_mb")}


def read_bandwidth() -> float:
    """Bytes a second, with every core reading its own array of 1 GiB; the best of five."""
    arrays, best = [np.ones(2**27, np.int64) for _ in CORES], 0.0
    with ThreadPoolExecutor(len(CORES)) as pool:
        for _ in range(5):
            began = perf_counter()
            list(pool.map(np.max, arrays))
            best = max(best, sum(array.nbytes for array in arrays) / (perf_counter() - began))
    return best


def wafer(options: argparse.Namespace) -> Iterator[Record]:
    n, bandwidth = WAFER_VARIABLES, read_bandwidth()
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
    check([run])
    reached = run["flips"] * 2 * n / run["timings"]["anneal"]
    yield {name: run[name] for name in ("value", "proposals", "flips", "timings")} | {
        "n": n,
        "seconds": seconds,
        "peak_gib": peak / 2**30,
        "ratio_to_published": WAFER_SECONDS / seconds,
        "rows_gb_per_s": reached / 1e9,
        "machine_gb_per_s": bandwidth / 1e9,
        "share_of_bandwidth": reached / bandwidth,
        "met": WAFER_SECONDS / seconds >= 30 and peak <= 16 * 2**30,
    }


def main() -> int:
    parts = {part.__name__: part for part in (protocols, ranks, memory, wafer)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--n", type=int, default=32_768, help="variables, except for wafer")
    options = report.parse(parser, parts)
    return report.run(parts, options, report.about_device(options.device))


if __name__ == "__main__":
    if sys.argv[1:2] and sys.argv[1].startswith("{"):
        on_one_rank(**json.loads(sys.argv[1]))
    else:
        sys.exit(main())
