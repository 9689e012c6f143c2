"""Simulated annealing for QUBO, Ising and max-cut problems. See docs/anneal.md."""

from typing import TYPE_CHECKING, Any

from .exact import solve_exact
from .formats import read, write
from .mesh import MeshCosts, mesh_cycles, simulate
from .model.build import from_dimod, ising, maxcut, qubo
from .model.problem import Problem
from .model.result import Result
from .solver import solve
from .tiled import LazyQubo, lazy_qubo, random_qubo, solve_tiled
from .tiling import TiledResult

if TYPE_CHECKING:
    from .sampler import Sampler as Sampler

# Sampler is public too. It is left out so that `import *` works without dimod.
__all__ = [
    "LazyQubo",
    "MeshCosts",
    "Problem",
    "Result",
    "TiledResult",
    "from_dimod",
    "ising",
    "lazy_qubo",
    "maxcut",
    "mesh_cycles",
    "qubo",
    "random_qubo",
    "read",
    "simulate",
    "solve",
    "solve_exact",
    "solve_tiled",
    "write",
]


def __getattr__(name: str) -> Any:
    if name == "Sampler":
        from .sampler import Sampler

        return Sampler
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
