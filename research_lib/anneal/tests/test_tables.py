"""pandas input, against the same terms in a dict."""

import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from research_lib import anneal

from .helpers import all_states

MATRIX = np.array([[1.0, -4, 0], [0, -2, 3], [0, 0, 5]])
orders = st.permutations(range(3))


@pytest.fixture
def pd(need_module):
    return need_module("pandas")


def check_same(problem, expected):
    assert set(problem.labels) == set(expected.labels)
    for row in all_states(3, -(problem.kind == "ising")):
        state = dict(zip(expected.labels, row, strict=True))
        assert problem.value(state) == expected.value(state)


@given(
    st.sampled_from(["abc", [0, 1, 2], [3, 1, 2], [("x", 1), ("x", 2), ("y", 1)]]),
    orders,
    orders,
    orders,
)
def test_entries_go_by_their_labels(pd, labels, rows, columns, fields):
    index = pd.Index(list(labels))
    table = pd.DataFrame(MATRIX, index, index).iloc[rows, columns]
    h = pd.Series([7.0, 11, 17], index).iloc[fields]
    terms = {(u, v): MATRIX[i, j] for i, u in enumerate(labels) for j, v in enumerate(labels)}
    check_same(anneal.qubo(table), anneal.qubo(terms))
    check_same(anneal.maxcut(table), anneal.maxcut(terms))
    for couplings in table, terms:
        check_same(anneal.ising(h, couplings), anneal.ising(h.to_dict(), terms))
    state = pd.Series([1, 1, 0], index).iloc[fields]
    assert anneal.qubo(table).value(state) == -5
    assert anneal.qubo(table).value(state.to_frame().T).tolist() == [-5]


def test_labels_on_one_side_serve_both(pd):
    for table in pd.DataFrame(MATRIX, columns=list("abc")), pd.DataFrame(MATRIX, list("abc")):
        assert anneal.qubo(table).value({"a": 1, "b": 1, "c": 0}) == -5
    h = pd.Series([1, 2, 4], list("abc"))
    assert anneal.ising(h, np.zeros((3, 3))).value({"a": 1, "b": 1, "c": -1}) == -1
    assert anneal.ising(h, {(0, 1): 8}).value([1, 1, -1]) == 7
    assert anneal.ising(pd.Series([1, 2, 4]), table * 0).value([1, 1, -1]) == -1
    assert anneal.qubo(pd.DataFrame(MATRIX)).labels == range(3)


def test_numbers_that_read_csv_left_as_text_match(pd):
    table = pd.read_csv(io.StringIO(",20,10\n10,-4,1\n20,2,0"), index_col=0)
    problem = anneal.qubo(table)
    assert [problem.value({10: x, 20: 1}) for x in (0, 1)] == [2, -1]


@pytest.mark.parametrize(
    ("rows", "columns", "cause"),
    [
        ("abc", "bcd", "a row 'a' and no such column"),
        ("aab", "aab", "the label 'a' twice"),
        (range(3), ["source", "target", "weight"], "list of edges"),
    ],
)
def test_labels_that_do_not_match_are_named(pd, rows, columns, cause):
    with pytest.raises(ValueError, match=cause):
        anneal.qubo(pd.DataFrame(MATRIX, list(rows), list(columns)))


def test_a_pivot_table_that_lacks_a_row_is_refused(pd):
    edges = pd.DataFrame({"u": [0, 1, 0], "v": [1, 2, 2], "w": [2, 3, 1]})
    with pytest.raises(ValueError, match="a row 0 and no such column"):
        anneal.maxcut(edges.pivot(index="u", columns="v", values="w").fillna(0))


def test_a_series_with_other_labels_is_refused(pd):
    table, other = pd.DataFrame(MATRIX, list("abc"), list("abc")), pd.Series(1, list("abd"))
    with pytest.raises(ValueError, match="'d'"):
        anneal.ising(other, table)
    with pytest.raises(ValueError, match="labels"):
        anneal.qubo(table).value(other)
