"""The public problems with constraints, each stated as a user would state it."""

import csv
import gzip
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import LinearConstraint

from research_lib import anneal

Row = dict[str, str]  # of index.csv
Whole = NDArray[np.int64]


def index(folder: Path) -> list[Row]:
    with (folder / "index.csv").open() as table:
        return list(csv.DictReader(table))


def load(row: Row, folder: Path) -> anneal.Problem:
    """A colouring has no objective: it succeeds if it is feasible, with the listed colours."""
    path, family = Path(folder) / row["file"], row["family"]
    if family in ("qkp", "mkp"):
        profits, weights, capacities = knapsack(path, family)
        fits = LinearConstraint(weights, ub=capacities)
        return anneal.qubo(profits, sense="max", constraints=fits)
    if family == "independent-set":
        ends = incidence(*graph(path))
        each_counts = sparse.eye_array(ends.shape[1])
        return anneal.qubo(each_counts, sense="max", constraints=LinearConstraint(ends, ub=1))
    if family == "colouring":
        return colouring(*graph(path), int(row["best_known"]))
    return anneal.read(path)


def colouring(nodes: int, edges: Whole, colours: int) -> anneal.Problem:
    """Variable ``node * colours + colour`` is 1 if the node has that colour."""
    one_colour = sparse.kron(sparse.eye_array(nodes), np.ones((1, colours)), format="csr")
    both_ends = sparse.kron(incidence(nodes, edges), sparse.eye_array(colours), format="csr")
    rules = [LinearConstraint(one_colour, 1, 1), LinearConstraint(both_ends, ub=1)]
    return anneal.qubo(sparse.csr_array((nodes * colours,) * 2), constraints=rules)


def incidence(nodes: int, edges: Whole) -> Any:
    """A row for each edge, with a 1 at each of its ends."""
    entries = np.ones(edges.size), edges.ravel(), np.arange(0, edges.size + 1, 2)
    return sparse.csr_array(entries, shape=(len(edges), nodes))


def graph(path: Path) -> tuple[int, Whole]:
    """A DIMACS graph's number of nodes, and each of its edges once, counted from 0."""
    lines = [line.split() for line in text(path).splitlines()]
    nodes = next(int(words[2]) for words in lines if words[:1] == ["p"])
    edges = np.array([words[1:3] for words in lines if words[:1] == ["e"]], np.int64) - 1
    return nodes, np.unique(np.sort(edges), axis=0)


def knapsack(path: Path, family: str) -> tuple[Whole, Whole, Whole]:
    """An upper-triangular matrix of profits, a row of weights for each capacity, and those."""
    numbers = np.array(text(path).partition("Comments")[0].split()[1:], np.int64)
    n = int(numbers[0])
    if family == "mkp":
        m = int(numbers[1])
        _, profits, weights, capacities, _ = np.split(numbers, np.cumsum([3, n, m * n, m]))
        return np.diag(profits), weights.reshape(m, n), capacities
    sizes = [1, n, n * (n - 1) // 2, 1, 1]
    _, own, pairs, _, capacity, weights = np.split(numbers, np.cumsum(sizes))
    profits = np.diag(own)
    profits[np.triu_indices(n, 1)] = pairs
    return profits, weights[None], capacity


def text(path: Path) -> str:
    data = path.read_bytes()
    return (gzip.decompress(data) if path.suffix == ".gz" else data).decode()
