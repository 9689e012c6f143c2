"""One solve on several MPI ranks. Each searches the whole problem, and all get one result."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, cast

import numpy as np

from ..transfer import Channel
from ..transfer.channel import check_communicator
from ..transfer.duplicating import duplicate
from .keeper import FROM_A_RANK, Keeper, best_so_far
from .model.identity import identity
from .model.problem import Problem, check_problem
from .model.result import Result, StopReason
from .search.exchange import Exchange
from .search.ranks import agree, on_root
from .search.solutions import score, sign_of
from .search.stopping import stop_request

# Checks the arguments, and gives the keeper and the search that it watches.
Prepare = Callable[[Problem, Exchange], tuple[Keeper | None, Callable[[], Result]]]


def run_on_ranks(given: Problem | None, comm: Any, prepare: Prepare) -> Result:
    check_communicator(comm)
    with stop_request() as interrupt, ExitStack() as stack:
        if (comm := duplicate(comm, lambda: interrupt.pending)) is None:
            raise KeyboardInterrupt
        stack.callback(comm.Free)
        problem, exchange = _share(comm, given), Exchange(comm, interrupt)
        keeper, search = agree(comm, lambda: prepare(problem, exchange))
        assert keeper is not None
        keeper.calls = comm.bcast(keeper.calls)

        def search_and_leave() -> Result:
            reason = "interrupted"  # so that an error stops the others too
            try:
                reason = (result := search()).stop_reason
                return result
            finally:
                exchange.leave(reason)

        own = _with(agree(comm, search_and_leave), None)
        parts = comm.gather((own, keeper.solutions.states()))

        def finish() -> Result:
            for _, states in parts:
                keeper.solutions.offer(states)
            merged = _merge(problem, [result for result, _ in parts], exchange.stop_reason)
            return _with(keeper.finish(merged), None)

        return _with(on_root(comm, finish), problem)


def _with(result: Result, problem: Problem | None) -> Result:
    """Results travel without their problem, which every rank has."""
    return replace(result, problem=cast(Problem, problem))


def _share(comm: Any, problem: Problem | None) -> Problem:
    def check() -> str | None:
        if problem is None and comm.rank:
            return None
        check_problem(problem)
        return identity(cast(Problem, problem))

    identities = comm.allgather(agree(comm, check))
    for rank, found in enumerate(identities):
        if found not in (None, identities[0]):
            raise ValueError(f"rank {rank}'s problem differs from rank 0's: pass the same, or None")
    if None not in identities:
        return cast(Problem, problem)

    def send() -> Problem:
        with Channel(comm) as channel:
            return channel.bcast(problem if comm.rank == 0 else None, 0)

    sent = agree(comm, send)
    return sent if problem is None else problem


def _merge(problem: Problem, results: Sequence[Result], reason: str | None) -> Result:
    """That of the rank that found the best state, with the replicas and the history of all."""
    best = min(results, key=lambda r: (score(problem, r.state), r.algorithm == FROM_A_RANK))
    states, final_states = (
        np.vstack([getattr(r, name) for r in results]) for name in ("states", "final_states")
    )
    # A last row has a rank's value whether or not that is feasible.
    rows = [r.history[: -1 if score(problem, r.state)[0] else None] for r in results]
    history = best_so_far(np.vstack([*rows, best.history[-1:]]), sign_of(problem))
    swept = sum(result.sweeps * len(result.states) for result in results)
    return replace(
        best,
        problem=problem,
        states=states,
        final_states=final_states,
        history=np.vstack([history, history[-1:]]),
        # One rank's time limit outranks the others' last sweep.
        stop_reason=cast(StopReason, reason or max(result.stop_reason for result in results)),
        sweeps=round(swept / max(len(states), 1)),
        seed=results[0].seed,
        independent=all(result.independent for result in results),
        device=f"{len(results)} rank{'s' * (len(results) > 1)}, on {results[0].device}",
        timings=results[0].timings,
        settings=results[0].settings,
    )
