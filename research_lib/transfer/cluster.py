"""ipyparallel engines that share an MPI world, for a notebook."""

import atexit
import logging
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from .backends import need

_ANSWER_SECONDS = 15.0

_WHO_ARE_YOU = """
try:
    from mpi4py import MPI as _MPI
    _place = _MPI.COMM_WORLD.rank, _MPI.COMM_WORLD.size
except (ImportError, RuntimeError):
    _place = 0, 0
"""
_PREPARE = """
import os as _os
if _os.path.isdir({folder!r}):
    _os.chdir({folder!r})
comm = _MPI.COMM_WORLD
if comm.size > {n}:
    comm = comm.Create_group(comm.group.Incl(range({n})))
"""

# Running a notebook's first cell again must not leave a cluster behind each time.
_started: list["Engines"] = []


class _UnsuitableError(Exception):
    """Why a running cluster cannot be used."""


class Engines:
    """What `engines` returns. `view` is a blocking ipyparallel view, in the order of the ranks."""

    def __init__(self, client: Any, ids: list[int], own: "_OwnCluster | None") -> None:
        self.client, self.view = client, client[ids]
        self.view.block = True
        self.size, self.joined = len(ids), own is None
        self._own = own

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
    n: int | None = None, *, profile: str | None = None, timeout: float = 120, quiet: bool = False
) -> Engines:
    """Joins the cluster of `ipcluster start`, or starts one, and says which.

    On each engine `comm` is then a communicator of `n` ranks, and `%%px` cells run on them all.
    Without `n` it takes all the engines that it finds, or starts two.
    """
    if n is not None and (isinstance(n, bool) or not isinstance(n, int) or n < 1):
        raise ValueError(f"n must be a whole number from 1, not {n!r}")
    if not isinstance(timeout, int | float) or not timeout > 0:
        raise ValueError(f"timeout must be a positive number of seconds, not {timeout!r}")
    need("mpi4py")
    try:
        found = _join(n, profile, timeout)
        report = f"Joined the running cluster: {found.size} engines in one MPI world."
    except _UnsuitableError as reason:
        if (earlier := _reuse(n or 2)) is not None:
            found, report = earlier, f"Using the {earlier.size} MPI engines started earlier."
        else:
            found = _start(n or 2, timeout)
            report = f"{reason} Started {found.size} MPI engines, which end with this process."
    found.view.execute(_PREPARE.format(folder=os.getcwd(), n=found.size))
    if (shell := need("IPython").get_ipython()) is not None:
        found.view.activate()
        # Its progress bar goes to stderr, which notebooks paint red.
        shell.run_line_magic("pxconfig", "--progress-after -1")
    if not quiet:
        print(report)
    return found


def _join(n: int | None, profile: str | None, timeout: float) -> Engines:
    try:
        cluster = need("ipyparallel").Cluster.from_file(profile=profile, log=_silent_log())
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
        if len(ids) < (n or 1):
            raise _UnsuitableError(f"The running cluster has {len(ids)} engines, not {n}.")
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
    try:
        client[ids].execute(_WHO_ARE_YOU, block=False).get(_ANSWER_SECONDS)
        places = client[ids].pull("_place", block=False).get(_ANSWER_SECONDS)
    except (TimeoutError, need("ipyparallel.error").IPythonError) as error:
        raise _UnsuitableError("The running cluster's engines are busy or lost.") from error
    if sorted(places) != [(rank, len(ids)) for rank in range(len(ids))]:
        raise _UnsuitableError(
            "The running cluster's engines share no MPI world (that takes `ipcluster start "
            "--engines=mpi`), so it is left alone."
        )
    return [engine for _, engine in sorted(zip(places, ids, strict=True))]


def _reuse(n: int) -> Engines | None:
    for earlier in [found for found in _started if found.size == n]:
        with suppress(_UnsuitableError, OSError):
            if len(_by_rank(earlier.client)) == n:
                return earlier
        earlier.close()
    return None


def _start(n: int, timeout: float) -> Engines:
    own, client = _OwnCluster(), None
    try:
        client = own.start(n, timeout)
        try:
            found = Engines(client, _by_rank(client), own)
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


class _OwnCluster:
    """Lives in a private folder, and is ended by a watchdog process, however this one ends."""

    def __init__(self) -> None:
        self._folder = tempfile.mkdtemp(prefix="research_lib-cluster-")
        script = Path(__file__).with_name("watchdog.py")
        self._watchdog = subprocess.Popen(
            [sys.executable, "-P", script, self._folder, str(os.getpid())],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            text=True,
            start_new_session=True,
        )
        atexit.register(self.stop)

    def start(self, n: int, timeout: float) -> Any:
        # The mpiexec beside this Python is the one that belongs to its mpi4py.
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
        if (mpiexec := shutil.which("mpiexec", path=path)) is None:
            raise ImportError('mpiexec is missing: install MPI, or run `pip install ".[mpich]"`')
        config = need("traitlets.config").Config()
        config.MPIEngineSetLauncher.mpi_cmd = [mpiexec]
        # Open MPI otherwise refuses more ranks than cores.
        policy = "PRTE_MCA_rmaps_default_mapping_policy"
        config.MPIEngineSetLauncher.environment = {policy: os.environ.get(policy, ":oversubscribe")}
        self._cluster = cluster = need("ipyparallel").Cluster(
            engines="mpi",
            n=n,
            config=config,
            profile_dir=self._folder,
            cluster_file="",
            # Engines register at a heartbeat. A busy machine may miss many.
            controller_args=["--ping=250", "--nodb", "--HeartMonitor.max_heartmonitor_misses=240"],
            shutdown_atexit=False,
            log=_silent_log(),
        )
        cluster.start_controller_sync()
        self._tell(cluster.controller.pid)
        cluster.start_engines_sync()
        launcher = cluster.engine_set
        self._tell(launcher.pid)
        client, deadline = cluster.connect_client_sync(timeout=timeout), time.monotonic() + timeout
        while len(client.ids) < n:
            if not launcher.process.is_running() or time.monotonic() > deadline:
                client.close()
                output = launcher.get_output()[-2000:]
                raise RuntimeError(f"the MPI engines did not start. mpiexec said:\n{output}")
            time.sleep(0.05)
        return client

    def stop(self) -> None:
        atexit.unregister(self.stop)
        if self._watchdog.poll() is None:
            self._watchdog.communicate("stop\n")

    def _tell(self, pid: int) -> None:
        print(pid, file=self._watchdog.stdin, flush=True)


def _silent_log() -> logging.Logger:
    log = logging.Logger(__name__, logging.CRITICAL)
    log.addHandler(logging.NullHandler())
    return log
