"""Graphs as people save them, against the edges that were written."""

import csv
import io
import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from research_lib import anneal

from .test_formats import SAVED_AS

pytestmark = pytest.mark.filterwarnings("error")
EDGES = [(0, 1, 2), (1, 2, 3), (0, 2, 1), (2, 3, 4), (3, 4, 1)]
TOWNS = ["Ash", "New Birch", "Cedar, Upper", "Gate 4", "Élm\nEnd"]
HEADINGS = [
    "",
    "source target weight",
    "src dst cost",
    "From To km",
    "i j w",
    "Source_ID Target_ID x",
]


def weights(problem):
    assert (problem.kind, problem.sense) == ("maxcut", "max")
    pairs, found = problem.couplings, {}
    for i in range(problem.n):
        for j in range(problem.n):
            if pairs[i, j]:
                ends = frozenset([problem.labels[i], problem.labels[j]])
                found[ends] = found.get(ends, 0) + pairs[i, j]
    return found


def expected(rows):
    return {frozenset(row[:2]): (*row, 1)[2] for row in rows if row[0] != row[1]}


def as_text(rows, separator=","):
    file = io.StringIO()
    csv.writer(file, delimiter=separator).writerows(rows)
    return file.getvalue()


@settings(max_examples=300)
@given(
    count=st.integers(3, 5),
    has_loop=st.booleans(),
    names=st.sampled_from([range(5), "abcde", TOWNS]),
    width=st.sampled_from([2, 3]),
    heading=st.sampled_from(HEADINGS),
    separator=st.sampled_from(",;\t| "),
    name=st.sampled_from(["edges.csv", "edges.txt", "edges"]),
)
def test_kind_alone_reads_a_list_and_is_asked_for(
    read, count, has_loop, names, width, heading, separator, name
):
    edges = EDGES[:count] + [(1, 1, 7)] * has_loop
    rows = [(names[u], names[v], w)[:width] for u, v, w in edges]
    text = as_text([heading.split()[:width], *rows], separator)
    assert weights(read(name, text, kind="maxcut")) == expected(rows)
    is_bare = not heading and names == range(5)
    if is_bare and len(rows) == 3 and (width == 2 or name.endswith(".csv")):
        assert read(name, text).format == "csv"  # 3 by 3, or 2 by 2 under column numbers
    elif is_bare and width == 3 and not name.endswith(".csv") and has_loop:
        with pytest.warns(UserWarning, match='read as a QUBO.*kind="maxcut"'):
            assert read(name, text).kind == "qubo"
    else:
        with pytest.raises(ValueError, match='kind="maxcut"'):
            read(name, text)


@pytest.mark.parametrize("form", SAVED_AS)
@pytest.mark.parametrize(
    "text",
    [
        "source target weight\nA B 1.5\nC B -1\nA C 2\nC D 4\n",
        "A B 1.5\nC B -1\nA C 2\nC D 4\n",
        "c a graph\np edge 4 4\ne 1 2 1.5\ne 3 2 -1\ne 1 3 2\ne 3 4 4\n",
    ],
    ids=["headed", "bare", "dimacs"],
)
def test_a_list_reads_the_same_however_it_was_saved(read, text, form):
    problem = read("g.txt", SAVED_AS[form](text), kind="maxcut")
    assert problem.n == 4
    assert problem.value([[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1]]).tolist() == [3.5, 0.5, 4]


@pytest.mark.parametrize(
    "text",
    [
        "weight,target,source\n5,a,b\n7,b,c",
        ",source,target,weight\n0,a,b,5\n1,b,c,7",
        "Source,Target,Type,Id,Label,Weight\na,b,Undirected,0,,5\nb,c,Undirected,1,,7",
        "Roads, 2024\n\nplace,other place,km\na,b,5\nb,c,7",
        "a b {'weight': 5}\nb c {'colour': 'red', 'weight': np.float64(7.0)}",
    ],
)
def test_columns_are_found_by_their_headings(read, text):
    assert weights(read("g.csv", text, kind="maxcut")) == expected([("a", "b", 5), ("b", "c", 7)])


