"""Fits the mesh's costs to what real ranks took."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ..layout import PHASES, WAITING
from ..result import TiledResult
from ..trace import Record, record_of
from .costs import MeshCosts
from .fabric import Fabric
from .fast import FastSteps

_COSTS_OF_WORK = "launch", "multiply_add", "row", "decide", "word", "add"
_FREE = MeshCosts(**dict.fromkeys([*_COSTS_OF_WORK, "hop", "ramp", "random"], 0), clock_hz=1e9)
_FEWEST_STEPS, _MOST_STEPS = 4, 200


def fit_mesh_costs(run: TiledResult) -> MeshCosts:
    """The costs with which the model takes the time that real ranks took.

    Give them to `simulate` or `mesh_cycles`, to predict another size or grid on the same machine.

    Parameters
    ----------
    run : TiledResult
        Of `solve_tiled` with the fast protocol, and at least four sweeps. Let it anneal, as costs
        can be told apart only where some sweeps flip far more than others.

    Returns
    -------
    MeshCosts
        With a clock of 1 GHz, so that a cycle is a nanosecond.

    Examples
    --------
    >>> from research_lib import anneal
    >>> problem = anneal.random_qubo(300)
    >>> costs = anneal.fit_mesh_costs(anneal.solve_tiled(problem, sweeps=20))
    >>> modelled = anneal.simulate(problem, (4, 4), sweeps=20, protocol="fast", costs=costs)
    >>> modelled.elapsed / costs.clock_hz > 0  # seconds, on 16 such ranks
    True
    """
    from scipy.optimize import brentq, nnls  # slow to import

    record = _check(run)
    times = record.step_times[: _MOST_STEPS + 1]
    is_work = np.array(PHASES) != WAITING
    # Time at work is linear in the costs. A long step is noisier, so it counts for less.
    weights = np.diff(times)[:, None, None] ** -0.5
    terms = [_model(record, replace(_FREE, **{name: 1}))[0] for name in _COSTS_OF_WORK]
    *columns, wanted = (
        (weights * spent[:, is_work]).ravel() for spent in (*terms, 1e9 * _measured(record, times))
    )
    sizes = np.linalg.norm(columns, axis=1).clip(1e-300)
    found = nnls(np.column_stack(columns) / sizes, wanted)[0] / sizes
    costs = replace(_FREE, **dict(zip(_COSTS_OF_WORK, found.tolist(), strict=True)))
    if not np.any(columns[-1]):  # one row of ranks makes no reduction
        costs = replace(costs, add=costs.multiply_add)

    # Messages' journeys get the time that work does not explain.
    def excess(ramp: float) -> float:
        return _model(record, replace(costs, ramp=ramp))[1] - 1e9 * times[-1]

    if not excess(0) < 0 < excess(1e9 * times[-1]):
        return costs
    return replace(costs, ramp=brentq(excess, 0, 1e9 * times[-1], xtol=1, rtol=1e-3))


def _check(run: TiledResult) -> Record:
    if not isinstance(run, TiledResult):
        raise ValueError(f"run must be a result of solve_tiled, not a {type(run).__name__}")
    if (record := record_of(run.trace)).work is None:
        raise ValueError('run must have been measured, by solve_tiled with protocol="fast"')
    if (steps := len(run.step_times) - 1) < _FEWEST_STEPS:
        raise ValueError(f"the fit needs {_FEWEST_STEPS} sweeps or more, and run has {steps}")
    return record


def _measured(record: Record, times: NDArray[np.float64]) -> NDArray[np.float64]:
    """By step, phase and lane."""
    spans, spent = record.spans, np.zeros((len(times) - 1, len(PHASES), len(record.places)))
    for step, cells in enumerate(spent):
        cells[list(map(PHASES.index, spans.phases))] = spans.between(*times[step:][:2]).totals().T
    return spent


def _model(record: Record, costs: MeshCosts) -> tuple[NDArray[np.float64], float]:
    """The cycles of the same work by step, phase and lane, and when the last step ends."""
    assert record.work is not None
    tiling, flips = record.work
    fabric, totals = Fabric(record.places, costs, is_tracing=False), []
    grid = np.arange(len(record.places)).reshape(record.places[-1] + 1)
    steps = FastSteps(fabric, tiling, grid if len(grid) == len(tiling.rows) - 1 else grid.T)
    for counts in flips[:_MOST_STEPS]:
        steps.sweep(counts)
        totals.append(fabric.totals.copy())
    return np.diff(totals, axis=0, prepend=0), fabric.time[0]
