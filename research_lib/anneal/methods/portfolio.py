"""The default search: exact reductions, and then a race between the methods that suit what is left."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ..._support.memory import check_memory
from ...compute import Device
from ...compute.driver import DriverDevice
from .. import tuning
from ..encoding.arrays import Encoding, Integers
from ..encoding.pilot import pilot, schedule_at
from ..encoding.schedule import in_steps
from ..model.problem import Bits
from ..model.result import StopReason
from ..search.budget import Budget
from ..search.method import Method, Outcome
from ..search.pace import Pace
from ..search.pool import BestStates
from ..search.race import Entrant, Found, race
from ..search.start import Start
from .elimination.graph import spin_fields
from .elimination.recombination import recombination
from .elimination.reduction import NoReduction, reduce_if_worth_it
from .metropolis.anneals import annealing, temperature_scales
from .metropolis.evolution import evolution
from .metropolis.prepared import ChainDescents
from .metropolis.thresholds import Rule
from .phases import phases
from .shared import Shared
from .tabu import tabu

Search = Callable[[Shared, Pace], Iterator[Found]]

# Beside annealing: each method, and the layout that it needs (whether dense), if it needs one.
OTHERS: dict[str, tuple[Search, bool | None]] = {
    "recombination": (recombination, False),
    "evolution": (evolution, None),
    "tabu": (tabu, None),
    "phases": (phases, False),
}
ALGORITHMS = "auto", "annealing", *OTHERS
_SEARCHING = Rule(exact_sparse=False, exact_dense=False)


class Portfolio(Method):
    """`algorithm` is "auto" for a race, or the one method to run. It needs a CPU's kernels."""

    def __init__(self, algorithm: str) -> None:
        self._algorithm = algorithm
        self._expanded: tuple[Bits | None, Bits] = None, np.empty(0, np.bool_)
        self.dense = OTHERS[algorithm][1] if algorithm in OTHERS else None

    def prepare(
        self, encodings: Iterator[Encoding], device: Device, start: Start, budget: Budget
    ) -> Encoding:
        assert isinstance(device, DriverDevice)

        def load(whole: Encoding) -> ChainDescents:
            self._reduction = reduction = reduce_if_worth_it(whole, device, budget)
            smaller = reduction.smaller
            scales = None if smaller.is_dense else temperature_scales(smaller)
            descents = ChainDescents(smaller, device, _SEARCHING, scales)
            budget.timings["compile"] += descents.chains.compile_seconds
            return descents

        self._descents, self._levels = pilot(map(load, encodings))
        encoding, chains = self._descents.encoding, self._descents.chains
        by_sweeps = budget.sweeps is not None  # the answer must then not depend on the cores
        replicas = start.replicas or (tuning.REPEATABLE_REPLICAS if by_sweeps else None)
        rows = replicas or chains.natural_replicas()
        check_memory(10 * rows * (self._reduction.whole.n + 32), f"{rows:,} replicas")
        first = self._reduction.shrink(start.states(rows, self._reduction.whole.n))
        chains.start(first, start.stream)
        found = Found(chains.run(np.empty(0, np.float32)), lambda: first)
        self._pool = BestStates(encoding, self._algorithm.replace("auto", "annealing"), found)
        self._shared = Shared(
            encoding,
            device,
            budget,
            self._pool,
            chains,
            in_steps(self._levels, encoding.unit),
            self._descents.sweep_seconds * max(1, rows / chains.natural_replicas()),
            self._descents.spread,
            replicas,
            np.random.default_rng(start.stream),
        )
        return self._reduction.whole

    def search(self, budget: Budget) -> StopReason:
        self.entrants = list(self._entrants(budget))
        return race(self.entrants, self._pool.offer, self.best_energies, budget)

    def _entrants(self, budget: Budget) -> Iterator[Entrant]:
        shared, algorithm = self._shared, self._algorithm
        if algorithm in OTHERS:
            yield Entrant(algorithm, partial(OTHERS[algorithm][0], shared), budget)
            return
        anneals = partial(annealing, shared, shared.chains, shared.temperatures)
        yield Entrant("annealing", anneals, budget)
        if algorithm != "auto":
            return
        others = [
            (name, partial(search, shared))
            for name, (search, dense) in OTHERS.items()
            if dense in (None, shared.encoding.is_dense)
        ]
        if not shared.encoding.is_dense:
            others.append(("annealing", self._even_annealing))
        for name, search in others:
            # They wait, so that an easy target is met first, and a short time is not spread thin.
            delay = tuning.RACE_OPENS + tuning.JOINS_AFTER_SWEEPS[name] * shared.sweep_seconds
            if delay < budget.time_limit / 4:
                yield Entrant(name, search, budget, delay)

    def _even_annealing(self, pace: Pace) -> Iterator[Found]:
        """With one temperature for all variables, unless they have nearly that already."""
        shared, scales = self._shared, self._descents.scales
        if shared.is_mirrored or scales.max() < tuning.UNEVEN * scales.min():
            return
        chains = shared.chains.copy(np.ones_like(scales))
        chains.start(shared.random_states(len(self._pool.energies)), shared.seed())
        levels = schedule_at(self._descents, self._descents.minima)
        yield from annealing(shared, chains, in_steps(levels, 1), pace)

    def best_energies(self) -> Integers:
        return self._pool.energies + self._reduction.offset

    def best_states(self) -> Bits:
        if (states := self._pool.states()) is not self._expanded[0]:
            self._expanded = states, self._reduction.expand(states)
        return self._expanded[1].copy()

    def outcome(self) -> Outcome:
        return Outcome(self.best_states(), self._levels, independent=False, algorithm=self._pool.finder)
