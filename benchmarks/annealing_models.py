"""Generated problems with no constraints. Each function takes a NumPy generator."""

from functools import partial

import numpy as np
from scipy import sparse

from research_lib import anneal


def random_cut(random, n, edges):
    ends = np.sort(random.integers(n, size=(2, edges)), axis=0)
    return anneal.maxcut(sparse.coo_array((random.choice([-1.0, 1.0], edges), ends), (n, n)))


def lattice(random, side=128, dimensions=2, field=0.0):
    """Couplings of -1 and 1, or normal ones beside normal fields of this size."""
    nodes = np.arange(side**dimensions).reshape([side] * dimensions)
    others = np.ravel([np.roll(nodes, 1, axis) for axis in range(dimensions)])
    weights = random.normal(size=others.size)
    couplings = sparse.coo_array(
        (weights if field else np.sign(weights), (np.tile(nodes.ravel(), dimensions), others))
    )
    return anneal.ising(field * random.normal(size=nodes.size), couplings)


def graph_with_hubs(random, n, links):
    """Each node links to earlier ones, and the oldest get the most."""
    nodes = np.repeat(np.arange(1, n), links)
    earlier = (nodes * random.random(len(nodes)) ** 2).astype(int)
    return sparse.coo_array((np.ones(len(nodes)), (earlier, nodes)), (n, n)).tocsr().sign()


def independent_set(random, n=3000, links=8):
    return anneal.qubo(2 * graph_with_hubs(random, n, links) - sparse.eye_array(n))


def sparse_qubo(random, n=5000, terms=50_000):
    ends = random.integers(n, size=(2, terms))
    return anneal.qubo(sparse.coo_array((random.integers(-100, 101, terms), ends), (n, n)))


def wide_range(random, n=500):
    return anneal.ising(None, random.standard_cauchy((n, n)))


def partition(random, n=200):
    """Split numbers into two equal sums. The offset keeps gaps to a best value near 0 finite."""
    sizes = random.random(n)
    return anneal.ising(None, np.outer(sizes, sizes), offset=1e-6)


def with_penalty(costs, rows, totals, weight):
    """x @ costs @ x + weight * |rows @ x - totals|**2"""
    squares = rows.T @ rows - 2 * np.diag(totals @ rows)
    return anneal.qubo(costs + weight * squares, offset=float(weight * totals @ totals))


def as_permutation(costs, n, weight):
    rows = np.vstack([np.kron(np.eye(n), np.ones(n)), np.kron(np.ones(n), np.eye(n))])
    return with_penalty(costs, rows, np.ones(2 * n), weight)


def distances(random, n):
    places = 100 * random.random((n, 2))
    return np.linalg.norm(places[:, None] - places, axis=2).round()


def tour(random, n):
    lengths = distances(random, n)
    return as_permutation(np.kron(lengths, np.roll(np.eye(n), 1, 1)), n, lengths.max())


def assignment(random, n):
    flows = np.triu(random.integers(10, size=(n, n)), 1)
    costs = np.kron(flows + flows.T, distances(random, n))
    return as_permutation(costs, n, 2 * costs.sum(axis=1).max() / n)


def matching(random, n):
    return as_permutation(np.diag(random.integers(1, 100, n * n)), n, 200)


def knapsack(random, n, pairs=0.0):
    """The room that is left is counted in binary. `pairs` is the share that add a profit."""
    weights = random.integers(1, 51, n)
    profits = np.triu(random.integers(1, 101, (n, n)) * (random.random((n, n)) < pairs), 1)
    profits += np.diag(random.integers(1, 101, n))
    capacity = int(weights.sum()) // 2
    row = np.append(weights, 2 ** np.arange(capacity.bit_length() - 1))
    costs = np.pad(-profits, (0, len(row) - n))
    return with_penalty(costs, row[None], np.array([capacity]), (profits + profits.T).sum(0).max())


def portfolio(random, n, chosen, bits=1):
    """Risk less return, for so many shares in all, and under 2**bits of each asset."""
    factors = random.normal(size=(n, 8))
    costs = 0.01 * (factors @ factors.T + np.diag(random.random(n))) - np.diag(random.random(n))
    shares = np.kron(np.eye(n), 2 ** np.arange(bits))
    risks = shares.T @ (costs + np.diag(returns := random.random(n))) @ shares
    costs = risks - np.diag(returns @ shares)
    return with_penalty(costs, shares.sum(axis=0)[None], np.array([chosen]), 20)


PENALTY_MODELS = {
    "tour, 15": partial(tour, n=15),
    "tour, 30": partial(tour, n=30),
    "assignment, 12": partial(assignment, n=12),
    "assignment, 25": partial(assignment, n=25),
    "matching, 30": partial(matching, n=30),
    "knapsack, 50": partial(knapsack, n=50),
    "knapsack, 300": partial(knapsack, n=300),
    "quadratic knapsack, 100": partial(knapsack, n=100, pairs=0.5),
    "portfolio, 400": partial(portfolio, n=400, chosen=40),
    "portfolio in 4 bits, 50": partial(portfolio, n=50, chosen=100, bits=4),
}
OTHER_KINDS = {
    "dense": lambda random: anneal.qubo(random.normal(size=(2000, 2000))),
    "spin-glass": lambda random: anneal.ising(None, random.normal(size=(1000, 1000))),
    "medium-density": partial(random_cut, n=2000, edges=100_000),  # a share of 5%
    "sparse": partial(random_cut, n=3000, edges=15_000),
    "hubs": lambda random: anneal.maxcut(graph_with_hubs(random, 5000, 5)),
    "independent-set": independent_set,
    "sparse-qubo": sparse_qubo,
    "lattice": lattice,
    "lattice-with-fields": partial(lattice, side=64, field=0.3),
    "large-lattice": partial(lattice, side=500),
    "cube": partial(lattice, side=16, dimensions=3),
    "huge": partial(random_cut, n=500_000, edges=1_500_000),
    "wide-range": wide_range,
    "partition": partition,
}
