import numpy as np
import pytest

from research_lib import anneal, plots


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
        plots.history([anneal.solve_exact(anneal.maxcut(graph))])
    with pytest.raises(ValueError, match="run must be"):
        plots.learning_curves("folder")
