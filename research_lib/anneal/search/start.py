"""Where a search starts: its replicas, their first states, and its random numbers."""

import hashlib
import secrets
import weakref
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._support.checks import LARGEST_SEED, whole_number
from ..encoding.pilot import random_states
from ..model.constrained import ConstrainedProblem
from ..model.problem import Bits, Problem, States, to_bits

# By the id of each living `final_states` array: the `stream` of the call that returned it.
_streams: dict[int, int] = {}


@dataclass(frozen=True)
class Start:
    seed: int = 0
    replicas: int | None = None  # None leaves it to the method
    # One state for all replicas, or a row for each: bits, or a constrained problem's own values.
    given: NDArray[Any] | None = None
    earlier_stream: int | None = None  # of the call that ended at `given`
    variant: int = 0  # sets ranks, and the calls of one checkpoint, apart

    @cached_property
    def stream(self) -> int:
        """The seed to draw from. A call that goes on from another must not repeat its numbers.

        Mixing in the start is not enough, as a small or cold system comes back to the same one.
        """
        seed = self.seed
        if self.variant:
            seed = int(np.random.SeedSequence([seed, self.variant]).generate_state(1, np.uint64)[0])
        if self.given is None:
            return seed
        earlier = b"" if self.earlier_stream is None else self.earlier_stream.to_bytes(8)
        packed = np.packbits(self.given) if self.given.dtype == bool else self.given
        text = packed.tobytes() + earlier
        return int.from_bytes(hashlib.blake2b(text, digest_size=8, key=seed.to_bytes(8)).digest())

    def states(self, replicas: int, n: int) -> Bits:
        if self.given is None:
            return random_states(replicas, n, self.stream)
        return np.broadcast_to(self.given, (replicas, n))

    def note_end(self, final_states: NDArray[Any]) -> None:
        """Lets a later call that is given these states, or a slice, find `earlier_stream`."""
        owner = _owner(final_states)
        _streams[id(owner)] = self.stream
        weakref.finalize(owner, _streams.pop, id(owner), None)


def check_seed(seed: Any) -> int:
    return secrets.randbits(64) if seed is None else whole_number("seed", seed, 0, LARGEST_SEED)


def check_replicas(replicas: Any, name: str = "replicas") -> int | None:
    return None if replicas is None else whole_number(name, replicas, 1, 2**30 - 1)


def check_start(problem: Problem, seed: Any, replicas: Any, initial: States | None) -> Start:
    seed, replicas = check_seed(seed), check_replicas(replicas)
    if initial is None:
        return Start(seed, replicas)
    try:
        given: NDArray[Any] = (
            problem.check_states(initial)
            if isinstance(problem, ConstrainedProblem)
            else to_bits(problem, initial)
        )
    except ValueError as error:
        raise ValueError(f"initial: {error}") from None
    if given.ndim == 2 and (len(given) == 0 or replicas not in (None, len(given))):
        raise ValueError(f"initial has {len(given)} rows, and needs one for each of the replicas")
    replicas = len(given) if given.ndim == 2 else replicas
    return Start(seed, replicas, given, _streams.get(id(_owner(initial))))


def _owner(array: Any) -> Any:
    while isinstance(getattr(array, "base", None), np.ndarray):
        array = array.base
    return array
