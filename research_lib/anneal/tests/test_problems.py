import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

from research_lib import anneal

from .helpers import all_states, quadratic, spin_glass

squares = st.integers(1, 6).flatmap(lambda n: arrays(float, (n, n), elements=st.integers(-9, 9)))


def as_dict(matrix):
    return {index: float(value) for index, value in np.ndenumerate(matrix)}


FORMS = [
    np.array,
    np.ndarray.tolist,
    np.asfortranarray,
    sparse.csc_matrix,
    sparse.lil_array,
    sparse.dok_array,
    as_dict,
]


@given(squares, st.sampled_from(FORMS))
def test_qubo_is_s_q_s(matrix, form):
    states = all_states(len(matrix))
    values = anneal.qubo(form(matrix), offset=2).value(states)
    assert np.array_equal(values, quadratic(matrix, states) + 2)


@given(squares, st.sampled_from(FORMS))
def test_ising_is_h_s_plus_s_j_s(matrix, form):
    states, h = all_states(len(matrix), -1), matrix[0] + 1
    values = anneal.ising(h, form(matrix)).value(states)
    assert np.array_equal(values, states @ h + quadratic(matrix, states))


@given(squares, st.sampled_from([np.array, sparse.csr_array, sparse.dok_array]))
def test_maxcut_agrees_with_networkx(need_module, matrix, form):
    nx = need_module("networkx")
    upper = np.triu(matrix)
    graph = nx.from_numpy_array(upper + np.triu(upper, 1).T)
    states = all_states(len(matrix))
    cuts = [nx.cut_size(graph, set(np.flatnonzero(s)), weight="weight") for s in states]
    for source in graph, form(upper), form(upper.T), form(upper + upper.T), as_dict(upper):
        assert anneal.maxcut(source).value(states).tolist() == cuts


@pytest.mark.parametrize("vartype", ["SPIN", "BINARY"])
def test_dimod_models_keep_their_energies(need_module, vartype):
    dimod = need_module("dimod")
    model = dimod.BQM({"a": 1.5, (1, 2): -2, 7: 0}, {("a", (1, 2)): 3}, 4.25, vartype)
    for convert, target in (
        (anneal.from_dimod, vartype),
        (anneal.qubo, "BINARY"),
        (anneal.ising, "SPIN"),
    ):
        for row in dimod.ExactSolver().sample(model.change_vartype(target, inplace=False)).data():
            assert convert(model).value(row.sample) == row.energy


def test_graph_nodes_carry_linear_terms_and_parallel_edges_add(need_module):
    graph = need_module("networkx").MultiGraph([("a", "b"), ("a", "b", {"weight": 2})])
    graph.add_node("alone", weight=5)
    assert anneal.maxcut(graph).value({"a": 0, "b": 1, "alone": 1}) == 3
    assert anneal.qubo(graph).value([1, 1, 1]) == 8
    assert anneal.ising(graph).value([1, -1, -1]) == -8


def test_an_array_of_fields_goes_by_node_number(need_module):
    problem = anneal.ising([5, 0, 0], need_module("networkx").Graph([(2, 0), (0, 1)]))
    assert problem.value({0: 1, 1: -1, 2: -1}) == 3


def test_labels_of_any_kind_come_back():
    result = anneal.solve_exact(anneal.qubo({("x", "x"): -1, ("x", (0, 1)): 2, (None, None): -1}))
    assert result.assignment == {"x": 1, (0, 1): 0, None: 1}
    assert list(anneal.qubo({(2, 0): 1, (1, 1): 1}).labels) == [0, 1, 2]


def test_sparse_input_stays_sparse():
    problem = anneal.qubo(sparse.eye_array(10**6, k=1))
    assert problem.is_sparse
    assert problem.value(np.ones(10**6)) == 10**6 - 1


def test_narrow_input_is_summed_in_float64():
    assert anneal.qubo(np.array([[2**24, 1], [1, 1]], "f4")).value([1, 1]) == 2**24 + 3
    repeated = sparse.coo_array((np.int8([100, 100]), ([0, 0], [1, 1])), shape=(2, 2))
    assert anneal.qubo(repeated).value([1, 1]) == 200


