"""A result's file: an .npz of plain arrays, with a JSON header for everything else."""

import json
import os
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from ..._support.archives import RefusedError, open_archive
from ..._support.files import atomic_write
from .fields import from_fields, listed, plain_label, to_fields, unlisted
from .problem import Problem

VERSION = 1
_MOST_BYTES = 2**36
_SPARSE_PARTS = "data", "indices", "indptr"


def save_fields(fields: dict[str, Any], path: str | os.PathLike[str]) -> None:
    fields = dict(fields)
    problem, settings = fields.pop("problem"), fields.pop("settings")
    header, arrays = _split(fields)
    header["settings"], given = _split(settings)
    header["problem"], terms = _problem_fields(problem)
    arrays |= {f"settings.{name}": array for name, array in given.items()}
    arrays |= {f"problem.{name}": array for name, array in terms.items()}
    text = json.dumps({"research_lib result": VERSION, **header}, default=plain_label)
    with atomic_write(path) as file:
        np.savez(file, allow_pickle=False, header=np.array(text.encode()), **arrays)


def _split(fields: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    arrays = {name: value for name, value in fields.items() if isinstance(value, np.ndarray)}
    return {name: value for name, value in fields.items() if name not in arrays}, arrays


def _problem_fields(problem: Problem) -> tuple[dict[str, Any], dict[str, Any]]:
    header = {name: getattr(problem, name) for name in ("kind", "sense", "offset", "format")}
    header |= {"variables": problem.n, "labels": listed(problem.labels)}
    if problem.is_constrained:
        return header | to_fields(problem), {}
    terms = {"couplings": problem.couplings}
    if problem.is_sparse:
        terms = {name: getattr(problem.couplings, name) for name in _SPARSE_PARTS}
    return header, terms | {"linear": problem.linear}


def load_as(make: Any, path: str | os.PathLike[str]) -> Any:
    """`make` takes the fields as keywords, and raises if they do not fit together."""
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f"path must be a file's name, not a {type(path).__name__}")
    damaged = "is not a whole result that Result.save wrote"
    with open_archive(path, _MOST_BYTES, damaged) as file, np.load(file) as stored:
        header = json.loads(stored["header"].item())
        if (version := header.pop("research_lib result")) != VERSION:
            raise RefusedError(f"is in format version {version}: upgrade research_lib to read it")
        arrays: dict[str, dict[str, Any]] = {"": {}, "settings": {}, "problem": {}}
        for key in set(stored) - {"header"}:
            owner, _, name = key.rpartition(".")
            arrays[owner][name] = stored[key]
        header["problem"] = _problem(header["problem"], arrays["problem"])
        header["settings"] |= arrays["settings"]
        return make(**header, **arrays[""])


def _problem(header: dict[str, Any], terms: dict[str, Any]) -> Problem:
    if not terms:
        return replace(from_fields(header), format=header["format"])
    n, linear, couplings = header["variables"], terms["linear"], terms.get("couplings")
    if couplings is None:
        couplings = sparse.csr_array(tuple(terms[name] for name in _SPARSE_PARTS), (n, n))
        couplings.check_format()  # SciPy's loops trust the indices
    if (linear.shape, couplings.shape) != ((n,), (n, n)):
        raise ValueError("its arrays do not fit together")
    kind, sense, offset, labels = (header[name] for name in ("kind", "sense", "offset", "labels"))
    return Problem(kind, sense, linear, couplings, offset, unlisted(labels, n), header["format"])
