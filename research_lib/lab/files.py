"""Files in a notebook: the recorded ones, links to the reader's own, and kernels' source."""

import html
import os
import textwrap
from pathlib import Path
from typing import Any
from urllib.parse import quote

from .._support.extras import need

_PACKAGE = Path(__file__).parent.parent
_OPENED_BY_JUPYTERLAB = {".csv", ".json", ".jsonl", ".lp", ".md", ".png", ".py", ".svg", ".txt"}


def data(name: str) -> Path:
    """The path of a file that comes with the notebooks, in a checkout or an installed wheel.

    Parameters
    ----------
    name : str
        Its path within the checkout's ``data`` folder. A wheel lacks ``shogi/tables.npz``.

    Returns
    -------
    pathlib.Path

    Examples
    --------
    >>> from research_lib import anneal, lab
    >>> anneal.read(lab.data("torus.txt")).n
    1600
    """
    for folder in _PACKAGE / "lab/data", _PACKAGE.parent / "data":
        if (folder / name).is_file():
            return folder / name
    raise ValueError(f"no file {name!r} comes with research_lib")


def link(*paths: str | os.PathLike[str]) -> Any:
    """Links to files, which JupyterLab opens, or downloads if it cannot show them.

    Parameters
    ----------
    *paths : str or path
        Files that exist.

    Returns
    -------
    IPython.display.HTML
        Put it last in a cell.

    Examples
    --------
    >>> from research_lib import lab
    >>> notes = lab.start("demo") / "notes.txt"
    >>> _ = notes.write_text("Tabu search won.")
    >>> lab.link(notes).data
    'Saved: <a href="outputs/demo/notes.txt">outputs/demo/notes.txt</a>'
    """
    links = []
    for path in map(Path, paths):
        if not path.is_file():
            raise ValueError(f"{path}: is not a file")
        near = Path(os.path.relpath(path)).as_posix()
        how = "" if path.suffix.lower() in _OPENED_BY_JUPYTERLAB else " download"
        links.append(f'<a href="{quote(near)}"{how}>{html.escape(near)}</a>')
    return need("IPython.display", "lab").HTML(f"Saved: {', '.join(links)}")


def source(path: str | os.PathLike[str], start: str = "", stop: str | None = None) -> Any:
    """Show a kernel's source, in colours that follow JupyterLab's theme.

    Parameters
    ----------
    path : str or path
        A file of your own, or one of the package's, such as ``"dropout/kernels/plain.cl"``.
    start : str, optional
        Begin at the first line that holds this text.
    stop : str, optional
        End before the next line that holds this text.

    Returns
    -------
    IPython.display.Markdown
        Put it last in a cell.

    Examples
    --------
    >>> from research_lib import lab
    >>> print(lab.source("lab/kernels/copy.cl").data)
    ````c
    KERNEL copy(GLOBAL const float *x, GLOBAL float *y) { y[GLOBAL_ID] = x[GLOBAL_ID]; }
    ````
    """
    file = Path(path) if Path(path).is_file() else _PACKAGE / path
    if not file.is_file():
        raise ValueError(f"{path}: is not a file, here or in the package")
    lines = file.read_text(encoding="utf-8").splitlines()

    def find(text: str, first: int) -> int:
        for number in range(first, len(lines)):
            if text in lines[number]:
                return number
        raise ValueError(f"{path}: has no line with {text!r}")

    first = find(start, 0)
    end = find(stop, first + 1) if stop else None
    text = textwrap.dedent("\n".join(lines[first:end])).rstrip()
    fence = "`" * (4 + text.count("`"))
    return need("IPython.display", "lab").Markdown(f"{fence}c\n{text}\n{fence}")
