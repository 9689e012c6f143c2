"""Running Kaggle's agents as opponents, as Kaggle would."""

import copy
import io
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ...common import Array, raise_if_interrupted
from ..base import Boards, Script
from .base import FORFEIT, KaggleGame
from .surroundings import Surroundings, modules_beside


class _AttributeDict(dict[str, Any]):
    """Kaggle's agents read both observation["geese"] and observation.geese."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value


class _OutOfTime(BaseException):
    """Not an Exception, which an agent might catch."""


class _NoAgent(ValueError):
    """The file ran, but cannot be an agent in any game."""


def agent_in_file(game: KaggleGame, path: str) -> Script:
    """As on Kaggle, each seat of each game has its own globals and its own sibling modules."""
    file = Path(path).expanduser().absolute()
    try:
        code = compile(file.read_bytes(), path, "exec", dont_inherit=True)
    except (OSError, SyntaxError) as error:
        raise ValueError(f"{path}: cannot be read as a Kaggle agent: {error}") from error

    def load() -> Callable[..., Any]:
        names: dict[str, Any] = {}
        exec(code, names)
        if not (functions := [value for value in names.values() if callable(value)]):
            raise _NoAgent(f"{path}: defines no function")
        return functions[-1]

    return as_script(game, path, load, file)


def as_script(
    game: KaggleGame, name: str, load: Callable[[], Callable[..., Any]], file: Path | None = None
) -> Script:
    """An agent that raises, runs out of time or answers wrongly forfeits. It warns once."""
    by_boards = WeakKeyDictionary[Boards, dict[int, _Seat]]()
    siblings, has_warned = modules_beside(file) if file else set(), False

    def move(boards: Boards, slot: int) -> int:
        nonlocal has_warned
        seats = by_boards.setdefault(boards, {})
        if slot not in seats:
            seats[slot] = _Seat(game, load, file, siblings)
        try:
            return seats[slot].move(game.kaggle_observation(boards, slot))
        except _NoAgent:
            raise
        except (Exception, SystemExit, _OutOfTime) as error:
            raise_if_interrupted()
            if not has_warned:
                cause = "it ran out of time" if isinstance(error, _OutOfTime) else repr(error)
                warnings.warn(
                    f"{name} forfeits a game, and any like it: {cause:.200}", stacklevel=1
                )
            has_warned = True
            return FORFEIT

    def script(boards: Boards, slots: Array, random: np.random.Generator) -> Array:
        return np.array([move(boards, slot) for slot in slots.tolist()])

    return script


class _Seat:
    """One agent in one game. Loading it counts against its first move."""

    def __init__(
        self, game: KaggleGame, load: Callable[[], Any], file: Path | None, siblings: set[str]
    ) -> None:
        self._game, self._load, self._file = game, load, file
        self._overage, self._agent = game.overage, None
        self._surroundings = Surroundings(file, siblings) if file else None

    def move(self, observation: dict[str, Any]) -> int:
        configuration = copy.deepcopy(dict(self._game.configuration))
        configuration |= {"__raw_path__": str(self._file)} if self._file else {}
        given = observation | {"remainingOverageTime": self._overage}, configuration
        limit, began = configuration["actTimeout"], time.perf_counter()
        with (
            self._surroundings.entered() if self._surroundings else nullcontext(),
            redirect_stdout(io.StringIO()),  # many print at every move
            redirect_stderr(io.StringIO()),
            _alarm(limit + self._overage),
        ):
            agent = self._agent = self._agent or self._load()
            count = agent.__code__.co_argcount if hasattr(agent, "__code__") else 2
            answer = agent(*map(_with_attributes, given[:count]))
        self._overage -= max(0, time.perf_counter() - began - limit)
        if self._overage < 0:
            raise _OutOfTime
        try:
            return self._game.move_of(self._game.default_answer if answer is None else answer)
        except ValueError as error:
            raise ValueError(f"the answer {answer!r} {error}") from None


def _with_attributes(value: Any) -> Any:
    if isinstance(value, dict):
        return _AttributeDict({key: _with_attributes(item) for key, item in value.items()})
    return [_with_attributes(item) for item in value] if isinstance(value, list) else value


@contextmanager
def _alarm(seconds: float) -> Iterator[None]:
    """Stops an agent that never answers. That takes the main thread, and not Windows."""
    if not hasattr(signal, "setitimer") or threading.current_thread() != threading.main_thread():
        yield
        return

    def stop(*_: object) -> None:
        raise _OutOfTime

    handler, began = signal.signal(signal.SIGALRM, stop), time.monotonic()
    # It repeats, in case a bare `except` swallows it.
    left, interval = signal.setitimer(signal.ITIMER_REAL, max(seconds, 1e-3), 0.1)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)
        if left:  # someone else's alarm
            signal.setitimer(
                signal.ITIMER_REAL, max(left - time.monotonic() + began, 1e-3), interval
            )
