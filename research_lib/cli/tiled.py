"""Solve a large dense problem in tiles, one for each MPI rank. Run it alone, or under mpiexec."""

import argparse
import re
from functools import partial
from pathlib import Path
from typing import Any

from .solve import READING, SEARCHING, add_shared_arguments, as_json, pick


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    source = parser.add_mutually_exclusive_group(required=True).add_argument
    source("file", nargs="?", metavar="FILE", help="a .npy file is mapped; rank 0 reads any other")
    source("--random", type=int, metavar="N", help="a uniform(-1, 1) problem of N variables")
    add("--instance", type=int, default=0, metavar="K", help="which random problem (default 0)")
    add("--sweeps", type=int, default=100, metavar="N", help="default 100")
    add("--grid", type=_grid, metavar="RxC", help="rows and columns of ranks (default: one row)")
    add("--protocol", choices=["fast", "article"], default="fast")
    add("--checkpoint", metavar="PATH", help="keep the run in this file, and go on from it")
    add_shared_arguments(parser)


def _grid(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"\s*(\d+)\s*[x×,]\s*(\d+)\s*", text.lower())):
        raise argparse.ArgumentTypeError(f"write it like 2x3, not {text!r}")
    return int(match[1]), int(match[2])


def run(arguments: argparse.Namespace) -> int:
    from ..anneal import solve_tiled
    from ..anneal.search.commands import solve_as_command
    from ..transfer.backends import mpi

    def solve(problem: Any, progress: bool | None) -> Any:
        options = pick(arguments, "grid", "protocol", "checkpoint", *SEARCHING)
        return solve_tiled(problem, progress=progress, **options)

    def report(result: Any, problem: Any) -> None:
        facts = pick(result, "proposals", "flips") | {"tile_bytes": result.tile_bytes.tolist()}
        print(as_json(result, problem, facts) if arguments.json else result, flush=True)

    read = partial(_problem, arguments)
    result = solve_as_command(mpi().COMM_WORLD, read, solve, report, arguments.json)
    return 1 if result is None else 130 if result.stop_reason == "interrupted" else 0


def _problem(arguments: argparse.Namespace, rank: int) -> Any:
    from .. import anneal

    reading = pick(arguments, *READING)
    given = [name for name, value in reading.items() if value is not None]
    if arguments.file is None:
        if unfit := given + ["sense"] * (arguments.sense == "max") + ["upper"] * arguments.upper:
            raise ValueError(f"--{unfit[0]} needs a FILE")
        return anneal.random_qubo(arguments.random, arguments.instance)
    if arguments.instance:
        raise ValueError("--instance needs --random; to pick a problem of a file, pass --index")
    sense, upper = arguments.sense, arguments.upper
    if Path(arguments.file).suffix.lower() == ".npy" and not given:
        return anneal.lazy_qubo(arguments.file, sense=sense or "min", upper=upper)
    if rank != 0:
        return None
    problem = anneal.read(arguments.file, sense=sense, upper=upper, **reading)
    if problem.is_constrained:
        raise ValueError(
            f"{arguments.file}: has constraints, integers or a permutation, which tiled does not "
            "take: use `research-lib solve`"
        )
    return problem
