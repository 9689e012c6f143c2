"""What `hold` and `engine` share."""

import argparse
from collections.abc import Callable

from ..pause.child import CannotRunError
from ..pause.flag_table import DEFAULT_NAME
from ._errors import complain


def add_name_and_command(parser: argparse.ArgumentParser, what: str) -> None:
    parser.add_argument(
        "--name", action="append", help=f"one for each GPU; can be repeated ({DEFAULT_NAME})"
    )
    parser.add_argument(
        "words", nargs=argparse.REMAINDER, metavar=f"-- {what}", help="with its arguments"
    )


def names(arguments: argparse.Namespace) -> list[str]:
    return list(dict.fromkeys(arguments.name or [DEFAULT_NAME]))


def run_command(arguments: argparse.Namespace, run: Callable[[list[str]], int]) -> int:
    command = arguments.words[1:] if arguments.words[:1] == ["--"] else arguments.words
    if not command:
        raise ValueError(f"nothing to run: research-lib {arguments.command} -- PROGRAM [ARGUMENTS]")
    try:
        return run(command)
    except CannotRunError as error:
        complain(error)
        return error.status
    except OSError as error:
        raise ValueError(str(error)) from error
