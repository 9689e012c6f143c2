"""ipyparallel engines that share an MPI world, for a notebook."""

import os
import signal
import time
from typing import Any, Self

from .._support.checks import whole_number
from .._support.interrupts import HeldInterrupt
from .backends import need
from .duplicating import SET_ASIDE
from .own_cluster import OwnCluster, silent_log

_ANSWER_SECONDS = 15.0
_ENDED = "Of the engines started earlier, {} They are ended, with their variables. "

_FIND_PLACE = """
try:
    from mpi4py import MPI as _MPI
    _place = _MPI.COMM_WORLD.rank, _MPI.COMM_WORLD.size
except (ImportError, RuntimeError):
    _place = 0, 0
"""
# `comm` is new each time, as a failed cell may have left messages or half a collective call in the
# old one. If it left them in COMM_WORLD, Dup would meet them, and Create_group does not. The tag
# is one that users are unlikely to pick.
_PREPARE = """
import contextlib as _contextlib, os as _os
_world = _MPI.COMM_WORLD
if not hasattr(_MPI, {set_aside!r}):
    setattr(_MPI, {set_aside!r}, _world.Create_group(_world.group, 32767))
_world = getattr(_MPI, {set_aside!r})
if _world.rank < {n}:
    comm = _world.Create_group(_world.group.Incl(range({n})))
    if _os.path.isdir({folder!r}):
        _os.chdir({folder!r})
with _contextlib.suppress(ImportError):
    from research_lib.transfer.shared_memory import unlink_mpich_file as _unlink
    _unlink()
"""

# Running a notebook's first cell again must not leave a cluster behind each time.
_started: list["Engines"] = []


class _UnsuitableError(Exception):
    """Why a running cluster cannot be used."""


class _BusyError(_UnsuitableError):
    def __init__(self, ids: list[int], ranks: list[int]) -> None:
        self.ids = ids
        super().__init__(
            f"no answer came from rank {', '.join(map(str, ranks))}: busy, or stuck in a plain MPI "
            "call, which spins and cannot be interrupted."
        )


class Engines:
    """The ipyparallel engines that `engines` has joined or started. Call that to get one.

    Attributes
    ----------
    view : ipyparallel.DirectView
        A blocking view in the order of the ranks: ``view["x"]`` lists each rank's ``x``.
    client : ipyparallel.Client
        The connection to the cluster.
    size : int
        The number of ranks.
    joined : bool
        Whether the cluster was already running, and so outlives `close`.

    Examples
    --------
    >>> from research_lib import transfer
    >>> with transfer.engines(2, quiet=True) as cluster:  # doctest: +SKIP
    ...     cluster.view.scatter("tasks", [0, 1, 2, 3])
    ...     cluster.size, cluster.view["tasks"]
    (2, [[0, 1], [2, 3]])
    """

    def __init__(self, client: Any, ids: list[int], own: OwnCluster | None) -> None:
        self.client, self.view = client, client[ids]
        self.view.block = True
        self.size, self.joined = len(ids), own is None
        self._own = own
        _keep_waiting_cells(client)

    def close(self) -> None:
        """Stops a cluster that `engines` started. One that it joined keeps running."""
        if self in _started:
            _started.remove(self)
        self.client.close()
        if self._own is not None:
            self._own.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<{self.size} MPI engines, {'joined' if self.joined else 'started here'}>"


