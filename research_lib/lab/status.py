"""The line under a running cell, which shows its progress bars and vanishes when it ends."""

import threading
from collections.abc import Iterable
from time import monotonic
from typing import Any, TypeVar

from .._support.extras import need
from .._support.progress import gathering_bars, progress_bar

T = TypeVar("T")

_QUIET_SECONDS, _REDRAW_SECONDS = 1.0, 0.5


def progress(items: Iterable[T], name: str = "") -> Iterable[T]:
    """Show a bar for a loop, if it takes more than a second.

    After `start`, the bar leaves no trace in the saved notebook.

    Parameters
    ----------
    items : iterable
        What to loop over.
    name : str, optional
        Shown before the bar.

    Returns
    -------
    iterable
        The same items.

    Examples
    --------
    >>> from research_lib import lab
    >>> [n * n for n in lab.progress(range(4), "squaring")]
    [0, 1, 4, 9]
    """
    return progress_bar(name, items)


class StatusLine:
    def __init__(self) -> None:
        self._began, self._has_ended = monotonic(), threading.Event()
        self._display: Any = None
        self._gathering = gathering_bars()
        self._bars = self._gathering.__enter__()
        self._thread = threading.Thread(target=self._redraw, daemon=True)
        self._thread.start()

    def _redraw(self) -> None:
        while not self._has_ended.wait(_REDRAW_SECONDS if self._display else _QUIET_SECONDS):
            lines = [f"Running for {monotonic() - self._began:.0f} s"]
            lines += [str(bar) for bar in self._bars.copy() if not bar.disable]
            bundle = {"text/plain": "\n".join(lines)}
            if self._display is None:
                display = need("IPython.display", "lab").display
                self._display = display(bundle, raw=True, display_id=True)
            else:
                self._display.update(bundle, raw=True)

    def close(self) -> None:
        self._gathering.__exit__(None, None, None)
        self._has_ended.set()
        self._thread.join()
        if self._display is not None:
            self._display.update({}, raw=True)
