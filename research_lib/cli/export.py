"""Write a Hungry Geese run as one file for Kaggle, which needs only NumPy."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", metavar="DIR", help="a run's folder, or a .pth file of ours or HandyRL's")
    add("--out", default="submission.py", metavar="FILE", help="default submission.py")
    add("--epoch", type=int, metavar="N", help="a saved epoch (default: the latest)")


def run(arguments: argparse.Namespace) -> int:
    from .. import selfplay
    from .._support.text import printable

    path = selfplay.export(arguments.run, arguments.out, epoch=arguments.epoch)
    print(f"wrote {printable(path)} ({path.stat().st_size:,} bytes)")
    return 0
