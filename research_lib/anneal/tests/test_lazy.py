"""Problems that are read a block at a time."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

from research_lib import anneal

from .helpers import whole_matrix

spans = st.lists(st.integers(0, 12), min_size=2, max_size=2).map(lambda ends: range(*sorted(ends)))


@given(spans, spans, st.booleans())
def test_a_block_is_that_part_of_the_matrix(rows, columns, upper):
    matrix = whole_matrix(12)
    matrix = matrix + matrix.T if upper else matrix
    expected = (np.triu(matrix) if upper else matrix)[np.ix_(rows, columns)]
    for source in matrix, sparse.csr_array(matrix), lambda i, j: matrix[i, j]:
        problem = anneal.lazy_qubo(source, 12, upper=upper)
        assert np.array_equal(problem.block(rows, columns), expected)


def test_the_value_is_summed_over_all_pieces():
    matrix, state = whole_matrix(1100), np.random.default_rng(0).integers(2, size=1100)
    assert anneal.lazy_qubo(matrix).value(state) == state @ matrix @ state


def test_the_random_problem_is_uniform_and_has_no_hidden_structure():
    n = 1000
    matrix, other = (anneal.random_qubo(n, seed).block(range(n), range(n)) for seed in (0, 1))
    upper = np.triu_indices(n)
    assert not np.tril(matrix, -1).any()
    for values in matrix[upper], matrix.diagonal():
        assert stats.kstest(values, stats.uniform(-1, 2).cdf).pvalue > 1e-3
    assert abs(np.corrcoef(matrix[upper], other[upper])[0, 1]) < 4 / np.sqrt(n * n / 2)
    # Any pattern among the rows would push an eigenvalue out of Wigner's semicircle.
    largest = np.abs(np.linalg.eigvalsh(matrix, "U")).max()
    assert largest == pytest.approx(2 * np.sqrt(n / 3), rel=0.02)


def test_bad_sources_are_named(tmp_path):
    np.save(tmp_path / "q.npy", whole_matrix(30))
    (tmp_path / "cut.npy").write_bytes((tmp_path / "q.npy").read_bytes()[:-8])
    (tmp_path / "text.npy").write_text("1 2\n3 4\n")
    (tmp_path / "empty.npy").touch()
    for arguments, words in [
        ([tmp_path / "none.npy"], "No such file"),
        *(([tmp_path / f"{name}.npy"], "not a whole") for name in ("cut", "text", "empty")),
        ([tmp_path / "q.npy", 31], "of side 31"),
        ([np.ones((2, 3))], "square"),
        ([[[1]]], "list"),
        ([np.add], "n must say"),
        ([np.add, 10**9], "size limit"),
    ]:
        with pytest.raises(ValueError, match=words):
            anneal.lazy_qubo(*arguments)
    for function, words in (lambda i, j: np.ones(3), "gave shape"), (lambda i, j: 1j, "real"):
        with pytest.raises(ValueError, match=words):
            anneal.lazy_qubo(function, 5).value(np.ones(5))
