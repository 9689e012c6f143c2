"""A cluster that `engines` starts itself."""

import atexit
import logging
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from .backends import need

# Open MPI otherwise refuses more ranks than cores. Its versions 4 and 5 each read one of these.
OVERSUBSCRIBE = {
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}


class OwnCluster:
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
        config.MPIEngineSetLauncher.environment = {
            name: os.environ.get(name, value) for name, value in OVERSUBSCRIBE.items()
        }
        self._cluster = cluster = need("ipyparallel").Cluster(
            engines="mpi",
            n=n,
            config=config,
            profile_dir=self._folder,
            cluster_file="",
            # Engines register at a heartbeat, so make it quick, and let a busy machine miss many.
            controller_args=["--ping=250", "--nodb", "--HeartMonitor.max_heartmonitor_misses=240"],
            shutdown_atexit=False,
            log=silent_log(),
        )
        cluster.start_controller_sync()
        self._tell_watchdog(cluster.controller.pid)
        cluster.start_engines_sync()
        launcher = cluster.engine_set
        self._tell_watchdog(launcher.pid)
        client, deadline = cluster.connect_client_sync(timeout=timeout), time.monotonic() + timeout
        while len(client.ids) < n:
            if not launcher.process.is_running() or time.monotonic() > deadline:
                client.close()
                output = launcher.get_output()[-2000:]
                raise RuntimeError(f"the MPI engines did not start. mpiexec said:\n{output}")
            time.sleep(0.05)
        self._tell_watchdog(launcher.pid)  # again, now that the engines are its descendants
        return client

    def stop(self) -> None:
        atexit.unregister(self.stop)
        if self._watchdog.poll() is None:
            self._watchdog.communicate("stop\n")

    def _tell_watchdog(self, pid: int) -> None:
        print(pid, file=self._watchdog.stdin, flush=True)


def silent_log() -> logging.Logger:
    log = logging.Logger(__name__, logging.CRITICAL)
    log.addHandler(logging.NullHandler())
    return log
