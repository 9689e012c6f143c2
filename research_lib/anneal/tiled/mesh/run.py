"""One simulated run: the chains make each step's flips, and the protocol counts its cycles."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from ...encoding.schedule import level_at
from ...methods.metropolis.temperatures import Ladder
from ..stretches import Tiling
from ..trace import Record, TiledTrace
from .article import ArticleSteps
from .chains import DrawnChains, OrderedChains
from .costs import DRAWS, MeshCosts
from .fabric import Fabric
from .fast import FastSteps

# The trace has this many steps, or the steps of this many PEs if that is more, while it has room.
_TRACED_STEPS, _TRACED_PE_STEPS, _MOST_SPANS = 100, 25_000, 2_500_000


class MeshRun:
    """`meshes` of this shape stand side by side, each with a line of `spares` above its corner."""

    def __init__(
        self, shape: tuple[int, int], meshes: int, spares: int, tiling: Tiling, costs: MeshCosts
    ) -> None:
        own = np.vstack([np.outer(range(1, spares + 1), (-1, 0)), np.argwhere(np.ones(shape))])
        places = own + np.outer(range(meshes), (0, shape[1]))[:, None]
        self.fabric, self._tiling = Fabric(places.reshape(-1, 2).astype(int), costs), tiling
        lanes = np.arange(meshes * len(own)).reshape(meshes, -1)
        self._spares, grids = lanes[:, :spares], lanes[:, spares:].reshape(meshes, *shape)
        self.lanes = np.hstack(list(grids))  # as the user sees them
        is_turned = len(tiling.rows) - 1 != shape[0]
        self._grids = grids.swapaxes(1, 2) if is_turned else grids
        self._traced_steps = max(_TRACED_STEPS, _TRACED_PE_STEPS // lanes.size)
        self._step_times, self._steps, self.proposals, self.flips = [0.0], 0, 0, 0

    def drawn(
        self, chains: DrawnChains, steps: int, levels: NDArray[np.float32], ladder: Ladder | None
    ) -> Iterator[float]:
        """Yields the share that is done, wherever the run may stop."""
        article = ArticleSteps(self.fabric, self._tiling, self._grids, self._spares, DRAWS)
        replicas, n = chains.states.shape
        for step in range(steps):
            if ladder is None:
                now = [float(levels[level_at(step, steps, len(levels))])] * replicas
            elif step % n == 0:  # swaps come after a sweep's worth of steps
                if step:
                    ladder.swap(np.array(chains.energies))
                    article.swap(replicas // 2)
                now = ladder.temperatures.tolist()
            for k, temperature in enumerate(now):
                position, is_accepted, is_best = chains.step(k, temperature)
                article.step(k, position, is_accepted, is_best)
                self.flips += is_accepted
            self.proposals += replicas
            self._end_step()
            yield (step + 1) / steps

    def ordered(
        self,
        chains: OrderedChains,
        protocol: str,
        sweeps: int,
        levels: NDArray[np.float32],
        ladder: Ladder | None,
    ) -> Iterator[float]:
        replicas, n = chains.states.shape
        article = ArticleSteps(self.fabric, self._tiling, self._grids, self._spares, replicas)
        fast = FastSteps(self.fabric, self._tiling, self._grids[0])
        starts, swaps = [s.start for s in self._tiling.stretches], replicas // 2 * bool(ladder)
        for sweep in range(sweeps):
            level = levels[level_at(sweep, sweeps, len(levels))]
            now = ladder.temperatures if ladder else np.full(replicas, level)
            flipped, bests = chains.sweep(sweep, now)
            flips = flipped.sum(axis=0)
            if protocol == "fast":
                fast.sweep(np.add.reduceat(flips, starts), swaps)
                self._end_step()
            else:
                for position, count in enumerate(flips.tolist()):
                    article.step(0, position, count, bests * (position == n - 1))
                    self._end_step()
                article.swap(swaps)
            if ladder:
                ladder.swap(chains.energies)
            self.proposals, self.flips = (
                self.proposals + flipped.size,
                self.flips + int(flips.sum()),
            )
            yield (sweep + 1) / sweeps

    def _end_step(self) -> None:
        fabric, self._steps = self.fabric, self._steps + 1
        if fabric.is_tracing:
            self._step_times.append(float(fabric.time[self.lanes[0, 0]]))
            has_room = fabric.traced * (1 + 1 / (len(self._step_times) - 1)) <= _MOST_SPANS
            fabric.is_tracing = has_room and len(self._step_times) <= self._traced_steps

    def end(self) -> float:
        """Return the cycles of the whole run."""
        self.fabric.is_tracing = self._steps < len(self._step_times)
        return self.fabric.end()

    def trace(self) -> TiledTrace:
        places = self.fabric.places
        names = [f"{'PE' if y >= 0 else 'spare'} ({y},{x})" for y, x in places.tolist()]
        spans, sender, sent = self.fabric.table(names)
        times, seconds = np.array(self._step_times), 1 / self.fabric.costs.clock_hz
        record = Record(
            spans=spans, sender=sender, sent=sent, places=places, step_times=times, seconds=seconds
        )
        return TiledTrace.of(record, "cycles")