def engines(
    n: int | None = None,
    *,
    profile: str | None = None,
    timeout: float = 120,
    quiet: bool = False,
    or_start: int | None = None,
) -> Engines:
    """Gives a notebook MPI ranks: joins the cluster of ``ipcluster start``, or starts one.

    On each engine ``comm`` is then a new communicator of `n` ranks, and ``%%px`` cells run on them
    all. Calling it again reuses the engines, and frees or replaces any that are stuck.

    Parameters
    ----------
    n : int, optional
        The number of ranks. By default it takes all the engines that it finds, or starts two.
    profile : str, optional
        The IPython profile in which to look for a running cluster.
    timeout : float, default 120
        The longest wait for engines to start, in seconds.
    quiet : bool, default False
        Whether to leave out the line that says what it did.
    or_start : int, optional
        In place of `n`: take all the engines that it finds if there are two or more, and else
        start this many.

    Returns
    -------
    Engines
        Engines that it started end at `Engines.close`, or with this process.

    See Also
    --------
    Channel, Farm : What to use ``comm`` for.

    Examples
    --------
    >>> from research_lib import transfer
    >>> with transfer.engines(2) as cluster:  # doctest: +SKIP
    ...     done = cluster.view.execute("place = comm.rank, comm.size")  # as a %%px cell does
    ...     cluster.view["place"]
    No cluster is running. Started 2 MPI engines, which end with this process.
    [(0, 2), (1, 2)]
    """
    n = None if n is None else whole_number("n", n, 1)
    if not isinstance(timeout, int | float) or not timeout > 0:
        raise ValueError(f"timeout must be a positive number of seconds, not {timeout!r}")
    if or_start is not None and n is not None:
        raise ValueError("give n or or_start, not both")
    or_start = None if or_start is None else whole_number("or_start", or_start, 1)
    own_size = n or or_start or (_started[-1].size if _started else 2)
    need("mpi4py")
    shell, ended = need("IPython").get_ipython(), ""
    try:
        ended = _end_unfinished_cell(shell)
        found = _join(n, n or (2 if or_start else 1), profile, timeout)
        report = f"{ended}Joined the running cluster: {found.size} engines in one MPI world."
    except _UnsuitableError as reason:
        found, report = _reuse_or_start(own_size, timeout, reason, ended)
    if shell is not None:
        from .parallel_cells import RankMagics

        shell.register_magics(RankMagics(shell, found.view))
    if not quiet:
        print(report)
    return found


def _end_unfinished_cell(shell: Any) -> str:
    """Interrupts the ranks that a %%px cell left waiting. If they are stuck and ours, ends them."""
    magics = shell and shell.magics_manager.registry.get("RankMagics")
    if not magics:
        return ""
    magics.interrupt()
    if not (stuck := magics.unfinished()):
        return ""
    busy = _BusyError(list(stuck), list(stuck.values()))
    own = next((found for found in _started if found.client is magics.view.client), None)
    if own is None:
        raise busy
    own.close()
    return _ENDED.format(busy)


def _reuse_or_start(
    n: int, timeout: float, not_joined: Exception, ended: str
) -> tuple[Engines, str]:
    """Engines of our own, and the line that says why and how they came about."""
    earlier, note = _reuse(n)
    note = ended + note
    if isinstance(not_joined, _BusyError):
        note = f"In the running cluster, {not_joined} `ipcluster stop` ends them. {note}"
    if earlier is not None:
        return earlier, f"{note}Using the {n} MPI engines started earlier."
    why = note or f"{not_joined} "
    return _start(n, timeout), f"{why}Started {n} MPI engines, which end with this process."


def _keep_waiting_cells(client: Any) -> None:
    """By default an engine whose cell fails drops the cells that wait behind it.

    A cell sent right after an interrupt would then run on only some ranks, and hang. Jupyter's
    protocol has an option for this, which ipyparallel offers no way to pass.
    """
    make_message = client.session.msg

    def with_option(kind: str, content: Any = None, *rest: Any, **named: Any) -> Any:
        if kind == "execute_request":
            content = content | {"stop_on_error": False}
        return make_message(kind, content, *rest, **named)

    client.session.msg = with_option


