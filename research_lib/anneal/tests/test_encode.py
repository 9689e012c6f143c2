import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from research_lib import anneal
from research_lib.anneal.encoding.arrays import LIMITS
from research_lib.anneal.methods.metropolis.recombine import recombine

from .helpers import encodings, prepare, random_graph, slow, spin_glass

KINDS = {
    "qubo": lambda matrix, sense: anneal.qubo(matrix, sense=sense),
    "ising": lambda matrix, sense: anneal.ising(matrix.diagonal(), matrix, sense=sense),
    "maxcut": lambda matrix, sense: anneal.maxcut(matrix, sense=sense),
}


@given(
    kind=st.sampled_from(sorted(KINDS)),
    sense=st.sampled_from(["min", "max"]),
    n=st.sampled_from([1, 2, 9, 70, 250]),
    largest=st.sampled_from([1, 63, 64, 127, 128, 16384, 32767, 2**29, 2**40, None]),
    scale=st.sampled_from([1, 0.25, 0.01, np.pi, 1e-40, 1e60]),
    form=st.sampled_from([np.array, sparse.csr_array]),
    dense=st.booleans(),
)
@pytest.mark.filterwarnings("error")
def test_every_encoding_keeps_energies_and_holds_its_fields(
    kind, sense, n, largest, scale, form, dense
):
    random = np.random.default_rng(n)
    matrix = spin_glass(n) if largest is None else np.rint(spin_glass(n) * largest)
    problem = KINDS[kind](form(matrix * scale), sense)
    states = np.vstack([np.zeros(n), np.ones(n), random.integers(2, size=(6, n))]).astype(np.int64)
    values = problem.value(2 * states - 1 if kind == "ising" else states)
    for encoding in encodings(problem, dense):
        couplings = encoding.couplings[:n, :n] if dense else encoding.couplings.toarray()
        couplings, bias = couplings.astype(np.int64), encoding.bias.astype(np.int64)
        assert np.array_equal(couplings, couplings.T)
        assert np.abs(couplings).max() <= encoding.largest
        for extreme in couplings.clip(min=0), couplings.clip(max=0):
            assert np.abs(bias + extreme.sum(axis=1)).max() < LIMITS[encoding.bias.dtype]
        energies = states @ bias + np.einsum("ki,ij,kj->k", states, couplings, states) // 2
        expected = (values - values[0]) * (1 if sense == "min" else -1)
        error = 6 * encoding.noise * encoding.unit + 1e-13 * np.abs(matrix * scale).sum()
        assert np.abs(energies * encoding.unit - expected).max() <= error


@pytest.mark.parametrize("odd", [1, 0.5, np.pi])
def test_one_coefficient_that_the_sample_missed_is_not_lost(odd):
    matrix = 1000 * np.sign(spin_glass(300))
    matrix[17, 203] = odd
    *_, encoding = encodings(anneal.qubo(matrix))
    assert encoding.couplings[17, 203] * encoding.unit == pytest.approx(odd)


def test_plain_real_coefficients_are_rounded_to_16_bits(kernel_device):
    assert prepare(anneal.qubo(spin_glass(300)), kernel_device).encoding.couplings.dtype == np.int16


@pytest.mark.parametrize("hidden_in", ["linear terms", "couplings", "cancellation"])
def test_an_objective_far_below_the_penalties_is_not_rounded_away(device, hidden_in):
    n, random = 100, np.random.default_rng(0)
    sizes = random.uniform(1, 2, n) if hidden_in == "cancellation" else np.ones(n)
    penalty = 1e6 * (np.outer(sizes, sizes) - 2 * 10 * np.diag(sizes))
    objective = spin_glass(n) if hidden_in == "couplings" else np.diag(random.random(n))
    assert prepare(anneal.qubo(penalty + objective), device).encoding.unit < 0.01


@given(st.integers(0, 1000))
def test_recombining_reports_its_gain_and_beats_both_parents(seed):
    problem = anneal.qubo(random_graph(200, 250, seed))
    encoding = next(encodings(problem))
    parents = np.random.default_rng(seed).random((2, 200)) < 0.5
    child, change = recombine(encoding, *parents)
    assert problem.value(child) == problem.value(parents[0]) + change * encoding.unit
    assert problem.value(child) <= problem.value(parents).min()


def lopsided_cut(top, edges, seed=0):
    """Weights of one sign, so that a row's sum passes the type that holds every field."""
    graph = abs(random_graph(200, edges, seed))
    graph.data = np.random.default_rng(seed).integers(1, 1 + top, graph.nnz).astype(float)
    return anneal.maxcut(graph)


# Between them they come close to the limit of each width, in both layouts.
TOPS = [round(1.5**power) for power in (*range(9), *range(14, 23), *range(40, 48))]


@pytest.mark.parametrize("edges", [400, 12_000], ids=["sparse", "dense"])
@pytest.mark.parametrize("tops", [TOPS[:9], slow(TOPS[9:])], ids=["narrow", "wide"])
def test_chains_know_their_energies_when_a_rows_sum_overflows(device, edges, tops):
    for top in tops:
        problem = lopsided_cut(top, edges)
        prepared = prepare(problem, device)
        starts = np.random.default_rng(0).random((4, 200)) < [[0.5], [0.8], [0.95], [1]]
        prepared.chains.start(starts, seed=0)
        energies = prepared.chains.run(np.full(2, top, np.float32))
        cuts = problem.value(prepared.chains.states(best=True))
        assert (-energies * prepared.encoding.unit).tolist() == cuts.tolist(), top


@pytest.mark.parametrize("top", TOPS)
def test_recombining_knows_its_gain_when_a_rows_sum_overflows(top):
    problem = lopsided_cut(top, 400)
    encoding = next(encodings(problem))
    parents = np.random.default_rng(0).random((2, 200)) < 0.8
    child, change = recombine(encoding, *parents)
    assert problem.value(child) == problem.value(parents[0]) - change * encoding.unit
