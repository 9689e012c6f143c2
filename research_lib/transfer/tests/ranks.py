"""Runs test functions on real ranks. One job serves many tests, as starting one takes a second."""

import faulthandler
import importlib
import subprocess
import sys
import time

from ..._support.progress import progress_bar
from .. import farm

WORLD = 3
_PASSED = "-- passed --"
_HUNG_SECONDS = 120


def on_ranks(size):
    """Makes a test of `function(comm)`, which each of `size` ranks runs."""

    def decorate(function):
        def test(job):
            job.run(f"{function.__module__} {function.__name__} {size}")

        test.on_each_rank = function
        return test

    return decorate


def until(condition):
    while not (result := condition()):
        time.sleep(0.001)
    return result


def barrier(comm):
    """MPI's own would spin, and starve the ranks that it waits for."""
    until(comm.Ibarrier().Test)


class Job:
    """A failing test ends the job, and the next test starts another."""

    def __init__(self, mpi):
        self._mpi, self._process = mpi, None

    def run(self, order):
        if self._process is None:
            self._process = self._mpi.start(
                WORLD, "-m", __name__, stdin=subprocess.PIPE, stderr=subprocess.STDOUT
            )
        print(order, file=self._process.stdin, flush=True)
        output = ""
        for line in self._process.stdout:
            if _PASSED in line:
                assert not output, output
                return
            output += line
        self.stop()
        raise AssertionError(output)

    def stop(self):
        """Returns the exit status, and what the job wrote as it ended."""
        process, self._process = self._process, None
        if process is None:
            return 0, ""
        output, _ = process.communicate("\n")
        return process.returncode, output


def _later_bar(*arguments, delay, **options):
    """Any output fails a test, and on a busy machine a small map can take seconds."""
    return progress_bar(*arguments, delay=30 * delay, **options)


def _serve():
    from mpi4py import MPI

    farm.progress_bar = _later_bar
    world = MPI.COMM_WORLD
    assert world.size == WORLD
    comms = {n: world.Split(world.rank >= n) for n in range(1, WORLD + 1)}
    while True:
        order = sys.stdin.readline().split() if world.rank == 0 else None
        barrier(world)
        if not (order := world.bcast(order)):
            return
        module, name, size = order
        faulthandler.dump_traceback_later(_HUNG_SECONDS, exit=True)
        test = getattr(importlib.import_module(module), name)
        if world.rank < int(size):
            test.on_each_rank(comms[int(size)])
        barrier(world)
        faulthandler.cancel_dump_traceback_later()
        if world.rank == 0:
            print(_PASSED, flush=True)


if __name__ == "__main__":
    _serve()
