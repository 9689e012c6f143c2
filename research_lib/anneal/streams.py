"""The random numbers of a solve that starts from given states."""

import hashlib
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .chains import Bits

# By the id of each living `final_states` array: the stream that led to it.
_origins: dict[int, int] = {}


def stream(seed: int, starts: Bits | None, origin: int | None) -> int:
    """The seed, mixed with the start: a call that goes on from another needs fresh numbers.

    The start alone is not enough: a small or cold system comes back to it, and then repeats itself.
    """
    if starts is None:
        return seed
    start = np.packbits(starts).tobytes() + (b"" if origin is None else origin.to_bytes(8))
    return int.from_bytes(hashlib.blake2b(start, digest_size=8, key=seed.to_bytes(8)).digest())


def note_origin(states: NDArray[np.int8], used: int) -> None:
    owner = _owner(states)
    _origins[id(owner)] = used
    weakref.finalize(owner, _origins.pop, id(owner), None)


def origin_of(initial: object) -> int | None:
    """The stream of the call whose `final_states` these are, or are a slice of."""
    return _origins.get(id(_owner(initial)))


def _owner(array: Any) -> Any:
    while isinstance(getattr(array, "base", None), np.ndarray):
        array = array.base
    return array
