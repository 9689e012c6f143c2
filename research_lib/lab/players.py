"""The two programs of notebook 01: processes that run the notebook's functions on one network."""

import functools
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import cloudpickle
import psutil

from ..trace import Trace, now

_POSITIONS_PER_CALL = 32
_BATCHES_AROUND_A_GAME = 6

# In a player's process, these two are shared with the notebook's.
_steps: Any = None
_stop: Any = None


@functools.cache
def opened(path: Path) -> IO[str]:
    """Opened once, because closing a file drops all of the process's locks on it."""
    return path.open("a+")


@functools.cache
def network() -> tuple[Any, Any, Any, Any]:
    """A policy network for 9×9 boards, with its optimizer and a batch of random positions."""
    import torch
    from torch import nn

    device = "cuda" if torch.cuda.is_available() else "cpu"
    width, batch = (256, 2048) if device == "cuda" else (48, 128)
    layers: list[nn.Module] = [nn.Conv2d(32, width, 3, padding=1)]
    for _ in range(4):
        layers += nn.ReLU(), nn.Conv2d(width, width, 3, padding=1)
    model = nn.Sequential(*layers, nn.ReLU(), nn.Conv2d(width, 27, 1), nn.Flatten()).to(device)
    boards, moves = torch.randn(batch, 32, 9, 9), torch.randint(27 * 81, (batch,))
    return model, torch.optim.Adam(model.parameters()), boards.to(device), moves.to(device)


def train_one_batch() -> None:
    import torch

    model, optimizer, boards, moves = network()
    optimizer.zero_grad()
    loss: Any = torch.nn.functional.cross_entropy(model(boards), moves)
    loss.backward()
    optimizer.step()
    loss.item()  # waits for a GPU, so that the timeline shows when it really worked
    _steps.value += 1


def think(seconds: float) -> int:
    """Evaluates positions for so long, as a search would. Returns how many."""
    import torch

    model, _, boards, _ = network()
    positions, deadline = 0, time.perf_counter() + seconds
    _steps.value += 1
    with torch.no_grad():
        while time.perf_counter() < deadline:
            model(boards[:_POSITIONS_PER_CALL]).max().item()
            positions += _POSITIONS_PER_CALL
    return positions


def keep_training() -> bool:
    return not _stop.value


class Player:
    """A process. One that was killed, or stopped in mid-job, is replaced when next needed."""

    def __init__(self) -> None:
        self._context = multiprocessing.get_context("spawn")
        self._steps, self._stop = self._context.RawValue("q"), self._context.RawValue("b")
        self._pool: ProcessPoolExecutor | None = None

    def _launch(self) -> ProcessPoolExecutor:
        if self._pool is None:
            self._pool = ProcessPoolExecutor(1, self._context, _set_up, (self._steps, self._stop))
            self._about = self._pool.submit(_warm_up)
            self._job: Future[Any] = self._about
        return self._pool

    @property
    def device(self) -> str:
        self._launch()
        return self._about.result()[1]

    def start(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        with self._killed_by_an_error():
            pool, _ = self._launch(), self.device
            self._steps_before = self._steps.value
            self._job = pool.submit(_call, cloudpickle.dumps((function, arguments)))
            return self._job

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        with self._killed_by_an_error():
            return self.start(function, *arguments).result()

    @contextmanager
    def running(self, function: Callable[..., Any], *arguments: Any) -> Iterator[Future[Any]]:
        """Trains for the length of the block, and a few batches either side. Yields a future."""
        start()  # so that no process starts up in the middle of an experiment
        self._stop.value = False
        with self._killed_by_an_error():
            self.start(function, *arguments)
            self.wait_for_batches(_BATCHES_AROUND_A_GAME)
            yield self._job
            self.wait_for_batches(_BATCHES_AROUND_A_GAME)
            self._stop.value = True
            self._job.result()

    def wait_for_batches(self, count: int) -> None:
        self._wait_for_step(self._steps.value + count)

    def kill_after_a_second(
        self, function: Callable[..., Any], *arguments: Any, last_words: Callable[[], object] = int
    ) -> tuple[Trace, float]:
        """Returns a trace of that second of thinking, and the time of the kill."""
        trace = Trace()
        try:
            self.start(function, *arguments)
            self._wait_for_step(self._steps_before + 1)
            with trace.span("engine", "thinking"):
                time.sleep(1)
                last_words()
            return trace, now()
        finally:
            self.kill()

    def _wait_for_step(self, goal: int) -> None:
        while self._steps.value < goal and not self._job.done():
            time.sleep(0.01)

    def kill(self) -> None:
        """SIGKILL: the process gets no chance to tidy up."""
        pool, self._pool = self._pool, None
        if pool is not None:
            if not self._about.exception() and psutil.pid_exists(pid := self._about.result()[0]):
                psutil.Process(pid).kill()
            pool.shutdown()

    @contextmanager
    def _killed_by_an_error(self) -> Iterator[None]:
        """A job that nobody waits for might hold its locks, or wait for others', for ever."""
        try:
            yield
        except BaseException:
            self.kill()
            raise


_PAIR = Player(), Player()


def start() -> tuple[Player, Player]:
    """The trainer and the engine, ready to work. They end with the notebook's kernel."""
    for player in _PAIR:
        player._launch()  # noqa: SLF001
    for player in _PAIR:
        _ = player.device
    return _PAIR


def _set_up(steps: Any, stop: Any) -> None:
    global _steps, _stop
    _steps, _stop = steps, stop
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Jupyter's stop button is for the cell alone
    threading.Thread(target=_end_with_the_notebook, daemon=True).start()
    # OpenMP's idle threads spin by default, which would exaggerate the cost of sharing a CPU.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")


def _end_with_the_notebook() -> None:
    notebook: Any = multiprocessing.parent_process()
    notebook.join()
    os._exit(0)


def _warm_up() -> tuple[int, str]:
    import torch

    for _ in range(3):
        train_one_batch()
    think(0.2)
    if torch.cuda.is_available():
        return os.getpid(), f"the GPU, {torch.cuda.get_device_name()}"
    return os.getpid(), f"the CPU, with {torch.get_num_threads()} threads each (there is no GPU)"


def _call(pickled: bytes) -> Any:
    function, arguments = cloudpickle.loads(pickled)
    return function(*arguments)
