"""Run a USI or UCI engine, and pause gated jobs while it plays."""

import argparse

from ..pause.holds import DEFAULT_LEASE
from ..pause.proxy import Proxy
from . import _pause


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--lease",
        type=float,
        default=DEFAULT_LEASE,
        metavar="S",
        help="let go so many seconds after the engine's last answer (%(default)g)",
    )
    parser.add_argument(
        "--timeout",
        type=float,
        default=5.0,
        metavar="S",
        help="the longest wait for a job to stop, when no clock runs (%(default)g)",
    )
    _pause.add_name_and_command(parser, "ENGINE")


def run(arguments: argparse.Namespace) -> int:
    names = _pause.names(arguments)
    return _pause.run_command(
        arguments, lambda engine: Proxy(names, arguments.lease, arguments.timeout).run(engine)
    )
