"""Runs an anneal on a simulated mesh, from the user's arguments to the result."""

import secrets
from time import perf_counter

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..._support.interrupts import StopRequest as Interrupt
from ...compute import get_device
from ...trace import Trace
from ..encode import Encoding, Integers, spread_sample
from ..model.limits import check_counts, check_memory
from ..model.problem import Problem, check_problem
from ..prepare import prepare, random_states
from ..schedule import check_schedule, in_steps, level_at
from ..tempering import Ladder, count_rungs, rung_temperatures
from ..tiling import PHASES, RANDOM, REDUCTION, UPDATE, TiledResult, check_shape, cut
from ..tracker import progress_bar
from ..units import keeps_values_apart
from .block import Block, element_bytes
from .costs import MeshCosts, check_costs, check_drawers
from .fabric import send

MAX_ELEMENTS = 100_000
_QUICK_TO_ENCODE = 2048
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
    """Anneal on (rows, columns) of simulated PEs, one proposal a step, and count their cycles.

    The chain does not depend on the mesh. Ctrl-C returns what has run so far.

    seed, schedule, tempering, progress: as for `solve`.
    replicas: meshes that stand side by side. The default is one, or one ladder of them.
    draw_ahead: how many spare PEs take turns to draw a mesh's random numbers ahead of time.
    memory: the bytes that a PE can hold, or None for no limit.
    """
    began = perf_counter()
    check_problem(problem)
    height, width = check_shape(mesh, "mesh")
    check_counts(steps=steps or 0, seed=seed, replicas=replicas, memory=memory)
    costs, drawers, n = check_costs(costs), check_drawers(draw_ahead), problem.n
    levels = None if schedule is None else check_schedule(schedule)
    rungs = count_rungs(tempering, n, schedule, replicas)
    steps, replicas = int(steps), int(replicas or rungs)
    seed = secrets.randbits(64) if seed is None else int(seed)
    if n == 0:
        raise ValueError("the problem has no variables to put on a mesh")
    if n > _QUICK_TO_ENCODE:  # the refusal cannot wait to learn how wide the coefficients are
        _check_tiles_fit(n, height, width, 4, memory)
    if (elements := replicas * (height * width + drawers)) > MAX_ELEMENTS:
        raise ValueError(
            f"{elements:,} PEs is past the size limit of {MAX_ELEMENTS:,}: "
            "anneal.mesh_cycles models a mesh of any size"
        )
    check_memory((replicas + 3) * 8 * n * n, f"simulating {n:,} variables")

    prepared = prepare(problem, get_device("numpy"))
    matrix, unit, sum_words = _in_words(prepared.encoding)
    _check_tiles_fit(n, height, width, matrix.itemsize, memory)
    if rungs > 1:
        levels = rung_temperatures(rungs, schedule, prepared.schedule)
    elif levels is None:
        levels = prepared.schedule
    temperatures = in_steps(levels, unit)
    ladder = Ladder(temperatures, replicas, seed) if rungs > 1 else None
    rows, columns = cut(n, height), cut(n, width)
    blocks = [Block(k, rows, columns, drawers, costs) for k in range(replicas)]
    for block, start in zip(blocks, random_states(replicas, n, seed), strict=True):
        block.load(matrix, start, sum_words, seed)

    ready = perf_counter()
    interrupt = Interrupt()

    def search() -> TiledResult:
        elapsed = _run(blocks, steps, temperatures, ladder, costs, n, progress, interrupt)
        bests = problem._from_bits(np.array([block.collect(best=True) for block in blocks]))
        values = [problem.value(state) for state in bests]
        value = min(values) if problem.sense == "min" else max(values)
        final_states = problem._from_bits(np.array([block.collect(best=False) for block in blocks]))
        grid = [[pe for block in blocks for pe in block.grid[y]] for y in range(height)]
        sizes = element_bytes(np.diff(rows)[:, None], np.diff(columns), matrix.itemsize)
        return TiledResult(
            state=bests[values.index(value)],
            value=value,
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
            trace=Trace(
                (s for block in blocks for pe in block.elements for s in pe.spans), "cycles"
            ),
            timings={"prepare": ready - began, "simulate": perf_counter() - ready},
            method=f"simulated PEs, {matrix.dtype} couplings, "
            f"{'rounded' if prepared.encoding.noise else 'exact'}, "
            f"{elapsed / costs.clock_hz:.3g} s at {costs.clock_hz / 1e6:g} MHz",
            seed=seed,
        )

    return interrupt.around(search)


