"""Progress bars that suit a terminal, a notebook and a log file."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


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
    return tqdm(items, name, **defaults | options)