@pytest.mark.parametrize("writer", ["write_edgelist", "write_weighted_edgelist"])
@pytest.mark.parametrize("maker", ["karate_club_graph", "les_miserables_graph", "petersen_graph"])
def test_what_networkx_writes(need_module, tmp_path, writer, maker):
    nx = need_module("networkx")
    graph = getattr(nx, maker)()
    getattr(nx, writer)(graph, tmp_path / "g.txt")
    problem = anneal.read(tmp_path / "g.txt", kind="maxcut")
    assert weights(problem) == expected(graph.edges(data="weight", default=1))


def test_a_column_of_words_is_no_weight(read):
    problem = read("g.csv", "source,target,type\na,b,road\nb,c,rail", kind="maxcut")
    assert weights(problem) == expected([("a", "b"), ("b", "c")])


def test_named_terms_of_a_qubo_or_an_ising_model(read):
    text = "u,v,bias\nx,x,-1\nx,y,3\ny,y,-2"
    assert read("q.csv", text, kind="qubo").value({"x": 1, "y": 1}) == 0
    assert read("q.csv", text, kind="ising").value({"x": 1, "y": -1}) == -2


def test_nodes_may_be_called_source_and_target(read):
    rows = [("source", "target", 1), ("source", "a", 2), ("a", "target", 3), ("b", "a", 4)]
    text = as_text([("source", "target", "weight"), *rows])
    assert weights(read("g.csv", text, kind="maxcut")) == expected(rows)
    pairs = [row[:2] for row in rows]
    with pytest.warns(UserWarning, match="line 1 is read as a heading"):
        assert weights(read("g.csv", as_text(pairs), kind="maxcut")) == expected(pairs[1:])


@pytest.mark.parametrize(
    ("heading", "count"),
    [
        *itertools.product([",a,b", ",0,1", ",a,b,w", "id,source,target", "src,w,dst"], [3, 5]),
        ("source,target,key", 5),
        ("weight,a,b", 5),
    ],
)
def test_row_numbers_and_ids_are_neither_nodes_nor_weights(read, heading, count):
    names, rows = heading.split(","), []
    for k, (u, v, w) in enumerate(EDGES[:count]):
        cells = {"w": w, "weight": w} | dict.fromkeys(["", "id", "key"], k)
        ends = iter([u, v])
        rows.append([cells[name] if name in cells else next(ends) for name in names])
    width = 3 if {"w", "weight"} & set(names) else 2
    problem = read("g.csv", as_text([names, *rows]), kind="maxcut")
    assert weights(problem) == expected(edge[:width] for edge in EDGES[:count])


@pytest.mark.parametrize("names", [["10.0.0.1", "10.0.0.2", "10.0.1.1"], ["-1", "1.1", "1.10"]])
def test_names_may_look_like_numbers(read, names):
    rows = [(names[u], names[v], w) for u, v, w in EDGES[:3]]
    text = as_text([("source", "target", "weight"), *rows])
    assert weights(read("g.csv", text, kind="maxcut")) == expected(rows)


def test_a_name_for_edge_lists_decides_that_the_first_row_is_an_edge(read):
    problem = read("g.edgelist", "4 3\n1 2\n2 3\n1 4", kind="maxcut")
    assert weights(problem) == expected([(4, 3), (1, 2), (2, 3), (1, 4)])


def test_a_small_adjacency_matrix_stays_one(read):
    for text in "0,1,2\n1,0,3\n2,3,0", "0,1,2\n0,0,3\n0,0,0", "0,1,2\n0,1,2\n1,0,3\n2,3,0":
        problem = read("g.csv", text, kind="maxcut")
        assert weights(problem) == expected([(0, 1, 1), (0, 2, 2), (1, 2, 3)])


def test_ids_with_wide_gaps_keep_their_numbers_and_get_a_warning(read):
    text = as_text([(100_001 + 1000 * k, 100_001 + 1000 * (k + 1), 1) for k in range(11)])
    with pytest.warns(UserWarning, match="only 12 numbers.* 111,002 variables") as caught:
        assert read("g.csv", text, kind="maxcut").labels == range(111_002)
    assert caught[0].filename.endswith("conftest.py")


