"""Figures of annealing results."""

from collections.abc import Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from .._support.extras import need
from .._support.text import printable
from .style import COLOURS, axes, legend

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..anneal import Result

_MOST_LABELS = 80  # the nodes of a larger graph are drawn without names


def history(
    results: "Result | Iterable[Result] | Mapping[str, Result]", ax: "Axes | None" = None
) -> "Axes":
    """Plot the best value so far against time, on a logarithmic axis.

    Parameters
    ----------
    results : anneal.Result, or a list or a dict of them
        Each gets a line. The keys of a dict name them in the legend.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        With a line for each result, in their order.

    Examples
    --------
    >>> from research_lib import anneal, plots
    >>> result = anneal.solve(anneal.qubo([[1, -3], [0, 1]]), sweeps=20, device="numpy")
    >>> ax = plots.history({"small": result})
    >>> ax.get_legend().get_texts()[0].get_text()
    'small: -1'
    """
    if isinstance(results, Mapping):
        named = results
    elif isinstance(results, Iterable):
        named = {f"run {number}": result for number, result in enumerate(results, 1)}
    else:
        named = {"best so far": results}
    if not named:
        raise ValueError("results is empty")
    if not all(hasattr(result, "history") for result in named.values()):
        raise ValueError("results must be a result of anneal.solve, or a list or a dict of them")
    if ax is None:
        is_cut = all(result.problem.kind == "maxcut" for result in named.values())
        ax = axes("time since the call (s)", f"best {'cut' if is_cut else 'value'} so far")
    lines = []
    for result in named.values():
        # The random start is so poor that it would flatten the rest.
        rows = result.history[1:] if len(result.history) > 2 else result.history
        lines += ax.step(*rows.T, where="post", marker="o", markevery=[-1])
    ax.set_xscale("log")
    ax.ticklabel_format(axis="y", useOffset=False)
    legend(ax, lines, (f"{name}: {result.value:,.8g}" for name, result in named.items()))
    return ax


