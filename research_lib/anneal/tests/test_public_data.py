"""Real files against their published values. How fast these are reached is for benchmarks/."""

import csv

import numpy as np
import pytest

from research_lib import anneal

FORMATS = {"biqmac-sparse": "biqmac", "orlib-multi": "orlib"}


@pytest.mark.slow
def test_published_values_are_approached_and_never_passed(public_data, kernel_device):
    with (public_data / "qubo/index.csv").open() as table:
        rows = list(csv.DictReader(table))
    assert len(rows) > 20
    for row in rows:
        for index, best in enumerate(map(float, row["best_known"].split())):
            problem = anneal.read(public_data / "qubo" / row["file"], None, row["sense"], index)
            assert problem.format == FORMATS.get(row["format"], row["format"])
            assert problem.n == int(row["n"])
            value = anneal.solve(problem, sweeps=4000, device=kernel_device).value
            least = 0.995 if problem.kind == "maxcut" else 1
            assert least <= value / best <= 1, (row["file"], index, value)


def test_the_wafer_scale_sample(public_data, device):
    problem = anneal.qubo(np.triu(np.load(public_data / "qubo/wse-sample8.npy")))
    result = anneal.solve(problem, sweeps=100, device=device)
    assert result.value == pytest.approx(-4.348365748)
    assert result.state.tolist() == [1, 1, 0, 1, 1, 0, 1, 1]


def test_a_qs_file_gives_its_published_value(public_data, kernel_device):
    problem = anneal.read(public_data / "hard/keller4.qs.xz")
    assert anneal.solve(problem, sweeps=2000, device=kernel_device).value == -11


def test_a_dimacs_graph_that_lists_both_directions(public_data):
    """Eight queens' graph: 64 squares, and 728 pairs of them that attack each other."""
    problem = anneal.read(public_data / "constrained/queen8_8.col", kind="maxcut")
    assert (problem.n, problem.couplings.sum()) == (64, 728)
