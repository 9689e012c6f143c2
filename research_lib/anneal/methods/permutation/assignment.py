"""The search for a quadratic assignment: the host's side of kernels/assignment.cl."""

import numpy as np

from ...._support.memory import check_memory
from ....compute import KernelDevice
from ... import tuning
from ...model.permutations import Assignment
from ...search.budget import Budget
from ...search.start import Start
from ...transforms.gaps import narrow_gaps
from .replicas import PermutationReplicas

_POOL = 16  # as in the kernel


class AssignmentSearch(PermutationReplicas):
    """A `CyclicMethod`. A sweep proposes 32 swaps for each facility."""

    description = "swaps, by annealing, tabu search and crossing"

    def __init__(
        self, problem: Assignment, device: KernelDevice, start: Start, budget: Budget
    ) -> None:
        super().__init__(problem, device, start, rows=4 + _POOL)
        n = problem.n
        check_memory(n * n * (12 * self._count + 160), "the search's tables")
        flow, distance = problem.sign * narrow_gaps(problem.flow), narrow_gaps(problem.distance)
        linear = np.outer(flow.diagonal(), distance.diagonal())
        if problem.costs is not None:
            linear += problem.sign * problem.costs
        np.fill_diagonal(flow, 0)
        np.fill_diagonal(distance, 0)
        flows, distances = [flow + flow.T], [distance + distance.T]
        # If either is symmetric, only the other's symmetric part counts, and one product serves.
        if (flow == flow.T).all() or (distance == distance.T).all():
            flows.append(flows[0])
            distances.append(distances[0] / 2)
        else:
            flows += flow, flow.T
            distances += distance, distance.T
        first = start.given
        if first is None:
            first = self._random.permuted(np.tile(np.arange(n), (self._count, 1)), axis=1)
        anneals = tuning.SWAPS_HOT, tuning.SWAPS_HOTTER, tuning.SWAPS_COLD
        settings = np.array([*anneals, tuning.PASSES_PER_CHILD, tuning.TABU_TENURE], np.float64)
        arrays = (
            *map(device.share, (np.array(flows), np.array(distances), linear, settings)),
            device.empty((self._count, n + 2, n), np.float64),
            device.empty((self._count, n, n), np.int32),
        )
        layers, is_warm = np.int32(len(flows) - 1), np.int32(start.given is not None)
        self._load("assignment.cl", first, budget, layers, is_warm, *arrays)

    def begin_cycle(self) -> None:
        """Each replica makes many short searches, whatever the cycle."""

    def advance(self, progress: float, sweeps: int, temperature: float | None) -> None:
        held = np.float64(-1 if temperature is None else temperature)
        self._launch(sweeps, held, np.int32(self._take_adopted(row=0)))
