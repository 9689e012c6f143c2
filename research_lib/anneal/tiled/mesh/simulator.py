"""Runs an anneal on a simulated mesh, from the user's arguments to the result."""

from time import perf_counter

import numpy as np
from numpy.typing import ArrayLike

from ...._support.checks import whole_number
from ...._support.interrupts import StopRequest
from ...._support.memory import check_memory
from ....compute import get_device
from ....trace import Span, Trace
from ...encoding.encode import encodings
from ...encoding.pilot import pilot, random_states
from ...encoding.schedule import in_steps, level_at
from ...methods.metropolis.prepared import ChainDescents
from ...methods.metropolis.temperatures import Ladder, Schedule
from ...model.objective import Objective
from ...model.problem import Problem, check_problem, check_unconstrained
from ...search.budget import share_bar
from ...search.start import check_replicas, check_seed
from ...transforms.penalties import cap_penalties
from ..layout import PHASES, RANDOM, REDUCTION, UPDATE, check_shape, cut
from ..result import TiledResult
from .block import Block
from .costs import MeshCosts, check_costs, check_drawers
from .fabric import send
from .memory import check_tiles_fit, element_bytes, in_words

MAX_ELEMENTS = 100_000
_QUICK_TO_ENCODE = 2048  # variables
_TRACED_ELEMENT_STEPS = 25_000  # each makes up to ten spans


