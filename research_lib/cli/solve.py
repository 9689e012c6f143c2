"""Solve a QUBO, Ising, max-cut, LP, MPS, OPB, QPLIB, QAPLIB or TSPLIB file."""

import argparse
import io
import json
import math
import os
import sys
import warnings
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._support.interrupts import StopRequest
from ._errors import complain
from ._ranks import world

if TYPE_CHECKING:
    from ..anneal import Problem, Result

READING = "format", "kind", "index", "decimal"
SEARCHING = "sweeps", "seed", "device", "replicas", "tempering"
INFEASIBLE = 3  # the exit status; 1 is an error's, and 2 is argparse's


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    parser.epilog = f"The exit status is {INFEASIBLE} if no feasible state was found."
    parser.epilog += " Under mpiexec, the ranks share the search."
    add("file", nargs="?", metavar="FILE", help="default: a built-in QUBO of 4,096 variables")
    add("--time-limit", type=float, metavar="S", help="seconds (default 2, or none with --sweeps)")
    add("--target", type=float, metavar="V", help="stop at a feasible state of this value")
    add("--sweeps", type=int, metavar="N", help="a repeatable search of this length")
    names = "auto (default: a race), annealing, evolution, phases, recombination or tabu"
    add("--algorithm", default="auto", metavar="NAME", help=names)
    add("--keep", type=int, default=1, metavar="K", help="best states, for --json or --save")
    add("--checkpoint", metavar="PATH", help="keep the best so far in this file, and go on from it")
    add("--save", metavar="PATH", help="write the result, for anneal.Result.load")
    add_shared_arguments(parser)


def add_shared_arguments(parser: argparse.ArgumentParser) -> None:
    """Those that `tiled` has too."""
    add = parser.add_argument
    add("--replicas", type=int, metavar="N", help="chains run side by side")
    add("--seed", type=int, default=0, metavar="N", help="default 0")
    add("--device", default="auto", help="auto (default), cuda, opencl, numpy, cuda:1, ...")
    add("--sense", choices=["min", "max"], help="default: as the format has it")
    add("--format", help="gset, biqmac, coo, csv, npy, lp, opb, qaplib, ... (default: detect)")
    add("--kind", help="qubo, ising or maxcut, where the format does not say")
    add("--index", type=int, metavar="K", help="which problem of an OR-Library file, from 0")
    add("--decimal", metavar="SIGN", help=". or , where the file leaves it open")
    add("--upper", action="store_true", help="count each pair of a symmetric matrix once")
    add("--tempering", action="store_true", help="parallel tempering in place of annealing")
    add("--json", action="store_true", help="print JSON, with the whole state")


def run(arguments: argparse.Namespace) -> int:
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: complain(f"warning: {message}")
        if (comm := world()) is not None:
            return _run_on_ranks(arguments, comm)
        with StopRequest() as interrupt:
            interrupt.raises = True
            result = _solve(arguments, _read(arguments))
            interrupt.raises = False  # so that no Ctrl-C comes between the result and its printing
            _report(result, arguments)
    return 130 if interrupt.pending else _status(result)


def _run_on_ranks(arguments: argparse.Namespace, comm: Any) -> int:
    from ..anneal.search.commands import solve_as_command

    def solve(problem: Any, progress: bool | None) -> "Result":
        return _solve(arguments, problem, comm=comm, progress=progress)

    def report(result: "Result", _: object) -> None:
        _report(result, arguments)

    result = solve_as_command(
        comm, lambda rank: None if rank else _read(arguments), solve, report, arguments.json
    )
    return 1 if result is None else _status(result)


def _status(result: "Result") -> int:
    return 130 if result.stop_reason == "interrupted" else 0 if result.feasible else INFEASIBLE


def _report(result: "Result", arguments: argparse.Namespace) -> None:
    try:
        if arguments.save is not None:  # first, as a reader of the output may leave early
            result.save(arguments.save)
    finally:
        _print(result, arguments.json)
        sys.stdout.flush()
    if not result.feasible:
        complain(_infeasibility(result))


