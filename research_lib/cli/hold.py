"""Pause gated jobs for as long as a command runs."""

import argparse
import time

from ..pause import child, holds
from ..pause.flag_table import FlagTable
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
    claims = [holds.Claim(FlagTable.of(name)) for name in _pause.names(arguments)]

    def run_holding(command: list[str]) -> int:
        try:
            _acquire(claims, arguments.timeout)
            return child.run(command)
        finally:
            for claim in claims:
                claim.withdraw()

    return _pause.run_command(arguments, run_holding)


def _acquire(claims: list[holds.Claim], timeout: float) -> None:
    began = time.monotonic()
    for claim in claims:  # all ask before any waits, so that the jobs stop side by side
        claim.announce()

    def acquire_all(seconds: float) -> None:
        for claim in claims:
            claim.acquire(seconds, waited=time.monotonic() - began)

    if timeout > _SECONDS_BEFORE_NOTICE:
        try:
            acquire_all(_SECONDS_BEFORE_NOTICE)
            return
        except holds.HoldTimeoutError as error:
            complain(f"waiting for {', '.join(map(str, error.jobs))}")
    acquire_all(timeout)
