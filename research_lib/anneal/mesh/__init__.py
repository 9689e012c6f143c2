"""A simulated mesh of processing elements (PEs), and a model of its speed."""

from .costs import MeshCosts, mesh_cycles
from .simulator import simulate

__all__ = ["MeshCosts", "mesh_cycles", "simulate"]
