"""Pause gated jobs for as long as a command runs."""

import argparse

from ..pause import child, holds
from ..pause.board import Board
from . import _pause
from ._errors import complain

_SECONDS_BEFORE_NOTICE = 2.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--timeout",
        type=float,
        default=holds.DEFAULT_TIMEOUT,
        metavar="S",
        help="fail if a job has not stopped after so many seconds (%(default)g; inf for never)",
    )
    _pause.add_name_and_command(parser, "COMMAND")


def run(arguments: argparse.Namespace) -> int:
    holds.check_timeout(arguments.timeout)
    claim = holds.Claim(Board.of(arguments.name))

    def run_holding(command: list[str]) -> int:
        try:
            _take(claim, arguments.timeout)
            return child.run(command)
        finally:
            claim.drop()

    return _pause.run_command(arguments, run_holding)


def _take(claim: holds.Claim, timeout: float) -> None:
    if timeout <= _SECONDS_BEFORE_NOTICE:
        claim.take(timeout)
        return
    try:
        claim.take(_SECONDS_BEFORE_NOTICE)
    except holds.HoldTimeoutError as error:
        complain(f"waiting for {', '.join(map(str, error.jobs))}")
        claim.take(timeout, waited=_SECONDS_BEFORE_NOTICE)
