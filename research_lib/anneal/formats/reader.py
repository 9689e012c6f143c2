"""Reads a problem from a file, through the module of its format."""

import os
import pkgutil
import warnings
from dataclasses import replace
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import cast, get_args

from ..._support.files import plain_suffix
from ..model.build import upper_triangle
from ..model.numbers import check_sense
from ..model.problem import Kind, Problem
from .file import Format, ProblemFile, load_content
from .guess import guess_format
from .parsing.comments import with_constants


def read(
    path: str | os.PathLike[str],
    format: str | None = None,
    sense: str | None = None,
    index: int | None = None,
    *,
    kind: str | None = None,
    decimal: str | None = None,
    upper: bool = False,
) -> Problem:
    r"""Read a problem from a file, compressed or not.

    Text may be UTF-8, UTF-16 or Windows-1252, with a title, comments and decimal commas. Its cells
    may be split by spaces, tabs, commas, semicolons or bars.

    Parameters
    ----------
    path : str or path-like
        The file. It may be compressed with gzip, bzip2, xz or Zstandard.
    format : str, optional
        By default it is worked out from the content and the name.

        - ``"gset"``, ``"dimacs"``: graphs, for max-cut.
        - ``"biqmac"``, ``"orlib"``, ``"qbsolv"``, ``"qs"``: QUBOs, as lists of entries.
        - ``"qubist"``: an Ising model, as a list of entries.
        - ``"coo"``: rows of ``i j value`` or ``i j``, as dimod, networkx and `write` save them.
        - ``"csv"``, ``"mtx"``, ``"npy"``: a square matrix.
        - ``"lp"``, ``"mps"``, ``"opb"``, ``"qplib"``: models with constraints, over binary and
          integer variables. The first two need the extra ``lp``.
        - ``"qaplib"``, ``"tsplib"``: an assignment problem, and a tour.
    sense : {"min", "max"}, optional
        By default it is the one that the file states. Otherwise max-cut problems and OR-Library
        files are maximised, and others minimised.
    index : int, optional
        Which problem of an OR-Library file, counting from 0. Needed if it holds several.
    kind : {"qubo", "ising", "maxcut"}, optional
        What the numbers mean, where the format does not say: a list of edges or entries, a DIMACS
        graph or a matrix. A matrix is a QUBO by default. An Ising model's diagonal is its fields.
    decimal : {".", ","}, optional
        The decimal sign, where the numbers leave it open, as ``1,250`` does.
    upper : bool, default False
        Count each pair of a symmetric matrix once, as `qubo` can.

    Returns
    -------
    Problem
        Its ``format``, ``kind`` and ``sense`` say what was assumed. Numbered variables are
        labelled from 0, whatever the file counts from.

    Raises
    ------
    ValueError
        If the file is missing, damaged or too large, or has continuous variables or constraints of
        another kind. If it could mean two things, the message names the option that decides.

    Warns
    -----
    UserWarning
        If the reading may not be the one that was meant, as when every edge is listed twice.

    See Also
    --------
    write : Save a problem.
    solve : Search for its best state.

    Examples
    --------
    >>> from pathlib import Path
    >>> from research_lib import anneal
    >>> _ = Path("roads.csv").write_text("source,target,weight\na,b,1\nb,c,2\na,c,4\n")
    >>> problem = anneal.read("roads.csv", kind="maxcut")
    >>> problem.format, problem.sense, problem.labels
    ('coo', 'max', ['a', 'b', 'c'])
    >>> problem.value({"a": 0, "b": 0, "c": 1})
    6.0
    >>> _ = Path("pick.opb").write_text("max: +3 x1 +2 x2 ;\n+1 x1 +1 x2 <= 1 ;\n")
    >>> anneal.read("pick.opb").violations({"x1": 1, "x2": 1})
    {0: 1.0}
    """
    formats = _formats()
    if format is not None:
        aliases = {alias: name for name, known in formats.items() for alias in known.aliases}
        format = aliases.get(str(format).lower(), str(format).lower())
    _check_choice("format", format, tuple(formats))
    _check_choice("kind", kind, get_args(Kind))
    _check_choice("decimal", decimal, (".", ","))
    chosen_sense = None if sense is None else check_sense(sense)
    if index is not None and not hasattr(index, "__index__"):
        raise ValueError(f"index must be a whole number, not {index!r}")
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f"path must be a file's name, not a {type(path).__name__}")

    try:
        content = load_content(Path(path).expanduser())
        file = ProblemFile(content, format, cast(Kind | None, kind), index, decimal)
        format = format or _recognise(file, plain_suffix(Path(path)))
        problem = _read_as(formats[format], file, upper)
    except (ValueError, OSError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise ValueError(f"{path}{f' (read as {format})' if format else ''}: {cause}") from None
    for warning in dict.fromkeys(file.warnings):
        warnings.warn(f"{path}: {warning}", stacklevel=2)
    return replace(problem, format=format, sense=chosen_sense or problem.sense)


@cache
def _formats() -> dict[str, Format]:
    """The ``FORMAT`` of each module in this folder that has one, by the module's name."""
    names = [module.name for module in pkgutil.iter_modules(import_module(__package__).__path__)]
    modules = {name: import_module(f".{name}", __package__) for name in names}
    return {name: module.FORMAT for name, module in modules.items() if hasattr(module, "FORMAT")}


def _check_choice(name: str, value: str | None, allowed: tuple[str, ...]) -> None:
    if value is not None and value not in allowed:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}")


def _recognise(file: ProblemFile, suffix: str) -> str:
    """The name of the file's format: by a header, or else by the suffix, or else by its shape."""
    start, formats = file.content[: 2**16], _formats().items()
    names = [name for name, format in formats if format.header and format.header.search(start)]
    names += [name for name, format in formats if suffix in format.suffixes]
    return names[0] if names else guess_format(file, suffix)


def _read_as(format: Format, file: ProblemFile, upper: bool) -> Problem:
    if file.index and not format.holds_several:
        raise ValueError(f"holds one problem, so index={file.index} does not apply")
    problem = format.read(file)
    if file.kind not in (None, problem.kind):
        raise ValueError(f"holds a {problem.kind} problem, so kind={file.kind!r} does not apply")
    if upper and not format.is_matrix:
        raise ValueError("is not a matrix, so upper=True does not apply")
    if upper and problem.kind != "maxcut":
        problem = upper_triangle(problem)
    if not (file.is_text and format.has_constants) or problem.is_constrained:
        return problem
    return with_constants(problem, file.sheet, format.has_scale)