def test_the_problem_is_a_copy():
    matrix = np.ones((2, 2))
    problem = anneal.qubo(matrix)
    assert matrix.all()
    matrix[:] = 0
    assert problem.value([1, 1]) == 4


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: anneal.qubo(np.ones((2, 3))), r"square.*\(2, 3\)"),
        (lambda: anneal.qubo([[1, 2], [3]]), "rows of one length"),
        (lambda: anneal.qubo([[1, np.nan], [0, 1]]), r"\(0, 1\) is nan"),
        (lambda: anneal.qubo({("a", "b"): np.inf}), r"\('a', 'b'\) is inf"),
        (lambda: anneal.qubo([[1e200]]), "at most"),
        (lambda: anneal.qubo([[1j]]), "real"),
        (lambda: anneal.qubo({"a": 1}), "pair of labels"),
        (lambda: anneal.qubo([[1]], sense="up"), "sense"),
        (lambda: anneal.qubo([[1]], offset=np.nan), "offset"),
        (lambda: anneal.qubo(sparse.coo_array((10**9, 10**9))), "size limit"),
        (lambda: anneal.qubo(np.broadcast_to(1.0, (10**7, 10**7))), "GiB"),
        (lambda: anneal.ising([1, 2, 3], np.eye(2)), "h needs 2"),
        (lambda: anneal.ising([np.nan], [[0]]), "linear term of 0"),
        (lambda: anneal.ising(np.eye(2)), "J is missing"),
        (lambda: anneal.maxcut([[0, 1e9, 1], [1e9, 0, 0], [5, 7, 0]]), "not symmetric"),
        (lambda: anneal.maxcut([(0, 1), (1, 2)]), "list of edges"),
        (lambda: anneal.qubo([[1]]).value([-1]), "0 and 1, not -1"),
        (lambda: anneal.qubo([[1]]).value([1, 1]), "needs 1 values"),
        (lambda: anneal.solve_exact(anneal.qubo(np.eye(31))), "at most 30"),
    ],
)
def test_bad_input_names_its_cause(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()


@pytest.mark.parametrize("n", [1, 5, 12, 15])
@pytest.mark.parametrize(("sense", "best"), [("min", np.min), ("max", np.max)])
def test_exact_solver_agrees_with_brute_force(n, sense, best):
    matrix = spin_glass(n)
    expected = best(quadratic(matrix, all_states(n)))
    assert anneal.solve_exact(anneal.qubo(matrix, sense=sense)).value == pytest.approx(expected)
    expected = best(quadratic(matrix, all_states(n, -1)))
    assert anneal.solve_exact(anneal.ising(None, matrix, sense=sense)).value == pytest.approx(
        expected
    )


def test_fields_as_a_list_beside_couplings_as_a_dict():
    assert anneal.ising([], {("a", "b"): 2}).value([1, -1]) == -2
    with pytest.raises(ValueError, match=r"'a'.*h as a dict"):
        anneal.ising([1, 2], {("a", "b"): 2})


def test_misplaced_arguments_are_named():
    with pytest.raises(ValueError, match="only solve_tiled"):
        anneal.solve(anneal.random_qubo(4))
    with pytest.raises(ValueError, match="path must be"):
        anneal.write(anneal.qubo([[1]]), None)


def test_pickles_that_name_the_released_modules_open():
    problem = anneal.qubo([[1, -3], [0, 1]])
    stored = pickle.dumps([anneal.solve_exact(problem), anneal.simulate(problem, steps=200)], 2)
    homes = {b"model.problem": b"problem", b"model.result": b"result", b"tiled.result": b"tiling"}
    for now, released in homes.items():
        assert now in stored
        stored = stored.replace(now, released)
    exact, simulated = pickle.loads(stored)
    assert exact.problem.value(exact.state) == simulated.value == -1
