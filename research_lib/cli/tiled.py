"""Solve a large dense problem in tiles, one for each MPI rank. Run it alone, or under mpiexec."""

import argparse
import json
import math
import re
from functools import partial
from pathlib import Path
from typing import Any


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, source = (
        parser.add_argument,
        parser.add_mutually_exclusive_group(required=True).add_argument,
    )
    source("file", nargs="?", metavar="FILE", help="a .npy file is mapped; rank 0 reads any other")
    source("--random", type=int, metavar="N", help="a uniform(-1, 1) problem of N variables")
    add("--instance", type=int, default=0, metavar="K", help="which random problem (default 0)")
    add("--sweeps", type=int, default=100, metavar="N", help="default 100")
    add("--replicas", type=int, metavar="N", help="chains that share the tiles")
    add("--seed", type=int, default=0, metavar="N", help="default 0")
    add("--grid", type=_grid, metavar="RxC", help="rows and columns of ranks (default: one row)")
    add("--protocol", choices=["fast", "article"], default="fast")
    add("--tempering", action="store_true", help="parallel tempering in place of annealing")
    add("--checkpoint", metavar="PATH", help="keep the run in this file, and go on from it")
    add("--device", default="auto", help="auto (default), cuda, opencl, numpy, cuda:1, ...")
    add("--sense", choices=["min", "max"], help="default: as the format has it")
    add("--upper", action="store_true", help="count each pair of a symmetric matrix once")
    add("--format", help="as for solve, as are the next three")
    add("--kind")
    add("--index", type=int, metavar="K")
    add("--decimal", metavar="SIGN")
    add("--json", action="store_true", help="print JSON, with the whole state")


def _grid(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"\s*(\d+)\s*[x×,]\s*(\d+)\s*", text.lower())):
        raise argparse.ArgumentTypeError(f"write it like 2x3, not {text!r}")
    return int(match[1]), int(match[2])


def run(arguments: argparse.Namespace) -> int:
    from ..anneal.tiled.mpi.solver import solve_as_command

    def report(result: Any, problem: Any) -> None:
        print(_as_json(result, problem) if arguments.json else result, flush=True)

    names = "grid", "sweeps", "seed", "device", "protocol", "replicas", "tempering", "checkpoint"
    options = {name: getattr(arguments, name) for name in names}
    return solve_as_command(partial(_problem, arguments), report, arguments.json, **options)


def _as_json(result: Any, problem: Any) -> str:
    facts = "value", "stop_reason", "proposals", "flips", "timings", "method", "seed"
    arrays = "tile_bytes", "swap_rates", "state"
    report = {name: getattr(result, name) for name in facts}
    report |= {name: getattr(result, name).tolist() for name in arrays}
    report |= {name: getattr(problem, name) for name in ("n", "kind", "sense")}
    report["labels"] = None if isinstance(result.labels, range) else result.labels
    report["swap_rates"] = [None if math.isnan(x) else x for x in report["swap_rates"]]
    return json.dumps(report)


def _problem(arguments: argparse.Namespace, rank: int) -> Any:
    from .. import anneal

    reading = {name: getattr(arguments, name) for name in ("format", "kind", "index", "decimal")}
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
    return anneal.read(arguments.file, sense=sense, upper=upper, **reading) if rank == 0 else None
