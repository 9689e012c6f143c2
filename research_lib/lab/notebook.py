"""Sets a notebook up."""

import sys
import threading
from pathlib import Path
from typing import Any

from .status import StatusLine
from .stop_button import StopButton


def start(name: str) -> Path:
    """Make a folder for what a notebook saves, and watch over its cells from here on.

    - A cell that runs for more than a second shows its progress, or its time so far.
    - The stop button ends the cell, and cancels those queued behind it. A search or a training
      first returns what it has, so ``result = anneal.solve(problem)`` still sets ``result``.

    Outside a notebook it only makes the folder.

    Parameters
    ----------
    name : str
        The folder's name, inside ``outputs`` in the working folder. Git ignores it.

    Returns
    -------
    pathlib.Path
        The folder, with whatever earlier runs left in it.

    Examples
    --------
    >>> from research_lib import lab
    >>> lab.start("my_notebook").as_posix()
    'outputs/my_notebook'
    """
    if not isinstance(name, str) or name in ("", "..") or Path(name).name != name:
        raise ValueError(f"name must be a folder's plain name, not {name!r}")
    folder = Path("outputs", name)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / ".gitignore").write_text("*\n", encoding="utf-8")
    shell = sys.modules["IPython"].get_ipython() if "ipykernel" in sys.modules else None
    if shell is not None and not hasattr(shell, "research_lib_cells"):
        shell.research_lib_cells = _Cells(shell)
    return folder


class _Cells:
    """Gives each cell a stop button and a status line."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._running: tuple[Any, StopButton, StatusLine] | None = None
        shell.events.register("pre_run_cell", self._begin)
        shell.events.register("post_run_cell", self._end)
        self._begin(None)  # the cell that is running now

    def _begin(self, info: Any) -> None:
        # A magic may run a cell within a cell, and a subshell runs one on another thread.
        if self._running is None and threading.current_thread() is threading.main_thread():
            self._running = info, StopButton(self._shell), StatusLine()

    def _end(self, result: Any) -> None:
        if self._running is None or threading.current_thread() is not threading.main_thread():
            return
        info, button, status = self._running
        if info is None or result is None or result.info is info:
            self._running = None
            status.close()
            button.close(result)
