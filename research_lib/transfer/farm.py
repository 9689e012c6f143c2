"""A master deals tasks to workers. mpi4py.futures does the dealing, a Channel the broadcast."""

import pickle
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from .._support.interrupts import HeldInterrupt
from .._support.progress import progress_bar
from ..trace import Trace, now
from .backends import need
from .channel import Channel, check_communicator
from .duplicating import duplicated
from .worker_errors import PicklableError
from .worker_output import prefixed_output

_NOTHING: Any = object()
_SECONDS_UNINTERRUPTED = 0.1  # the longest that Ctrl-C is held back while results are awaited
_MOST_SPANS = 1_000_000


@dataclass
class _Worker:
    rank: int = 0
    channel: Channel | None = None
    shared: tuple[Any, ...] = ()  # the state, if there is one


_worker: ContextVar[_Worker] = ContextVar("worker")


class _Outcome(NamedTuple):
    rank: int
    began: float  # by the wall clock, the only one that hosts share
    seconds: float
    value: Any
    error: BaseException | None


class Farm:
    """Deals tasks from rank 0 to the other MPI ranks, and collects the results.

    Every rank runs ``with Farm(comm) as farm:``. Rank 0, the master, gets the farm and calls `map`
    or `imap`. The other ranks work for it until it leaves the block, and then run the block with
    None. A task's exception is raised on the master, and the farm stays usable.

    Parameters
    ----------
    comm : mpi4py.MPI.Intracomm, optional
        Such as ``MPI.COMM_WORLD``. Without it, or with one rank, the master does the work itself.

    Attributes
    ----------
    workers : int
        How many ranks run tasks.
    trace : Trace
        What each rank did and when, for ``plots.timeline``.

    See Also
    --------
    Channel : Messages between any ranks.
    engines : Ranks for a notebook.

    Examples
    --------
    This runs on one rank, or on four with ``mpiexec -n 4 python -m mpi4py script.py``:

    >>> from mpi4py import MPI
    >>> from research_lib import transfer
    >>> def look_up(table, task):
    ...     return table[task]
    >>> with transfer.Farm(MPI.COMM_WORLD) as farm:
    ...     if farm is not None:
    ...         print(farm.map(look_up, [3, 1, 2], shared=[0, 1, 4, 9]))
    [9, 1, 4]
    """

    def __init__(self, comm: Any = None) -> None:
        self._comm = comm
        self._exit: ExitStack | None = None
        self._executor: Any = None
        self._me = _Worker()
        self._free_since: dict[int, float] = {}
        self.trace = Trace(limit=_MOST_SPANS)
        self.workers = 1

    def __enter__(self) -> Self | None:
        with ExitStack() as stack:
            if self._comm is not None:
                check_communicator(self._comm)
                # mpi4py.futures starts with blocking calls, which no rank may miss for Ctrl-C.
                with duplicated(self._comm) as comm:
                    stack.callback(comm.Free)
                    self._connect(comm, stack)
                if self._me.rank:
                    return None
            self._exit = stack.pop_all()
        self._free_since = dict.fromkeys(range(self.workers + 1), now())
        for rank in range(self.workers + 1 if self._executor else 0):  # puts the lanes in order
            self._record(rank, "waiting", now(), now())
        return self

    def __exit__(self, *_: object) -> None:
        stack, self._exit, self._me.shared = self._exit, None, ()
        if stack is not None:
            stack.close()  # without the exception, so that the workers are released as usual

    def _connect(self, comm: Any, stack: ExitStack) -> None:
        """On a worker it returns when the master has left the block."""
        channel = stack.enter_context(Channel(comm))
        if channel.size == 1:
            return
        self._me, self.workers = _Worker(channel.rank, channel), channel.size - 1
        executor = need("mpi4py.futures").MPICommExecutor(comm, use_pkl5=True)
        if channel.rank == 0:
            self._executor = stack.enter_context(executor)
            return
        # Ctrl-C reaches every rank. Workers ignore it, and stop when the master releases them.
        with _serving(self._me), HeldInterrupt(ignore=True), executor:
            self._me.shared = ()

    def share(self, state: object) -> None:
        """Broadcasts a state to the workers. From now on a task runs as ``work(state, task)``.

        Parameters
        ----------
        state : object
            Anything that can be pickled, at any size. It replaces the state shared before.
        """
        self._check_open()
        if (channel := self._me.channel) is None:
            self._me.shared = (state,)
            return
        # A worker stays in this task until the broadcast, so each takes exactly one.
        with HeldInterrupt():
            futures = [self._executor.submit(_take_share) for _ in range(self.workers)]
            for _ in futures:
                channel.recv(tag="ready")
            with self.phase("broadcast"):
                try:
                    channel.bcast(state)
                finally:
                    outcomes = [future.result() for future in futures]
        for outcome in outcomes:
            self._accept(outcome, "broadcast", "the shared state")

    def map(
        self,
        work: Callable[..., Any],
        tasks: Iterable[Any],
        *,
        shared: object = _NOTHING,
        phase: str = "work",
        progress: bool | None = None,
    ) -> list[Any]:
        """Runs `work` on every task.

        Parameters
        ----------
        work : callable
            A top-level function that every rank has defined. It is called as ``work(task)``, or as
            ``work(state, task)`` once a state has been shared.
        tasks : iterable
            Objects that can be pickled. Each goes to the next free worker.
        shared : object, optional
            A state to `share` first.
        phase : str, default "work"
            What the tasks are called in `trace` and on the progress bar.
        progress : bool, optional
            Whether to show a progress bar. By default it appears after two seconds.

        Returns
        -------
        list
            The results, in the order of the tasks.
        """
        return list(self.imap(work, tasks, shared=shared, phase=phase, progress=progress))

    def imap(
        self,
        work: Callable[..., Any],
        tasks: Iterable[Any],
        *,
        shared: object = _NOTHING,
        phase: str = "work",
        progress: bool | None = None,
    ) -> Iterator[Any]:
        """Like `map`, but reads tasks as they are needed, so they may be endless.

        Parameters
        ----------
        work, tasks
            As for `map`: a top-level function, and an iterable of its arguments.
        shared, phase, progress : optional
            As for `map`: a state to `share` first, the tasks' name, and whether to show a bar.

        Returns
        -------
        iterator
            The results, in the order of the tasks, each as soon as it is there.
        """
        self._check_open()
        if not callable(work):
            raise ValueError(f"work must be a function, not {work!r}")
        if not isinstance(tasks, Iterable):
            raise ValueError(f"tasks must be a list or another iterable, not {tasks!r}")
        if self._executor is not None:
            try:
                pickle.dumps(work)
            except Exception as error:
                raise ValueError(
                    f"work must be a top-level function that every rank has defined: {error}"
                ) from error
        if shared is not _NOTHING:
            self.share(shared)
        return self._results(work, tasks, phase, progress)

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        """Records the master's own work in `trace`, as ``with farm.phase("update"):``.

        Parameters
        ----------
        name : str
            What the work is called.
        """
        self._check_open()
        start = now()
        try:
            yield
        finally:
            self._record(0, name, start, now())

    def _check_open(self) -> None:
        if self._exit is None:
            raise ValueError("use a farm on rank 0, inside `with Farm(comm) as farm:`")

    def _results(
        self, work: Callable[..., Any], tasks: Iterable[Any], phase: str, progress: bool | None
    ) -> Iterator[Any]:
        running: dict[Future[_Outcome], int] = {}
        due: deque[Future[_Outcome]] = deque()
        numbered = enumerate(tasks)
        # Enough to keep every worker fed while this thread is busy with a result.
        ahead = 4 * self.workers if self._executor else 1
        total = len(tasks) if isinstance(tasks, Sized) else None
        # The bar does not depend on a terminal, as mpiexec hides whether there is one.
        shown = {"disable": progress is False, "delay": 0 if progress else 2, "mininterval": 0.5}
        with progress_bar(phase, None, progress, total=total, unit="task", **shown) as bar:
            try:
                while True:
                    while len(running) < ahead and (entry := next(numbered, None)):
                        self._check_open()
                        due.append(self._submit(work, entry[1]))
                        running[due[-1]] = entry[0]
                    if not running:
                        return
                    # Ctrl-C inside `wait` can leave a future locked, and the executor stuck.
                    with HeldInterrupt():
                        done = wait(running, _SECONDS_UNINTERRUPTED, FIRST_COMPLETED).done
                        for future in done:
                            self._accept_sent(future, phase, f"task {running.pop(future)}")
                    bar.update(len(done))
                    while due and due[0] not in running:
                        yield due.popleft().result().value
            finally:
                with HeldInterrupt():
                    for future in running:
                        future.cancel()

    def _submit(self, work: Callable[..., Any], task: object) -> "Future[_Outcome]":
        if self._executor is not None:
            with HeldInterrupt():
                return self._executor.submit(_run, work, task)
        future: Future[_Outcome] = Future()
        with _serving(self._me):
            future.set_result(_run(work, task))
        return future

    def _accept_sent(self, future: "Future[_Outcome]", phase: str, what: str) -> None:
        if (error := future.exception()) is not None:
            error.add_note(f"Raised as {what}, or its result, was being sent.")
        self._accept(future.result(), phase, what)

    def _accept(self, outcome: _Outcome, phase: str, what: str) -> None:
        start = outcome.began - time.time() + now()
        self._record(outcome.rank, phase, start, start + outcome.seconds)
        if outcome.error is not None:
            outcome.error.add_note(f"Raised by {what} on rank {outcome.rank}.")
            raise outcome.error

    def _record(self, rank: int, phase: str, start: float, end: float) -> None:
        lane, free_since = f"rank {rank}", self._free_since[rank]
        if start > free_since:
            self.trace.add(lane, "waiting", free_since, start)
        self.trace.add(lane, phase, start, end)
        self._free_since[rank] = max(end, free_since)


def _run(work: Callable[..., Any], task: object) -> _Outcome:
    me, began, start = _worker.get(), time.time(), now()
    value, failure = None, None
    try:
        with prefixed_output(me.rank):
            value = work(*me.shared, task)
    except BaseException as error:
        failure = PicklableError(error) if me.rank else error
    return _Outcome(me.rank, began, now() - start, value, failure)  # type: ignore[arg-type]


def _take_share() -> _Outcome:
    me = _worker.get()
    assert me.channel is not None
    me.shared = ()  # frees the old state before the new one comes
    me.channel.send(None, 0, "ready")
    outcome = _run(me.channel.bcast, None)
    me.shared = () if outcome.error else (outcome.value,)
    return outcome._replace(value=None)


@contextmanager
def _serving(worker: _Worker) -> Iterator[None]:
    token = _worker.set(worker)
    try:
        yield
    finally:
        _worker.reset(token)
