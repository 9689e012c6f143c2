"""Try values of one of the annealer's fitted constants, which are in research_lib/anneal/tuning.py.

For each family of generated problems and each value, it prints the mean gap to the best answer that
any value found, with its standard error. Keep today's value unless another wins by more than that.
"""

import argparse
import ast
from collections import defaultdict

import numpy as np
from scipy import sparse

from research_lib import anneal
from research_lib.anneal import tuning


def random_cut(random, n, edges):
    ends = np.sort(random.integers(n, size=(2, edges)), axis=0)
    return anneal.maxcut(sparse.coo_array((random.choice([-1.0, 1.0], edges), ends), (n, n)))


def lattice(random, side=128):
    nodes = np.arange(side * side).reshape(side, side)
    ends = np.tile(nodes.ravel(), 2), np.ravel([np.roll(nodes, 1, 0), np.roll(nodes, 1, 1)])
    return anneal.ising(None, sparse.coo_array((random.choice([-1.0, 1.0], 2 * side**2), ends)))


def penalty(random, n=400, chosen=40):
    """Choose 40 of 400, with the count as a penalty."""
    count = np.ones((n, n)) - 2 * chosen * np.eye(n)
    return anneal.qubo(random.normal(size=(n, n)) + 20 * count, offset=20 * chosen**2)


def partition(random, n=200):
    """Split numbers into two equal sums. The offset keeps gaps to a best value near 0 finite."""
    sizes = random.random(n)
    return anneal.ising(None, np.outer(sizes, sizes), offset=1e-6)


FAMILIES = {
    "dense": lambda random: anneal.qubo(random.normal(size=(2000, 2000))),
    "medium-density": lambda random: random_cut(random, 2000, 100_000),  # a share of 5%
    "sparse": lambda random: random_cut(random, 3000, 15_000),
    "lattice": lattice,
    "huge": lambda random: random_cut(random, 500_000, 1_500_000),
    "penalty": penalty,
    "partition": partition,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=[n for n in vars(tuning) if n.isupper()], metavar="NAME")
    parser.add_argument("values", nargs="+", type=ast.literal_eval, metavar="VALUE")
    parser.add_argument("--on", nargs="+", choices=[*FAMILIES, "all"], default=["all"])
    parser.add_argument("--problems", type=int, default=8, help="of each family")
    parser.add_argument("--seconds", type=float, default=1.0, help="for each solve")
    parser.add_argument("--tempering", action="store_true")
    options = parser.parse_args()
    print(f"{options.name} is {getattr(tuning, options.name)} today")

    for family in FAMILIES if "all" in options.on else options.on:
        gaps, preparing = defaultdict(list), defaultdict(list)
        for seed in range(options.problems):
            problem, found = FAMILIES[family](np.random.default_rng(seed)), {}
            for value in options.values:
                setattr(tuning, options.name, value)
                anneal.solve(problem, sweeps=1, tempering=options.tempering)  # compiles its kernel
                result = anneal.solve(problem, options.seconds, tempering=options.tempering)
                found[value] = result.value
                preparing[value].append(result.timings["prepare"])
            best = (min if problem.sense == "min" else max)(found.values())
            for value in found:
                gaps[value].append(100 * abs(found[value] / best - 1))
        for value, gap in gaps.items():
            error = np.std(gap) / max(1, len(gap) - 1) ** 0.5
            print(
                f"{family:<15}{value:<10}gap {np.mean(gap):.4f}% +- {error:.4f}"
                f"   preparing {np.median(preparing[value]):.4f} s",
                flush=True,
            )


if __name__ == "__main__":
    main()
