"""One tiled run, on one of its ranks: load, start or resume, sweep, and gather the result."""

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

from ...._support.interrupts import SharedStopRequest
from ...._support.memory import check_memory
from ....compute import Device, get_device
from ....compute.choose import device_for_rank
from ....compute.driver import DriverDevice
from ....compute.opencl import OpenCLDevice
from ...encoding.arrays import Integers
from ...encoding.pilot import pilot, random_states
from ...encoding.schedule import Levels, in_steps, level_at
from ...encoding.units import warn_if_few_are_left
from ...methods.metropolis.temperatures import Ladder, Schedule
from ...model.lazy import LazyQubo, partial_values
from ...search.ranks import agree, on_root, wait
from ...search.start import check_seed
from ..encode import Loaded
from ..layout import PHASES, UPDATE, WAITING
from ..result import TiledResult
from ..uniform import UniformQubo
from . import checkpoint
from .checkpoint import Progress, digest
from .cpu_tile import CpuTile
from .gpu_tile import GpuTile
from .grid import Grid
from .load import load
from .protocols import SingleFlips, Stretches
from .request import Request, SharedProblem
from .tile import Tile
from .timing import join

CHECKPOINT_SECONDS = 10.0


class TiledRun:
    """Every rank makes the same calls, in the same order."""

    def __init__(
        self,
        grid: Grid,
        request: Request,
        problem: SharedProblem,
        path: str | os.PathLike[str] | None,
        bar: Any,
        interrupt: SharedStopRequest,
    ) -> None:
        self._grid, self._comm, self._request, self._problem = grid, grid.comm, request, problem
        self._path, self._bar, self._interrupt = path, bar, interrupt
        self._schedule = Schedule(request.schedule, request.tempering, grid.n, request.replicas)
        self._replicas = request.replicas or self._schedule.rungs
        self._seed: int = grid.comm.bcast(check_seed(request.seed))
        # What a checkpoint must have been made with.
        self._settings = {
            "variables": grid.n,
            "sweeps": request.sweeps,
            "seed": self._seed,
            "replicas": self._replicas,
            "temperatures": self._schedule.rungs,
            "schedule": "derived" if request.schedule is None else digest(request.schedule),
        }

    def solve(self, wanted: str | Device, began: float) -> TiledResult:
        comm, request, replicas = self._comm, self._request, self._replicas
        agree(comm, lambda: check_memory(40 * replicas * self._grid.side, f"{replicas:,} replicas"))
        stored = self._read()  # before loading, so that a wrong file is refused at once
        device = agree(comm, partial(device_for_rank, wanted, self._grid.on_host.rank))
        runner = get_device("numpy") if request.protocol == "article" else device

        self._bar.set_description_str("loading", refresh=False)
        wants_schedule = stored is None and request.schedule is None
        protocol, derived = pilot(self._load_ever_finer(device, runner), wants_schedule)
        loaded, scale = protocol.encoding, protocol.encoding.scale
        if scale.loses_most:
            agree(comm, partial(warn_if_few_are_left, loaded.bias, loaded.stiffness))
        signed_unit = scale.convention.term_sign * scale.unit
        self._settings["problem"] = digest(signed_unit, loaded.bias, loaded.stiffness)
        if request.protocol == "article":
            protocol = SingleFlips(self._grid, loaded, protocol.tile)
        progress = self._resume(protocol, stored) if stored else self._start(protocol, derived)

        self._bar.set_description_str("annealing", refresh=False)
        wait(comm.Ibarrier())
        ready = perf_counter()
        ladder = self._sweep(protocol, progress)
        searched = perf_counter()

        grid, convention = self._grid, self._problem.convention
        sweeps_done, flips = progress.counts.tolist()
        values = self._values(protocol, progress)
        best = convention.best(values)
        timings = {
            "load": self._loaded_at - began,
            "prepare": ready - self._loaded_at,
            "anneal": searched - ready,
            "evaluate": perf_counter() - searched,
        }
        size = len(grid.rows) * len(grid.columns) * scale.dtype.itemsize
        lanes, sizes = zip(*comm.allgather((protocol.clock, size)), strict=True)
        bits, sum_words = 8 * scale.dtype.itemsize, loaded.bias.itemsize // 4
        tiling = replace(grid.tiling, replicas=replicas, bits=bits, sum_words=sum_words)
        return TiledResult(
            state=convention.states(progress.best_states[best]),
            value=float(values[best]),
            labels=self._problem.labels,
            final_states=convention.states(progress.states[progress.order]),
            stop_reason="sweeps" if sweeps_done == request.sweeps else "interrupted",
            proposals=sweeps_done * replicas * grid.n,
            flips=flips,
            schedule=progress.schedule,
            swap_rates=ladder.swap_rates if ladder else np.empty(0),
            rows=grid.user_cuts(0),
            columns=grid.user_cuts(1),
            tile_bytes=np.reshape(sizes, grid.shape),
            elapsed=max(lane.time for lane in lanes),
            totals={p: np.reshape([lane.totals[p] for lane in lanes], grid.shape) for p in PHASES},
            trace=join(lanes, grid.shape, tiling),
            timings=comm.bcast(timings),
            method=f"{request.protocol} protocol, {scale.dtype} couplings, {loaded.precision}, "
            f"on {comm.bcast(str(runner))}",
            seed=self._seed,
        )

    def _load_ever_finer(self, device: Device, runner: Device) -> Iterator[Stretches]:
        grid, below = self._grid, np.inf
        while True:
            loaded, matrix = load(grid, self._problem, device, self._tick, below)
            tile = agree(self._comm, partial(_make_tile, grid, loaded, matrix, runner))
            del matrix  # so that a GPU's copy is the only one left
            below, self._loaded_at = loaded.scale.unit, perf_counter()
            yield Stretches(grid, loaded, tile)
            del loaded, tile  # so that two copies are never held

    def _tick(self, share: float) -> None:
        if self._interrupt.pending:  # there is nothing to return yet
            raise KeyboardInterrupt
        self._bar.update(min(share, 1 - self._bar.n))

    def _read(self) -> Progress | None:
        if (path := self._path) is None:
            return None
        return on_root(self._comm, lambda: checkpoint.read(path, self._settings))

    def _resume(self, protocol: Stretches, stored: Progress) -> Progress:
        self._read()  # again, now that the settings describe the problem too
        if not np.array_equal(protocol.start(stored.states, self._seed), stored.energies):
            raise ValueError(f"{self._path}: is of another problem: name another file")
        return stored

    def _start(self, protocol: Stretches, derived: Levels) -> Progress:
        states = random_states(self._replicas, self._grid.n, self._seed)
        energies = protocol.start(states, self._seed)
        levels, rungs = self._schedule.levels(derived), self._schedule.rungs
        return checkpoint.at_start(levels, states, energies, rungs)

    def _sweep(self, protocol: Stretches, progress: Progress) -> Ladder | None:
        """Run what is left of the sweeps. All ranks stop, and save, after the same one."""
        sweeps, ladder = self._request.sweeps, None
        temperatures = in_steps(progress.schedule, protocol.encoding.unit)
        if len(progress.swaps):
            ladder = Ladder(temperatures, self._replicas, self._seed)
            # The ladder changes these arrays in place, so that each checkpoint has them.
            ladder.order, ladder.accepted = progress.order, progress.swaps
            ladder.rounds = int(progress.counts[0])
        protocol.restart_clock()
        saved = perf_counter()
        for sweep in range(progress.counts[0], sweeps):
            level = temperatures[level_at(sweep, sweeps, len(temperatures))]
            now = ladder.temperatures if ladder else np.full(self._replicas, level)
            part = protocol.sweep(sweep, now)
            # Whether to stop, and to save, travel with the energies, so that all ranks agree.
            votes = self._interrupt.pending, perf_counter() - saved >= CHECKPOINT_SECONDS
            total = self._grid.total(np.concatenate([part, votes]))
            protocol.clock.end(WAITING)
            progress.states, progress.energies = protocol.states, total[:-3]
            flips, stop, is_due = total[-3:]
            progress.counts += 1, flips
            improved = progress.energies < progress.best_energies
            progress.best_states[improved] = progress.states[improved]
            progress.best_energies[improved] = progress.energies[improved]
            if ladder:
                ladder.swap(progress.energies)
            if self._path is not None and (is_due or stop or sweep == sweeps - 1):
                on_root(self._comm, partial(checkpoint.save, self._path, self._settings, progress))
                saved = perf_counter()
            self._bar.update((sweep + 1) / sweeps - self._bar.n)
            protocol.clock.end(UPDATE)
            protocol.end_sweep()
            if stop:
                break
        return ladder

    def _values(self, protocol: Stretches, progress: Progress) -> Any:
        """Of the replicas' best states, summed afresh from the user's own coefficients."""
        grid, source, states = self._grid, self._problem.source, progress.best_states
        if isinstance(source, UniformQubo):  # its tiles hold exactly its coefficients
            # Open MPI leaves too little time after Ctrl-C to sum them again.
            was_stopped = progress.counts[0] < self._request.sweeps
            energies = progress.best_energies if was_stopped else protocol.start(states, seed=0)
            return energies * protocol.encoding.unit
        if self._problem.is_scattered or not isinstance(source, LazyQubo):
            rows = self._problem.convention.states(states)
            return on_root(self._comm, lambda: [source.value(row) for row in rows if source])
        tile = grid.unpadded(grid.rows), grid.unpadded(grid.columns)
        own = agree(self._comm, lambda: partial_values(source, states, *tile))
        return np.sum(self._comm.allgather(own), axis=0)


def _make_tile(grid: Grid, loaded: Loaded, matrix: Integers, device: Device) -> Tile:
    if not isinstance(device, DriverDevice) or not matrix.size:
        return Tile(grid, matrix)
    if isinstance(device, OpenCLDevice) and device.shares_memory:
        return CpuTile(grid, loaded, matrix, device)
    return GpuTile(grid, loaded, matrix, device)
