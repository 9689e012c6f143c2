"""What annealing and tempering share: chains on a device, for the encoding that the pilot chose."""

from collections.abc import Iterator
from time import perf_counter

import numpy as np

from ...._support.interrupts import HeldInterrupt
from ...._support.memory import check_memory
from ....compute import Device
from ....compute.driver import DriverDevice
from ... import tuning
from ...encoding.arrays import Encoding, Integers
from ...encoding.pilot import pilot
from ...encoding.schedule import Scales, in_steps
from ...model.problem import Bits
from ...search.budget import Budget
from ...search.method import Method
from ...search.start import Start
from .chains import NumpyChains
from .kernel_chains import KernelChains
from .temperatures import Temperatures
from .thresholds import METROPOLIS, Rule


class ChainDescents:
    """The pilot's view of an encoding on one device. It also times a sweep."""

    def __init__(
        self,
        encoding: Encoding,
        device: Device,
        rule: Rule = METROPOLIS,
        scales: Scales | None = None,
    ) -> None:
        self.scales = scales
        self.encoding, self.sample_size = encoding, 256 if encoding.is_dense else 512
        self.sample_fields = encoding.fields
        self.chains: KernelChains | NumpyChains
        if isinstance(device, DriverDevice):
            self.chains = KernelChains(encoding, device, rule=rule, scales=scales)
        else:
            self.chains = NumpyChains(encoding, rule)

    def descend(self, starts: Bits, sweeps: int) -> tuple[Integers, Bits]:
        self.chains.start(starts, seed=0)
        began = perf_counter()
        energies = self.chains.run(np.zeros(sweeps, np.float32))
        seconds = perf_counter() - began
        self.sweep_seconds = max(seconds - tuning.LAUNCH_SECONDS, seconds / 4) / sweeps
        self.spread, self.minima = int(np.ptp(energies)), self.chains.states(best=False)
        return energies, self.minima


class ChainMethod(Method):
    """All of a method but its search and its outcome. `rungs` is the length of a ladder, or 1."""

    def __init__(self, temperatures: Temperatures, rule: Rule, rungs: int = 1) -> None:
        self._wanted, self._rule, self._rungs = temperatures, rule, rungs
        self.hottest = temperatures.hottest
        self.dense = False if rule.random_order else None

    def prepare(
        self, encodings: Iterator[Encoding], device: Device, start: Start, budget: Budget
    ) -> Encoding:
        def load(encoding: Encoding) -> ChainDescents:
            descents = ChainDescents(encoding, device, self._rule)
            budget.timings["compile"] += descents.chains.compile_seconds
            return descents

        chosen, derived = pilot(map(load, encodings))
        self._encoding, self._chains = encoding, chains = chosen.encoding, chosen.chains
        self._levels = self._wanted.levels(derived)
        self._temperatures = in_steps(self._levels, encoding.unit)
        usual = chains.natural_replicas()
        if budget.sweeps is not None:  # the answer must then not depend on the number of cores
            usual = tuning.FEW_REPLICAS if encoding.is_dense or encoding.n > 2**17 else 64
        self._replicas = replicas = start.replicas or -(-usual // self._rungs) * self._rungs
        self._sweep_seconds = chosen.sweep_seconds * max(1, replicas / chains.natural_replicas())
        size = replicas * (encoding.n + 32) * (6 + encoding.bias.itemsize * encoding.is_dense)
        check_memory(size, f"{replicas:,} replicas of {encoding.n:,} variables")
        chains.start(start.states(replicas, encoding.n), start.stream)
        self._begin(start.stream)
        self._stream = start.stream
        return encoding

    def _begin(self, seed: int) -> None:
        """Set up what the subclass adds to the chains."""

    def _restart_with(self, state: Bits, replica: int) -> None:
        """The others go on from where they are. All forget their best, as this state beats it."""
        states = self._chains.states(best=False).copy()
        states[replica] = state
        self._stream = int(np.random.SeedSequence(self._stream).generate_state(1, np.uint64)[0])
        with HeldInterrupt():
            self._chains.start(states, self._stream)

    def best_energies(self) -> Integers:
        return self._chains.run(np.empty(0, np.float32))

    def best_states(self) -> Bits:
        return self._chains.states(best=True)