def _join(n: int | None, least: int, profile: str | None, timeout: float) -> Engines:
    try:
        cluster = need("ipyparallel").Cluster.from_file(profile=profile, log=silent_log())
    except (OSError, ValueError, KeyError):
        cluster = None
    if cluster is None or cluster.controller is None:
        raise _UnsuitableError("No cluster is running.")
    client = None
    try:
        client = cluster.connect_client_sync(timeout=_ANSWER_SECONDS)
        # It may still be starting.
        expected = sum(launcher.n for launcher in cluster.engines.values()) or cluster.n or 1
        deadline = time.monotonic() + min(timeout, 2 * _ANSWER_SECONDS)
        while len(client.ids) < expected and time.monotonic() < deadline:
            time.sleep(0.05)
        ids = _by_rank(client)
        if len(ids) < least:
            raise _UnsuitableError(f"The running cluster has {len(ids)} engines, not {least}.")
        _prepare(client, n or len(ids))
        return Engines(client, ids[:n], None)
    except BaseException as error:
        if client is not None:
            client.close()
        if isinstance(error, OSError):
            raise _UnsuitableError("The running cluster does not answer.") from error
        raise


def _by_rank(client: Any) -> list[int]:
    """The ids of the engines, which register in any order."""
    ids = client.ids
    if not ids:
        raise _UnsuitableError("The running cluster has no engines.")
    places = _run(client, ids, "")
    if sorted(places) != [(rank, len(ids)) for rank in range(len(ids))]:
        raise _UnsuitableError(
            "The running cluster's engines share no MPI world (that takes `ipcluster start "
            "--engines=mpi`), so it is left alone."
        )
    return [engine for _, engine in sorted(zip(places, ids, strict=True))]


def _prepare(client: Any, n: int) -> None:
    _run(client, client.ids, _PREPARE.format(set_aside=SET_ASIDE, folder=os.getcwd(), n=n))


def _run(client: Any, ids: list[int], code: str) -> list[tuple[int, int]]:
    """Runs `code` on the engines. Returns each one's rank, and the size of its world."""
    errors, deadline = need("ipyparallel.error"), time.monotonic() + _ANSWER_SECONDS
    # Sent as text, as a function would need the same Python and package on the engine.
    question = f"exec({_FIND_PLACE + code!r}, globals()) or _place"
    places: dict[int, tuple[int, int]] = {}
    asked: dict[int, Any] = {}
    while len(places) < len(ids):
        with HeldInterrupt():  # the code may be collective, so it goes to all or none
            for engine in set(ids) - set(asked):
                asked[engine] = client[engine].apply_async(eval, question)
        for engine in [engine for engine, answer in asked.items() if answer.ready()]:
            try:
                places[engine] = asked[engine].get()
            except errors.TaskAborted:  # it waited behind a cell that failed or was interrupted
                del asked[engine]
            except errors.IPythonError as error:
                raise _UnsuitableError(
                    f"An engine of the running cluster failed: {error}."
                ) from error
        silent = [engine for engine in ids if engine not in places]
        if silent and time.monotonic() > deadline:
            answered = {rank for rank, _ in places.values()}
            raise _BusyError(silent, sorted(set(range(len(ids))) - answered))
        time.sleep(0.005)
    return [places[engine] for engine in ids]


def _reuse(n: int) -> tuple[Engines | None, str]:
    """Engines from an earlier call, if they work, and what had to be done to them."""
    earlier, note = next((found for found in _started if found.size == n), None), ""
    if earlier is None:
        return None, note
    try:
        try:
            _by_rank(earlier.client)
        except _BusyError as busy:
            earlier.client.send_signal(signal.SIGINT, busy.ids, block=False)
            note = "Interrupted the engines, which were busy. "
        if len(_by_rank(earlier.client)) == n:
            _prepare(earlier.client, n)
            return earlier, note
    except _BusyError as reason:
        note = _ENDED.format(reason)
    except (_UnsuitableError, OSError):
        pass
    earlier.close()
    return None, note or "The engines started earlier are lost, with their variables. "


def _start(n: int, timeout: float) -> Engines:
    own, client = OwnCluster(), None
    try:
        client = own.start(n, timeout)
        try:
            found = Engines(client, _by_rank(client), own)
            _prepare(client, n)
        except _UnsuitableError as error:
            raise RuntimeError(
                "the new engines share no MPI world: is mpiexec from another MPI than mpi4py's?"
            ) from error
    except BaseException:
        if client is not None:
            client.close()
        own.stop()
        raise
    _started.append(found)
    return found
