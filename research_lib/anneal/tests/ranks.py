"""One MPI job that runs the code of many tests, as starting ranks takes longer than most cases."""

import os
import subprocess
import sys
import time
from itertools import count
from pathlib import Path
from textwrap import dedent

import psutil
import pytest

SIZE = 4


class Job:
    """A case that fails ends the job, and the next case starts another."""

    def __init__(self, launcher, make_folder):
        self._launcher, self._make_folder, self._process = launcher, make_folder, None

    def _start(self):
        self._folder, self._numbers = self._make_folder("ranks"), count()
        command = [self._launcher, "-n", str(SIZE), sys.executable, "-m", "mpi4py", "-m", __name__]
        command.append(str(os.getpid()))
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[3])}
        with (self._folder / "output").open("w") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            self._process = subprocess.Popen(command, cwd=self._folder, env=environment, **streams)

    def run(self, code, ranks, folder, timeout=120):
        """Runs it in `folder`, with `comm` of that many ranks, and a `monkeypatch` of its own."""
        if self._process is None:
            self._start()
        case = self._folder / f"{next(self._numbers)}.py"
        draft = self._folder / "draft"
        draft.write_text(f"# {ranks} {folder}\n{dedent(code)}", encoding="utf-8")
        draft.rename(case)
        deadline = time.monotonic() + timeout
        while not case.with_suffix(".passed").exists():
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.close()
                pytest.fail((self._folder / "output").read_text() or "the ranks hung")
            time.sleep(0.01)

    def close(self):
        if self._process is not None:
            self._process.terminate()
            self._process.wait()
            self._process = None


def serve(tests_pid):
    from mpi4py import MPI

    world, home = MPI.COMM_WORLD, Path.cwd()
    groups = {size: world.Split(world.rank < size) for size in range(1, SIZE + 1)}
    for number in count():
        case = home / f"{number}.py"
        while not case.exists():  # waiting in MPI would take a whole core
            assert psutil.pid_exists(tests_pid), "the tests were killed"
            time.sleep(0.02)
        code = case.read_text(encoding="utf-8")
        _, size, folder = code.partition("\n")[0].split(" ", 2)
        if world.rank < int(size):
            comm = groups[int(size)]
            with pytest.MonkeyPatch.context() as monkeypatch:
                monkeypatch.chdir(folder)
                names = {"MPI": MPI, "comm": comm, "monkeypatch": monkeypatch}
                exec(compile(code, case, "exec"), names)
            comm.Barrier()
            if world.rank == 0:
                case.with_suffix(".passed").touch()


if __name__ == "__main__":
    serve(int(sys.argv[1]))
