"""Write a run as one file for Kaggle, which needs only NumPy."""

import argparse

from ._errors import warnings_as_notes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", metavar="DIR", help="a run's folder, or a .pth file of ours or HandyRL's")
    add("--out", default="submission.py", metavar="FILE", help="default submission.py")
    add("--epoch", type=int, metavar="N", help="a saved epoch (default: the run's agent)")
    add("--simulations", type=int, metavar="N", help="the most for a move's search; 0 for none")


def run(arguments: argparse.Namespace) -> int:
    from .. import selfplay
    from .._support.text import printable

    options = {"epoch": arguments.epoch, "simulations": arguments.simulations}
    with warnings_as_notes():
        path = selfplay.export(arguments.run, arguments.out, **options)
    print(f"wrote {printable(path)} ({path.stat().st_size:,} bytes)")
    return 0
