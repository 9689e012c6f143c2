"""What a search may spend, and when it must stop: the clock, the target, progress and Ctrl-C."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from time import perf_counter
from typing import Any, Protocol

from numpy.typing import NDArray

from ..._support.checks import is_number
from ..._support.interrupts import StopRequest
from ..._support.progress import progress_bar
from ..model.result import StopReason


class Best(Protocol):
    """Follows a search's best value, from the energies that its replicas report."""

    @property
    def summary(self) -> str: ...

    def update(self, energies: NDArray[Any], seconds: float) -> bool:
        """Return whether the best value may have changed."""

    def meets(self, target: float) -> bool: ...


@dataclass(frozen=True)
class Access:
    """What a `Watcher` may do with a search. A state here is in the problem's own terms."""

    best: Callable[[], NDArray[Any]]
    adopt: Callable[
        [NDArray[Any], str], None
    ]  # a state from elsewhere, and what to call its finder
    in_users_terms: Callable[[NDArray[Any]], NDArray[Any]]  # rows of the method's states


class Watcher(Protocol):
    def visit(self, access: Access, has_improved: bool) -> None:
        """Called before the search, and at each report."""

    def meet(self, access: Access, states: Callable[[], NDArray[Any]]) -> None: ...


def share_bar(wanted: bool | None) -> Any:
    """A progress bar from 0 to 1."""
    layout = "{desc} {percentage:3.0f}% |{bar}| {elapsed}{postfix}"
    return progress_bar("annealing", wanted=wanted, total=1.0, bar_format=layout, miniters=0)


class Budget:
    """Its clock starts when it is made. All its times are seconds since then.

    A method reads `now`, `deadline` and `sweeps`, calls `report`, and asks `stop_reason`.
    """

    def __init__(
        self,
        time_limit: Any = math.inf,
        target: Any = None,
        sweeps: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self._began = perf_counter()
        time_limit, target = (int(x) if isinstance(x, bool) else x for x in (time_limit, target))
        if not is_number(time_limit) or time_limit <= 0:
            raise ValueError(f"time_limit must be a positive number of seconds, not {time_limit!r}")
        if target is not None and not (is_number(target) and math.isfinite(target)):
            raise ValueError(f"target must be a finite number, not {target!r}")
        self.time_limit = self.deadline = float(time_limit)
        self.target = None if target is None else float(target)
        self.sweeps, self.sweeps_done = sweeps, 0
        # `compiling` adds to "compile", and `end_phase` fills in the rest.
        self.timings = dict.fromkeys(["compile", "prepare", "anneal", "evaluate"], 0.0)
        self.interrupt = StopRequest(raises=True)
        self.watcher: Watcher | None = None
        self._access: Access | None = None
        self._progress, self._is_reached = progress, False

    def now(self) -> float:
        return perf_counter() - self._began

    @property
    def is_plain(self) -> bool:
        """Whether there is no clock, target, bar or watcher to look after."""
        is_watched = self._progress or self.watcher
        return self.time_limit == math.inf and self.target is None and not is_watched

    @property
    def share_spent(self) -> float:
        """Of the sweeps if they are given, so that the run repeats, and else of the time."""
        return self.sweeps_done / self.sweeps if self.sweeps else self._share_of_time

    @property
    def _share_of_time(self) -> float:
        return (self.now() - self._ready) / max(self.deadline - self._ready, 1e-9)

    def report(self, energies: NDArray[Any], sweeps: int = 0) -> bool:
        """Take each replica's lowest energy, and the sweeps made since the last report.

        Return whether the target has been reached.
        """
        self.sweeps_done += sweeps
        if self.interrupt.pending:  # Ctrl-C was raised inside a destructor, which swallowed it
            raise KeyboardInterrupt
        self._note(energies)
        share = min(1.0, max(self._share_of_time, self.sweeps_done / (self.sweeps or math.inf)))
        self._bar.set_postfix_str(self._best.summary, refresh=False)
        self._bar.update(share - self._bar.n)
        return self._is_reached

    def meet(self, states: Callable[[], NDArray[Any]]) -> None:
        """Offer states to `keep`, such as those that a run ends at, before they are forgotten."""
        if self.watcher and self._access:
            self.watcher.meet(self._access, states)

    def stop(self) -> None:
        """End the search as a target does."""
        self._is_reached = True

    def stop_reason(self, seconds_needed: float = 0.0) -> StopReason | None:
        """Why to stop now, or None if there is room for work of this many seconds."""
        if self._is_reached:
            return "target"
        if self.sweeps is not None and self.sweeps_done >= self.sweeps:
            return "sweeps"
        return "time_limit" if self.now() + seconds_needed > self.deadline else None

    def spend(
        self,
        search: Callable[["Budget"], StopReason],
        energies: Callable[[], NDArray[Any]],
        best: Best,
        access: Access | None = None,
    ) -> StopReason:
        """Run a prepared search. Call it within `interrupt.around`, which keeps the result safe."""
        self._best, self._access = best, access
        self._note(energies())
        self._set_deadline()
        with share_bar(self._progress) as self._bar:
            try:
                # Skip the search if the start meets the target, but never for lack of time.
                reason = self.stop_reason(seconds_needed=-math.inf) or search(self)
                self.interrupt.raises = False
            except KeyboardInterrupt:
                self.interrupt.raises, reason = False, "interrupted"
                self._note(energies())  # the launch that was under way has moved the replicas on
        del self._best  # they refer to the method, which would keep its arrays until a collection
        self._access = None
        self.end_phase("anneal")
        return reason

    @contextmanager
    def compiling(self) -> Iterator[None]:
        began = self.now()
        yield
        self.timings["compile"] += self.now() - began

    def allow_for(self, compiling: float) -> None:
        """A first compilation, of so many seconds, must not leave the search with no time."""
        late = min(self.now() + self.time_limit / 4, self.deadline + compiling)
        self.deadline = max(self.deadline, late)

    def end_phase(self, phase: str) -> None:
        """Give this phase all the time so far that no phase has been given yet."""
        self.timings[phase] += self.now() - sum(self.timings.values())

    def _note(self, energies: NDArray[Any]) -> None:
        if (has_improved := self._best.update(energies, self.now())) and self.target is not None:
            self._is_reached = self._is_reached or self._best.meets(self.target)
        if self.watcher and self._access:
            self.watcher.visit(self._access, has_improved)

    def _set_deadline(self) -> None:
        self.end_phase("prepare")
        self._ready, limit = self.now(), self.time_limit
        # Reading the replicas back and valuing the best takes up to a quarter as long as preparing.
        self.deadline = limit - min(self.timings["prepare"], limit) / 4
        self.allow_for(self.timings["compile"])
