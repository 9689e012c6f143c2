"""Keeps a solve's best states as it goes: for `keep`, for a checkpoint, and for other ranks."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from .._support.interrupts import StopRequest
from .._support.memory import check_memory
from . import tuning
from .methods.nearby import add_neighbours
from .model.constraints import Reals
from .model.problem import Problem
from .model.result import Result
from .search.budget import Access, Budget
from .search.checkpoint import Checkpoint
from .search.exchange import Exchange
from .search.solutions import NO_SCORE, Solutions, score, sign_of

FROM_A_FILE, FROM_A_RANK = "checkpoint", "another rank"


class Keeper:
    """The budget's `Watcher`. Only rank 0 has the checkpoint."""

    def __init__(
        self,
        problem: Problem,
        budget: Budget,
        keep: int,
        path: str | os.PathLike[str] | None,
        exchange: Exchange | None,
    ) -> None:
        check_memory(keep * (32 * problem.n + 512), f"keeping {keep:,} states")
        self.solutions, self._problem, self._budget = Solutions(problem, keep), problem, budget
        self._exchange, self._end = exchange, budget.time_limit
        self._rank = exchange.rank if exchange else 0
        self._file = None if path is None or self._rank else Checkpoint(path, problem)
        self._history: list[tuple[float, float]] = []
        self._own = self._saved = self._stored = NO_SCORE  # the best that each of them has
        self._next_look, self._looking, self._has_changed = 0.0, 0.0, True
        self.calls = self._file.calls if self._file else 0
        if self._file:
            self.solutions.offer(self._file.states[:1])  # alone, so that its score is exact
            self.solutions.offer(self._file.states[1:])
            self._stored = self.solutions.best
        if exchange:
            exchange.solutions = self.solutions
        if keep > 1:
            budget.time_limit = budget.deadline = budget.time_limit * (1 - tuning.NEIGHBOURS_SHARE)

    @property
    def variant(self) -> int:
        """Each rank, and each call that goes on from a checkpoint, needs other random numbers."""
        return self.calls + (self._rank << 32)

    def meet(self, access: Access, states: Any) -> None:
        if self.solutions.size > 1:
            self.solutions.offer(access.in_users_terms(states()))

    def visit(self, access: Access, has_improved: bool) -> None:
        budget, exchange = self._budget, self._exchange
        self._has_changed |= has_improved or self._own[0] > 0  # less violation is not reported
        if exchange:
            exchange.poll()
            if exchange.stop_reason:
                budget.stop()
        if (self._file or exchange) and (began := budget.now()) >= self._next_look:
            self._look(access)
            self._save(began)
            self._looking += budget.now() - began
            affordable = (self._looking - tuning.FIRST_LOOKING_SECONDS) / tuning.LOOKING_SHARE
            self._next_look = max(began + tuning.EXCHANGE_SECONDS, affordable)

    def _look(self, access: Access) -> None:
        """Take the search's best state, or give it a better one."""
        budget, solutions = self._budget, self.solutions
        if self._has_changed:
            state, self._has_changed = access.best(), False
            solutions.offer(state[None], [own := score(self._problem, state)])
            self._own = min(self._own, own)
        best = solutions.best
        finder = FROM_A_FILE if best == self._stored else FROM_A_RANK
        # Taking states in as they come would let timing change the answer to a count of sweeps.
        if best < self._own and (budget.sweeps is None or finder == FROM_A_FILE):
            access.adopt(solutions.states(1)[0], finder)
            self._own = best
        if budget.target is not None and best <= (0, sign_of(self._problem) * budget.target):
            budget.stop()

    def _save(self, seconds: float) -> None:
        violation, energy = best = self.solutions.best
        if self._file and best < self._saved:
            if not violation:
                self._history.append((seconds, sign_of(self._problem) * energy))
            history = self._after_earlier_calls(np.reshape(self._history, (-1, 2)))
            if self._file.save(self.solutions.states(), history, seconds):
                self._saved = best

    def _after_earlier_calls(self, history: Reals) -> Reals:
        if self._file is None:
            return history
        rows = np.vstack([self._file.history, history + np.array([self._file.seconds, 0])])
        return best_so_far(rows, sign_of(self._problem))

    def finish(self, result: Result) -> Result:
        """The search's result, with what else is known. The checkpoint then has it too."""
        interrupt = StopRequest()
        result = interrupt.around(lambda: self._finish(result, interrupt))
        return replace(result, stop_reason="interrupted") if interrupt.pending else result

    def _finish(self, result: Result, interrupt: StopRequest) -> Result:
        problem, budget, sign = self._problem, self._budget, sign_of(self._problem)
        began, met = budget.now(), self.solutions
        if met.size > 1 and problem.n:
            met.offer(np.vstack([result.states, result.final_states]))
            end = max(self._end, began + self._end * tuning.NEIGHBOURS_SHARE / 2)
            if result.stop_reason != "interrupted":
                seed = result.seed or 0
                add_neighbours(met, seed, lambda: budget.now() < end and not interrupt.pending)
        # Scored one by one, as `value` is. The result's own state stays ahead of its equals.
        best, rows = Solutions(problem, 1), np.vstack([result.state, met.nearly_best()])
        best.offer(rows, scores := [score(problem, row) for row in rows])
        (violation, energy), (state,) = best.best, best.states()
        met.members = best.members | met.members | best.members  # first, with its exact score
        kept = met.states(met.size)
        if best.best < scores[0]:
            states = np.vstack([state.astype(result.states.dtype), result.states[1:]])
            result = replace(result, state=state, value=sign * energy + 0.0, states=states)
        if best.best >= self._stored:
            result = replace(result, algorithm=FROM_A_FILE)

        history = np.vstack([result.history[:-1], (seconds := budget.now(), result.value)])
        history = self._after_earlier_calls(history)
        history[:, 1] = sign * np.maximum(sign * history[:, 1], energy)  # no estimate overshoots
        if self._file:
            self._file.save(kept, history[:0] if violation else history, seconds)
        evaluating = result.timings.get("evaluate", 0) + budget.now() - began
        timings = result.timings | {"evaluate": evaluating}
        return replace(result, history=history, timings=timings, kept=kept)


def best_so_far(history: Reals, sign: int) -> Reals:
    """Of rows of (seconds, value) from several searches: those that set a record, and the last."""
    if not len(history):
        return history
    seconds, values = history[np.argsort(history[:, 0], kind="stable")].T
    records = np.minimum.accumulate(sign * values)
    is_kept = np.diff(records, prepend=np.inf) < 0
    is_kept[-1] = True
    return np.column_stack([seconds, sign * records])[is_kept]
