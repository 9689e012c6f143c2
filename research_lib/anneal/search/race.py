"""Several ways to search take turns, and whichever is ahead gets most of the time."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from .. import tuning
from ..encoding.arrays import Integers
from ..model.problem import Bits
from ..model.result import StopReason
from .budget import Budget
from .pace import Pace

NOTHING = 2**63 - 1  # the energy after a launch that has no states to show


@dataclass(frozen=True)
class Found:
    """What an entrant has after a launch. `states` must work until the entrant goes on."""

    energies: Integers
    states: Callable[[], Bits]
    sweeps: int = 0
    ends_run: bool = False  # until it does, the next launch keeps the best of these states
    lasts: bool = False  # whether the next run keeps them too
    is_own: bool = True  # False keeps it out of the standings, as when it builds on others
    last: Callable[[], Bits] | None = None  # where the replicas are, if `states` are their best


class Entrant:
    """`search` yields after every launch. Its first turn comes once the race is `delay` old."""

    def __init__(
        self, name: str, search: Callable[[Pace], Iterator[Found]], budget: Budget, delay: float = 0
    ) -> None:
        self.name, self.pace = name, Pace(budget)
        self.launches = search(self.pace)
        self.next_turn = delay  # grows by a turn's seconds over the entrant's weight
        self.records: list[tuple[float, int]] = []  # its own seconds, and the energy of a run
        self.last_run_ended = 0.0

    @property
    def standing(self) -> tuple[float, float]:
        return self.records[-1][::-1] if self.records else (math.inf, 0)

    def note_run(self, energy: int) -> None:
        self.last_run_ended = self.pace.spent
        if energy < self.standing[0]:
            self.records.append((self.pace.spent, energy))


def weights(entrants: list[Entrant]) -> list[float]:
    """The leader's is 1. Another's falls with its time, over the least that any took to be as good.

    A run that is half done counts only if it leads. The longer the leader has gone
    without a gain, the more the others get.
    """
    leader = min(entrants, key=lambda entrant: entrant.standing)
    stall = leader.last_run_ended / leader.standing[1] if leader.records else 1
    least = tuning.LEAST_WEIGHT * min(stall, tuning.MOST_STALL)

    records = [record for entrant in entrants for record in entrant.records]

    def weight(entrant: Entrant) -> float:
        if entrant is leader or not entrant.records:
            return 1.0 if entrant is leader else tuning.FIRST_RUN_WEIGHT
        as_good = min(when for when, energy in records if energy <= entrant.standing[0])
        return max(least, tuning.FOLLOWER_WEIGHT * min(1.0, as_good / entrant.last_run_ended) ** 2)

    return list(map(weight, entrants))


def race(
    entrants: list[Entrant],
    offer: Callable[[Entrant, Found], None],
    energies: Callable[[], Integers],
    budget: Budget,
) -> StopReason:
    """An entrant that has no room, or nothing more to try, leaves the others to go on."""
    budget.interrupt.raises = False  # `report` raises it, between launches
    running = dict(zip(entrants, weights(entrants), strict=True))
    while running:
        entrant = min(running, key=lambda entrant: entrant.next_turn)
        entrant.pace.share = running[entrant] / sum(running.values())
        began, compiled = budget.now(), budget.timings["compile"]
        try:
            found = next(entrant.launches)
        except (StopIteration, MemoryError) as error:
            if isinstance(error, MemoryError) and len(running) == 1:
                raise
            del running[entrant]
            continue
        offer(entrant, found)
        compiling = budget.timings["compile"] - compiled
        budget.allow_for(compiling)
        seconds = max(budget.now() - began - compiling, 1e-6)
        entrant.pace.spent += seconds
        entrant.next_turn += seconds / running[entrant]
        energy = int(found.energies.min())
        if found.is_own and (
            found.ends_run or energy < min(e.standing[0] for e in entrants) < math.inf
        ):
            entrant.note_run(energy)
            running = dict(zip(running, weights(list(running)), strict=True))
        if budget.report(energies(), found.sweeps):
            return "target"
        # A first run that is late ends in one more launch, and may have nothing to show before it.
        is_late = budget.now() > budget.deadline - tuning.SHORTEST_TURN / 4
        if is_late and (found.energies.min() < NOTHING or any(e.records for e in entrants)):
            return "time_limit"
    return "sweeps" if budget.sweeps_done == budget.sweeps else "time_limit"