def test_ids_past_the_size_limit_become_labels(read):
    rows = [(2**60, 2**60 + 1, 5), (2**60 + 1, 7, 2)]
    assert weights(read("g.csv", as_text(rows), kind="maxcut")) == expected(rows)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("0,1,5\n1,0,5\n1,2,7\n2,1,7\n0,2,1\n2,0,1", "both directions"),
        (as_text([*EDGES, ("O", 4, 1)]), "line 6 has 'O' among numbers"),
        ("a,b,1\n#c,a,2\nb,d,3", "'#c' is skipped as a comment"),
        ("Road network 2024\na b 1\nb c 2", "line 1 is read as an edge"),
        ("Ash,Elm,1\nash,Oak,2\nElm,Oak,3", "'Ash' and 'ash' are read as two nodes"),
        ("p edge 4 4\ne 1 2\ne 2 3", "promises 4 edges and lists 2"),
        ("source,target\nA,Apt # 2\nB,Apt # 3", "' # 2' is read as a comment"),
        ("u,1,2\n0,0,1\n1,0,0", "matched by position"),
        ("# scale: 20\n" + as_text(EDGES), "which a cut does not take"),
    ],
)
def test_what_may_be_a_misreading_gets_a_warning(read, text, words):
    with pytest.warns(UserWarning, match=words):
        read("g.csv", text, kind="maxcut")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("person,friend\na,b\nb,c", "line 1 may be a heading or an edge"),
        ("Road network 2024\n0 1 1\n1 2 2\n2 3 1\n3 4 1", 'line 1, .* "#" before a title'),
        ("a,b,n/a\nb,c,2\nc,a,3", "line 1, column 3"),
        ("a,b\nb,c,2\nc,a,3", "line 1 has 2 values"),
        ("a,b,1\nb,c,2\nTotal,,3", "line 3, column 2: the cell is empty"),
        ("a,b,1\n#N/A,c,2\nc,a,3", "line 2, column 1"),
        ("source,target,year,size\na,b,2020,3\nb,c,2021,4", "under 'size'"),
        ("9 12\n1 2\n2 3\n3 4\n4 5\n5 6", "cut short"),
        ("NAME: a\nNODE_COORD_SECTION\n1 5 7\n2 3 4\n3 8 1\n4 1 1", "TSPLIB"),
        ("source,target,km\na,b,3 km\nb,c,4 km", "line 2, column 3"),
        ("source,target", "no rows"),
        ("0,1,n/a\n1,2,3\n0,2,1", "If line 1 is an edge too, it needs a weight"),
        ("p edge 4 5\ne 1 2\ne 2 3", "cut short"),
        ("p edge 2 1\ne 0 1", "line 2: .* counts from 1"),
        ("p edge 99999999999 1\ne 1 2", "size limit"),
    ],
)
def test_a_bad_or_ambiguous_list_names_the_cause(read, text, cause):
    with pytest.raises(ValueError, match=cause):
        read("g.txt", text, kind="maxcut")


@pytest.mark.parametrize(
    "text",
    [
        "p edge 4 2\ne 1 2\ne 2 3",
        "p col 4 4\ne 1 2\nc between\ne 2 1\ne 2 3\ne 3 2",
        "p edge 4 2\ne 1 2\ne 2 1\ne 2 3\ne 3 2",
        "p edge 4 3\ne 1 2 1\ne 2 1 1\ne 2 3 1",
        "p edges 4 2\nn 1 9\ne 1 2\ne 2 3",
        "p sp 4 4\na 1 2 1\na 2 1 1\na 2 3 1\na 3 2 1",
    ],
)
def test_a_dimacs_graph_has_each_edge_once(read, text):
    problem = read("g.col", text, kind="maxcut")
    assert (problem.n, problem.format) == (4, "dimacs")
    assert weights(problem) == expected([(0, 1), (1, 2)])
    with pytest.raises(ValueError, match='kind="maxcut"'):
        read("g.col", text)
