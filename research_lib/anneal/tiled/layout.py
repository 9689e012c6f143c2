"""How a problem is cut into tiles, and the phases in which a tile's time is counted."""

from contextlib import suppress
from typing import Any

import numpy as np

from ..._support.checks import whole_number
from ..model.lazy import LazyQubo
from ..model.problem import Problem, check_unconstrained

PHASES = ("random numbers", "broadcast", "ΔE", "reduction", "update", "waiting")
RANDOM, BROADCAST, DELTA, REDUCTION, UPDATE, WAITING = PHASES
IN_FLIGHT = "in flight"  # of a message, on a critical path


def check_shape(shape: Any, name: str) -> tuple[int, int]:
    if isinstance(shape, tuple | list | np.ndarray):
        with suppress(TypeError, ValueError):
            rows, columns = (whole_number(name, side, 1, 2**31 - 1) for side in shape)
            return rows, columns
    raise ValueError(f"{name} must be (rows, columns), both at least 1, not {shape!r}")


def check_protocol(protocol: Any) -> str:
    if not isinstance(protocol, str) or protocol not in ("fast", "article"):
        raise ValueError(f'protocol must be "fast" or "article", not {protocol!r}')
    return protocol


def check_source(problem: Any, caller: str) -> None:
    check_unconstrained(problem, caller)
    if not isinstance(problem, Problem | LazyQubo):
        raise ValueError(
            "problem must come from anneal.qubo, ising, maxcut, read, lazy_qubo or "
            f"random_qubo, not be a {type(problem).__name__}"
        )
    if problem.n == 0:
        raise ValueError("the problem has no variables to share out")


def cut(n: int, parts: int) -> list[int]:
    """Where each part starts, and n. They differ by one at most, and the longer ones come last."""
    size, longer = divmod(n, parts)
    return [k * size + max(0, k - (parts - longer)) for k in range(parts + 1)]
