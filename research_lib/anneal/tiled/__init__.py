"""Annealing over MPI ranks, each of which holds one tile of the couplings."""

from .lazy import LazyQubo, lazy_qubo
from .solver import solve_tiled
from .uniform import random_qubo

__all__ = ["LazyQubo", "lazy_qubo", "random_qubo", "solve_tiled"]
