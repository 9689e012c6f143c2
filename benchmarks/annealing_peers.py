"""OpenJij and dwave-samplers. Each anneals on one core, so each gets a process on every core."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from statistics import median
from time import perf_counter
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from research_lib import anneal

PEERS = ("openjij", "dwave-samplers")
_worker: dict[str, Any] = {}


class Peer(ExitStack):
    """Holds the problem as the peer's own model, and how long that takes to build from arrays."""

    def __init__(self, name: str, problem: anneal.Problem, matrix: Any) -> None:
        super().__init__()
        spawn, cores = multiprocessing.get_context("spawn"), sorted(os.sched_getaffinity(0))
        self._pools = [self.enter_context(ProcessPoolExecutor(1, spawn)) for _ in cores]
        arguments = name, matrix, problem.kind, problem.sense
        loads = [p.submit(_load, *arguments, c) for p, c in zip(self._pools, cores, strict=True)]
        self.build_seconds = min(load.result() for load in loads)
        self.anneal(sweeps=2, seed=0, betas=(1, 2))  # warms up

    def restarts(self, betas: tuple[float, float] | None) -> Any:
        """A solver for `anneal.compare`, which restarts with twice the sweeps, as `solve` does.

        A peer sets its sampler up again in every call. It is charged for that only once.
        """

        def setting_up() -> float:
            return min(seconds for seconds, _ in self.anneal(2, 0, betas))

        if (setup := setting_up()) < 1:
            setup = median(setting_up() for _ in range(5))

        def solve(problem: anneal.Problem, time_limit: float, seed: int, target: float) -> Any:
            sweeps, spent, last, history, best = 32, 0.0, 0.0, [], None
            # Twice the sweeps take longer, so a read that would end past the limit is not begun.
            while setup + spent + last < time_limit and not (
                history and history[-1][1] / target >= 1
            ):
                reads = self.anneal(sweeps, 100 * seed + sweeps.bit_length(), betas)
                for seconds, state in sorted(reads, key=lambda read: read[0]):
                    value = problem.value(state)
                    is_better = not history or value / target > history[-1][1] / target
                    if is_better and spent + seconds <= time_limit:
                        history, best = [*history, (spent + seconds, value)], state
                last = max(0.0, min(seconds for seconds, _ in reads) - setup)
                spent, sweeps = spent + last, 2 * sweeps
            return SimpleNamespace(state=best, history=history) if history else None

        return solve

    def anneal(
        self, sweeps: int, seed: int, betas: tuple[float, float] | None
    ) -> list[tuple[float, NDArray[Any]]]:
        """One read on each core at once. Returns each one's seconds and state."""
        first = seed * len(self._pools) + 1
        calls = [pool.submit(_read, sweeps, first + k, betas) for k, pool in enumerate(self._pools)]
        return [call.result() for call in calls]


def _load(name: str, matrix: Any, kind: str, sense: str, core: int) -> float:
    """Build the model in each way that suits its size, and return the quickest way's seconds."""
    os.sched_setaffinity(0, {core})
    os.environ["OMP_NUM_THREADS"] = "1"
    import dimod
    import openjij
    from dwave.samplers import SimulatedAnnealingSampler

    # Scaled so that the peer's energies, and so its temperatures, are in the problem's units.
    matrix = matrix * (0.5 if kind == "maxcut" else 1 if sense == "min" else -1)
    vartype, n = "SPIN" if kind == "maxcut" else "BINARY", matrix.shape[0]
    # OpenJij has a dense and a sparse model. Each is the faster on its own sort of problem.
    is_sparse = sparse.coo_array(matrix).nnz < 0.1 * n * n

    def square() -> NDArray[Any]:
        return matrix.toarray() if sparse.issparse(matrix) else matrix.astype(np.float64)

    def triples() -> tuple[NDArray[Any], ...]:
        off = matrix.row != matrix.col
        return matrix.row[off], matrix.col[off], matrix.data[off]

    def openjij_from_dicts() -> Any:
        rows, columns, values = (array.tolist() for array in triples())
        pairs = dict(zip(zip(rows, columns, strict=True), values, strict=True))
        linear = dict(enumerate(matrix.diagonal().tolist()))
        return openjij.BinaryQuadraticModel(linear, pairs, 0.0, vartype, sparse=True)

    def openjij_from_square() -> Any:
        return openjij.BinaryQuadraticModel.from_numpy_matrix(
            square(), variables=list(range(n)), vartype=vartype, sparse=is_sparse
        )

    if name == "openjij":
        sampler, ways = openjij.SASampler(), [openjij_from_square, openjij_from_dicts]
    else:
        sampler = SimulatedAnnealingSampler()
        ways = [
            lambda: dimod.BQM(square(), vartype),
            lambda: dimod.BQM.from_numpy_vectors(matrix.diagonal(), triples(), 0.0, vartype),
        ]
    seconds = []
    for way in 2 * ways[: 1 + is_sparse]:
        began = perf_counter()
        model = way()
        seconds.append(perf_counter() - began)
    _worker.update(name=name, n=n, model=model, sampler=sampler, is_sparse=is_sparse)
    return min(seconds)


def _read(sweeps: int, seed: int, betas: tuple[float, float] | None) -> tuple[float, NDArray[Any]]:
    options: dict[str, Any] = {"num_sweeps": sweeps, "num_reads": 1, "seed": seed}
    if _worker["name"] == "openjij":
        options["sparse"] = _worker["is_sparse"]
        options["beta_min"], options["beta_max"] = betas or (None, None)
    else:
        options["beta_range"] = betas
    began = perf_counter()
    samples = _worker["sampler"].sample(_worker["model"], **options)
    seconds = perf_counter() - began
    best = samples.first.sample
    return seconds, np.array([best[i] > 0 for i in range(_worker["n"])])
