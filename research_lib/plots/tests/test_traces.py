import numpy as np
import pytest
from scipy import sparse

from research_lib import anneal, plots
from research_lib.trace import Span, Trace


@pytest.fixture(autouse=True)
def close_figures(need_module):
    yield
    need_module("matplotlib.pyplot").close("all")


def test_bars_lie_where_the_spans_do_and_names_stay_text():
    trace = Trace([Span("$a_{", "$\\oops", 10, 12), Span("b$", "waiting", 11, 15)])
    ax = plots.timeline(trace, window=(0, 4))
    ax.figure.canvas.draw()
    boxes = [path.get_extents() for path in ax.collections[0].get_paths()]
    assert [(box.x0, box.x1, (box.y0 + box.y1) / 2) for box in boxes] == [(0, 2, 0), (1, 4, 1)]
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["$\\oops", "waiting"]
    assert [bar.get_width() for bar in plots.phase_totals(trace).patches] == [2, 0, 0, 4]
    assert [bar.get_width() for bar in plots.phase_totals({"run": trace}).patches] == [1, 2]


def test_thousands_of_lanes_become_an_image_that_keeps_their_ink():
    trace = Trace(Span(f"lane {k}", "work", k, k + 1000) for k in range(2000))
    ax = plots.timeline(trace)
    red = ax.images[0].get_array()[..., 0]  # the first colour has none
    assert 1 - red.mean() == pytest.approx(1000 / 2999, rel=0.01)
    assert len(ax.get_yticks()) <= 24
    assert plots.phase_totals(trace).get_xlim()[1] >= 1000


def test_the_bottleneck_of_a_large_mesh_stays_in_view():
    run = anneal.simulate(anneal.qubo(np.ones((40, 40))), (16, 16), steps=120)
    ax = plots.timeline(run.trace)
    assert ax.get_yticklabels()[-1].get_text() == "busiest: PE (0,0)"
    ax = plots.phase_totals(run)
    names = [label.get_text() for label in ax.get_yticklabels()]
    assert (names[0], names[-1]) == ("PE (0,0)", "mean of the other 248")
    assert ax.patches[0].get_width() == 120 * 2 * 200  # the whole run, of which less is traced
    with pytest.raises(ValueError, match="result of simulate"):
        plots.utilisation(run.trace)


def test_an_empty_trace_is_refused():
    with pytest.raises(ValueError, match="no spans"):
        plots.timeline(Trace())


def test_maps_of_a_mesh():
    matrix = np.arange(49).reshape(7, 7) - 30
    run = anneal.simulate(anneal.qubo(matrix), (2, 3), steps=20)
    busy = plots.utilisation(run).images[0].get_array()
    waited = run.trace.totals("PE (1,2)")["waiting"]
    assert busy[1, 2] == pytest.approx(100 * (1 - waited / run.elapsed))
    for shown in matrix, None:
        ax = plots.tile_layout(run, shown)
        assert (ax.get_xticks().tolist(), ax.get_yticks().tolist()) == ([0, 2, 4, 7], [0, 3, 7])


def test_given_phases_keep_their_colours_whatever_else_is_shown():
    def colour(*names):
        trace = Trace(Span("lane", name, 0, 1) for name in names)
        ax = plots.timeline(trace, phases=["broadcast", "update"])
        return ax.collections[0].get_facecolor()[0].tolist()

    assert colour("broadcast") == colour("broadcast", "search")


def test_a_sparse_matrix_lies_under_its_tiles():
    matrix = sparse.coo_array(np.triu(np.arange(16.0).reshape(4, 4)))
    run = anneal.simulate(anneal.qubo(matrix), mesh=(2, 2), steps=1)
    shown = plots.tile_layout(run, matrix).images[0].get_array()
    assert shown.tolist() == matrix.toarray().tolist()


def test_a_tiled_runs_phases_keep_their_colours_whichever_are_shown():
    run = anneal.simulate(anneal.qubo(np.ones((4, 4))), (2, 2), steps=1)
    work = [phase for phase in run.totals if phase != "waiting"]
    for phase, colour in zip(work, plots.COLOURS, strict=False):
        (bar,) = plots.phase_totals(Trace([Span("lane", phase, 0, 1)])).patches
        assert (
            bytes(round(255 * part) for part in bar.get_facecolor()[:3]).hex() == colour[1:].lower()
        )
