import io
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest

from research_lib import anneal, plots
from research_lib.trace import Span, Trace


@pytest.fixture
def graph(need_module):
    yield need_module("networkx").Graph(
        [("$\\bad$", "b"), ("b", "c"), ("c", "$\\bad$"), ("c", "d")]
    )
    need_module("matplotlib.pyplot").close("all")


def test_history_ends_at_the_value(graph):
    result = anneal.solve(anneal.maxcut(graph), sweeps=50, device="numpy")
    ax = plots.history({"$\\bad$": result})
    ax.figure.canvas.draw()
    assert np.asarray(ax.lines[0].get_ydata())[-1] == 3
    assert ax.get_ylabel() == "best cut so far"


def test_history_of_a_list(graph):
    results = [anneal.solve_exact(anneal.qubo([[k]])) for k in (-1, -2)]
    legend = plots.history(results).get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["run 1: -1", "run 2: -2"]


@pytest.mark.filterwarnings("error")
def test_a_control_character_in_a_name_leaves_an_svg_well_formed(graph):
    graph.add_edge("d", "bell\a")
    result, trace = (
        anneal.solve_exact(anneal.maxcut(graph)),
        Trace([Span("bell\a", "bell\a", 0, 1)]),
    )
    axes = plots.cut(graph, result), plots.history({"bell\a": result})
    for ax in *axes, plots.timeline(trace), plots.phase_totals({"bell\a": trace}):
        ax.figure.savefig(file := io.BytesIO(), format="svg")
        assert ElementTree.fromstring(file.getvalue()).tag.endswith("svg")
        assert b"bell" in file.getvalue()


def test_cut_draws_the_cut_edges_apart_and_labels_as_text(graph):
    ax = plots.cut(graph, anneal.solve_exact(anneal.maxcut(graph)))
    ax.figure.canvas.draw()
    drawn = {collection.get_label(): collection for collection in ax.collections}
    assert (len(drawn["cut"].get_segments()), len(drawn["not cut"].get_segments())) == (3, 1)


def test_cut_refuses_another_graphs_result(graph):
    with pytest.raises(ValueError, match="not this graph's nodes"):
        plots.cut(graph, anneal.solve_exact(anneal.qubo([[1]])))


def test_positions_may_be_an_array(graph):
    places = np.arange(8.0).reshape(4, 2)
    ax = plots.cut(graph, anneal.solve_exact(anneal.maxcut(graph)), places)
    assert [list(text.get_position()) for text in ax.texts] == places.tolist()


def test_the_wrong_thing_to_draw_is_named(graph):
    with pytest.raises(ValueError, match="or a dict of them"):
        plots.history([anneal.maxcut(graph)])
    with pytest.raises(ValueError, match="run must be"):
        plots.learning_curves(7)


def test_gaps_follow_the_median_run(need_module):
    need_module("pandas")

    def steady(problem, seed):
        return SimpleNamespace(state=[1, 1, 1, 0], history=[(0.1 * (seed + 1), -3)])

    problem, solvers = anneal.qubo(-np.eye(4)), {"$a": steady, "b": lambda problem: None}
    table = anneal.compare(solvers, {"one": problem, "two": problem}, seeds=3, targets=-4)
    ax = plots.gaps(table, "two")
    ax.figure.canvas.draw()
    times, gaps = ax.lines[0].get_data()
    assert np.array_equal(gaps, np.where(times >= 0.2, 25, np.inf))
    assert len(plots.gaps(table.iloc[:1]).lines) == 1
    assert len(plots.gaps(table.reset_index().query("solver == '$a'")).lines) == 1
    with pytest.raises(ValueError, match="no longer names its problem"):
        plots.gaps(table.loc["two"])
    assert len(plots.gaps(table.loc["two"], "two").lines) == 2
    ax = plots.gaps(table.loc[(slice(None), ["b"]), :])
    ax.figure.canvas.draw()
    assert ax.texts[0].get_text() == "No run had an answer in time."
    with pytest.raises(ValueError, match="no problem 'three'"):
        plots.gaps(table, "three")
