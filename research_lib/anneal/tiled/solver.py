"""A tiled anneal, from the user's arguments to the result."""

import hashlib
import os
import pickle
import secrets
from collections.abc import Hashable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...compute import Device, KernelDevice, get_device
from ...compute.choose import device_for_rank
from ...trace import Trace
from ...transfer.backends import mpi
from ...transfer.duplicating import duplicate
from ..model.limits import check_counts, check_memory
from ..model.problem import Problem, from_bits
from ..schedule import check_schedule, in_steps
from ..tempering import count_rungs, rung_temperatures
from ..tiling import PHASES, TiledResult, check_shape
from ..tracker import progress_bar
from ..units import warn_if_few_are_left
from . import checkpoint as checkpoints
from .coefficients import Source, fingerprint
from .grid import Grid, agree, wait
from .lazy import LazyQubo
from .load import Loaded, load
from .protocols import SingleFlips, Stopwatch, Stretches
from .run import fresh_progress, ladder_of, pilot, run_sweeps
from .stopping import StopRequest, stop_request
from .tile import KernelTile, NumpyTile, Tile
from .uniform import UniformQubo


@dataclass(frozen=True)
class _Request:
    """What all ranks must have been asked alike."""

    grid: tuple[int, int]
    sweeps: int
    seed: int | None
    protocol: str
    replicas: int | None
    tempering: bool | int
    schedule: Any
    checkpoint: bool


@dataclass(frozen=True)
class _Outline:
    n: int
    kind: str
    sense: str
    fingerprint: int


def world() -> Any:
    return mpi().COMM_WORLD


def solve_tiled(
    problem: Problem | LazyQubo | None,
    comm: Any = None,
    grid: tuple[int, int] | None = None,
    sweeps: int = 100,
    seed: int | None = 0,
    device: str | Device = "auto",
    *,
    protocol: str = "fast",
    replicas: int | None = None,
    schedule: ArrayLike | None = None,
    tempering: bool | int = False,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
) -> TiledResult:
    """Anneal with a tile of the couplings on each rank. Call it on all; all get the same result.

    With whole coefficients the answer does not depend on the grid, the protocol or the device.
    An error on one rank is raised on all. Ctrl-C returns the best so far.

    problem: the same on every rank; or None on all but rank 0, which then sends the tiles.
    comm: by default, MPI.COMM_WORLD.
    grid: (rows, columns) of ranks. By default one row, which is the fastest.
    protocol: "fast", or "article" for one proposal in each round trip.
    replicas: chains that share the tiles. The default is one, or one ladder of them.
    checkpoint: a file in which rank 0 keeps the run. If it exists, the run goes on from it.
    device: as for `solve`, but the ranks of one host take its GPUs in turn.
    seed, schedule, tempering, progress: as for `solve`.
    """
    began = perf_counter()
    comm = world() if comm is None else comm
    if not hasattr(comm, "Ibcast"):
        raise ValueError(f"comm must be an mpi4py communicator, not {comm!r}")

    def check() -> _Request:
        shape = (1, comm.size) if grid is None else check_shape(grid, "grid")
        if shape[0] * shape[1] != comm.size:
            raise ValueError(f"grid {shape} needs {shape[0] * shape[1]} ranks, not {comm.size}")
        if protocol not in ("fast", "article"):
            raise ValueError(f'protocol must be "fast" or "article", not {protocol!r}')
        if not isinstance(problem, Problem | LazyQubo) and (problem is not None or comm.rank == 0):
            raise ValueError(
                "problem must come from anneal.qubo, ising, maxcut, read, lazy_qubo or "
                f"random_qubo, not be a {type(problem).__name__}"
            )
        if problem is not None and problem.n == 0:
            raise ValueError("the problem has no variables to share out")
        if not isinstance(checkpoint, str | os.PathLike | None):
            raise ValueError(f"checkpoint must be a file's name, not {checkpoint!r}")
        if checkpoint is not None and seed is None:
            raise ValueError("a run with a checkpoint needs a seed, so that it can go on")
        check_counts(sweeps=sweeps or 0, seed=seed, replicas=replicas)
        levels = None
        if schedule is not None:
            check_schedule(schedule)
            levels = np.asarray(schedule, np.float64).tolist()
        return _Request(
            shape, int(sweeps), seed, protocol, replicas, tempering, levels, checkpoint is not None
        )

    result = None
    try:
        with stop_request() as interrupt, ExitStack() as stack:
            if (comm := duplicate(comm, lambda: interrupt.pending)) is None:
                raise KeyboardInterrupt
            stack.callback(comm.Free)
            request = agree(comm, check)
            outline = _compare(comm, request, problem)
            problem, labels, scattered = _share(comm, problem)
            ranks = stack.enter_context(closing(Grid(comm, request.grid, outline.n)))
            bar = stack.enter_context(progress_bar(progress if comm.rank == 0 else False))
            run = _Run(
                ranks, request, outline, labels, problem, scattered, checkpoint, bar, interrupt
            )
            result = run.solve(device, began)
    except KeyboardInterrupt:  # a second one, just as Ctrl-C gets its usual meaning back
        if result is None or result.stop_reason != "interrupted":
            raise
    return result


