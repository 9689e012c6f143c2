"""The arguments of a tiled run: checked on each rank, and then compared between the ranks."""

import pickle
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from ...model.blocks import Source, fingerprint
from ...model.objective import Convention
from ...search.ranks import agree, on_root
from ..uniform import UniformQubo


@dataclass(frozen=True)
class Request:
    """What all ranks must have been asked alike."""

    grid: tuple[int, int]
    sweeps: int
    seed: int | None
    protocol: str
    replicas: int | None
    tempering: bool | int
    schedule: Any
    checkpoint: bool


@dataclass(frozen=True)
class SharedProblem:
    """The problem as this rank has it."""

    source: Source | None
    n: int
    convention: Convention
    labels: Sequence[Hashable]
    is_scattered: bool  # whether rank 0 must send the tiles


def share(comm: Any, request: Request, problem: Source | None) -> SharedProblem:
    """Raises on all ranks if one has another request or problem than rank 0."""
    own = agree(comm, lambda: problem and (problem.n, Convention.of(problem), fingerprint(problem)))
    first, outline = comm.bcast((request, own))

    def compare() -> None:
        for name, value in vars(request).items():
            if value != getattr(first, name):
                raise ValueError(f"{name} differs from rank 0's: give every rank the same")
        if own not in (None, outline):
            raise ValueError("the problem differs from rank 0's: pass the same one, or None")

    agree(comm, compare)
    n, convention, _ = outline
    if not any(comm.allgather(problem is None)) and problem:
        return SharedProblem(problem, n, convention, problem.labels, is_scattered=False)
    packed = on_root(comm, lambda: _pack(problem))
    sent = agree(comm, lambda: pickle.loads(packed))
    if isinstance(sent, UniformQubo):  # each rank makes its tile sooner than it could receive it
        return SharedProblem(sent, n, convention, sent.labels, is_scattered=False)
    # A copy of a label need not equal it, so a rank that has its own keeps them.
    labels = problem.labels if problem else sent
    return SharedProblem(problem, n, convention, labels, is_scattered=True)


def _pack(problem: Any) -> bytes:
    try:
        return pickle.dumps(problem if isinstance(problem, UniformQubo) else problem.labels)
    except Exception as error:
        cause = f"the labels cannot be sent ({error})"
        raise ValueError(f"{cause}: give every rank the problem") from error
