from xml.etree import ElementTree

import numpy as np
import pytest

from research_lib import plots, selfplay


@pytest.fixture(autouse=True)
def figures(need_module):
    for name in "torch", "numba", "choix":
        need_module(name)
    yield
    need_module("matplotlib.pyplot").close("all")


def test_a_payoff_table_and_its_ratings():
    table = selfplay.Payoff(["weak", r"$\strong$"], np.array([[0.0, 1], [3, 0]]))
    ax = plots.payoff_table(table)
    assert ax.images[0].get_array().tolist() == [[None, 0.25], [0.75, None]]
    ax.figure.canvas.draw()  # a name is not taken for a formula
    assert [label.get_text() for label in plots.ratings(table).get_yticklabels()] == table.names


def test_learning_curves_skip_epochs_without_an_evaluation():
    rows = [{"epoch": epoch, "steps": 10 * epoch} for epoch in (1, 2, 3)]
    for row, mean in (rows[0], 0.2), (rows[2], 0.6):
        row["evaluation"] = {"_bot": {"mean": mean, "low": mean - 0.1, "high": mean + 0.1}}
    ax = plots.learning_curves(rows, x="steps")
    assert ax.lines[0].get_xydata().tolist() == [[10, 0.2], [30, 0.6]]
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["_bot"]
    with pytest.raises(ValueError, match="no evaluation yet"):
        plots.learning_curves(rows[1:2])
    with pytest.raises(ValueError, match="x must be"):
        plots.learning_curves(rows, x="days")


def metrics(mean, *opponents):
    scores = {name: {"mean": mean, "low": 0, "high": 1} for name in opponents}
    return [{"epoch": epoch, "evaluation": scores} for epoch in (1, 2)]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_each_run_has_a_colour_and_each_opponent_a_dash():
    ax = plots.learning_curves({"pool": metrics(0.7, "a", "b"), 3: iter(metrics(0.4, "b"))})
    assert legend(ax) == ["pool", "3", "against a", "against b"]
    assert [line.get_ydata()[0] for line in ax.lines] == [0.7, 0.7, 0.4]
    assert [line.get_color() for line in ax.lines] == [plots.COLOURS[k] for k in (0, 0, 1)]
    assert [line.get_linestyle() for line in ax.lines] == ["-", "--", "--"]
    many = plots.learning_curves([metrics(0.5, "a")] * 12)
    assert len({tuple(line.get_color()) for line in many.lines}) == 12


def test_runs_and_folders_in_any_collection(tmp_path):
    config = selfplay.Config("tictactoe", games_per_epoch=4, eval_every=1, eval_games=6)
    folders = [tmp_path / name / "out" for name in "ab"]
    runs = [
        selfplay.train(config.changed({"seed": seed}), folder, epochs=1, threads=1, progress=False)
        for seed, folder in enumerate(folders)
    ]
    means = [[score["mean"]] for run in runs for score in run.metrics[0]["evaluation"].values()]
    for given in runs, tuple(folders), map(str, folders), [runs[0], folders[1]]:
        ax = plots.learning_curves(given)
        assert legend(ax) == ["a/out", "b/out", "against random", "against perfect"]
        assert [list(line.get_ydata()) for line in ax.lines] == means
    assert legend(plots.learning_curves(str(folders[0]))) == ["random", "perfect"]


@pytest.mark.parametrize(
    ("plot", "given", "cause"),
    [
        (plots.learning_curves, [], "no evaluation yet"),
        (plots.learning_curves, [metrics(1, "a"), metrics(1)], "run 2: there is no evaluation"),
        (plots.learning_curves, [1, 2], "must be a selfplay.Run"),
        (plots.learning_curves, None, "must be a selfplay.Run"),
        (plots.learning_curves, [{"evaluation": {"a": 1}}], "not the metrics"),
        (plots.payoff_table, [], "one result of selfplay.payoff"),
        (plots.ratings, "run", "one result of selfplay.payoff"),
    ],
)
def test_bad_input_is_named(plot, given, cause):
    with pytest.raises(ValueError, match=cause):
        plot(given)


def test_any_name_gives_a_well_formed_svg(tmp_path, need_module):
    name = "$a\0\x1b\udcff\ufffe<$"
    table = selfplay.Payoff([name, "b"], np.array([[0.0, 1], [3, 0]]))
    curves = map(plots.learning_curves, [metrics(1, name), {name: metrics(1, name)}])
    for ax in plots.payoff_table(table), plots.ratings(table), *curves:
        with need_module("matplotlib").rc_context({"svg.fonttype": "none"}):
            ax.figure.savefig(tmp_path / "figure.svg")
        texts = ElementTree.parse(tmp_path / "figure.svg").getroot().itertext()
        assert "$a" + "\ufffd" * 4 + "<$" in texts
