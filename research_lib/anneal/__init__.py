"""Simulated annealing for QUBO, Ising and max-cut problems, and for problems with constraints.

Make a problem with `qubo`, `ising`, `maxcut`, `qap`, `tsp`, `from_dimod` or `read`, and give it to
`solve`. The manual is docs/anneal.md, with docs/constraints.md, docs/studies.md for `sample` and
`compare`, and docs/tiled.md for `solve_tiled` and `simulate`.
"""

import sys
from typing import TYPE_CHECKING

from .._support.lazy import lazy_names
from .comparing.compare import compare
from .formats import read, write
from .methods.exact import solve_exact
from .model.build import from_dimod, ising, maxcut, qubo
from .model.lazy import LazyQubo, lazy_qubo
from .model.permutations import qap, tsp
from .model.problem import Problem
from .model.result import Result
from .sampling.sample import sample
from .sampling.samples import Samples
from .solver import solve
from .tiled.mesh.costs import MeshCosts
from .tiled.mesh.cycles import mesh_cycles
from .tiled.mesh.fit import fit_mesh_costs
from .tiled.mesh.simulator import simulate
from .tiled.mpi.solver import solve_tiled
from .tiled.result import TiledResult
from .tiled.uniform import random_qubo

if TYPE_CHECKING:
    from .sampler import Sampler as Sampler
else:
    __getattr__, __dir__ = lazy_names(__name__, {"Sampler": ".sampler"}, "dimod", ["dimod"])

# Sampler is public too. It is left out so that `import *` works without dimod.
__all__ = [
    "LazyQubo",
    "MeshCosts",
    "Problem",
    "Result",
    "Samples",
    "TiledResult",
    "compare",
    "fit_mesh_costs",
    "from_dimod",
    "ising",
    "lazy_qubo",
    "maxcut",
    "mesh_cycles",
    "qap",
    "qubo",
    "random_qubo",
    "read",
    "sample",
    "simulate",
    "solve",
    "solve_exact",
    "solve_tiled",
    "tsp",
    "write",
]

# Users' pickles of problems and results name these modules as the homes of their classes.
for _home in "problem", "result", "tiling":
    sys.modules[f"{__name__}.{_home}"] = sys.modules[__name__]
