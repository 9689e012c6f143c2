"""A script that ends a cluster when its owner has gone, as a killed kernel cannot do that itself.

Usage: watchdog.py FOLDER OWNER_PID. The cluster's process ids come on standard input, one a line;
the line "stop" ends it at once. FOLDER is then deleted.
"""

import shutil
import sys
import threading
from contextlib import suppress

import psutil


def _alive(process: psutil.Process) -> bool:
    try:
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.Error:
        return False


def _watch(folder: str, owner: psutil.Process) -> None:
    launchers: list[psutil.Process] = []
    stop = threading.Event()

    def listen() -> None:
        for line in sys.stdin:
            if not line.strip().isdigit():
                break
            with suppress(psutil.Error):
                launchers.append(psutil.Process(int(line)))
        stop.set()

    threading.Thread(target=listen, daemon=True).start()
    # The pipe alone is not enough: a forked child of the owner keeps it open.
    while not stop.wait(0.5) and _alive(owner):
        pass
    family = list(launchers)
    for launcher in launchers:
        with suppress(psutil.Error):
            family += launcher.children(recursive=True)
    for ask in psutil.Process.terminate, psutil.Process.kill:
        for process in family:
            with suppress(psutil.Error):
                ask(process)
        for _ in range(100):
            if any(map(_alive, family)):
                threading.Event().wait(0.03)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _watch(sys.argv[1], psutil.Process(int(sys.argv[2])))