def _run(
    blocks: list[Block],
    steps: int,
    temperatures: NDArray[np.float32],
    ladder: Ladder | None,
    costs: MeshCosts,
    steps_between_swaps: int,
    progress: bool | None,
    interrupt: Interrupt,
) -> float:
    """Step 7, the loop. Returns the cycle at which the last PE finished."""
    elements = [pe for block in blocks for pe in block.elements]
    traced_steps = max(2, _TRACED_ELEMENT_STEPS // len(elements))
    with progress_bar(progress) as bar:
        for step in range(steps):
            if step == traced_steps:
                for pe in elements:
                    pe.traced = False
            if ladder is None:
                now = [float(temperatures[level_at(step, steps, len(temperatures))])] * len(blocks)
            elif step % steps_between_swaps == 0:
                if step:
                    _swap(blocks, ladder, costs)
                now = ladder.temperatures.tolist()
            for block, temperature in zip(blocks, now, strict=True):
                block.step(temperature)
            bar.update((step + 1) / steps - bar.n)
            if interrupt.pending:
                break
    elapsed = max(pe.clock for pe in elements)
    for pe in elements:
        pe.wait_until(elapsed)
    return elapsed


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


def _in_words(encoding: Encoding) -> tuple[Integers, float, int]:
    """Couplings with the linear terms on the diagonal, their unit, and the words that a sum takes.

    A PE works in 32 bits, so what has been rounded anyway is rounded to fit them, unless
    that would make different coefficients alike.
    """
    n = len(encoding.bias)
    couplings = encoding.couplings[:n, :n] if encoding.is_dense else encoding.couplings.toarray()
    matrix = couplings.astype(np.int64)
    np.fill_diagonal(matrix, encoding.bias)
    bits = int((encoding.stiffness + np.abs(matrix.diagonal())).max()).bit_length()
    shift = max(0, bits - 29) if encoding.noise else 0
    if shift and not keeps_values_apart(spread_sample(matrix[matrix != 0]).astype(float), 2**shift):
        shift = 0
    if shift:
        matrix += 1 << shift - 1
        matrix >>= shift
    is_narrow = max(matrix.max(), -matrix.min()) < 2**31
    words = 1 if bits - shift <= 30 else 2
    return matrix.astype(np.int32) if is_narrow else matrix, encoding.unit * 2**shift, words


def _check_tiles_fit(n: int, height: int, width: int, itemsize: int, memory: int | None) -> None:
    tile = -(-n // height), -(-n // width)
    if memory is None or (needed := element_bytes(*tile, itemsize)) <= memory:
        return
    memory = int(memory)
    # For each width of tile, the tallest that fits.
    widths = np.arange(1, min(n, memory // itemsize) + 1)
    heights = np.minimum(n, (memory - element_bytes(0, widths, itemsize)) // (widths * itemsize))
    rows, columns = -(-n // heights[heights > 0]), -(-n // widths[heights > 0])
    advice = f"even one coefficient needs {element_bytes(1, 1, itemsize)}"
    if len(rows):
        least = np.lexsort([rows + columns, rows * columns])[0]
        advice = f"the smallest mesh that fits is ({rows[least]}, {columns[least]})"
    raise ValueError(
        f"a tile of {tile[0]:,} x {tile[1]:,} at {8 * itemsize} bits needs {needed:,} bytes, "
        f"and a PE has a memory of {memory:,}: {advice}"
    )
