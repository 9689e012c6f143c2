"""The default search: exact reductions, then a race between the methods that suit what is left."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ...._support.memory import check_memory
from ....compute import Device
from ....compute.driver import DriverDevice
from ... import tuning
from ...encoding.arrays import Encoding, Integers
from ...encoding.pilot import pilot
from ...encoding.schedule import in_steps
from ...model.problem import Bits
from ...model.result import StopReason
from ...search.best import SUM_ERROR
from ...search.budget import Budget
from ...search.method import Method, Outcome
from ...search.pace import Pace
from ...search.pool import BestStates
from ...search.race import Entrant, Found, race
from ...search.start import Start
from ..elimination.reduction import reduce_if_worth_it
from ..metropolis.chains import NumpyChains
from ..metropolis.prepared import ChainDescents
from ..metropolis.thresholds import SEARCHING
from .anneals import annealing, first_scales, scaled_annealing
from .evolution import evolution
from .phases import phases
from .recombination import recombination
from .second_device import SecondDevice
from .shared import Shared
from .tabu import tabu

Search = Callable[[Shared, Pace], Iterator[Found]]

SEARCHES: dict[str, Search] = {
    "annealing": annealing,
    "evolution": evolution,
    "phases": phases,
    "recombination": recombination,
    "tabu": tabu,
}
_NEED_SPARSE = "phases", "recombination"


class Portfolio(Method):
    """`algorithm` is "auto" for a race, or the one method to run. It runs on a CPU's kernels.

    A `gpu` anneals beside them.
    """

    def __init__(self, algorithm: str, gpu: Device | None = None) -> None:
        self._algorithm, self._gpu = algorithm, gpu
        self._first = "annealing" if algorithm == "auto" else algorithm
        self._second: SecondDevice | None = None
        self._helped_by: Device | None = None
        self._expanded: tuple[Bits | None, Bits] = None, np.empty(0, np.bool_)
        self.dense = False if algorithm in _NEED_SPARSE else None

    def prepare(
        self, encodings: Iterator[Encoding], device: Device, start: Start, budget: Budget
    ) -> Encoding:
        assert isinstance(device, DriverDevice)

        def load(whole: Encoding) -> ChainDescents:
            self._reduction = reduction = reduce_if_worth_it(whole, device, budget)
            smaller = reduction.smaller
            descents = ChainDescents(smaller, device, SEARCHING, first_scales(smaller))
            budget.timings["compile"] += descents.chains.compile_seconds
            return descents

        descents, self._levels = pilot(map(load, encodings))
        whole, encoding, chains = self._reduction.whole, descents.encoding, descents.chains
        assert not isinstance(chains, NumpyChains)
        replicas = start.replicas
        if replicas is None and budget.sweeps is not None:  # they must not depend on the cores
            replicas = tuning.REPLICAS_WITH_SWEEPS[self._algorithm]
        rows = replicas or chains.natural_replicas()
        check_memory(10 * rows * (whole.n + 32), f"{rows:,} replicas of {whole.n:,} variables")
        first = self._reduction.shrink(start.states(rows, whole.n))
        chains.start(first, start.stream)
        found = Found(chains.run(np.empty(0, np.float32)), lambda: first)
        # Finding the components and joining them takes as long as a hundred sweeps.
        joins = budget.sweeps is not None or 1000 * descents.sweep_seconds < budget.time_limit
        self._pool = BestStates(encoding, self._first, found, joins)
        self._shared = Shared(
            encoding=encoding,
            device=device,
            budget=budget,
            pool=self._pool,
            chains=chains,
            descents=descents,
            temperatures=in_steps(self._levels, encoding.unit),
            replicas=None if self._algorithm == "auto" else replicas,
            random=np.random.default_rng(start.stream),
        )
        return whole

    def search(self, budget: Budget) -> StopReason:
        # A reduction is exact for the encoding, whose rounding must then be too fine to matter.
        reduction = self._reduction
        if reduction.is_complete and reduction.whole.noise <= SUM_ERROR * abs(reduction.offset):
            return "exhausted"
        budget.deadline -= tuning.GATHERING_SHARE * budget.timings["prepare"]
        try:
            return race(list(self._entrants(budget)), self._offer, self.best_energies, budget)
        finally:
            if self._second is not None and self._second.stop():
                self._helped_by = self._gpu

    def _entrants(self, budget: Budget) -> Iterator[Entrant]:
        shared, first = self._shared, self._first
        yield Entrant(first, partial(SEARCHES[first], shared), budget)
        if self._algorithm != "auto":
            return
        # The pilot's dense sweeps flip many variables, and take far longer than an anneal's do.
        sweep = shared.sweep_seconds() / (16 if shared.encoding.is_dense else 1)
        for name, search in (SEARCHES | {"annealing": scaled_annealing}).items():
            # They wait, so that an easy target is met first, and a short time is not spread thin.
            delay = tuning.RACE_OPENS + tuning.JOINS_AFTER_SWEEPS[name] * sweep
            is_suited = not (shared.encoding.is_dense and name in _NEED_SPARSE)
            if is_suited and delay < budget.time_limit / 4:
                yield Entrant(name, partial(search, shared), budget, delay)

    def _offer(self, entrant: Entrant, found: Found) -> None:
        self._pool.offer(entrant.name, entrant, _put_off_if_early(entrant, found))
        if found.ends_run:
            self._shared.budget.meet(lambda: self._reduction.expand(_all_states(found)))
        if self._gpu and self._second is None and entrant.pace.spent > tuning.RACE_OPENS:
            self._second = SecondDevice(self._shared, self._gpu)
        for news in self._second.news() if self._second else ():
            self._pool.offer("annealing", self._second, news)

    def adopt(self, state: Bits, finder: str) -> None:
        """Tabu search and recombination go on from it. It counts in no entrant's standing."""
        if not self._reduction.is_complete:
            self._pool.offer(
                finder, finder, self._shared.descend(self._reduction.shrink(state[None]))
            )

    def best_energies(self) -> Integers:
        return self._pool.energies + self._reduction.offset

    def best_states(self) -> Bits:
        if (states := self._pool.states()) is not self._expanded[0]:
            self._expanded = states, self._reduction.expand(states)
        return self._expanded[1].copy()

    def outcome(self) -> Outcome:
        finder = "reduction" if self._reduction.is_complete else self._pool.finder
        return Outcome(
            self.best_states(),
            self._levels,
            independent=False,
            algorithm=finder,
            helped_by=self._helped_by,
        )


def _all_states(found: Found) -> Bits:
    return found.states() if found.last is None else np.vstack([found.states(), found.last()])


def _put_off_if_early(entrant: Entrant, found: Found) -> Found:
    """While an easy target may still be met, states that last are not worth fetching."""
    is_early = found.lasts and entrant.pace.spent < tuning.RACE_OPENS
    return replace(found, ends_run=False) if is_early else found