def _rank_on_host(comm: Any) -> int:
    host = comm.Split_type(mpi().COMM_TYPE_SHARED, comm.rank)
    rank: int = host.rank
    host.Free()
    return rank


def _outline(problem: Source) -> _Outline:
    return _Outline(problem.n, problem.kind, problem.sense, fingerprint(problem))


def _compare(comm: Any, request: _Request, problem: Source | None) -> _Outline:
    """Rank 0's problem in outline."""
    own = agree(comm, lambda: None if problem is None else _outline(problem))
    first, outline = comm.bcast((request, own))

    def check() -> None:
        for name, value in vars(request).items():
            if value != getattr(first, name):
                raise ValueError(f"{name} differs from rank 0's: give every rank the same")
        if own not in (None, outline):
            raise ValueError("the problem differs from rank 0's: pass the same one, or None")

    agree(comm, check)
    return outline


def _share(comm: Any, problem: Source | None) -> tuple[Source | None, Sequence[Hashable], bool]:
    """This rank's problem, its labels, and whether rank 0 must send the tiles."""
    if not any(comm.allgather(problem is None)):
        assert problem is not None
        return problem, problem.labels, False

    def pack() -> bytes:
        assert problem is not None
        try:
            return pickle.dumps(problem if isinstance(problem, UniformQubo) else problem.labels)
        except Exception as error:
            raise ValueError(
                f"the labels cannot be sent ({error}): give every rank the problem"
            ) from error

    packed = comm.bcast(agree(comm, pack if comm.rank == 0 else bytes))
    sent = agree(comm, lambda: pickle.loads(packed))
    if isinstance(sent, UniformQubo):  # each rank makes its tile sooner than it could receive it
        return sent, sent.labels, False
    # A copy of a label need not equal it, so a rank that has its own keeps them.
    return problem, sent if problem is None else problem.labels, True


