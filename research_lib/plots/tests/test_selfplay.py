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
