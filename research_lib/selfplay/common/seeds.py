"""Streams of random numbers that are named by a key, so that a run repeats."""

import random as python_random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

PLAYING, DRAWING, LEARNING, EVALUATING, TABLE = range(1, 6)
"""With a run's seed and the epoch, each of these is the key of a stream."""


@contextmanager
def seeded(*key: int) -> Iterator[np.random.Generator]:
    """Also seeds, for the block alone, the global generators that users' games and nets use."""
    generator = np.random.default_rng(key)
    seed = int(generator.integers(2**32))
    states = python_random.getstate(), np.random.get_state()  # noqa: NPY002
    cards = list(range(torch.cuda.device_count())) if torch.cuda.is_initialized() else []  # type: ignore[no-untyped-call]
    with torch.random.fork_rng(cards):
        python_random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        torch.default_generator.manual_seed(seed)
        if cards:
            torch.cuda.manual_seed_all(seed)
        try:
            yield generator
        finally:
            python_random.setstate(states[0])
            np.random.set_state(states[1])  # noqa: NPY002