@dataclass
class _Run:
    grid: Grid
    request: _Request
    outline: _Outline
    labels: Sequence[Hashable]
    source: Source | None
    scattered: bool
    path: str | os.PathLike[str] | None
    bar: Any
    interrupt: StopRequest

    def solve(self, wanted: str | Device, began: float) -> TiledResult:
        grid, request, n, comm = self.grid, self.request, self.outline.n, self.grid.comm
        rungs = count_rungs(request.tempering, n, request.schedule, request.replicas)
        replicas = int(request.replicas or rungs)
        seed = int(comm.bcast(secrets.randbits(64)) if request.seed is None else request.seed)
        settings: dict[str, Any] = {
            "variables": n,
            "sweeps": request.sweeps,
            "seed": seed,
            "replicas": replicas,
        }
        settings |= {"temperatures": rungs, "schedule": _digest(request.schedule)}
        agree(comm, lambda: check_memory(40 * replicas * grid.side, f"{replicas:,} replicas"))
        progress = self._read(settings)  # before loading, so that a wrong file is refused at once
        device = agree(comm, partial(device_for_rank, wanted, _rank_on_host(comm)))

        self.bar.set_description_str("loading", refresh=False)
        runner = get_device("numpy") if request.protocol == "article" else device
        wants_schedule, below = progress is None and request.schedule is None, np.inf
        while True:
            loaded = load(grid, self.source, self.scattered, device, self._tick, below)
            tile = self._tile(loaded, runner)
            filled, derived = perf_counter(), None
            if loaded.scale.is_finest and not wants_schedule:
                break
            if (derived := pilot(grid, Stretches(grid, loaded, tile), loaded)) is not None:
                break
            below = abs(loaded.scale.unit)
            del loaded, tile  # so that two copies are never held
        if loaded.scale.loses_most:
            agree(comm, partial(warn_if_few_are_left, loaded.bias, loaded.stiffness))
        step = loaded.scale.step
        settings["problem"] = _digest([loaded.scale.unit, loaded.bias, loaded.stiffness])

        protocol = (SingleFlips if request.protocol == "article" else Stretches)(grid, loaded, tile)
        if progress is None:
            levels = self._levels(derived, rungs)
            progress = fresh_progress(protocol, n, levels, replicas, rungs, seed)
        else:
            self._read(settings)
            if not np.array_equal(protocol.start(progress.states, seed), progress.energies):
                raise ValueError(f"{self.path}: is of another problem: name another file")

        def save() -> None:
            if (path := self.path) is not None:
                self._on_root(lambda: checkpoints.save(path, settings, progress))

        def show(share: float) -> None:
            self.bar.update(share - self.bar.n)

        self.bar.set_description_str("annealing", refresh=False)
        ladder, temperatures = ladder_of(progress, step, seed), in_steps(progress.schedule, step)
        wait(comm.Ibarrier())
        ready, watch = perf_counter(), Stopwatch(f"rank {comm.rank}")
        protocol.stopwatch = watch
        run_sweeps(
            grid,
            protocol,
            progress,
            request.sweeps,
            temperatures,
            ladder,
            self.interrupt,
            show,
            save,
        )
        searched = perf_counter()
        sweeps_done, flips = progress.counts.tolist()
        if sweeps_done < request.sweeps and isinstance(self.source, UniformQubo):
            # Open MPI leaves little time after Ctrl-C, and these energies are exact.
            values = progress.best_energies * step
        else:
            values = self._values(progress.best_states, protocol, step)
        best = int(values.argmin() if self.outline.sense == "min" else values.argmax())
        timings = {"load": filled - began, "prepare": ready - filled, "anneal": searched - ready}
        timings = comm.bcast(timings | {"evaluate": perf_counter() - searched})
        watches, sizes = zip(*comm.allgather((watch, loaded.tile_bytes)), strict=True)
        precision = "exact" if loaded.scale.exact else "rounded"
        return TiledResult(
            state=from_bits(progress.best_states[best], self.outline.kind),
            value=float(values[best]),
            labels=self.labels,
            final_states=from_bits(progress.states[progress.order], self.outline.kind),
            stop_reason="sweeps" if sweeps_done == request.sweeps else "interrupted",
            proposals=sweeps_done * replicas * n,
            flips=flips,
            schedule=progress.schedule,
            swap_rates=ladder.swap_rates if ladder else np.empty(0),
            rows=grid.user_cuts(0),
            columns=grid.user_cuts(1),
            tile_bytes=np.reshape(sizes, grid.shape),
            elapsed=max(watch.elapsed for watch in watches),
            totals={p: np.reshape([w.totals[p] for w in watches], grid.shape) for p in PHASES},
            trace=_common_start(watches),
            timings=timings,
            method=f"{request.protocol} protocol, {loaded.scale.dtype} couplings, {precision}, "
            f"on {comm.bcast(str(runner))}",
            seed=seed,
        )

    def _on_root(self, work: Any) -> Any:
        comm = self.grid.comm
        return comm.bcast(agree(comm, work if comm.rank == 0 else lambda: None))

    def _read(self, settings: dict[str, Any]) -> checkpoints.Progress | None:
        path = self.path
        return None if path is None else self._on_root(lambda: checkpoints.read(path, settings))

    def _tick(self, share: float) -> None:
        if self.interrupt.pending:  # there is nothing to return yet
            raise KeyboardInterrupt
        self.bar.update(min(share, 1 - self.bar.n))

    def _tile(self, loaded: Loaded, device: Device) -> Tile:
        columns = self.grid.columns
        if isinstance(device, KernelDevice) and loaded.bands:
            return agree(self.grid.comm, lambda: KernelTile(loaded, columns, device))
        return agree(self.grid.comm, lambda: NumpyTile(loaded, columns))

    def _levels(self, derived: Any, rungs: int) -> NDArray[np.float64]:
        given = self.request.schedule
        levels = derived if given is None else check_schedule(given)
        return rung_temperatures(rungs, given, levels) if rungs > 1 else levels

    def _values(self, states: NDArray[np.bool_], protocol: Stretches, step: float) -> Any:
        """Summed afresh, from the user's own coefficients."""
        grid, source = self.grid, self.source
        if self.scattered or isinstance(source, Problem):
            rows = from_bits(states, self.outline.kind)
            return np.array(self._on_root(lambda: [source.value(s) for s in rows if source]))
        if isinstance(source, UniformQubo):  # its tiles hold exactly its coefficients
            return protocol.start(states, seed=0) * step
        assert source is not None
        tile = grid.unpadded(grid.rows), grid.unpadded(grid.columns)
        parts = grid.comm.allgather(agree(grid.comm, lambda: source._partial_values(states, *tile)))
        return np.sum(parts, axis=0)


def _digest(parts: Any) -> str:
    if parts is None:
        return "derived"
    arrays = [np.asarray(part, "<f8") for part in (parts if isinstance(parts, list) else [parts])]
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:16]


def _common_start(watches: Sequence[Stopwatch]) -> Trace:
    """The spans, for as long as every rank was still keeping them."""
    full = [w.spans[-1].end for w in watches if w.spans and w.spans[-1].end < w.elapsed]
    end = min(full, default=np.inf)
    return Trace(
        span._replace(end=min(span.end, end))
        for w in watches
        for span in w.spans
        if span.start < end
    )