def gaps(table: Any, problem: Hashable = None, ax: "Axes | None" = None) -> "Axes":
    """Plot each solver's gap to the target against time: the median run, and the middle half.

    Parameters
    ----------
    table : pandas.DataFrame
        From ``anneal.compare``, or some of its rows.
    problem : optional
        The name of one of its problems. By default the runs on all of them are pooled.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        With a line for each solver. It starts once half of the runs have an answer.

    Examples
    --------
    >>> from research_lib import anneal, plots
    >>> solvers = {"short": {"sweeps": 2}, "long": {"sweeps": 200}}
    >>> table = anneal.compare(solvers, anneal.qubo([[1, -3], [0, 1]]), seeds=3, time_limit=30)
    >>> len(plots.gaps(table).lines)
    2
    """
    if "runs" not in getattr(table, "attrs", {}):
        raise ValueError("table must come from anneal.compare")
    runs = [run for run in table.attrs["runs"] if problem in (None, run["problem"])]
    rows = table.reset_index()  # selecting rows may have dropped a level, or made it a column
    keys = [key for key in ("problem", "solver") if key in rows]
    chosen = set(zip(*(rows[key] for key in keys), strict=True))
    runs = [run for run in runs if not keys or tuple(run[key] for key in keys) in chosen]
    for key in {"problem", "solver"} - set(keys):
        if len({run[key] for run in runs}) > 1:
            raise ValueError(f"the table no longer names its {key}: select with a list, as [name]")
    if not runs:
        raise ValueError(f"the table has no problem {problem!r}")
    if ax is None:
        names = list(dict.fromkeys(run["problem"] for run in runs))
        ax = axes("time since the call (s)", "gap to the target (%)", size=(8, 3.6))
        title = f"Problem {printable(names[0])}" if len(names) == 1 else f"{len(names)} problems"
        ax.set_title(f"{title}: the median run, and the middle half", loc="left", parse_math=False)
    # Before its first answer, a run is infinitely far off.
    curves = [np.array([(0, np.inf), *run["curve"]]) for run in runs]
    moments = np.concatenate([*(curve[1:, 0] for curve in curves), [r["seconds"] for r in runs]])
    times = np.geomspace(max(moments.min(), 1e-7), 1.2 * max(moments.max(), 1e-7), 400)
    percent = 100 * np.array([c[c[:, 0].searchsorted(times, "right") - 1, 1] for c in curves])
    lines, solvers, shown = [], dict.fromkeys(run["solver"] for run in runs), [np.ones(1)]
    for solver in solvers:
        own = percent[[run["solver"] == solver for run in runs]]
        low, middle, high = np.quantile(own, [0.25, 0.5, 0.75], axis=0, method="inverted_cdf")
        lines += ax.step(times, middle, where="post")
        look: dict[str, Any] = {"color": lines[-1].get_color(), "alpha": 0.2, "linewidth": 0}
        ax.fill_between(times, low, high, step="post", **look)
        shown.append(np.abs([low, middle, high]).ravel())
    sizes = np.concatenate(shown)
    least = 10 ** np.floor(np.log10(max(sizes[sizes > 0].min(), 1e-6)))
    if np.isinf(percent).all():
        ax.text(0.5, 0.5, "No run had an answer in time.", ha="center", transform=ax.transAxes)
    ax.set_xlim(times[0] / 1.2, times[-1])
    ax.set_xscale("log")
    ax.set_yscale("symlog", linthresh=least)  # so that a gap of 0 has its place
    highest = sizes[sizes < np.inf].max()
    ax.set_ylim(min(-0.2 * least, 1.5 * percent.min()), 1.5 * highest)
    legend(ax, lines, solvers, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax


def cut(graph: Any, result: "Result", positions: Any = None, ax: "Axes | None" = None) -> "Axes":
    """Draw a graph with each node marked by its side, and the cut edges in colour.

    Parameters
    ----------
    graph : networkx.Graph
        Up to 80 nodes are drawn with their names.
    result : anneal.Result
        Of ``anneal.maxcut(graph)``.
    positions : dict or array_like, optional
        ``(x, y)`` by node, or a row for each node in the graph's order. By default a spring layout.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        With the graph, and a legend of sides and edges.

    Examples
    --------
    >>> import networkx as nx
    >>> from research_lib import anneal, plots
    >>> graph = nx.cycle_graph(5)
    >>> plots.cut(graph, anneal.solve_exact(anneal.maxcut(graph))).get_title("left")
    'A cut of weight 4'
    """
    nx = need("networkx", extra="lab")

    side = result.assignment
    if set(graph) != set(side):
        raise ValueError("the result's variables are not this graph's nodes")
    if ax is None:
        ax = axes("", "", f"A cut of weight {result.value:,.8g}", size=(8, 5.5))
    if positions is None:
        positions = nx.spring_layout(graph, seed=0, weight=None)
    elif not isinstance(positions, Mapping):
        positions = dict(zip(graph, positions, strict=True))
    for is_cut, name, colour, style in (
        (False, "not cut", "0.6", ":"),
        (True, "cut", COLOURS[2], "-"),
    ):
        edges = [(u, v) for u, v in graph.edges() if (side[u] != side[v]) == is_cut]
        look = {"edge_color": colour, "style": style, "label": name, "arrows": False}
        nx.draw_networkx_edges(graph, positions, edges, ax=ax, **look)
    is_small = len(graph) <= _MOST_LABELS
    for is_one, colour, shape in (False, COLOURS[5], "o"), (True, COLOURS[1], "s"):
        nodes = [node for node in graph if (side[node] == 1) == is_one]
        look = {"node_color": colour, "node_shape": shape, "label": f"side {is_one:d}"}
        nx.draw_networkx_nodes(graph, positions, nodes, 190 if is_small else 20, ax=ax, **look)
    if is_small:
        names = {node: printable(node) for node in graph}
        for text in nx.draw_networkx_labels(graph, positions, names, font_size=8, ax=ax).values():
            text.set_parse_math(False)
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, labelspacing=1)
    ax.set_axis_off()
    return ax
