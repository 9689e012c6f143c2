"""Tells one problem from another, for a checkpoint or for ranks that must have the same."""

import hashlib
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
from scipy import sparse

from .problem import Problem

# Neither changes a state's value, and a label's text can differ from run to run.
_NAMES = "labels", "names", "format"
_AT_ONCE = 2**18


def identity(problem: Problem) -> str:
    """A hash of its kind, sense, coefficients and constraints.

    Checkpoints hold it, so it must stay as it is for every problem that can be made today.
    """
    digest = hashlib.sha256(f"{problem.n},".encode())
    for part in _parts(problem):
        digest.update(part)
    return digest.hexdigest()[:32]


def _parts(value: Any) -> Iterator[bytes]:
    if is_dataclass(value):
        for field in fields(value):
            yield from () if field.name in _NAMES else _parts(getattr(value, field.name))
    elif isinstance(value, dict):
        yield from _parts([[key, *numbers] for key, numbers in sorted(value.items())])
    elif value is None or isinstance(value, str):
        yield f"{value},".encode()
    else:
        digests = hashlib.sha256(), hashlib.sha256()
        for places, numbers in _entries(value):
            digests[0].update(places.astype("<i8"))
            digests[1].update(numbers.astype("<f8"))
        yield from (digest.digest() for digest in digests)


def _entries(value: Any) -> Iterator[tuple[Any, Any]]:
    """The places and the numbers that are not 0, in order, whether it is dense or sparse."""
    if sparse.issparse(value):
        entries = sparse.coo_array(value, copy=True)
        entries.sum_duplicates()
        entries.eliminate_zeros()
        yield np.ravel_multi_index(entries.coords, entries.shape), entries.data
        return
    numbers = np.ravel(value)
    for first in range(0, len(numbers), _AT_ONCE):
        places = first + np.flatnonzero(numbers[first : first + _AT_ONCE] != 0)
        yield places, numbers[places]
