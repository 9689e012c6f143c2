"""The two programs of notebook 01, and a way to run the notebook's functions in other processes."""

import functools
import inspect
import multiprocessing
import os
import signal
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

POSITIONS_PER_CALL = 32

_private = ExitStack()


def use_a_private_lock_folder():
    """So that the notebook neither pauses your real jobs nor waits for them."""
    leave_the_private_lock_folder()
    folder = _private.enter_context(tempfile.TemporaryDirectory())
    _private.enter_context(patch.dict(os.environ, RESEARCH_LIB_PAUSE_DIR=folder))


def leave_the_private_lock_folder():
    _private.close()


def scratch_file(name):
    return Path(os.environ["RESEARCH_LIB_PAUSE_DIR"], name)


@functools.cache
def lock_file():
    """Opened once, because closing a file drops all of the process's locks on it."""
    return scratch_file("tiny").open("a+")


@functools.cache
def network():
    """A policy network for 9×9 boards, with its optimizer and a batch of random positions."""
    import torch
    from torch import nn

    device = "cuda" if torch.cuda.is_available() else "cpu"
    width, batch = (256, 2048) if device == "cuda" else (48, 128)
    layers = [nn.Conv2d(32, width, 3, padding=1)]
    for _ in range(4):
        layers += nn.ReLU(), nn.Conv2d(width, width, 3, padding=1)
    model = nn.Sequential(*layers, nn.ReLU(), nn.Conv2d(width, 27, 1), nn.Flatten()).to(device)
    boards, moves = torch.randn(batch, 32, 9, 9), torch.randint(27 * 81, (batch,))
    return model, torch.optim.Adam(model.parameters()), boards.to(device), moves.to(device)


def train_one_batch():
    import torch

    model, optimizer, boards, moves = network()
    optimizer.zero_grad()
    loss = torch.nn.functional.cross_entropy(model(boards), moves)
    loss.backward()
    optimizer.step()
    loss.item()  # waits for a GPU, so that the timeline shows when it really worked
    _steps.value += 1


def think(seconds):
    """Evaluates positions for so long, as a search would. Returns how many."""
    import torch

    model, _, boards, _ = network()
    positions, deadline = 0, time.perf_counter() + seconds
    _steps.value += 1
    with torch.no_grad():
        while time.perf_counter() < deadline:
            model(boards[:POSITIONS_PER_CALL]).max().item()
            positions += POSITIONS_PER_CALL
    return positions


def keep_training():
    return not _stop.value


class Player:
    """A process that runs functions defined in the notebook. They travel as source code."""

    def __init__(self):
        context = multiprocessing.get_context("spawn")
        self._steps, self._stop = context.RawValue("q"), context.RawValue("b")
        self._pool = ProcessPoolExecutor(1, context, _set_up, (self._steps, self._stop))
        self._about = self._pool.submit(_warm_up)

    def wait_until_ready(self):
        """Returns the device that it computes on, in words."""
        return self._about.result()[1]

    def start(self, function, *arguments):
        self.wait_until_ready()
        packed = [_Source(each) if callable(each) else each for each in (function, *arguments)]
        self._steps_before, self._job = self._steps.value, self._pool.submit(_call, *packed)
        return self._job

    def run(self, function, *arguments):
        return self.start(function, *arguments).result()

    @contextmanager
    def running(self, function, *arguments):
        """Trains for the length of the block, and a few batches either side. Yields a future."""
        self._stop.value = False
        self.start(function, *arguments)
        try:
            self.wait_for_batches(6)
            yield self._job
            self.wait_for_batches(6)
        finally:
            self._stop.value = True
        self._job.result()

    def wait_for_batches(self, count):
        self._wait_for_step(self._steps.value + count)

    def wait_until_it_thinks(self):
        self._wait_for_step(self._steps_before + 1)

    def _wait_for_step(self, goal):
        while self._steps.value < goal and not self._job.done():
            time.sleep(0.01)

    def kill(self):
        """SIGKILL: the process gets no chance to tidy up."""
        pid = self._about.result()[0]
        next(child for child in multiprocessing.active_children() if child.pid == pid).kill()

    def close(self):
        self._pool.shutdown()


class _Source:
    def __init__(self, function):
        self.name, self.text = function.__name__, inspect.getsource(function)

    def load(self):
        exec(self.text, _notebook)
        return _notebook[self.name]


_IMPORTS = """
import time
from contextlib import contextmanager, nullcontext
from players import keep_training, lock_file, network, scratch_file, think, train_one_batch
from research_lib import pause
from research_lib.trace import Trace, now
"""
_notebook = {}


def _set_up(steps, stop):
    global _steps, _stop
    _steps, _stop = steps, stop
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Jupyter's stop button is for the cell alone
    threading.Thread(target=_end_with_the_notebook, daemon=True).start()
    # OpenMP's idle threads spin by default, which would exaggerate the cost of sharing a CPU.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    exec(_IMPORTS, _notebook)


def _end_with_the_notebook():
    multiprocessing.parent_process().join()
    os._exit(0)


def _warm_up():
    import torch

    for _ in range(3):
        train_one_batch()
    think(0.2)
    if torch.cuda.is_available():
        return os.getpid(), f"the GPU, {torch.cuda.get_device_name()}"
    return os.getpid(), f"the CPU, with {torch.get_num_threads()} threads each (there is no GPU)"


def _call(*packed):
    function, *arguments = (each.load() if isinstance(each, _Source) else each for each in packed)
    return function(*arguments)
