"""Figures of annealing results."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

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
