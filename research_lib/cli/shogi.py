"""Learn shogi evaluation tables, export them for YaneuraOu, or play with them as a USI engine."""

import argparse
import signal
import sys
from collections.abc import Callable
from contextlib import nullcontext
from datetime import date
from typing import TYPE_CHECKING

from .._support.interrupts import terminate_as_interrupt
from .._support.text import printable
from ._ranks import world

if TYPE_CHECKING:
    from ..shogi import Game

_TABLES = "a checkpoint of `learn`, or a folder of KPPT files"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)

    def arguments_of(action: Callable[[argparse.Namespace], int]) -> Callable[..., object]:
        about = action.__doc__
        command = actions.add_parser(action.__name__[1:], help=about, description=about)
        command.set_defaults(act=action)
        return command.add_argument

    add = arguments_of(_learn)
    add("paths", nargs="+", metavar="PATH", help="files, folders, or zip, tar and 7z archives")
    add("--out", required=True, metavar="FILE", help="the checkpoint; one that is there resumes")
    add("--epochs", type=int, default=3, metavar="N", help="passes in all (%(default)s)")
    add("--time-limit", type=float, metavar="S", help="seconds for this call")
    add(
        "--result-weight",
        type=float,
        default=0.1,
        metavar="W",
        help="the result's share of a packed position's target (%(default)s)",
    )
    add("--seed", type=int, default=0, metavar="N", help="default 0")
    add("--min-rating", type=float, metavar="R", help="only games where both are rated this high")
    add(
        "--player",
        action="append",
        metavar="NAME",
        help="only games of a player whose name contains this; can be repeated",
    )
    add("--since", type=date.fromisoformat, metavar="YYYY-MM-DD", help="only games from this day")
    add("--until", type=date.fromisoformat, metavar="YYYY-MM-DD", help="only games up to this day")
    add = arguments_of(_export)
    add("tables", metavar="TABLES", help=_TABLES)
    add("--out", required=True, metavar="DIR", help="the engine's EvalDir; it gets 858 MB")
    add = arguments_of(_play)
    add("tables", nargs="?", default="", metavar="TABLES", help=f"{_TABLES} (material alone)")


def run(arguments: argparse.Namespace) -> int:
    status: int = arguments.act(arguments)
    return status


def _learn(arguments: argparse.Namespace) -> int:
    """Learn from game records and packed positions, alone or under mpiexec."""
    from .. import shogi

    comm = world()
    leads = comm is None or comm.rank == 0
    if not leads:  # a worker that left would end the job before the master has saved
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    names = "epochs", "time_limit", "result_weight", "seed"
    options = {name: getattr(arguments, name) for name in names}
    options |= {"checkpoint": arguments.out, "keep": lambda game: _is_wanted(game, arguments)}
    with terminate_as_interrupt() if leads else nullcontext():
        result = shogi.learn_from_files(arguments.paths, comm, **options)
    if result is None:
        return 0
    is_done = result.history[-1].epoch == arguments.epochs
    more = "" if is_done else "; the same command goes on from there"
    print(f"saved in {printable(arguments.out)}{more}")
    return 130 if result.interrupted else 0


def _is_wanted(game: "Game", wanted: argparse.Namespace) -> bool:
    """A game that does not say what a filter asks about is left out."""
    names = "\n".join(game.players).casefold()
    is_rated = wanted.min_rating is None or all(
        rating is not None and rating >= wanted.min_rating for rating in game.ratings
    )
    is_in_time = not (wanted.since or wanted.until) or (
        game.date is not None
        and (wanted.since or date.min) <= game.date <= (wanted.until or date.max)
    )
    is_named = not wanted.player or any(name.casefold() in names for name in wanted.player)
    return is_rated and is_in_time and is_named


def _export(arguments: argparse.Namespace) -> int:
    """Write the tables as YaneuraOu's KPPT files."""
    from ..shogi.learning import load_tables

    load_tables(arguments.tables).save_kppt(arguments.out)
    print(f"wrote KK_, KKP_ and KPP_synthesized.bin in {printable(arguments.out)}")
    return 0


def _play(arguments: argparse.Namespace) -> int:
    """Be a USI engine, on standard input and output."""
    from ..shogi.engine import Engine

    def say(line: str) -> None:
        sys.stdout.write(f"{printable(line)}\n")  # in one write, as two threads speak
        sys.stdout.flush()

    lines = (line.decode(sys.stdin.encoding, "replace") for line in sys.stdin.buffer)
    Engine(arguments.tables, say).serve(lines)
    return 0