def simulate(
    problem: Problem,
    mesh: tuple[int, int] = (3, 3),
    steps: int = 1000,
    seed: int | None = 0,
    *,
    schedule: ArrayLike | None = None,
    replicas: int | None = None,
    tempering: bool | int = False,
    draw_ahead: int = 0,
    costs: MeshCosts | None = None,
    memory: int | None = 40 * 1024,
    progress: bool | None = None,
) -> TiledResult:
    """Anneal on a simulated mesh of processing elements (PEs), and count their cycles.

    Each PE holds one tile of the couplings. A step proposes one flip. The states do not depend on
    the mesh. Ctrl-C returns what has run so far.

    Parameters
    ----------
    problem : Problem
        From `qubo`, `ising`, `maxcut`, `from_dimod` or `read`.
    mesh : (int, int), default (3, 3)
        Rows and columns of PEs.
    steps : int, default 1000
        Proposals of each replica.
    seed, schedule, tempering, progress
        As for `solve`.
    replicas : int, optional
        Meshes that stand side by side. The default is one, or one for each temperature.
    draw_ahead : int, default 0
        How many spare PEs take turns to draw a mesh's random numbers ahead of time.
    costs : MeshCosts, optional
        The cycles that each kind of work takes.
    memory : int or None, default 40960
        The bytes that a PE can hold, or None for no limit.

    Returns
    -------
    TiledResult
        Its ``elapsed``, ``totals`` and ``trace`` are in modelled cycles.

    See Also
    --------
    mesh_cycles : The cycles of a step, for a mesh too large to simulate.
    solve_tiled : The same tiles on real MPI ranks.

    Examples
    --------
    >>> from research_lib import anneal
    >>> result = anneal.simulate(anneal.qubo([[1, -3], [0, 1]]), mesh=(1, 2), steps=200)
    >>> result.value, result.trace.lanes
    (-1.0, ['PE (0,0)', 'PE (0,1)'])
    """
    began = perf_counter()
    check_problem(problem)
    check_unconstrained(problem, "simulate")
    height, width = check_shape(mesh, "mesh")
    steps, seed = whole_number("steps", steps, 1), check_seed(seed)
    replicas = check_replicas(replicas)
    memory = None if memory is None else whole_number("memory", memory, 1)
    costs, drawers, n = check_costs(costs), check_drawers(draw_ahead), problem.n
    wanted = Schedule(schedule, tempering, n, replicas)
    replicas = replicas or wanted.rungs
    if n == 0:
        raise ValueError("the problem has no variables to put on a mesh")
    if n > _QUICK_TO_ENCODE:  # refuse before the slow encoding, by the narrowest word
        check_tiles_fit(n, height, width, 4, memory)
    if (elements := replicas * (height * width + drawers)) > MAX_ELEMENTS:
        raise ValueError(
            f"{elements:,} PEs is past the size limit of {MAX_ELEMENTS:,}: "
            "anneal.mesh_cycles models a mesh of any size"
        )
    check_memory((replicas + 3) * 8 * n * n, f"simulating {n:,} variables")

    objective, host = Objective(problem), get_device("numpy")
    chosen, derived = pilot(ChainDescents(e, host) for e in encodings(cap_penalties(objective)))
    matrix, unit, sum_words = in_words(chosen.encoding)
    check_tiles_fit(n, height, width, matrix.itemsize, memory)
    levels = wanted.levels(derived)
    temperatures = in_steps(levels, unit)
    ladder = Ladder(temperatures, replicas, seed) if wanted.rungs > 1 else None
    rows, columns = cut(n, height), cut(n, width)
    blocks = [Block(k, rows, columns, drawers, costs) for k in range(replicas)]
    for block, start in zip(blocks, random_states(replicas, n, seed), strict=True):
        block.load(matrix, start, sum_words, seed)

    ready, interrupt = perf_counter(), StopRequest()
    pes = [pe for block in blocks for pe in block.elements]

    def run() -> None:
        """Step 7, the loop."""
        traced_steps = max(2, _TRACED_ELEMENT_STEPS // len(pes))
        with share_bar(progress) as bar:
            for step in range(steps):
                if step == traced_steps:
                    for pe in pes:
                        pe.is_tracing = False
                if ladder is None:
                    now = [float(temperatures[level_at(step, steps, len(levels))])] * len(blocks)
                elif step % n == 0:  # swaps come after a sweep's worth of steps
                    if step:
                        _swap(blocks, ladder, costs)
                    now = ladder.temperatures.tolist()
                for block, temperature in zip(blocks, now, strict=True):
                    block.step(temperature)
                bar.update((step + 1) / steps - bar.n)
                if interrupt.pending:
                    return

    def search() -> TiledResult:
        run()
        elapsed = max(pe.time for pe in pes)
        for pe in pes:
            pe.wait_until(elapsed)
        bests = np.array([block.collect(best=True) for block in blocks])
        values = [objective.value(bits) for bits in bests]
        best, in_users_terms = objective.convention.best(values), objective.convention.states
        final_states = in_users_terms(np.array([block.collect(best=False) for block in blocks]))
        grid = [[pe for block in blocks for pe in block.grid[y]] for y in range(height)]
        sizes = element_bytes(np.diff(rows)[:, None], np.diff(columns), matrix.itemsize)
        return TiledResult(
            state=in_users_terms(bests[best]),
            value=values[best],
            labels=problem.labels,
            final_states=final_states[ladder.order] if ladder else final_states,
            stop_reason="steps" if blocks[0].steps == steps else "interrupted",
            proposals=sum(block.steps for block in blocks),
            flips=sum(block.flips for block in blocks),
            schedule=levels,
            swap_rates=ladder.swap_rates if ladder else np.empty(0),
            rows=rows,
            columns=columns,
            tile_bytes=np.tile(sizes, replicas),
            elapsed=elapsed,
            totals={p: np.array([[pe.totals[p] for pe in row] for row in grid]) for p in PHASES},
            trace=Trace((Span(*span) for pe in pes for span in pe.spans), "cycles"),
            timings={"prepare": ready - began, "simulate": perf_counter() - ready},
            method=f"simulated PEs, {matrix.dtype} couplings, {chosen.encoding.precision}, "
            f"{elapsed / costs.clock_hz:.3g} s at {costs.clock_hz / 1e6:g} MHz",
            seed=seed,
        )

    return interrupt.around(search)


def _swap(blocks: list[Block], ladder: Ladder, costs: MeshCosts) -> None:
    """The first mesh's corner hears every energy, offers the swaps, and sends the temperatures."""
    first, *others = (block.corner for block in blocks)
    energies = [blocks[0].energy]
    for block in blocks[1:]:
        send(block.corner, [first], block.energy, 2, costs, REDUCTION)
        energies.append(first.inbox)
    first.work(RANDOM, len(blocks) // 2 * costs.random)
    first.work(UPDATE, len(blocks) // 2 * costs.decide)
    ladder.swap(np.array(energies))
    send(first, others, ladder.temperatures, len(blocks), costs)
