"""The host's side of a kernel in which each work-item searches permutations by itself."""

from abc import abstractmethod
from typing import Any

import numpy as np

from ...._support.memory import check_memory
from ....compute import KernelDevice
from ...model.constraints import Reals
from ...model.permutations import PermutationProblem
from ...model.problem import Values
from ...search.budget import Budget
from ...search.cycles import CyclicMethod
from ...search.start import Start
from .. import KERNELS

_RECORD_WORDS = 64  # as in kernels/permutation.h


class PermutationReplicas(CyclicMethod):
    """Each replica has `rows` rows of n whole numbers. The first two are its state and its best."""

    def __init__(
        self, problem: PermutationProblem, device: KernelDevice, start: Start, rows: int
    ) -> None:
        assert start.replicas is not None
        self._problem, self._device, self._count = problem, device, start.replicas
        self._shape = self._count, rows, problem.n
        check_memory(8 * self._count * (rows * problem.n + _RECORD_WORDS), "the replicas")
        self._random = np.random.default_rng(start.stream)
        self._adopted: Values | None = None

    def _load(self, kernel: str, first: Values, budget: Budget, *arguments: Any) -> None:
        """Set the replicas at `first`. The kernel gets these arguments at every launch."""
        records = np.zeros((self._count, _RECORD_WORDS), np.int64)
        records[:, :4] = self._random.integers(1, 2**63, (self._count, 4))
        rows = np.zeros(self._shape, np.int32)
        rows[:, 0] = rows[:, 1] = first
        self._records, self._rows = self._device.upload(records), self._device.upload(rows)
        self._arguments = arguments
        self._scored = np.full((self._count, self._problem.n), -1), np.zeros((self._count, 2))

        with budget.compiling():
            self._kernel = self._device.build(KERNELS / kernel).kernel("search")
            self.advance(0.0, 0, None)  # PoCL finishes compiling at a kernel's first launch
            self._device.synchronize()

    def adopt(self, state: Values) -> None:
        self._adopted = state

    def _take_adopted(self, row: int) -> bool:
        """Write it to this row of the first replica, unless that has since found a better one."""
        state, self._adopted = self._adopted, None
        if state is None or self._problem.score(state) >= self._problem.score(
            self.best_states()[0]
        ):
            return False
        rows = self._device.download(self._rows)
        rows[0, row] = state
        self._device.write(rows, self._rows)
        return True

    def _launch(self, sweeps: int, *settings: Any) -> None:
        sizes = np.int32(self._problem.n), np.int64(sweeps)
        self._kernel(self._count, self._records, self._rows, *sizes, *self._arguments, *settings)

    @abstractmethod
    def advance(self, progress: float, sweeps: int, temperature: float | None) -> None: ...

    def best_scores(self) -> Reals:
        """The problem scores each new best state, as a kernel's matrices are not quite its own."""
        states, (earlier, scores) = self.best_states(), self._scored
        for replica in np.flatnonzero((states != earlier).any(axis=1)):
            scores[replica] = self._problem.score(states[replica])
        self._scored = states, scores
        return scores.copy()

    def best_states(self) -> Values:
        return self._device.download(self._rows)[:, 1].astype(np.int64)

    def states(self) -> Values:
        return self._device.download(self._rows)[:, 0].astype(np.int64)
