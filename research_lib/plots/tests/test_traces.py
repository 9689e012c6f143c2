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
    legend = plots.timeline(run.trace).get_legend()
    keys = zip(legend.get_texts(), legend.get_patches(), strict=True)
    colours = {text.get_text(): patch.get_facecolor() for text, patch in keys}
    assert colours.keys() == run.totals.keys()
    for phase, colour in colours.items():
        (bar,) = plots.phase_totals(Trace([Span("lane", phase, 0, 1)])).patches
        assert bar.get_facecolor() == colour
    lightness = np.subtract(colours["broadcast"], colours["reduction"])[:3] @ [0.3, 0.59, 0.11]
    assert abs(lightness) > 0.4


def test_a_window_with_no_spans_says_so():
    ax = plots.timeline(Trace([("a", "work", 10, 12), ("a", "work", 19, 20)]), window=(3, 8))
    assert [text.get_text() for text in ax.texts] == [
        "No spans from 3 to 8 s. The trace covers 0 to 10 s."
    ]


def test_the_critical_path_is_drawn_through_its_lanes_and_named():
    costs = anneal.MeshCosts(random=1, multiply_add=500)
    run = anneal.simulate(anneal.qubo(np.ones((3, 3))), (1, 2), steps=4, costs=costs)
    ax = plots.critical_path(run, 2)
    assert ax.get_title("left").endswith("ΔE (97%) on PE (0,1)")  # its tile is twice as wide
    times, rows = ax.lines[0].get_data()
    assert (times[0], times[-1]) == tuple(run.step_times[2:4]) == ax.get_xlim()
    assert rows[np.diff(times).argmax()] == 1


def test_modelled_steps_are_in_seconds():
    run = anneal.simulate(
        anneal.qubo(np.ones((3, 3))), (1, 1), 4, costs=anneal.MeshCosts(clock_hz=2)
    )
    assert plots.step_times(run).lines[0].get_ydata().sum() == run.elapsed / 2


@pytest.fixture
def explore(need_module):
    for name in "ipywidgets", "plotly":
        need_module(name)
    return plots.explore


def test_the_explorer_shows_the_chosen_steps_time_and_elements(explore):
    run = anneal.simulate(anneal.qubo(np.ones((6, 6))), (3, 3), steps=50)
    explorer = explore(run)
    sliders = explorer.sliders
    for steps in (40, 41), (7, 9):
        sliders["steps"].value = steps
    sliders["rows"].value, sliders["columns"].value = (0, 1), (2, 2)
    assert sliders["time"].value == tuple(run.step_times[[7, 10]])
    sliders["time"].value = first, last = run.step_times[8] + 410, run.step_times[9] + 415
    figure = explorer.figure
    lanes = figure.layout.yaxis.ticktext
    shown = {
        (lanes[row], bars.name, start, start + length)
        for bars in figure.data
        for row, start, length in zip(bars.y, bars.base, bars.x, strict=True)
    }
    assert lanes == ("PE (0,2)", "PE (1,2)")
    assert shown == {s for s in run.trace if s.lane in lanes and s.end > first and s.start < last}
    with pytest.raises(ValueError, match="from 0 to 49"):
        explore(run, steps=(3, 50))


def test_the_explorer_keeps_names_as_text_and_a_picture_of_its_view(explore):
    explorer = explore(Trace([("<b>$a$", "work", 10, 12), ("b", "work", 19, 20)]))
    assert (
        explorer.figure.data[0].hovertext[0].startswith("&lt;b&gt;&#36;a&#36;<br><b>work</b>: 2 s")
    )
    before = explorer._bundle()["image/png"]
    explorer.sliders["time"].value = 3, 8
    assert explorer.figure.layout.annotations[0].text.startswith("No spans from 3 to 8 s")
    assert explorer._bundle()["image/png"] != before


def test_the_explorer_shows_too_many_spans_as_an_image(explore):
    explorer = explore(anneal.simulate(anneal.qubo(np.ones((40, 40))), (30, 30), steps=4))
    assert len(explorer.figure.layout.images) == 1
    explorer.sliders["rows"].value = 0, 1
    assert not explorer.figure.layout.images
