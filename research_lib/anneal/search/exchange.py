"""How ranks that search one problem tell each other their best states, and when to stop.

No rank waits during the search. A round is a gathering of scores and then, if one is the best yet,
a broadcast of its state. Each rank moves it on a little whenever it reports.
"""

from collections.abc import Iterator
from itertools import chain
from time import perf_counter
from typing import Any

import numpy as np

from ..._support.interrupts import SharedStopRequest
from ...transfer.waiting import complete
from .. import tuning
from .ranks import place_on_host
from .solutions import NO_SCORE, Solutions
from .start import check_seed

# What a rank says of itself. Those after "done" stop all ranks, and the later one is the reason.
_STATUSES = "searching", "done", "target", "exhausted", "interrupted"


class Exchange:
    def __init__(self, comm: Any, interrupt: SharedStopRequest) -> None:
        self._comm, self._interrupt, self.rank = comm, interrupt, comm.rank
        self.rank_on_host, _ = place_on_host(comm)
        self.fresh_seed = comm.bcast(check_seed(None))  # one for all, so that a run can repeat
        self._status, self._gravest = "searching", 0
        self._rounds, self._request = self._go_round(), None
        self.solutions: Solutions | None = None  # whose best is offered, and which gets the others'

    @property
    def stop_reason(self) -> str | None:
        return _STATUSES[self._gravest] if self._gravest > 1 else None

    def poll(self) -> None:
        while self._request is None or self._request.Test():
            if (request := next(self._rounds)) is None:
                self._request = None
                return
            self._request = request

    def leave(self, reason: str) -> None:
        """Take part in the rounds until all ranks have left."""
        self._status = reason if reason in _STATUSES else "done"
        for request in chain([self._request], self._rounds):
            if request is not None:
                complete(request)

    def _go_round(self) -> Iterator[Any]:
        """Yields each request, to go on once that is complete, and None between rounds."""
        comm, shared = self._comm, NO_SCORE
        while True:
            status = "interrupted" if self._interrupt.pending else self._status
            best = self.solutions.best if self.solutions else NO_SCORE
            state: Any = self.solutions.states(1) if self.solutions and best < shared else None
            own = np.array([*best, _STATUSES.index(status), self._status == "searching"])
            yield comm.Iallgather(own, table := np.empty((comm.size, len(own))))
            self._gravest = max(self._gravest, int(table[:, 2].max()))
            lowest, leader = min((tuple(row), k) for k, row in enumerate(table[:, :2].tolist()))
            if lowest < shared and not self.stop_reason:
                assert self.solutions is not None
                if leader != comm.rank:
                    state = np.empty((1, self.solutions.problem.n), self.solutions.dtype)
                yield comm.Ibcast(state, leader)
                shared = lowest
                self.solutions.offer(state)
            if not table[:, 3].any():
                return
            next_round = perf_counter() + tuning.EXCHANGE_SECONDS
            while self._status == "searching" and perf_counter() < next_round:
                if self._interrupt.pending and not self.stop_reason:
                    break
                yield None
