"""The latest release's annealer, in a process of its own that has both cores while it works."""

import multiprocessing
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from time import perf_counter
from types import SimpleNamespace

from against_release import LATEST_RELEASE, copy_package
from scipy import sparse

from research_lib import anneal


class Release(ExitStack):
    def __init__(self):
        super().__init__()
        folder = Path(self.enter_context(tempfile.TemporaryDirectory()), "release")
        sys.path.insert(0, str(copy_package(LATEST_RELEASE, folder)))  # the new process inherits it
        self._pool = self.enter_context(
            ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        )
        is_release = self._pool.submit(_where).result().startswith(sys.path.pop(0))
        if not is_release:
            raise AssertionError("the release's process has imported this checkout")

    def solve(self, problem, **options):
        """Seconds and the value, with warm kernels. The value is by this checkout's own sum."""
        return self._run(problem, options).history[0]

    def arrive(self, problem, time_limit, seed, target, **options):
        """A solver for `anneal.compare`, timed in the release's own process."""
        return self._run(
            problem, options | {"time_limit": time_limit, "seed": seed, "target": target}
        )

    def _run(self, problem, options):
        terms = problem.kind, problem.linear, problem.couplings, problem.sense, problem.offset
        seconds, state = self._pool.submit(_solve, *terms, options).result()
        return SimpleNamespace(state=state, history=[(seconds, problem.value(state))])


def _where():
    return anneal.__file__


def _solve(kind, linear, couplings, sense, offset, options):
    if kind == "qubo":
        diagonal = sparse.diags_array(linear, dtype=couplings.dtype)
        problem = anneal.qubo(couplings + diagonal, sense=sense, offset=offset)
    elif kind == "ising":
        problem = anneal.ising(linear, couplings, sense=sense, offset=offset)
    else:
        problem = anneal.maxcut(couplings, sense=sense)
    anneal.solve(problem, sweeps=1, progress=False)
    began = perf_counter()
    result = anneal.solve(problem, progress=False, **options)
    return perf_counter() - began, result.state
