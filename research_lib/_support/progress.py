"""Progress bars that suit a terminal, a notebook and a log file."""

import io
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

_gathered: list[list["tqdm[Any]"]] = []


@contextmanager
def gathering_bars() -> Iterator[list["tqdm[Any]"]]:
    """Bars that nobody asked for join the list and print nothing, for the caller to show them."""
    _gathered.append([])
    try:
        yield _gathered[-1]
    finally:
        _gathered.pop()


def progress_bar(
    name: str, items: Iterable[Any] | None = None, wanted: bool | None = None, **options: Any
) -> "tqdm[Any]":
    """Unasked, it appears after a second, in terminals and notebooks. `options` go to tqdm."""
    in_notebook = "ipykernel" in sys.modules
    defaults = {
        "file": sys.stdout if in_notebook else sys.stderr,  # notebooks paint stderr red
        "disable": (False if in_notebook else None) if wanted is None else not wanted,
        "delay": 0 if wanted else 1,
        "leave": bool(wanted),
    }
    if not _gathered or wanted is not None:
        return tqdm(items, name, **defaults | options)
    unprinted = {"file": io.StringIO(), "ascii": False, "ncols": 90}
    bar = tqdm(items, name, **defaults | options | unprinted)
    _gathered[-1][:] = [each for each in (*_gathered[-1], bar) if not each.disable]
    return bar
