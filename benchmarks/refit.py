"""Try values of one of the annealer's fitted constants, which are in research_lib/anneal/tuning.py.

For each family of generated problems and each value, it prints the mean gap to the best answer that
any value found, with its standard error. Keep today's value unless another wins by more than that.
"""

import argparse
import ast
from collections import defaultdict

import numpy as np
from annealing_models import OTHER_KINDS, PENALTY_MODELS

from research_lib import anneal
from research_lib.anneal import tuning

FAMILIES = OTHER_KINDS | {"penalty": PENALTY_MODELS["tour, 30"]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=[n for n in vars(tuning) if n.isupper()], metavar="NAME")
    parser.add_argument("values", nargs="+", type=ast.literal_eval, metavar="VALUE")
    parser.add_argument("--on", nargs="+", choices=[*FAMILIES, "all"], default=["all"])
    parser.add_argument("--problems", type=int, default=8, help="of each family")
    parser.add_argument("--seconds", type=float, default=1.0, help="for each solve")
    parser.add_argument("--tempering", action="store_true")
    parser.add_argument("--algorithm", default="auto")
    options = parser.parse_args()
    how = {"tempering": options.tempering, "algorithm": options.algorithm}
    print(f"{options.name} is {getattr(tuning, options.name)} today")

    for family in FAMILIES if "all" in options.on else options.on:
        gaps, preparing = defaultdict(list), defaultdict(list)
        for seed in range(options.problems):
            problem, found = FAMILIES[family](np.random.default_rng(seed)), {}
            for value in options.values:
                setattr(tuning, options.name, value)
                result = anneal.solve(problem, options.seconds, **how)
                if result.timings["compile"] > 0.01:
                    result = anneal.solve(problem, options.seconds, **how)
                found[value] = result.value
                preparing[value].append(result.timings["prepare"])
            best = (min if problem.sense == "min" else max)(found.values())
            for value in found:
                gaps[value].append(100 * abs(found[value] / best - 1))
        for value, gap in gaps.items():
            error = np.std(gap) / max(1, len(gap) - 1) ** 0.5
            print(
                f"{family:<20}{value!s:<10}gap {np.mean(gap):.4f}% +- {error:.4f}"
                f"   preparing {np.median(preparing[value]):.4f} s",
                flush=True,
            )


if __name__ == "__main__":
    main()
