"""Maps of a tiled run's workers: the processing elements (PEs) of a mesh, or MPI ranks."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._support.extras import need
from .style import axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..anneal import TiledResult

_MOST_LABELS = 8  # along a side


def utilisation(run: "TiledResult", ax: "Axes | None" = None) -> "Axes":
    """Map the share of the time that each worker of a tiled run did not spend waiting.

    Parameters
    ----------
    run : anneal.TiledResult
        Of ``anneal.simulate`` or ``anneal.solve_tiled``.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        With an image of percentages, in the shape of the mesh or grid.

    Examples
    --------
    >>> import numpy as np
    >>> from research_lib import anneal, plots
    >>> run = anneal.simulate(anneal.qubo(np.ones((6, 6))), (2, 3), steps=5)
    >>> plots.utilisation(run).images[0].get_array().shape
    (2, 3)
    """
    need("matplotlib", extra="plots")
    from matplotlib.colors import PowerNorm
    from matplotlib.ticker import MaxNLocator

    worker, origin = describe_run(run)
    total = np.sum(list(run.totals.values()), axis=0)
    busy = 100 * (total - run.totals["waiting"]) / np.maximum(total, 1e-300)
    if ax is None:
        ax = axes(f"column of {worker}s", f"row of {worker}s", f"Time at work ({origin})", (6, 4.2))
    # On a large mesh one PE is far busier than the rest, which a linear scale would show as 0.
    norm = PowerNorm(0.5, 0, 100)
    image = ax.imshow(busy, cmap="viridis", norm=norm, aspect="auto", interpolation="nearest")
    ax.figure.colorbar(image, label="time not waiting (%)", ticks=[0, 1, 5, 10, 25, 50, 75, 100])
    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.grid(False)
    if max(busy.shape) <= _MOST_LABELS:
        for (y, x), share in np.ndenumerate(busy):
            colour = "white" if share < 40 else "black"
            ax.text(x, y, f"{share:.0f}%", ha="center", va="center", color=colour)
    return ax


def tile_layout(
    run: "TiledResult", matrix: ArrayLike | None = None, ax: "Axes | None" = None
) -> "Axes":
    """Draw how a tiled run cut its matrix among the workers. Replicas repeat this layout.

    Parameters
    ----------
    run : anneal.TiledResult
        Of ``anneal.simulate`` or ``anneal.solve_tiled``.
    matrix : array_like or scipy.sparse array, optional
        The problem's square matrix, to show under the tiles.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        With the borders of the tiles as lines.

    Examples
    --------
    >>> import numpy as np
    >>> from research_lib import anneal, plots
    >>> run = anneal.simulate(anneal.qubo(np.ones((6, 6))), (2, 3), steps=5)
    >>> plots.tile_layout(run).get_xticks().tolist()
    [0, 2, 4, 6]
    """
    (worker, _), rows, columns = describe_run(run), np.array(run.rows), np.array(run.columns)
    n, shape = rows[-1], (len(rows) - 1, len(columns) - 1)
    if matrix is not None and np.shape(matrix) != (n, n):
        raise ValueError(f"matrix must be {n} by {n}, not of shape {np.shape(matrix)}")
    if ax is None:
        title = f"{shape[0]} × {shape[1]} tiles of up to {run.tile_bytes.max():,} bytes"
        ax = axes("column of Q", "row of Q", title, (5.6, 4.4))
    if matrix is None:
        chequers: NDArray[Any] = np.indices(shape).sum(axis=0) % 2
        ax.pcolormesh(columns, rows, chequers, cmap="Blues", vmin=-0.3, vmax=3)
    else:
        values = _thinned(matrix, every=-(-n // 1024))
        top = np.abs(values).max() or 1
        image = ax.imshow(values, cmap="RdBu_r", vmin=-top, vmax=top, extent=(0, n, n, 0))
        ax.figure.colorbar(image, label="coefficient")
    width = min(2, 16 / max(shape))
    ax.hlines(rows, 0, n, color="black", linewidth=width)
    ax.vlines(columns, 0, n, color="black", linewidth=width)
    ax.set(xlim=(0, n), ylim=(n, 0), aspect="equal")
    ax.grid(False)
    if max(shape) <= _MOST_LABELS:
        ax.set(xticks=np.unique(columns), yticks=np.unique(rows))
        box = {"facecolor": "white", "edgecolor": "none", "alpha": 0.85, "pad": 1.5}
        for y, x in np.ndindex(shape):
            if rows[y] < rows[y + 1] and columns[x] < columns[x + 1]:
                name = f"({y},{x})" if worker == "PE" else f"rank {y * shape[1] + x}"
                centre = columns[x : x + 2].mean(), rows[y : y + 2].mean()
                ax.text(*centre, name, ha="center", va="center", fontsize=8, bbox=box)
    return ax


def _thinned(matrix: Any, every: int) -> NDArray[np.float64]:
    """Every n-th row and column. They are taken first, as all may not fit in memory as floats."""
    if hasattr(matrix, "tocsr"):
        return matrix.tocsr()[::every, ::every].toarray().astype(float)
    return np.asarray(matrix)[::every, ::every].astype(float)


def describe_run(run: "TiledResult") -> tuple[str, str]:
    """What its workers are called, and where its times come from."""
    from ..anneal import TiledResult

    if not isinstance(run, TiledResult):
        raise ValueError(f"expected a result of simulate or solve_tiled, not {type(run).__name__}")
    return ("PE", "modelled") if run.trace.unit == "cycles" else ("rank", "measured")
