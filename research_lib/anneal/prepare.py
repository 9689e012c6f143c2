"""Gets a problem ready on a device, and takes a first look at its local minima."""

from dataclasses import dataclass
from time import perf_counter

import numpy as np
from numpy.typing import NDArray

from ..compute import Device, KernelDevice
from .chains import Bits, Chains, NumpyChains
from .encode import Encoding, encodings, spread_sample
from .kernel_chains import KernelChains
from .model.limits import check_memory
from .model.problem import Problem
from .schedule import derive_schedule
from .thresholds import METROPOLIS, Rule

PILOT_REPLICAS = 4
PILOT_SWEEPS = 4
STIFFEST = 16
_SPREAD_OVER_NOISE = 100


@dataclass(frozen=True)
class Prepared:
    device: Device
    encoding: Encoding
    chains: Chains
    schedule: NDArray[np.float64]  # in the problem's units
    compile_seconds: float
    pilot_sweep_seconds: float

    def sweep_seconds(self, replicas: int) -> float:
        """A first guess at the time of one sweep."""
        return self.pilot_sweep_seconds * max(1, replicas / self.chains.natural_replicas())


def prepare(
    problem: Problem, device: Device, rule: Rule = METROPOLIS, hottest: float = 0.0
) -> Prepared:
    """Take the narrowest encoding whose rounding is lost among the problem's local minima.

    The pilot descents do not depend on the user's seed, so neither does the schedule.
    """
    edges = problem.couplings.nnz if problem.is_sparse else 0
    check_memory(80 * problem.n + 80 * edges, f"solving a problem of {problem.n:,} variables")
    compile_seconds = 0.0
    for encoding, is_finest in encodings(problem, False if rule.random_order else None, hottest):
        chains: Chains
        if isinstance(device, KernelDevice):
            chains = KernelChains(encoding, device, rule=rule)
            compile_seconds += chains.compile_seconds
        else:
            chains = NumpyChains(encoding, rule)
        chains.start(random_states(PILOT_REPLICAS, problem.n, seed=0), seed=0)
        began = perf_counter()
        energies = chains.run(np.zeros(PILOT_SWEEPS, np.float32))
        sweep_seconds = (perf_counter() - began) / PILOT_SWEEPS
        if is_finest or rounding_is_lost(energies, encoding.largest, encoding.noise):
            break
    sampled = spread_sample(np.arange(problem.n), 256 if encoding.is_dense else 512)
    stiffest = np.argpartition(-encoding.stiffness, min(problem.n - 1, STIFFEST))[:STIFFEST]
    minima = chains.states(best=False)
    costs = encoding.flip_costs(minima, np.append(sampled, stiffest))
    stiff_cost = float(np.median(costs[:, len(sampled) :]))
    levels = derive_schedule(costs[:, : len(sampled)], minima[:, sampled], stiff_cost)
    levels *= encoding.unit
    return Prepared(device, encoding, chains, levels, compile_seconds, sweep_seconds)


def rounding_is_lost(minima: NDArray[np.int64], largest: int, noise: float) -> bool:
    """Whether local minima differ by far more than rounding changes them.

    Minima closer than one coupling mean that large terms cancel, as penalties do, and that what
    decides lies in their low digits.
    """
    return bool(np.ptp(minima) > max(largest, _SPREAD_OVER_NOISE * noise))


def random_states(replicas: int, n: int, seed: int) -> Bits:
    packed = np.random.default_rng(seed).integers(256, size=-(-replicas * n // 8), dtype=np.uint8)
    return np.unpackbits(packed, count=replicas * n).view(np.bool_).reshape(n, replicas).T
