"""How every command tells the user of a problem."""

import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from .._support.text import printable

_KEYWORD = re.compile(r'\b(format|kind|decimal|sense|index)=["\']?([\w.,]*\w|[.,])["\']?')


def complain(message: object) -> None:
    """In one write, as with `print` the lines of several ranks could run into each other."""
    sys.stderr.write(f"research-lib: {message}\n")
    sys.stderr.flush()


def keywords_as_flags(message: str, path: str) -> str:
    """Turns the library's `kind="ising"` into `--kind ising`, but not in a leading `path`."""
    cause = message.removeprefix(path)
    flagged = _KEYWORD.sub(r"--\1 \2", cause).replace("upper=True", "--upper")
    return message.removesuffix(cause) + flagged


@contextmanager
def warnings_as_notes(shown: bool = True) -> Iterator[None]:
    """A line each, without the place in the code."""
    with warnings.catch_warnings(action="default", category=UserWarning):
        warnings.showwarning = lambda message, *_, **__: (
            print(f"note: {printable(message)}") if shown else None
        )
        yield
