"""Measures sampling, and a search on two ranks. docs/performance.md holds the figures.

python benchmarks/studies.py [ranks] [sampling] [--out FILE]
"""

import argparse
import json
import math
import os
import subprocess
import sys
from collections.abc import Iterator
from time import perf_counter

import numpy as np
import report
from annealing_models import lattice, random_cut
from report import Record
from scipy import optimize

from research_lib import anneal
from research_lib.anneal.tests.test_sample import exact_energy
from research_lib.anneal.tests.test_sample import lattice as ferromagnet
from research_lib.transfer.waiting import complete

SECONDS, TURNS = 1.0, 15


def problems() -> dict[str, anneal.Problem]:
    random = np.random.default_rng(0)
    weights = random.integers(1, 50, 300)
    limit = optimize.LinearConstraint(weights, ub=weights.sum() // 3)
    places = random.random((500, 2))
    return {
        "sparse": random_cut(random, 5000, 15_000),
        "lattice": lattice(random, 100),
        "dense": anneal.maxcut(np.triu(random.choice([-1.0, 1.0], (1000, 1000)), 1)),
        "knapsack": anneal.qubo(
            random.integers(100, size=(300, 300)), sense="max", constraints=limit
        ),
        "tour": anneal.tsp(np.linalg.norm(places[:, None] - places, axis=2)),
    }


def on_two_ranks(name: str) -> None:
    """In turns: one rank alone while the other sleeps, both together, and both with no exchange."""
    from mpi4py import MPI

    comm = MPI.COMM_WORLD

    def work(problem: anneal.Problem, **options: object) -> float:
        # Sweeps of one method and one style of moves, as others differ in cost.
        method = {"knapsack": {"schedule": (500, 5)}, "tour": {}}.get(
            name, {"algorithm": "annealing"}
        )
        result = anneal.solve(problem, SECONDS, progress=False, **method, **options)
        if result.value != problem.value(result.state) or not result.feasible:
            raise AssertionError("the result's value is not its state's")
        return result.sweeps * len(result.states) / result.seconds

    problem, turns = problems()[name], []
    work(problem, comm=comm)  # compiles
    for seed in range(TURNS):
        alone = work(problem, seed=seed) if comm.rank == seed % 2 else 0
        complete(comm.Ibarrier())
        together, apart = work(problem, seed=seed, comm=comm), work(problem, seed=seed)
        turns.append([comm.allreduce(alone), together, comm.allreduce(apart)])
    if comm.rank == 0:
        print(json.dumps(turns))


def ranks(options: argparse.Namespace) -> Iterator[Record]:
    """Each rank's kernels get one thread."""
    command = ["mpiexec", "-n", "2", sys.executable, "-m", "mpi4py", __file__, "--on-ranks"]
    environment = os.environ | {"POCL_MAX_PTHREAD_COUNT": "1", "OMP_NUM_THREADS": "1"}
    for name in problems():
        turns = json.loads(subprocess.check_output([*command, name], env=environment))
        alone, together, apart = np.transpose(turns)
        ratio = together.sum() / alone.sum()
        record = {"problem": name, "ratios": (together / alone).round(2).tolist(), "ratio": ratio}
        yield record | {"with_no_exchange": apart.sum() / alone.sum(), "met": bool(ratio >= 1.8)}


def sampling(options: argparse.Namespace) -> Iterator[Record]:
    side, count = 32, 4000
    problem = ferromagnet(side)
    anneal.sample(problem, 5, 1, progress=False)  # compiles
    for temperature in 1.5, 2.0, 2.269, 2.6, 3.5:
        began = perf_counter()
        samples = anneal.sample(problem, temperature, count, progress=False)
        seconds, energies = perf_counter() - began, samples.values / side**2
        exact = exact_energy(side, temperature)
        error = energies.std() / math.sqrt(samples.effective_size)
        yield {
            "temperature": temperature,
            "exact": exact,
            "mean": energies.mean(),
            "standard_error": error,
            "effective_size": samples.effective_size,
            "thin": samples.thin,
            "seconds": seconds,
            "met": bool(abs(energies.mean() - exact) < 3.5 * error),
        }


def main() -> int:
    parts = {part.__name__: part for part in (ranks, sampling)}
    options = report.parse(argparse.ArgumentParser(description=__doc__), parts, has_device=False)
    return report.run(parts, options, report.about_device("auto"), keep_other_parts=True)


if __name__ == "__main__":
    sys.exit(on_two_ranks(sys.argv[2]) if sys.argv[1:2] == ["--on-ranks"] else main())
