"""Oracles that share no code with the package."""

import itertools

import numpy as np
import pytest
from scipy import sparse

from research_lib.anneal.encoding import encode
from research_lib.anneal.encoding.pilot import pilot
from research_lib.anneal.methods.metropolis.prepared import ChainDescents
from research_lib.anneal.model.objective import Objective
from research_lib.anneal.transforms.penalties import cap_penalties


def slow(*values):
    """A case of a matrix of kernel builds, of which the default run keeps a few."""
    return pytest.param(*values, marks=pytest.mark.slow)


def all_states(n, low=0):
    return np.array(list(itertools.product([low, 1], repeat=n)), dtype=np.float64)


def quadratic(matrix, states):
    return np.einsum("ki,ij,kj->k", states, np.asarray(matrix, dtype=np.float64), states)


def random_graph(n, edges, seed=0):
    """A sparse matrix of weights -1 and 1, with each edge once."""
    random = np.random.default_rng(seed)
    ends, weights = random.integers(n, size=(2, edges)), random.choice([-1.0, 1.0], edges)
    return sparse.triu(sparse.coo_array((weights, tuple(ends)), shape=(n, n)), 1).tocsr()


def spin_glass(n, seed=0):
    return np.triu(np.random.default_rng(seed).uniform(-1, 1, (n, n)))


def article_matrix():
    """The 6 x 6 example printed in Fixstars' article on annealing on the Wafer Scale Engine."""
    upper = np.zeros((6, 6), np.float32)
    upper[np.triu_indices(6)] = [
        *(-0.992232, 0.2096471, -0.9569606, -0.5456669, -0.16260374, 0.48462176),
        *(0.90178144, -0.83920753, -0.7692129, 0.80470073, 0.9533495),
        *(0.33332357, -0.8376797, 0.38912448, -0.5340135),
        *(0.52016926, -0.1768382, 0.31264699),
        *(-0.16835177, -0.6802061),
        0.5482536,
    ]
    return upper + np.triu(upper, 1).T


def whole_matrix(n, seed=0, top=100):
    return np.random.default_rng(seed).integers(-top, top + 1, (n, n))


def encodings(problem, dense=None):
    return encode.encodings(cap_penalties(Objective(problem)), dense)


def prepare(problem, device):
    """The encoding that the pilot chooses, and chains for it."""
    return pilot(ChainDescents(encoding, device) for encoding in encodings(problem))[0]
