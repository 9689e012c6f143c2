"""Runs an anneal on a simulated mesh, from the user's arguments to the result."""

from dataclasses import replace
from time import perf_counter

import numpy as np
from numpy.typing import ArrayLike

from ...._support.checks import whole_number
from ...._support.interrupts import StopRequest
from ...._support.memory import check_memory
from ...encoding.pilot import random_states
from ...encoding.schedule import in_steps
from ...methods.metropolis.temperatures import Ladder, Schedule
from ...model.lazy import LazyQubo
from ...model.objective import Convention
from ...model.problem import Problem
from ...search.budget import share_bar
from ...search.start import check_replicas, check_seed
from ..layout import PHASES, check_protocol, check_shape, check_source, cut
from ..result import TiledResult
from ..stretches import Tiling
from .chains import DrawnChains, OrderedChains
from .costs import MeshCosts, check_bits, check_costs, check_drawers
from .memory import Footprint
from .run import MeshRun
from .words import as_in_the_article, as_on_ranks

MAX_ELEMENTS = 100_000
_QUICK_TO_ENCODE = 2048  # variables


def simulate(
    problem: Problem | LazyQubo,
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
    protocol: str = "article",
    sweeps: int | None = None,
    bits: int | None = None,
) -> TiledResult:
    """Anneal on a simulated mesh of processing elements (PEs), and count their cycles.

    Each PE holds one tile of the couplings. The states do not depend on the mesh. With `sweeps`, or
    the fast protocol, they are those of `solve_tiled`. Ctrl-C returns what has run so far.

    Parameters
    ----------
    problem : Problem or LazyQubo
        One with no constraints.
    mesh : (int, int), default (3, 3)
        Rows and columns of PEs.
    steps : int, default 1000
        Proposals of each replica, of variables drawn at random as in the article.
    seed, schedule, tempering, progress
        As for `solve`.
    replicas : int, optional
        With `steps`, meshes that stand side by side. With `sweeps`, chains that share one mesh's
        tiles. The default is one, or one for each temperature.
    draw_ahead : int, default 0
        How many spare PEs take turns to draw a mesh's random numbers ahead of time.
    costs : MeshCosts, optional
        The cycles that each kind of work takes.
    memory : int or None, default 40960
        The bytes that a PE can hold, or None for no limit.
    protocol : {"article", "fast"}
        "article" makes a round trip for each proposal. "fast" keeps fields, and sends many flips
        together. It makes whole sweeps: `sweeps`, or enough for `steps`.
    sweeps : int, optional
        In place of `steps`: propose every variable in order, this many times.
    bits : {2, 4, 8, 16, 32, 64}, optional
        The width of a coupling. Those that do not fit are rounded. The default is 32 or, with
        `sweeps`, the width that `solve_tiled` would take.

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
    >>> problem = anneal.random_qubo(200)
    >>> fast = anneal.simulate(problem, (4, 4), sweeps=5, protocol="fast")
    >>> article = anneal.simulate(problem, (4, 4), sweeps=5, protocol="article")
    >>> fast.value == article.value, fast.elapsed < article.elapsed / 2
    (True, True)
    """
    began = perf_counter()
    check_source(problem, "simulate")
    n, shape, protocol = problem.n, check_shape(mesh, "mesh"), check_protocol(protocol)
    steps, seed, bits = whole_number("steps", steps, 1), check_seed(seed), check_bits(bits)
    if is_ordered := sweeps is not None or protocol == "fast":
        sweeps = -(-steps // n) if sweeps is None else whole_number("sweeps", sweeps, 1)
    memory = None if memory is None else whole_number("memory", memory, 1)
    costs, drawers = check_costs(costs), check_drawers(draw_ahead, protocol)
    wanted = Schedule(schedule, tempering, n, replicas := check_replicas(replicas))
    replicas = replicas or wanted.rungs
    meshes, sharing = (1, replicas) if is_ordered else (replicas, 1)
    footprint = Footprint(bits or (8 if is_ordered else 32), sharing, protocol == "fast")
    if n > _QUICK_TO_ENCODE:  # refuse before the slow encoding, by the narrowest word
        footprint.check(n, shape, memory, is_ordered)
    if (elements := meshes * (shape[0] * shape[1] + drawers)) > MAX_ELEMENTS:
        raise ValueError(
            f"{elements:,} PEs is past the size limit of {MAX_ELEMENTS:,}: "
            "anneal.mesh_cycles models a mesh of any size"
        )
    check_memory(replicas * n * (200 + 8 * min(shape)), f"simulating {replicas:,} replicas")

    height, width = sorted(shape) if is_ordered else shape  # as `solve_tiled` stores its tiles
    tiling = Tiling(cut(n, height), cut(n, width), sharing)
    if is_ordered or bits or isinstance(problem, LazyQubo):
        words = as_on_ranks(problem, tiling, bits or (None if is_ordered else 32), schedule is None)
    else:
        words = as_in_the_article(problem)
    tiling = replace(tiling, bits=words.bits, sum_words=words.sum_words)
    footprint = Footprint(words.bits, sharing, words.sum_words * (protocol == "fast"))
    footprint.check(n, shape, memory, is_ordered)
    levels = wanted.levels(words.derived)
    temperatures = in_steps(levels, words.unit)
    ladder = Ladder(temperatures, replicas, seed) if wanted.rungs > 1 else None
    run = MeshRun(shape, meshes, drawers, tiling, costs)
    chains: OrderedChains | DrawnChains
    if sweeps and words.loaded:
        chains = OrderedChains(words.loaded, words.couplings, tiling)
        shares = run.ordered(chains, protocol, sweeps, temperatures, ladder)
    else:
        chains = DrawnChains(words.couplings, words.bias, tiling.columns)
        shares = run.drawn(chains, steps, temperatures, ladder)
    chains.start(random_states(replicas, n, seed), seed)
    ready, interrupt, convention = perf_counter(), StopRequest(), Convention.of(problem)

    def search() -> TiledResult:
        with share_bar(progress) as bar:
            for share in shares:
                bar.update(share - bar.n)
                if interrupt.pending:
                    break
        elapsed, bests = run.end(), convention.states(chains.best_states)
        values = [problem.value(state) for state in bests]
        best, final_states = convention.best(values), convention.states(chains.states != 0)
        sizes = footprint.bytes(np.diff(tiling.rows)[:, None], np.diff(tiling.columns))
        return TiledResult(
            state=bests[best],
            value=values[best],
            labels=problem.labels,
            final_states=final_states[ladder.order] if ladder else final_states,
            stop_reason="interrupted" if share < 1 else "sweeps" if sweeps else "steps",
            proposals=run.proposals,
            flips=run.flips,
            schedule=levels,
            swap_rates=ladder.swap_rates if ladder else np.empty(0),
            rows=cut(n, shape[0]),
            columns=cut(n, shape[1]),
            tile_bytes=np.tile(sizes if height == shape[0] else sizes.T, meshes),
            elapsed=elapsed,
            totals=dict(zip(PHASES, run.fabric.totals[:, run.lanes], strict=True)),
            trace=run.trace(),
            timings={"prepare": ready - began, "simulate": perf_counter() - ready},
            method=f"simulated PEs, {protocol} protocol, int{words.bits} couplings, "
            f"{words.precision}, {elapsed / costs.clock_hz:.3g} s at {costs.clock_hz / 1e6:g} MHz",
            seed=seed,
        )

    return interrupt.around(search)