def _check_save(arguments: argparse.Namespace) -> None:
    """Before the search, whose result would have nowhere to go."""
    path = Path(arguments.save).expanduser().resolve()
    if path.is_dir():
        raise ValueError(f"{arguments.save}: is a folder, and --save needs a file's name")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise ValueError(f"{arguments.save}: its folder is missing, or cannot be written")
    for role, other in ("problem's file", arguments.file), ("checkpoint", arguments.checkpoint):
        if other is not None and Path(other).expanduser().resolve() == path:
            raise ValueError(f"{arguments.save}: is the {role}, which --save would replace")


def _read(arguments: argparse.Namespace) -> "Problem":
    from .. import anneal

    if arguments.save is not None:
        _check_save(arguments)
    options = pick(arguments, *READING, *["upper"] * arguments.upper)
    if arguments.file is not None:
        return anneal.read(arguments.file, sense=arguments.sense, **options)
    if given := [name for name, value in options.items() if value is not None]:
        raise ValueError(f"--{given[0]} needs a FILE")
    return replace(_built_in(), sense=arguments.sense or "min")


def _solve(arguments: argparse.Namespace, problem: "Problem", **more: Any) -> "Result":
    from .. import anneal

    names = "time_limit", "target", "algorithm", "keep", "checkpoint", *SEARCHING
    return anneal.solve(problem, **pick(arguments, *names), **more)


def _print(result: "Result", is_json: bool) -> None:
    if is_json:
        facts = pick(result, "seconds", "device", "sweeps", "independent", "algorithm")
        facts |= {"feasible": result.feasible, "violations": _with_text_keys(result.violations)}
        facts |= {"format": result.problem.format, "replicas": len(result.states)}
        if result.settings["keep"] > 1:
            facts["solutions"] = [{"value": v, "state": s.tolist()} for s, v in result.solutions]
        print(as_json(result, result.problem, facts))
    else:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # labels may be in any script
        print(result)


def _infeasibility(result: "Result") -> str:
    broken = result.violations
    worst = max(broken, key=broken.__getitem__)
    others = f", and {len(broken) - 1:,} more" if len(broken) > 1 else ""
    return (
        f"no feasible state was found: the best breaks constraint {worst!r} "
        f"by {broken[worst]:.6g}{others}"
    )


def _with_text_keys(violations: dict[Any, float]) -> dict[str, float]:
    """JSON's keys are text, so a number or a tuple is given as its own JSON."""
    keys = [name if isinstance(name, str) else json.dumps(name) for name in violations]
    if len(set(keys)) < len(keys):  # as with 1 beside "1"
        keys = list(map(json.dumps, violations))
    return dict(zip(keys, violations.values(), strict=True))


def pick(source: object, *names: str) -> dict[str, Any]:
    return {name: getattr(source, name) for name in names}


def as_json(result: Any, problem: Any, own_facts: dict[str, Any]) -> str:
    """What `solve` and `tiled` both report, with the command's own facts before the long lists."""
    report = pick(result, "value") | pick(problem, "n", "kind", "sense")
    report |= pick(result, "stop_reason", "timings", "method", "seed") | own_facts
    report["swap_rates"] = [None if math.isnan(rate) else rate for rate in result.swap_rates]
    report["labels"] = None if isinstance(problem.labels, range) else problem.labels
    return json.dumps(report | {"state": result.state.tolist()})


def _built_in() -> "Problem":
    """np.triu(default_rng(0).uniform(-1, 1, (4096, 4096))) in float32, a row at a time."""
    import numpy as np

    from ..anneal import qubo

    n, random = 4096, np.random.default_rng(0)
    matrix = np.zeros((n, n), np.float32)
    for i, row in enumerate(matrix):
        row[i:] = random.uniform(-1, 1, n)[i:]
    return qubo(matrix)
