"""The `research-lib` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import importlib
import os
import pkgutil
import sys
from collections.abc import Sequence

from ._errors import complain, keywords_as_flags

_COMMANDS = [found.name for found in pkgutil.iter_modules(__path__) if found.name[0] != "_"]


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="research-lib")
    commands = parser.add_subparsers(dest="command", required=True)
    words = list(sys.argv[1:] if argv is None else argv)
    # Only the command that runs is imported: `engine` must start without loading SciPy.
    names = words[:1] if words and words[0] in _COMMANDS else _COMMANDS
    modules = {name: importlib.import_module(f".{name}", __name__) for name in names}
    for name, module in modules.items():
        module.add_arguments(
            commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        )
    # argparse takes a value such as -1e3 for a flag.
    if names == ["solve"] and "--target" in words[:-1]:
        at = words.index("--target")
        words[at : at + 2] = [f"--target={words[at + 1]}"]
    arguments = parser.parse_args(words)
    try:
        status: int = modules[arguments.command].run(arguments)
        sys.stdout.flush()
    except (ValueError, MemoryError, ImportError) as error:
        message = " ".join(str(error).splitlines()) or "out of memory"
        if arguments.command in ("solve", "tiled"):
            message = keywords_as_flags(message, arguments.file or "")
        complain(message)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as after `| head`
        _discard_output()
        return 141
    except OSError as error:  # such as a full disk behind `>`
        complain(error)
        _discard_output()
        return 1
    return status


def _discard_output() -> None:
    """If the output cannot be written, drop it, so that the flush at exit does not fail too."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
